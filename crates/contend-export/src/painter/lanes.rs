//! Gives the canvas each lane, track and name just before its first use.

use contend_analysis::query::Query;
use contend_analysis::timeline::{Task, TaskId, kernel_id};
use contend_trace::{Cpu, Nanos, Pid, Tid};
use rustc_hash::FxHashMap;

use crate::canvas::{Canvas, Kind, Lane, Name, Row, Track};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Machine,
    Cpu(Cpu),
    Process(Pid),
    Thread(Tid),
    Task(TaskId),
    Counter(Pid, Name),
}

/// The query, with the tasks that its last item ended.
pub struct Scene<'a, 'b> {
    pub query: &'a Query<'b>,
    pub ended: FxHashMap<TaskId, &'a Task>,
}

impl Scene<'_, '_> {
    pub fn thread_name(&self, tid: Tid) -> &str {
        self.query.timeline().thread(tid).and_then(|thread| thread.name.as_deref()).unwrap_or("thread")
    }
}

pub struct Lanes<C> {
    pub canvas: C,
    names: FxHashMap<Box<str>, Name>,
    /// Each with a bit for every row that is in use.
    lanes: FxHashMap<Subject, (Lane, u8)>,
    count: u64,
}

impl<C: Canvas> Lanes<C> {
    pub fn new(canvas: C) -> Lanes<C> {
        Lanes { canvas, names: FxHashMap::default(), lanes: FxHashMap::default(), count: 0 }
    }

    #[inline]
    pub fn name(&mut self, text: &str) -> Name {
        self.names.get(text).copied().unwrap_or_else(|| {
            let name = Name(self.names.len() as u32 + 1);
            self.names.insert(text.into(), name);
            self.canvas.name(name, text);
            name
        })
    }

    #[inline]
    pub fn track(&mut self, scene: &Scene<'_, '_>, subject: Subject, row: Row) -> Track {
        let bit = 1 << row as u8;
        if let Some((lane, _)) = self.lanes.get(&subject).filter(|(_, rows)| rows & bit != 0) {
            return Track { lane: lane.lane, kind: lane.kind, row };
        }
        let lane = self.lane(scene, subject);
        let track = Track { lane: lane.lane, kind: lane.kind, row };
        self.lanes.entry(subject).and_modify(|(_, rows)| *rows |= bit);
        self.canvas.track(track);
        track
    }

    #[cold]
    fn lane(&mut self, scene: &Scene<'_, '_>, subject: Subject) -> Lane {
        if let Some((lane, _)) = self.lanes.get(&subject) {
            return *lane;
        }
        let (timeline, catalog) = (scene.query.timeline(), scene.query.names.catalog);
        let task = |id| timeline.task(id).or(scene.ended.get(&id).copied());
        let (kind, pid, id) = match subject {
            Subject::Machine => (Kind::Machine, None, 0),
            Subject::Cpu(cpu) => (Kind::Cpu, None, cpu.0.into()),
            Subject::Process(pid) => (Kind::Process, Some(pid), pid.0.into()),
            Subject::Thread(tid) => {
                (Kind::Thread, timeline.thread(tid).map(|thread| thread.pid), kernel_id(tid).into())
            }
            Subject::Task(id) => (Kind::Task, task(id).map(|task| task.pid), id.0),
            Subject::Counter(pid, _) => (Kind::Counter, Some(pid), 0),
        };
        let (name, since) = match subject {
            Subject::Machine => (self.name(catalog.host.as_deref().unwrap_or("machine")), Nanos::ZERO),
            Subject::Cpu(_) => (self.name("CPU"), Nanos::ZERO),
            Subject::Process(Pid(tid)) | Subject::Thread(Tid(tid)) => {
                (self.name(scene.thread_name(Tid(tid))), Nanos::ZERO)
            }
            Subject::Task(id) => (
                self.name(task(id).and_then(|task| catalog.label_name(task.label?)).unwrap_or("task")),
                task(id).map_or(Nanos::ZERO, |task| task.life.start),
            ),
            Subject::Counter(_, name) => (name, Nanos::ZERO),
        };
        let pid = pid.unwrap_or_default();
        let parent = match kind {
            Kind::Machine => 0,
            Kind::Cpu | Kind::Process => self.lane(scene, Subject::Machine).lane,
            _ => self.lane(scene, Subject::Process(pid)).lane,
        };
        self.count += 1;
        let lane = Lane { lane: self.count, kind, parent, name, pid: pid.0, id, since };
        self.lanes.insert(subject, (lane, 0));
        self.canvas.lane(lane);
        lane
    }

    pub fn retire(&mut self, task: &Task) {
        if let Some((lane, _)) = self.lanes.remove(&Subject::Task(task.id)) {
            self.canvas.retire(lane.lane, task.life.end);
        }
    }

    /// A thread has its parent's name until it takes its own.
    pub fn rename_all(&mut self, scene: &Scene<'_, '_>) {
        let named = self.lanes.iter().filter_map(|(subject, (lane, _))| match *subject {
            Subject::Process(Pid(tid)) | Subject::Thread(Tid(tid)) => Some((*lane, Tid(tid))),
            _ => None,
        });
        let mut named: Vec<_> = named.collect();
        named.sort_unstable_by_key(|(lane, _)| lane.lane);
        for (lane, tid) in named {
            let name = self.name(scene.thread_name(tid));
            if name != lane.name {
                self.canvas.rename(Lane { name, ..lane });
            }
        }
    }
}
