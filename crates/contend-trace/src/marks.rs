//! What the program says of itself through markers, and what its user-level schedulers do.

use serde::{Deserialize, Serialize};

use crate::{LabelId, LocationId};

pub const MAX_ARGUMENTS: usize = 4;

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
}
