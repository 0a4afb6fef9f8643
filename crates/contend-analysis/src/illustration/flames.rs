//! Time by call path, in the user's terms: their own functions, and then whatever the innermost of those calls.

use contend_trace::{StackId, Tid};

use crate::cause::Evidence;
use crate::site::Site;
use crate::statistics::Sums;

/// Of the lighter stacks, only the innermost function of the user's is kept.
const MOST_PATHS: usize = 20_000;
const RARE: &str = "[rare callers]";
const SPINNING: &str = "[spinning]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    /// The threads that a path is under.
    Group,
    Own,
    Inlined,
    Library,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    pub name: String,
    pub origin: Origin,
}

/// Nanoseconds by path, outermost frame first.
pub type Profile = Vec<(Vec<Frame>, f64)>;

pub fn path(site: &Site) -> Vec<Frame> {
    let frames = |names: &[String], origin| {
        names.iter().rev().map(|name| Frame { name: name.clone(), origin }).collect::<Vec<_>>()
    };
    let function = [site.place.function.clone().unwrap_or_else(|| "unknown code".into())];
    let library = site.library.iter().filter(|_| site.callees.is_empty() && site.is_users).cloned();
    [
        frames(&site.callers, Origin::Own),
        frames(&function, if site.is_users { Origin::Own } else { Origin::Library }),
        frames(&site.inlined, Origin::Inlined),
        frames(&site.callees.iter().cloned().chain(library).collect::<Vec<_>>(), Origin::Library),
    ]
    .concat()
}

/// The name that a thread shares with the others of its pool.
pub fn family<'a>(evidence: &Evidence<'a>, tid: Tid) -> &'a str {
    let name = evidence.tally.schedule.threads.get(&tid).and_then(|thread| thread.name.as_deref());
    let stem =
        name.map(|name| name.trim_end_matches(|letter: char| letter.is_ascii_digit() || " -_#:/".contains(letter)));
    stem.filter(|stem| !stem.is_empty()).or(name).unwrap_or("thread")
}

pub fn running(evidence: &Evidence<'_>) -> Profile {
    let key = |sample: &crate::tally::samples::Sample| -> (_, StackId, bool) {
        (family(evidence, sample.tid), sample.stack, evidence.spin(sample).is_some())
    };
    let sums: Sums<_> = evidence.tally.samples.kept.iter().map(|sample| (key(sample), sample.weight)).collect();
    let with_path = |(rank, ((family, stack, is_spinning), time)): (usize, ((&str, StackId, bool), f64))| {
        let (site, group) = (evidence.sites.of(stack), |name: &str| Frame { name: name.into(), origin: Origin::Group });
        let mut frames = vec![group(family)];
        if rank < MOST_PATHS {
            frames.extend(path(&site));
        } else {
            frames.push(group(RARE));
            frames.extend(path(&Site { place: site.place.clone(), is_users: site.is_users, ..Site::default() }));
        }
        frames.extend(is_spinning.then(|| group(SPINNING)));
        (frames, time)
    };
    sums.ranked().into_iter().enumerate().map(with_path).collect()
}
