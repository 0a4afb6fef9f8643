//! What a page draws beyond the report's figures. Its size is bounded, however long the recording.
//!
//! A [`Sketch`] watches the events go by, beside the tally. Once names and findings are known, each finding gets an
//! [`Exhibit`], and the whole run an [`Illustration`].

mod distribution;
mod exhibit;
mod flames;
mod lanes;
mod longest;
mod paces;
mod sketch;
mod tracks;
mod waiting;

pub use distribution::{Contrast, Distribution};
pub(crate) use exhibit::Clues;
pub use exhibit::{Exhibit, FieldUse, LineUser, Moment};
pub use flames::{Frame, Origin, Profile};
pub(crate) use longest::Longest;
pub(crate) use paces::Paces;
pub(crate) use sketch::{Call, MOST_CALLS, Sketch};
pub use tracks::Tracks;
pub use waiting::Dependence;

use crate::cause::Evidence;

#[derive(Clone, Debug)]
pub struct Illustration {
    pub tracks: Tracks,
    /// The sampled running time, under each family of threads.
    pub running: Profile,
    /// The blocks that were timed both alone and beside other threads, the busiest first.
    pub contrasts: Vec<Contrast>,
    /// The longest first.
    pub dependences: Vec<Dependence>,
}

impl Illustration {
    pub(crate) fn new(evidence: &Evidence<'_>) -> Option<Illustration> {
        let sketch = evidence.tally.sketch.as_ref()?;
        let reasons = waiting::reasons(evidence, sketch);
        Some(Illustration {
            tracks: Tracks::new(evidence, sketch, &reasons),
            running: flames::running(evidence),
            contrasts: paces::contrasts(evidence, |_, _| true),
            dependences: waiting::dependences(evidence, sketch, &reasons),
        })
    }
}
