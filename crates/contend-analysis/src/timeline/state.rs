//! What the replay hands out.

use std::ops::{Add, Range, Sub};

use contend_trace::{Cpu, LabelId, Nanos, Pid, Tid};
use serde::Serialize;

use super::Task;

/// Counts the recording's tasks from 1, in order of appearance. Unlike a task's key, it is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct TaskId(pub u64);

/// A task that is on a thread has the thread's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum State {
    /// Context switches were not being recorded.
    #[default]
    Unknown,
    Running,
    /// Standing still for another thread's solo window.
    Held,
    /// Waiting for a CPU.
    Runnable,
    /// Without the kernel's wake-ups, this includes the wait for a CPU that follows a sleep.
    Blocked,
    /// A task that was woken, and waits for a thread.
    Ready,
    /// A task that is on no thread and is not known to be ready, or that has another task running inside it.
    Suspended,
}

impl State {
    pub const ALL: [State; 7] =
        [State::Unknown, State::Running, State::Held, State::Runnable, State::Blocked, State::Ready, State::Suspended];

    pub fn name(self) -> &'static str {
        ["unknown", "running", "held", "runnable", "blocked", "ready", "suspended"][self as usize]
    }
}

/// Time by state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times([Nanos; State::ALL.len()]);

impl Times {
    pub fn of(&self, state: State) -> Nanos {
        self.0[state as usize]
    }

    pub fn total(&self) -> Nanos {
        self.0.into_iter().sum()
    }

    pub fn book(&mut self, state: State, length: Nanos) {
        self.0[state as usize] += length;
    }

    pub(crate) fn rebook(&mut self, from: State, to: State, length: Nanos) {
        self.0[from as usize] = self.of(from) - length;
        self.book(to, length);
    }
}

impl Add for Times {
    type Output = Times;

    fn add(self, other: Times) -> Times {
        Times(State::ALL.map(|state| self.of(state) + other.of(state)))
    }
}

impl Sub for Times {
    type Output = Times;

    fn sub(self, earlier: Times) -> Times {
        Times(State::ALL.map(|state| self.of(state) - earlier.of(state)))
    }
}

/// A thread's or a task's time in one state. Those of one thread or task come in order, and fill its life.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interval {
    /// `None` in a thread's own interval.
    pub task: Option<TaskId>,
    /// The task's name at the interval's end.
    pub label: Option<LabelId>,
    pub pid: Pid,
    /// For a task that is on no thread, the last one that ran it or else the one that first spoke of it.
    pub tid: Tid,
    /// Only while it is on one.
    pub cpu: Option<Cpu>,
    /// The same, or else the one that it was on before.
    pub last_cpu: Option<Cpu>,
    pub state: State,
    pub span: Range<Nanos>,
    /// It came onto a CPU here, rather than going on after a hold.
    pub begins_slice: bool,
    /// Its slice before this one was on another CPU.
    pub has_migrated: bool,
    /// Switches went unrecorded for a part of it, and the thread, which had been steady, is taken to have stayed so.
    pub is_presumed: bool,
}

/// A task's stay on a thread: for tokio, one poll.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub task: TaskId,
    pub label: Option<LabelId>,
    pub tid: Tid,
    pub span: Range<Nanos>,
    pub times: Times,
}

/// One end of a wake-up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub time: Nanos,
    pub tid: Tid,
    pub task: Option<TaskId>,
}

/// From a wake-up to the moment that the woken thread or task went on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wakeup {
    pub from: Moment,
    /// Has a task only if it was a task that was woken, rather than a thread.
    pub to: Moment,
}

/// Each is handed out once it is over. During an experiment, intervals come up to a hold's length later.
#[derive(Clone, Debug)]
pub enum Change {
    Interval(Interval),
    Run(Run),
    Wakeup(Wakeup),
    /// After the task's last interval. The timeline keeps nothing of it.
    TaskEnded(Box<Task>),
}
