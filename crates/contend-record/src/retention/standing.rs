//! What is still so after events have been forgotten: the live threads and tasks, and what each was doing.

use std::collections::BTreeSet;

use contend_trace::kernel::{self, Topic};
use contend_trace::{Event, LabelId, Mark, Nanos, Pid, STEADY, Source, TaskKey, TaskStep, Tid, Usage, What};
use rustc_hash::FxHashMap;

/// The ends of tasks may go unseen. At this many, the half that has been quiet longest is forgotten.
const MOST_TASKS: usize = 1 << 18;

#[derive(Clone, Default)]
struct Thread {
    started: Nanos,
    pid: Pid,
    parent: Option<Tid>,
    name: Option<String>,
    switch: Option<(Nanos, What)>,
    look: Option<What>,
    usage: Option<(Nanos, Usage)>,
    /// Outermost first.
    tasks: Vec<TaskKey>,
}

#[derive(Clone, Default)]
struct Task {
    label: Option<LabelId>,
    is_woken: bool,
    /// The count of task steps before its last.
    last_step: usize,
}

#[derive(Clone, Default)]
pub struct Standing {
    threads: FxHashMap<Tid, Thread>,
    tasks: FxHashMap<(Pid, TaskKey), Task>,
    task_steps: usize,
    switches_are_off: bool,
    /// By the program's own marker.
    is_paused: bool,
    topics: BTreeSet<Topic>,
}

impl Standing {
    pub fn note(&mut self, Event { time, tid, what }: Event) {
        match what {
            What::Start { pid, parent } => {
                let name = parent.and_then(|parent| self.threads.get(&parent)?.name.clone());
                self.threads.insert(tid, Thread { started: time, pid, parent, name, ..Thread::default() });
            }
            What::End => _ = self.threads.remove(&tid),
            What::Switches { on: true } => self.switches_are_off = false,
            What::Switches { on: false } => {
                self.switches_are_off = true;
                for thread in self.threads.values_mut() {
                    thread.switch.take_if(|(since, _)| *since + STEADY >= time);
                }
            }
            What::Kernel(kernel::Event::Coverage { topic, on: true }) => _ = self.topics.insert(topic),
            What::Kernel(kernel::Event::Coverage { topic, on: false }) => _ = self.topics.remove(&topic),
            What::Mark(mark @ (Mark::Start | Mark::Stop)) => self.is_paused = mark == Mark::Stop,
            What::Mark(Mark::Task { task, step }) => self.task_step(tid, task, step),
            _ => {
                let Some(thread) = self.threads.get_mut(&tid) else { return };
                match what {
                    What::Name(name) => thread.name = Some(name),
                    What::SwitchIn { .. } | What::SwitchOut { .. } => {
                        (thread.switch, thread.look) = (Some((time, what)), None)
                    }
                    What::Look { .. } => thread.look = Some(what),
                    What::Usage(usage) => thread.usage = Some((time, *usage)),
                    What::Lost { source: Source::Calls, .. } => thread.tasks.clear(),
                    _ => {}
                }
            }
        }
    }

    fn task_step(&mut self, tid: Tid, key: TaskKey, step: TaskStep) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let is_displaced = |other: &TaskKey| match step {
            TaskStep::Run(_) => other.scheduler == key.scheduler,
            TaskStep::Suspend | TaskStep::End => *other == key,
            TaskStep::Create(_) | TaskStep::Wake => false,
        };
        thread.tasks.truncate(thread.tasks.iter().position(is_displaced).unwrap_or(usize::MAX));
        self.task_steps += 1;
        let (label, is_woken) = match step {
            TaskStep::End => {
                self.tasks.remove(&(thread.pid, key));
                return;
            }
            TaskStep::Suspend => return,
            TaskStep::Create(label) => (Some(label), false),
            TaskStep::Wake => (None, true),
            TaskStep::Run(label) => {
                thread.tasks.push(key);
                (self.tasks.get(&(thread.pid, key)).and_then(|task| task.label).or(label), false)
            }
        };
        if self.tasks.len() >= MOST_TASKS {
            self.tasks.retain(|_, task| task.last_step + MOST_TASKS / 2 >= self.task_steps);
        }
        let task = self.tasks.entry((thread.pid, key)).or_default();
        *task = Task { label: label.or(task.label), is_woken, last_step: self.task_steps };
    }

    /// The kernel's last totals for a thread, and when they were read.
    pub fn usage(&self, tid: Tid) -> Option<&(Nanos, Usage)> {
        self.threads.get(&tid)?.usage.as_ref()
    }

    /// Events that bring a reader who knows nothing to this state.
    pub fn restate(&self, mut say: impl FnMut(Tid, What)) {
        let mut threads: Vec<_> = self.threads.iter().map(|(tid, thread)| (*tid, thread)).collect();
        threads.sort_by_key(|(tid, thread)| (thread.started, *tid));
        for &(tid, thread) in &threads {
            say(tid, What::Start { pid: thread.pid, parent: thread.parent });
            thread.name.iter().for_each(|name| say(tid, What::Name(name.clone())));
            if let Some((_, usage)) = &thread.usage {
                say(tid, What::Usage(Box::new(Usage { allowed_cpus: usage.allowed_cpus.clone(), ..Usage::default() })));
            }
        }
        // A task is spoken of by a thread of its process.
        let speakers: FxHashMap<_, _> = threads.iter().rev().map(|(tid, thread)| (thread.pid, *tid)).collect();
        let mut tasks: Vec<_> = self.tasks.iter().collect();
        tasks.sort_by_key(|(_, task)| task.last_step);
        for (&(pid, task), state) in tasks {
            let steps = state.label.map(TaskStep::Create).into_iter().chain(state.is_woken.then_some(TaskStep::Wake));
            for (step, &tid) in steps.zip(speakers.get(&pid).into_iter().cycle()) {
                say(tid, What::Mark(Mark::Task { task, step }));
            }
        }
        if self.is_paused {
            say(Tid(0), What::Mark(Mark::Stop));
        }
        if self.switches_are_off {
            say(Tid(0), What::Switches { on: false });
        }
        for (tid, thread) in threads {
            thread.tasks.iter().for_each(|&task| say(tid, What::Mark(Mark::Task { task, step: TaskStep::Run(None) })));
            thread.switch.iter().map(|(_, what)| what).chain(&thread.look).for_each(|what| say(tid, what.clone()));
        }
        self.topics.iter().for_each(|&topic| say(Tid(0), What::Kernel(kernel::Event::Coverage { topic, on: true })));
    }
}
