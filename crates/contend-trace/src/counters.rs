//! The readings of multiplexed counters.

use serde::{Deserialize, Serialize};

use crate::Nanos;

/// One slice of time in which the program ran. It is stamped with its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The time that all its threads spent on a CPU, to which a share refers.
    pub cpu_time: Nanos,
    /// For each of the [`Fact`]s in order: what was seen, unscaled, and the share of the slice for which it counted.
    pub readings: Vec<(f64, f32)>,
}

/// One counted event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    pub name: String,
    pub unit: Option<String>,
    /// False for one that is only there to help estimate the others.
    pub is_asked_for: bool,
    /// The kernel's part could not be counted, for want of privilege.
    pub is_user_only: bool,
    /// Why it could not be counted at all, and the remedy.
    pub unsupported: Option<String>,
}
