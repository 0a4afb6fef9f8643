//! Where a recording was made, and which part of the run it holds.

use serde::{Deserialize, Serialize};

use crate::Nanos;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    Host(String),
    /// The program's place in an MPI or Slurm job.
    Rank(u32),
    /// When recording began, counted from 1970 by the host's own clock.
    Began(Nanos),
    /// This much of the run came before time zero, and was not kept.
    Skipped(Nanos),
}
