//! Lays slow running to a cache line that another thread is using, and says whether they need to share it.

use std::collections::BTreeMap;
use std::rc::Rc;

use contend_trace::{Access, ObjectKind, Pid, Tid};
use rustc_hash::FxHashMap;

use super::{Evidence, Loss, heaviest};
use crate::Cause;
use crate::statistics::{Sums, ratio};
use crate::tally::samples::Sample;

/// A store's miss is often paid a few instructions later, so an access near a sample counts for something.
const NEARBY: f64 = 0.25;
/// A buffer larger than this does not stay in a cache, so who wrote it last does not matter.
const LARGEST_BUFFER: u64 = 1 << 20;

/// A sample that shows its thread at a contended line.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub sample: &'a Sample,
    pub access: &'a Access,
    pub weight: f64,
    pub is_true: bool,
}

/// The accesses to each object that is small enough to live in a cache, for sharing that moves from line to line.
#[derive(Default)]
pub struct Buffers<'a>(FxHashMap<(Pid, u64), Vec<(&'a Sample, &'a Access)>>);

impl<'a> Buffers<'a> {
    pub fn new(evidence: &Evidence<'a>) -> Buffers<'a> {
        let mut buffers = Buffers::default();
        for sample in &evidence.tally.samples.kept {
            for access in sample.accesses.iter().filter(|access| access.stalled) {
                if let Some(accesses) = buffer_of(evidence, sample.pid, access)
                    .map(|key| buffers.0.entry(key).or_default())
                    .filter(|accesses| accesses.len() < 512)
                {
                    accesses.push((sample, access));
                }
            }
        }
        buffers
    }

    /// If threads roam over the same part of the buffer and one writes: whether they use the same bytes of a line.
    fn verdict(&self, evidence: &Evidence<'_>, sample: &Sample, access: &Access) -> Option<bool> {
        let accesses = self.0.get(&buffer_of(evidence, sample.pid, access)?).filter(|accesses| accesses.len() >= 24)?;
        let rivals = || {
            accesses
                .iter()
                .filter(|(other, theirs)| other.tid != sample.tid && (theirs.writes || access.writes))
                .map(|(_, theirs)| theirs.address.0)
        };
        let is_among_them = rivals().filter(|address| *address < access.address.0).count() >= 2
            && rivals().filter(|address| *address > access.address.0).count() >= 2;
        is_among_them.then(|| rivals().any(|address| address % 64 == access.address.0 % 64))
    }
}

fn buffer_of(evidence: &Evidence<'_>, pid: Pid, access: &Access) -> Option<(Pid, u64)> {
    let object = evidence.sites.datum(pid, access.address.0)?.object.as_ref()?;
    matches!(object.kind, ObjectKind::Heap { size: 256..=LARGEST_BUFFER, .. } | ObjectKind::Global { .. })
        .then_some((pid, object.start.0))
}

pub fn sighting<'a>(evidence: &Evidence<'_>, buffers: &Buffers<'_>, sample: &'a Sample) -> Option<Sighting<'a>> {
    let judge = |access: &'a Access| {
        let is_true = match evidence.lines.rivals(sample, access).next() {
            Some(_) => evidence.lines.is_shared_truly(sample, access),
            None => access.stalled.then(|| buffers.verdict(evidence, sample, access))??,
        };
        Some(Sighting { sample, access, weight: sample.weight * if access.stalled { 1.0 } else { NEARBY }, is_true })
    };
    // The recorder lists the stalled accesses first.
    sample.accesses.iter().find_map(judge)
}

/// What the sightings of one problem have in common.
pub fn key(evidence: &Evidence<'_>, sighting: &Sighting<'_>) -> String {
    let (pid, address) = (sighting.sample.pid, sighting.access.address);
    let named = evidence.lines.uses(pid, address.0).iter().map(|known| known.address).chain([address.0]).filter_map(
        |address| match &evidence.sites.datum(pid, address)?.object.as_ref()?.kind {
            ObjectKind::Global { name } if name.contains("+0x") => None,
            ObjectKind::Global { name } => Some(name.clone()),
            _ => evidence.sites.home(pid, address),
        },
    );
    named.min().unwrap_or_else(|| format!("{} {}", pid.0, address.line().0))
}

pub fn site(evidence: &Evidence<'_>, sightings: &[Sighting<'_>]) -> Rc<crate::site::Site> {
    let places: Sums<_> =
        sightings.iter().map(|sighting| ((sighting.access.location, sighting.sample.stack), sighting.weight)).collect();
    heaviest(
        places
            .iter()
            .map(|((location, stack), weight)| (Rc::new(evidence.sites.at(location, stack)), weight))
            .collect(),
    )
}

