//! Where a recording was made, and which part of the run it holds.

use serde::{Deserialize, Serialize};

use crate::{Definition, Nanos};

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

/// Where Open MPI, MPICH and Intel MPI, MVAPICH, Cray's launcher and Slurm put a process's rank. The launcher that is
/// nearest to the process comes first.
pub const RANK_VARIABLES: [&str; 6] =
    ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "PMIX_RANK", "SLURM_PROCID"];
const SIZE_VARIABLES: [&str; 5] =
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "PALS_LOCAL_SIZE", "SLURM_STEP_NUM_TASKS"];

fn first_number(variables: &[&str]) -> Option<u32> {
    variables.iter().find_map(|name| std::env::var(name).ok()?.trim().parse().ok())
}

pub fn own_host() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim().to_owned())
}

pub fn own_rank() -> Option<u32> {
    first_number(&RANK_VARIABLES)
}

/// Whether a launcher has started other copies of this process.
pub fn is_one_of_many() -> bool {
    own_rank().is_some() && first_number(&SIZE_VARIABLES).is_some_and(|size| size > 1)
}

/// The facts of a recording that this process began `age` ago.
pub fn here(age: Nanos) -> impl Iterator<Item = Definition> {
    let now = std::time::UNIX_EPOCH.elapsed().ok().map(|now| Nanos(now.as_nanos() as u64));
    let facts = [own_host().map(Fact::Host), own_rank().map(Fact::Rank), now.map(|now| Fact::Began(now - age))];
    facts.into_iter().flatten().map(Definition::Scope)
}
