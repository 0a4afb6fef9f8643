//! Questions put to a recording: which events pass a filter, where time went, and how the ranks of a job differ.
//!
//! Names come at the end of a recording, so a query reads it twice: first into a [`Survey`], then through a [`Query`].

mod crop;
mod filter;
mod focus;
mod histogram;
mod job;
mod names;
mod outliers;
mod pattern;
mod record;
mod selection;
mod stacks;
mod usage;

pub use filter::{Filter, Selector, Survey};
pub use focus::Focus;
pub use histogram::Histogram;
pub use job::{Job, Member, Rank, Sampled};
pub use names::{Names, Stack};
pub use outliers::Outlier;
pub use pattern::Pattern;
pub use record::{Field, Fields, Record, Value};
pub use selection::{Query, Seen};
pub use stacks::{Call, Owner};
pub use usage::{CpuUse, Meter, Spent, TaskKind, TaskUse, ThreadUse, Usage};