pub fn is_true(sightings: &[Sighting<'_>]) -> bool {
    ratio(
        sightings.iter().filter(|sighting| sighting.is_true).map(|sighting| sighting.weight).sum(),
        sightings.iter().map(|sighting| sighting.weight).sum(),
    ) > 0.5
}

pub fn is_atomic(sightings: &[Sighting<'_>]) -> bool {
    sightings.iter().filter(|sighting| sighting.access.atomic).count() * 2 > sightings.len()
}

/// The address that was most often stalled on.
pub fn hottest(sightings: &[Sighting<'_>]) -> (Pid, u64) {
    sightings
        .iter()
        .map(|sighting| ((sighting.sample.pid, sighting.access.address.0), sighting.weight))
        .collect::<Sums<_>>()
        .top()
        .unwrap_or_default()
}

pub fn loss(evidence: &Evidence<'_>, sightings: &[Sighting<'_>], by_thread: Sums<Tid>, spread: (f64, f64)) -> Loss {
    let (pid, address) = hottest(sightings);
    let (cause, advice) = match (is_true(sightings), is_atomic(sightings)) {
        (false, _) => (
            Cause::FalseSharing,
            "put each thread's fields on a cache line of their own (align to 64 bytes), or work in local variables",
        ),
        (true, true) => (
            Cause::TrueSharing,
            "update it less often: keep a count or a reference per thread, and combine them at the end",
        ),
        (true, false) => (Cause::TrueSharing, "give each thread its own copy, or hand the data over in larger pieces"),
    };
    let mut loss = Loss::new(cause, site(evidence, sightings), by_thread, spread, advice);
    loss.resource = Some(evidence.sites.describe(pid, address));
    loss.clues.stacks = sightings.iter().map(|sighting| (sighting.sample.stack, sighting.weight)).collect();
    loss.clues.line = Some((pid, address));
    let mut rivals = Sums::default();
    for sighting in sightings {
        let others: Vec<_> = evidence.lines.rivals(sighting.sample, sighting.access).collect();
        let total: u32 = others.iter().map(|other| other.stalls + 1).sum();
        rivals.extend(others.iter().map(|other| {
            ((other.tid, other.location, other.stack), sighting.weight * f64::from(other.stalls + 1) / f64::from(total))
        }));
    }
    if rivals.len() == 0 {
        rivals.extend(
            sightings.iter().map(|sighting| {
                ((sighting.sample.tid, sighting.access.location, sighting.sample.stack), sighting.weight)
            }),
        );
    }
    loss.culprits = evidence.culprits_at(
        rivals.iter().map(|((tid, location, stack), weight)| (tid, evidence.sites.at(location, stack).place, weight)),
    );
    let mut by_user = BTreeMap::<Tid, Vec<_>>::new();
    evidence.lines.uses(pid, address).iter().for_each(|known| by_user.entry(known.tid).or_default().push(known));
    let mut users: Vec<_> = by_user.into_iter().collect();
    users.sort_by_key(|(_, uses)| std::cmp::Reverse(uses.iter().map(|known| known.stalls).sum::<u32>()));
    for (tid, mut uses) in users.into_iter().take(3) {
        let writes = uses.iter().any(|known| known.writes);
        uses.retain(|known| known.writes == writes);
        uses.sort_by_key(|known| std::cmp::Reverse(known.stalls));
        let place = evidence.sites.at(uses[0].location, uses[0].stack).place;
        let verb = if writes { "writes" } else { "reads" };
        let bytes = (
            uses.iter().map(|known| known.address % 64).min(),
            uses.iter().map(|known| known.address % 64 + u64::from(known.size.max(1)) - 1).max(),
        );
        let mut fields: Vec<_> = uses.iter().take(6).map(|known| known.address).collect();
        fields.sort_unstable();
        fields.dedup();
        let fields: Vec<_> =
            fields.into_iter().take(4).filter_map(|address| evidence.sites.field(pid, address)).collect();
        let (who, first, last) =
            (evidence.thread_label(tid).unwrap_or_default(), bytes.0.unwrap_or(0), bytes.1.unwrap_or(0));
        let what = if fields.is_empty() { String::new() } else { format!("{}, ", fields.join(", ")) };
        loss.detail(verb, format!("{what}bytes {first}-{last} of the line: {who} in {place}"));
    }
    loss
}
