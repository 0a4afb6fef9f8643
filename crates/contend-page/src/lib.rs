//! The parts of Contend's HTML pages. They know nothing of recordings: numbers and names in, markup out.
//!
//! A [`Page`] is one file that asks the network for nothing. The user's text reaches it only through `maud`, which
//! escapes it, or as JSON that the script shows as text; the libraries that draw never see it.

pub mod bars;
pub mod chart;
pub mod flame;
pub mod flow;
mod frame;
pub mod listing;
pub mod table;
pub mod timeline;

pub use frame::{Page, clipped, note, panel, tiles};
