//! One thread's steps on their way into a batch, and the tasks that it runs.
//!
//! Open calls belong to a task, and go with it from thread to thread. So steps that take a task up must be made in
//! order of time across threads.

use contend_trace::{CallBatchBuilder, LabelId, Mark, Nanos, TaskKey, TaskStep};
use rustc_hash::FxHashMap;

use super::open_calls::OpenCalls;

/// Tasks whose end goes unseen must not pile up.
const MOST_SUSPENDED: usize = 1 << 18;

/// The open calls of one process's tasks that are on no thread.
pub type Suspended = FxHashMap<TaskKey, OpenCalls>;

pub struct Steps {
    pub batch: CallBatchBuilder,
    /// Of the innermost task, or else of the thread.
    pub open: OpenCalls,
    /// At most one of each scheduler, outermost first, each with the open calls of what it runs inside.
    tasks: Vec<(TaskKey, OpenCalls)>,
}

impl Steps {
    pub fn new() -> Steps {
        Steps { batch: CallBatchBuilder::new(Nanos::ZERO, 0), open: OpenCalls::default(), tasks: Vec::new() }
    }

    #[inline(always)]
    pub fn note(&mut self, time: Nanos, task: TaskKey, step: TaskStep) {
        self.batch.mark(time, Mark::Task { task, step });
    }

    #[inline(always)]
    pub fn run(&mut self, time: Nanos, task: TaskKey, label: Option<LabelId>, suspended: &mut Suspended) {
        self.leave(|other| other.scheduler == task.scheduler, suspended);
        let own = if suspended.is_empty() { None } else { suspended.remove(&task) };
        self.tasks.push((task, std::mem::replace(&mut self.open, own.unwrap_or_default())));
        self.note(time, task, TaskStep::Run(label));
    }

    #[inline(always)]
    pub fn suspend(&mut self, time: Nanos, task: TaskKey, suspended: &mut Suspended) {
        self.leave(|other| other == task, suspended);
        self.note(time, task, TaskStep::Suspend);
    }

    pub fn end(&mut self, time: Nanos, task: TaskKey, suspended: &mut Suspended) {
        self.leave(|other| other == task, suspended);
        if !suspended.is_empty() {
            suspended.remove(&task);
        }
        self.note(time, task, TaskStep::End);
    }

    /// Takes a task, and those inside it, off the thread.
    #[inline(always)]
    fn leave(&mut self, is_it: impl Fn(TaskKey) -> bool, suspended: &mut Suspended) {
        let Some(depth) = self.tasks.iter().position(|(task, _)| is_it(*task)) else { return };
        while self.tasks.len() > depth
            && let Some((task, outer)) = self.tasks.pop()
        {
            let own = std::mem::replace(&mut self.open, outer);
            if !own.is_empty() && suspended.len() < MOST_SUSPENDED {
                suspended.insert(task, own);
            }
        }
    }

    /// After a loss, nothing that was open can be trusted to be so still.
    pub fn lose_track(&mut self, time: Nanos) {
        loop {
            self.open.abandon_all(time, &mut self.batch);
            let Some((task, outer)) = self.tasks.pop() else { return };
            self.note(time, task, TaskStep::Suspend);
            self.open = outer;
        }
    }
}
