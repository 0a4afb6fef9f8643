//! The replay of the schedule at every level: CPU, kernel thread and task.
//!
//! Two maps are kept, from CPU to thread and from thread to task, and a task runs only while its thread does. Give
//! [`Timeline::take`] each item of the super-trace. After that it answers for that moment, and [`Timeline::changes`]
//! has whatever the item brought to an end. Memory follows the threads and the live tasks, not the events.

mod identity;
mod lane;
mod state;
mod tasks;
mod threads;
mod unseen;

use contend_trace::{Class, Cpu, Event, Item, Mark, Nanos, Pid, Source, Tid, Wait, What, kernel};
use rustc_hash::{FxHashMap, FxHashSet};

pub use identity::kernel_id;
pub use lane::Lane;
pub use state::{Change, Interval, Moment, Run, State, TaskId, Times, Wakeup};
pub use tasks::Task;
pub use threads::{Core, Stint, Thread};
pub(crate) use unseen::{Mix, Reading};

/// A hold's record may come this long after its experiment, if the thread had lost its CPU.
const LATEST_HOLD: Nanos = Nanos::millis(20);
/// A release is stamped before it takes effect, and so may come just before the wait that it ends.
const RELEASE_LEAD: Nanos = Nanos::micros(2);
const MOST_RELEASES: usize = 1 << 16;

#[derive(Default)]
pub struct Timeline {
    present: lane::Present,
    identities: identity::Identities,
    threads: FxHashMap<Tid, Thread>,
    /// Of those that are alive.
    thread_counts: FxHashMap<Pid, usize>,
    ended_threads: usize,
    cores: FxHashMap<Cpu, Core>,
    busy_cpus: usize,
    tasks: tasks::Tasks,
    stints: Vec<Stint>,
    subject: Option<TaskId>,
    has_switches: bool,
    /// The kernel's wake-ups are being recorded, so the hooks' would repeat them.
    has_wakeups: bool,
    /// A gap in the file lasts until the next event.
    is_after_gap: bool,
    /// Threads that have switched since the last gap began.
    switching: FxHashSet<Tid>,
    /// Threads whose state the present gap made unknown.
    unseen: Vec<Tid>,
    /// Threads whose lanes may be waiting for a hold.
    unsettled: FxHashSet<Tid>,
    last_hold: Nanos,
    /// The latest release, signal or post of each object.
    releases: FxHashMap<(Pid, u64), Moment>,
}

impl Timeline {
    /// A thread id that the kernel has used before is changed to one of its own: see [`kernel_id`].
    #[inline]
    pub fn take(&mut self, item: &mut Item) {
        self.forget_changes();
        match item {
            Item::Definition(_) => {}
            Item::Event(event) => {
                self.identities.rename(event, |tid| self.threads.get(&tid).is_some_and(|thread| thread.has_ended));
                self.advance(event.time);
                self.event(event);
            }
            Item::Gap if self.is_after_gap => {}
            Item::Gap => {
                let with_tasks = self.tasks.iter().map(|task| task.lane.tid()).collect::<FxHashSet<_>>();
                with_tasks.into_iter().for_each(|tid| self.lose_tasks(tid));
                self.lose_track();
                self.is_after_gap = true;
            }
        }
    }

    /// Ends every thread and task at the end of the recording. Threads that outlived it keep `has_ended` false.
    pub fn finish(&mut self, wall: Nanos) {
        self.forget_changes();
        self.present.now = self.present.now.max(wall);
        let mut live: Vec<_> = self.threads().filter(|(_, thread)| !thread.has_ended).map(|(tid, _)| tid).collect();
        live.sort_unstable();
        for tid in live {
            self.end(tid);
            self.thread_mut(tid).has_ended = false;
        }
    }

    #[inline]
    fn forget_changes(&mut self) {
        self.present.changes.clear();
        self.stints.clear();
        self.subject = None;
    }

    #[inline]
    fn advance(&mut self, now: Nanos) {
        self.present.now = self.present.now.max(now);
        if self.present.may_hold && now > self.last_hold {
            self.present.may_hold = false;
            std::mem::take(&mut self.unsettled).into_iter().for_each(|tid| self.on_lanes(tid, Lane::settle));
        }
        if std::mem::take(&mut self.is_after_gap) {
            self.regain_track();
        }
    }

