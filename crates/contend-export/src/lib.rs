//! Writes a recording in other tools' formats, as it streams by.
//!
//! The two timelines share one [`Painter`], which decides what is drawn where; each only spells it in its own way.

mod behind;
mod canvas;
mod painter;
mod paje;
mod perfetto;
mod staged;
mod tables;

use std::io;

use contend_analysis::query::{Query, Seen};
use contend_trace::Item;

pub use behind::write_behind;
pub use painter::Painter;
pub use paje::Paje;
pub use perfetto::Perfetto;
pub use staged::Staged;
pub use tables::Parquet;

pub trait Export<'a> {
    /// After the query has taken an item, and with `None` after it has finished.
    fn take(&mut self, query: &Query<'a>, item: Option<(&Item, Seen)>) -> io::Result<()>;

    fn finish(self, query: &Query<'a>) -> io::Result<()>;
}
