//! What to try against each class of miss.

use contend_trace::cache::Machine;

use super::cost::{level_name, penalties};
use super::{Class, Eviction, Finding};

/// Below this share of each line, the layout or the order of the loops is at fault.
const POOR_USE: f64 = 0.4;

/// A size for people to read.
pub fn bytes(count: u64) -> String {
    let unit = (count.max(1).ilog2() / 10).min(4);
    let value = count as f64 / (1u64 << (10 * unit)) as f64;
    let digits = if value.fract() == 0.0 || value >= 100.0 { 0 } else { 1 };
    format!("{value:.digits$} {}", ["bytes", "KiB", "MiB", "GiB", "TiB"][unit as usize])
}

pub fn advice(finding: &Finding, machine: &Machine, evictions: &[Eviction]) -> String {
    let stalls = penalties(machine).zip(&finding.misses).map(|(cycles, misses)| cycles.saturating_mul(*misses));
    let depth = stalls.enumerate().max_by_key(|(_, stall)| *stall).map_or(0, |(depth, _)| depth);
    let (level, name) = (&machine.levels[depth], level_name(depth));
    let is_sparse = finding.used_share.is_some_and(|share| share < POOR_USE);
    let of_this_code = |eviction: &&Eviction| eviction.level == name && eviction.victim == finding.place.function;
    let intruder = evictions.iter().find(of_this_code).filter(|eviction| eviction.evictor != eviction.victim);
    match (finding.class, intruder.and_then(|eviction| eviction.evictor.as_ref())) {
        (Class::FalseSharing, _) => {
            let private = machine.levels.iter().rfind(|level| level.shared_by < machine.cores).unwrap_or(level);
            format!("pad or align each thread's data to {} bytes, or add up in a local variable and store once", private.line)
        }
        (Class::TrueSharing, _) => "give each thread its own copy and combine them later, or hand data over in larger batches".into(),
        (Class::Conflict, _) => format!(
            "addresses {} apart compete for the {} ways of one {name} set: pad each row or array by {} bytes, or avoid strides that are powers of two",
            bytes(level.size / u64::from(level.ways.max(1))),
            level.ways,
            level.line
        ),
        (Class::Capacity, _) if is_sparse => {
            "most of each line goes unused: walk the data in memory order (swap or tile the loops), or keep the hot fields together".into()
        }
        (Class::Capacity, Some(intruder)) => {
            format!("{intruder} pushes these lines out of the shared {name}: run it at another time, or have it work in smaller pieces")
        }
        (Class::Capacity, None) => format!(
            "the data is reused only after more than {name}'s {} has passed: work in blocks that fit, fuse the passes, or use smaller types",
            bytes(level.size)
        ),
        (Class::Cold, _) if is_sparse => "these are first touches of lines that go mostly unused: pack the data more densely".into(),
        (Class::Cold, _) => "these are first touches: reuse buffers instead of making new ones, touch less data, or prefetch it".into(),
    }
}
