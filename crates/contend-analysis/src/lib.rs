//! Events in, findings out. No I/O happens here.
//!
//! The events stream once through [`tally`], which keeps bounded summaries. Names arrive last, so all judging waits for
//! the end: each module of [`cause`] turns the summaries into losses, and [`ranking`] predicts what each fix would gain.

mod account;
mod blocks;
pub mod cache;
pub mod catalog;
mod cause;
mod comparison;
mod enclosures;
pub mod illustration;
pub mod query;
mod ranking;
mod replay;
mod report;
pub mod requests;
pub mod sampling;
pub mod site;
mod solo_score;
mod statistics;
mod tally;
pub mod timeline;

use contend_trace::{Damage, Item};

pub use comparison::{Change, Comparison, Difference, Timing, compare};
pub use report::{
    Account, Block, BlockKind, Blocked, Cause, Context, Culprit, Detail, Finding, Place, Recording, Report,
    StarvedTasks, duration,
};

#[derive(Default)]
pub struct Analysis {
    tally: tally::Tally,
}

impl Analysis {
    /// With `is_wanted`, the report will also have what a page draws.
    pub fn illustrated(is_wanted: bool) -> Analysis {
        let mut tally = tally::Tally::default();
        if is_wanted {
            tally.sketch = Some(Box::default());
            tally.windows.paces = Some(Default::default());
            tally.calls.longest = Some(illustration::Longest::new(illustration::MOST_CALLS));
        }
        Analysis { tally }
    }

    /// Takes the next item of the super-trace.
    pub fn take(&mut self, item: Item) {
        self.tally.take(item);
    }

    pub fn finish(mut self, damage: Damage) -> Report {
        self.tally.finish();
        let evidence = cause::Evidence::new(&self.tally);
        let losses = cause::losses(&evidence);
        let threads = account::accounts(&evidence, &losses);
        let (mut findings, mut not_worth_fixing) = ranking::rank(&evidence, losses);
        let lost_in_spans = enclosures::explain(&evidence, findings.iter_mut().chain(&mut not_worth_fixing));
        let blocks = blocks::blocks(&evidence, &findings, &lost_in_spans);
        Report {
            version: 1,
            recording: self.tally.recording(damage, &evidence),
            findings,
            not_worth_fixing,
            blocks,
            threads,
            illustration: illustration::Illustration::new(&evidence),
            sources: self.tally.catalog.sources.clone(),
            sampling: sampling::Sampling::new(&self.tally.samples.profiles, &self.tally.catalog, &evidence.sites),
        }
    }
}
