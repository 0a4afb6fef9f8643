//! Spans, events, requests and tasks for the Contend profiler.
//!
//! Outside `contend run` a marker is one test of a byte, and its arguments are not evaluated. Names are string
//! literals. A marker's group is its name up to the first dot.
//!
//! ```
//! use contend_marker::{counter, event, span};
//!
//! fn look_up(key: u64, table: &[u64]) -> bool {
//!     let _span = span!("db.look_up");
//!     let found = table.contains(&key);
//!     event!("db.result", key, found, rows = table.len());
//!     counter!("db.rows", table.len());
//!     found
//! }
//! assert!(look_up(2, &[1, 2, 3]));
//! ```
//!
//! A request has a name and an id, and may pass through several threads and processes:
//!
//! ```
//! use contend_marker::{request_begin, request_end, request_pause, request_resume};
//!
//! let id = 7;
//! request_begin!("get", id);
//! request_pause!("get", id);
//! std::thread::spawn(move || {
//!     request_resume!("get", id);
//!     request_end!("get", id);
//! })
//! .join()
//! .unwrap();
//! ```
//!
//! tokio's tasks need no markers. A scheduler of your own uses [`task`]. With the feature `tracing`, `ContendLayer`
//! records the spans and events that a program already has.

#![cfg_attr(not(feature = "tracing"), no_std)]

mod argument;
#[cfg(feature = "tracing")]
mod layer;
mod macros;
#[doc(hidden)]
pub mod site;
pub mod task;

pub use argument::Argument;
#[cfg(feature = "tracing")]
pub use layer::ContendLayer;
use site::Site;

/// The C and C++ header, `contend.h`.
pub const C_HEADER: &str = include_str!("../include/contend.h");

/// Ends its span when dropped. It may be held across an `await`, and then follows its task.
#[must_use = "the span ends when this is dropped"]
pub struct Span(#[doc(hidden)] pub u64);

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        static END: Site = Site::unnamed(site::SPAN_END);
        if self.0 != 0 {
            END.mark(|| [self.0, 0, 0, 0]);
        }
    }
}

/// Switches a group of markers off or on, in all processes of the recording.
///
/// ```
/// contend_marker::set_group("db", false);
/// ```
pub fn set_group(group: &str, on: bool) {
    static SITE: Site = Site::unnamed(site::GROUP);
    SITE.mark(|| [group.as_ptr() as u64, group.len() as u64, on.into(), 0]);
}

/// What follows counts again, after [`stop`] or under `--start-paused`.
pub fn start() {
    static SITE: Site = Site::unnamed(site::START);
    SITE.mark(|| [0; 4]);
}

/// What follows does not count, until [`start`].
pub fn stop() {
    static SITE: Site = Site::unnamed(site::STOP);
    SITE.mark(|| [0; 4]);
}

/// Under `--keep-last`, saves what the flight recorder holds.
pub fn snapshot() {
    static SITE: Site = Site::unnamed(site::SNAPSHOT);
    SITE.mark(|| [0; 4]);
}
