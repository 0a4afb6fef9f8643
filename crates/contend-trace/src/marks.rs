//! What the program says of itself through markers, and what its user-level schedulers do.

use serde::{Deserialize, Serialize};

use crate::{LabelId, LocationId};

pub const MAX_ARGUMENTS: usize = 4;
/// The group of the tasks that a runtime has set aside for blocking work.
pub const BLOCKING_POOL: &str = "blocking pool";

/// The name of an instant, a counter, a kind of request or a kind of task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
    pub group: Option<String>,
    /// Of an instant. A counter has one, its value.
    pub arguments: Vec<(String, ArgumentType)>,
    /// Where the marker stands, or the code that the task runs.
    pub location: Option<LocationId>,
}

/// How to read an argument's 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArgumentType {
    Unsigned,
    Signed,
    Float,
    Bool,
    Pointer,
    /// The bits are the [`LabelId`] of a label whose name is the text.
    Text,
}

/// Tells a task from the others that are alive in its process. The key of one that has ended may be used again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskKey {
    pub scheduler: Scheduler,
    /// The user's own id, or an address.
    pub id: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scheduler {
    /// The program's own, which speaks through markers.
    #[default]
    Marked,
    Fiber,
    Tokio,
    OpenMp,
}

/// A task may be met at any step, since its creation may not have been seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskStep {
    /// The task exists, and has this name from now on. It does not say that the task is ready to run.
    Create(LabelId),
    /// This thread, or the task on it, made the task ready to run.
    Wake,
    /// This thread runs the task from now on, in place of any other of the same scheduler. A task that has no name
    /// yet takes this one.
    Run(Option<LabelId>),
    /// This thread no longer runs the task. A task of another scheduler, inside which it ran, goes on.
    Suspend,
    /// Also suspends it, if this thread runs it.
    End,
}

/// A request is known by its label's name and its id, in every thread and process of the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RequestStep {
    /// The request arrives, and this thread, or the task on it, works on it.
    Begin,
    /// This thread or task hands it on. It queues until another resumes it.
    Pause,
    /// This thread or task works on it, in place of any other.
    Resume,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mark {
    /// Only as many arguments count as the label has.
    Instant {
        label: LabelId,
        arguments: [u64; MAX_ARGUMENTS],
    },
    Counter {
        label: LabelId,
        value: u64,
    },
    Request {
        label: LabelId,
        id: u64,
        step: RequestStep,
    },
    Task {
        task: TaskKey,
        step: TaskStep,
    },
    /// The program asked for the flight recorder's contents to be saved.
    Snapshot,
    /// The program asked for the recording to go on, or to pause.
    Start,
    Stop,
}

/// A mark as a batch stores it.
pub(crate) struct Packed {
    pub tag: u8,
    /// For a task, its scheduler in the low two bits, and above them its label plus one, or zero.
    pub label: u32,
    /// Only the first [`Packed::count`] matter.
    pub values: [u64; MAX_ARGUMENTS],
}

const WITH_NO_ARGUMENTS: u8 = 0;
const WITH_TWO_ARGUMENTS: u8 = 1;
const WITH_FOUR_ARGUMENTS: u8 = 2;
const SNAPSHOT: u8 = 3;
const START: u8 = 4;
const STOP: u8 = 5;
const COUNTER: u8 = 6;
const REQUEST: u8 = 7;
const TASK: u8 = 11;

impl Packed {
    #[inline(always)]
    pub fn count(tag: u8) -> usize {
        match tag {
            WITH_TWO_ARGUMENTS => 2,
            WITH_FOUR_ARGUMENTS => 4,
            _ => usize::from(tag >= COUNTER),
        }
    }

    #[inline(always)]
    pub fn new(mark: Mark) -> Packed {
        let one = |tag, label, value| Packed { tag, label, values: [value, 0, 0, 0] };
        match mark {
            Mark::Instant { label, arguments: values } => {
                let tag = match values {
                    [0, 0, 0, 0] => WITH_NO_ARGUMENTS,
                    [_, _, 0, 0] => WITH_TWO_ARGUMENTS,
                    _ => WITH_FOUR_ARGUMENTS,
                };
                Packed { tag, label: label.0, values }
            }
            Mark::Counter { label, value } => one(COUNTER, label.0, value),
            Mark::Request { label, id, step } => one(REQUEST + step as u8, label.0, id),
            Mark::Task { task, step } => {
                let (step, label) = match step {
                    TaskStep::Create(label) => (0, Some(label)),
                    TaskStep::Wake => (1, None),
                    TaskStep::Run(label) => (2, label),
                    TaskStep::Suspend => (3, None),
                    TaskStep::End => (4, None),
                };
                one(TASK + step, label.map_or(0, |label| label.0.wrapping_add(1)) << 2 | task.scheduler as u32, task.id)
            }
            Mark::Snapshot => one(SNAPSHOT, 0, 0),
            Mark::Start => one(START, 0, 0),
            Mark::Stop => one(STOP, 0, 0),
        }
    }

    #[inline(always)]
    pub fn unpack(self) -> Option<Mark> {
        let Packed { tag, label: word, mut values } = self;
        values[Packed::count(tag)..].fill(0);
        let (label, id) = (LabelId(word), values[0]);
        Some(match tag {
            ..SNAPSHOT => Mark::Instant { label, arguments: values },
            SNAPSHOT => Mark::Snapshot,
            START => Mark::Start,
            STOP => Mark::Stop,
            COUNTER => Mark::Counter { label, value: id },
            REQUEST..TASK => {
                use RequestStep::*;
                Mark::Request { label, id, step: [Begin, Pause, Resume, End][usize::from(tag - REQUEST)] }
            }
            TASK.. => {
                use Scheduler::*;
                let label = (word >> 2).checked_sub(1).map(LabelId);
                let step = match tag - TASK {
                    0 => TaskStep::Create(label?),
                    1 => TaskStep::Wake,
                    2 => TaskStep::Run(label),
                    3 => TaskStep::Suspend,
                    4 => TaskStep::End,
                    _ => return None,
                };
                Mark::Task { task: TaskKey { scheduler: [Marked, Fiber, Tokio, OpenMp][word as usize % 4], id }, step }
            }
        })
    }
}
