//! What counts cost on a machine.
//!
//! A miss at a level stalls for the next level's latency less its own. Real processors overlap misses, so this ranks
//! code well and overstates the time.

use contend_trace::cache::{Counts, Machine};

use super::{Class, Cost, Level, share, sum};

pub fn level_name(level: usize) -> String {
    format!("L{}", level + 1)
}

pub fn penalties(machine: &Machine) -> impl Iterator<Item = u64> {
    let next = machine.levels.iter().skip(1).map(|level| level.latency).chain([machine.memory_latency]);
    machine.levels.iter().zip(next).map(|(level, next)| next.saturating_sub(level.latency).into())
}

/// Without the time that transfers between cores add.
pub fn class_stall(machine: &Machine, counts: &Counts, class: Class) -> u64 {
    sum(penalties(machine).zip(&counts.misses).map(|(cycles, misses)| cycles.saturating_mul(misses[class as usize])))
}

pub fn used_share(machine: &Machine, counts: &Counts) -> Option<f64> {
    let fetched = sum(counts.misses[0]).saturating_mul(machine.levels.first()?.line.into());
    share(counts.used_bytes.min(fetched), fetched)
}

/// Of a thread or an object, whose reads and writes are not told apart.
pub fn of_data(machine: &Machine, counts: &Counts) -> Cost {
    let level = |(level, classes): (usize, &[u64; 5])| {
        let [cold, capacity, conflict, true_sharing, false_sharing] = *classes;
        let (name, misses) = (level_name(level), sum(*classes));
        let instruction_misses = machine.instruction_cache.as_ref().map(|_| counts.instruction_misses[level]);
        Level {
            name,
            misses,
            cold,
            capacity,
            conflict,
            true_sharing,
            false_sharing,
            write_misses: None,
            instruction_misses,
        }
    };
    let fetching =
        penalties(machine).zip(counts.instruction_misses).map(|(cycles, misses)| cycles.saturating_mul(misses));
    let stalls = Class::ALL.map(|class| class_stall(machine, counts, class)).into_iter().chain(fetching);
    Cost {
        accesses: Some(counts.accesses),
        writes: None,
        instructions: None,
        levels: counts.misses.iter().take(machine.levels.len()).enumerate().map(level).collect(),
        stall_cycles: sum(stalls.chain([counts.transfer_cycles])),
        used_share: used_share(machine, counts),
        upgrades: counts.upgrades,
        invalidations: counts.invalidations,
    }
}

/// Reads, writes and fetches as one. Instructions are not accesses.
pub fn together([reads, writes, fetches]: &[Counts; 3]) -> Counts {
    let mut all = Counts { accesses: 0, ..*fetches };
    all.add(reads);
    all.add(writes);
    all
}

pub fn of_code(machine: &Machine, counts: &[Counts; 3]) -> Cost {
    let ([_, writes, fetches], mut cost) = (counts, of_data(machine, &together(counts)));
    cost.levels.iter_mut().zip(writes.misses).for_each(|(level, misses)| level.write_misses = Some(sum(misses)));
    Cost {
        writes: Some(writes.accesses),
        instructions: machine.instruction_cache.as_ref().map(|_| fetches.accesses),
        ..cost
    }
}