    #[inline]
    fn event(&mut self, &Event { time, tid, ref what }: &Event) {
        let has_had_gap = self.is_in_gap() || self.present.tracked_since > Nanos::ZERO;
        if has_had_gap
            && tid != Tid(0)
            && matches!(what, What::Sample(_) | What::Strip(_) | What::Wait(_) | What::Call(_) | What::Mark(_))
        {
            self.at_work(tid);
        }
        match *what {
            What::Start { pid, parent } => self.start(tid, pid, parent),
            What::Name(ref name) => self.thread_mut(tid).name = Some(name.clone()),
            What::End => {
                if self.thread_mut(tid).lane.state() == State::Unknown {
                    self.at_work(tid);
                }
                self.end(tid);
            }
            What::SwitchIn { cpu } => self.switch_in(tid, cpu),
            What::SwitchOut { cpu, still_runnable } => self.switch_out(tid, cpu, still_runnable),
            What::Observer { .. } => self.has_switches = true,
            What::Switches { on: false } => self.lose_track(),
            What::Switches { on: true } => self.regain_track(),
            What::Lost { source: Source::Switches, .. } => {
                self.lose_track();
                self.regain_track();
            }
            What::Lost { source: Source::Calls, .. } => self.lose_tasks(tid),
            What::Experiment(ref experiment) => {
                self.last_hold = time + experiment.window.times(experiment.soloists.len() as u64) + LATEST_HOLD;
                self.present.may_hold = true;
            }
            What::Hold { length } => self.on_lanes(tid, |lane, present| lane.hold(time - length, present)),
            What::Mark(Mark::Task { task, step }) if !self.thread_mut(tid).has_ended => self.task_step(tid, task, step),
            What::Wake(ref wake) => {
                if self.releases.len() >= MOST_RELEASES {
                    self.releases.clear();
                }
                let pid = self.thread_mut(tid).pid;
                self.releases.insert((pid, wake.object), self.moment(tid));
            }
            What::Wait(ref wait) if !self.has_wakeups => self.wait_ended(tid, wait),
            What::Kernel(kernel::Event::Coverage { topic: kernel::Topic::WakeUps, on }) => self.has_wakeups = on,
            What::Kernel(kernel::Event::Woken { by, .. }) => self.woken(tid, by),
            _ => {}
        }
    }

    fn wait_ended(&mut self, tid: Tid, wait: &Wait) {
        let (pid, now) = (self.thread_mut(tid).pid, self.present.now);
        let from = match wait.class {
            class if class.is_io() => None,
            Class::Join => {
                let tid = Tid(wait.object as u32);
                let joined = self.threads.get(&tid).filter(|joined| joined.has_ended);
                joined.map(|joined| Moment { time: joined.life.end, tid, task: None })
            }
            _ => self.releases.get(&(pid, wait.object)).copied(),
        };
        if let Some(from) = from.filter(|from| from.tid != tid && from.time + RELEASE_LEAD >= now - wait.length) {
            self.present.changes.push(Change::Wakeup(Wakeup { from, to: Moment { time: now, tid, task: None } }));
        }
    }

    fn moment(&self, tid: Tid) -> Moment {
        Moment { time: self.present.now, tid, task: self.task_on(tid).map(|task| task.id) }
    }

    /// What the last item, or [`Timeline::finish`], brought to an end.
    #[inline]
    pub fn changes(&self) -> &[Change] {
        &self.present.changes
    }

    /// The same for threads as the kernel sees them.
    pub fn stints(&self) -> &[Stint] {
        &self.stints
    }

    /// The task that the last item was a step of.
    #[inline]
    pub fn subject(&self) -> Option<TaskId> {
        self.subject
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        self.present.now
    }

    /// Whether any context switch has been recorded so far.
    pub fn has_switches(&self) -> bool {
        self.has_switches
    }

    /// Whether context switches are being recorded at this moment.
    #[inline]
    pub fn is_tracking(&self) -> bool {
        self.has_switches && self.present.gap_start.is_none()
    }

    /// Whether the recording of context switches has been interrupted.
    #[inline]
    pub fn is_in_gap(&self) -> bool {
        self.present.gap_start.is_some()
    }

    /// Ends the open intervals of a thread and its task, which go on in the same state. Only for a thread that the last
    /// item shows to be outside any hold.
    pub fn split(&mut self, tid: Tid) {
        self.at_work(tid);
        self.on_lanes(tid, |lane, present| {
            lane.cut(present.now, present);
            lane.settle(present);
        });
    }

    #[inline]
    pub fn thread(&self, tid: Tid) -> Option<&Thread> {
        self.threads.get(&tid)
    }

    /// Including those that have ended, in no order.
    pub fn threads(&self) -> impl Iterator<Item = (Tid, &Thread)> {
        self.threads.iter().map(|(tid, thread)| (*tid, thread))
    }

    /// The CPU that the thread is known to be on.
    #[inline]
    pub fn cpu_of(&self, tid: Tid) -> Option<Cpu> {
        let thread = self.threads.get(&tid)?;
        thread.lane.cpu().filter(|_| self.is_tracking())
    }

    /// The innermost task that the thread runs.
    #[inline]
    pub fn task_on(&self, tid: Tid) -> Option<&Task> {
        self.task_of(self.threads.get(&tid)?)
    }

    /// The same, for a thread that has been looked up already.
    #[inline]
    pub fn task_of(&self, thread: &Thread) -> Option<&Task> {
        Some(self.tasks.at(*thread.tasks.last()?))
    }

    /// Only while it lives. After that, see [`Change::TaskEnded`].
    pub fn task(&self, id: TaskId) -> Option<&Task> {
        self.tasks.get(id)
    }

    /// The live ones, in no order.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter()
    }

    pub fn core(&self, cpu: Cpu) -> Option<&Core> {
        self.cores.get(&cpu)
    }

    /// The threads on a CPU now.
    pub fn on_cpus(&self) -> impl Iterator<Item = (Tid, Cpu)> {
        self.cores.iter().filter_map(|(cpu, core)| Some((core.occupant?.0, *cpu)))
    }

    pub fn busy_cpus(&self) -> usize {
        self.busy_cpus
    }
}
