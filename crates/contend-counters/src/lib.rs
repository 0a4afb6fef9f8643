//! Multiplexed counters: which event to count next, and what the others did meanwhile.
//!
//! A [`Schedule`] hands out the counters, slice by slice. The readings form a [`Series`], whose gaps an [`Estimator`]
//! fills. Nothing here does I/O, and every result is repeatable.

mod context;
mod estimate;
mod estimator;
pub mod evaluation;
mod interpolation;
pub mod log;
mod positional;
mod schedule;
mod series;
mod tally;
mod track;

pub use estimate::{Estimate, Sum};
pub use estimator::{Estimator, Method, Untrained};
pub use schedule::{Policy, Schedule};
pub use series::{Cell, Column, Series};
pub use tally::{Sums, Tally};
