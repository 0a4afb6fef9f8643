//! Compares the emulated totals with the hardware's counters.
//!
//! Under the translator the counters would count its work too, so the program runs a second time, by itself.

use std::sync::atomic::AtomicU32;

use contend_trace::cache::{Counts, Fact};
use contend_trace::{Definition, Nanos, Pid};

use super::Options;
use crate::Error;
use crate::launch::launch;
use crate::pmu::{Catalog, Counter, Reading};
use crate::signals::Signals;
use crate::sink::Sink;
use crate::subject::{Subject, sleep};

/// The kernel's generic events, each with the emulated total that means the same.
fn counterparts(levels: usize, [reads, writes, _]: &[Counts; 3]) -> [(&'static str, u64); 5] {
    let misses = |counts: &Counts, level: usize| counts.misses[level].iter().sum::<u64>();
    [
        ("L1-dcache-loads", reads.accesses),
        ("L1-dcache-stores", writes.accesses),
        // Intel and AMD both count every line that is brought in, whatever asked for it.
        ("L1-dcache-load-misses", misses(reads, 0) + misses(writes, 0)),
        ("LLC-load-misses", misses(reads, levels - 1)),
        ("LLC-store-misses", misses(writes, levels - 1)),
    ]
}

/// Scaled up, if the events had to take turns.
fn total(reading: Reading) -> Option<u64> {
    (u128::from(reading.value) * u128::from(reading.enabled_ns)).checked_div(reading.running_ns.into())?.try_into().ok()
}

pub fn validate(
    options: &Options,
    totals: &[Counts; 3],
    signals: &mut Signals<'_>,
    doorbell: &AtomicU32,
    sink: &mut Sink,
) -> Result<(), Error> {
    let (catalog, counterparts) = (Catalog::host(), counterparts(options.machines[0].levels.len(), totals));
    let open = |name: &str| Counter::follow_children(catalog.parse(name).ok()?.first()?.events.first()?).ok();
    let counters = counterparts.map(|(name, _)| open(name));
    if counters.iter().all(Option::is_none) {
        sink.missing("Validation: no hardware cache counter can be opened here, so the program was not run again. `contend doctor` says why.");
    } else {
        let child = launch(&options.program, &options.arguments, None)?;
        let mut subject = Subject { root: Pid(child.id()), child: Some(child), status: None };
        while !subject.has_ended(signals)? {
            sleep(doorbell, Nanos::millis(1000));
        }
        if let Some(status) = subject.status.filter(|status| !status.success()) {
            sink.missing(format!("Validation: the second run failed ({status}), so it may have done other work."));
        }
    }
    for ((event, emulated), counter) in counterparts.into_iter().zip(counters) {
        let measured = counter.and_then(|counter| total(counter.read()?));
        sink.define(Definition::Cache(Fact::Validation { event: event.into(), emulated, measured }));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_is_scaled_and_one_that_never_ran_is_unknown() {
        assert_eq!(total(Reading { value: 300, enabled_ns: 1000, running_ns: 250 }), Some(1200));
        assert_eq!(total(Reading { value: 0, enabled_ns: 1000, running_ns: 0 }), None);
    }

    #[test]
    fn every_event_has_a_name_that_the_catalog_knows() {
        for (name, _) in counterparts(1, &Default::default()) {
            assert!(Catalog::host().parse(name).is_ok(), "{name}");
        }
    }
}
