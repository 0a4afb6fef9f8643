//! Hardware events, on an imagined processor that keeps the kernel's rules for groups and for sharing counters.

use std::cell::RefCell;
use std::io;
use std::path::Path;

use contend_counters::{Cell, Estimator, Sum, Tally};
use contend_trace::{Cpu, Nanos, Tid};
use perf_event_open_sys::bindings as sys;

use super::bank::Bank;
use super::{DEFAULT_SET, Options};
use crate::perf::Attributes;
use crate::pmu::tests::hybrid_machine;
use crate::pmu::{Catalog, Reading, Source};

const SLICE: Nanos = Nanos::millis(10);
const PROGRAM: Tid = Tid(7);
const BIG: u64 = 4;
const SMALL: u64 = 10;

struct Opened {
    attributes: Attributes,
    tid: Tid,
    leader: usize,
    is_on: bool,
    reading: Reading,
}

/// Hardware event N happens N + 1 times in a nanosecond.
struct Processor {
    counters: usize,
    /// How many of them something else holds.
    taken: RefCell<usize>,
    events: RefCell<Vec<Opened>>,
}

impl Processor {
    fn new(counters: usize, taken: usize) -> Processor {
        Processor { counters, taken: taken.into(), events: RefCell::default() }
    }

    /// Runs a thread on one kind of core. Groups get counters in the order of their opening.
    fn run(&self, tid: Tid, core: Option<u64>, length: Nanos) {
        let (mut events, mut free) = (self.events.borrow_mut(), self.counters - *self.taken.borrow());
        for leader in 0..events.len() {
            let Opened { attributes, is_on, .. } = events[leader];
            if !is_on || events[leader].leader != leader || events[leader].tid != tid {
                continue;
            }
            let group: Vec<_> = events.iter_mut().filter(|event| event.leader == leader).collect();
            let needed = if attributes.type_ == sys::PERF_TYPE_SOFTWARE { 0 } else { group.len() };
            let runs = needed <= free && core.is_none_or(|core| [0, core].contains(&(attributes.config >> 32)));
            free -= if runs { needed } else { 0 };
            for Opened { reading, attributes, .. } in group {
                let ran = if runs { length.0 } else { 0 };
                let value = ran * (attributes.config % 256 + 1);
                *reading = reading.and(Reading { value, enabled_ns: length.0, running_ns: ran });
            }
        }
    }
}

impl Source for &Processor {
    type Handle = usize;

    fn open(&self, attributes: &Attributes, tid: Tid, _: Option<Cpu>, leader: Option<&usize>) -> io::Result<usize> {
        let mut events = self.events.borrow_mut();
        let own = events.len();
        let leader = leader.copied().unwrap_or(own);
        if attributes.type_ == sys::PERF_TYPE_HW_CACHE {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        if events.iter().filter(|event| event.leader == leader).count() == self.counters {
            return Err(io::Error::from_raw_os_error(libc::EINVAL));
        }
        events.push(Opened { attributes: *attributes, tid, leader, is_on: false, reading: Reading::default() });
        Ok(own)
    }

    fn switch(&self, &handle: &usize, on: bool) {
        self.events.borrow_mut()[handle].is_on = on;
        self.run(Tid(0), None, Nanos(1));
    }

    fn read(&self, &handle: &usize) -> Option<Reading> {
        Some(self.events.borrow()[handle].reading)
    }
}

fn plain_machine() -> Catalog {
    Catalog::under(Path::new("/nonexistent"))
}

fn open<'a>(processor: &'a Processor, catalog: &Catalog, events: &str) -> Bank<&'a Processor> {
    let options = Options { groups: catalog.parse(events).unwrap(), ..Options::default() };
    Bank::open(processor, catalog, &options, Some(&[PROGRAM])).unwrap()
}

/// The totals of 100 slices. `core` chooses each one's kind of core.
fn totals(processor: &Processor, bank: &mut Bank<&Processor>, core: impl Fn(u64) -> u64) -> Vec<Sum> {
    let facts = bank.facts();
    let mut tally = Tally::new(Estimator::default(), facts.iter().map(|fact| fact.name.as_str()));
    for number in 1..=100 {
        processor.run(PROGRAM, Some(core(number)), SLICE);
        let slice = bank.turn(SLICE.times(number)).unwrap();
        let cells: Vec<_> = slice.readings.iter().map(|&(count, share)| Cell { count, share }).collect();
        tally.push(slice.cpu_time.as_f64(), &cells);
    }
    tally.finish().0
}

/// In events per nanosecond.
fn rates(totals: &[Sum]) -> Vec<f64> {
    totals.iter().map(|sum| (sum.value / 1e6).round() / 1e3).collect()
}

const FOUR: &str = "cache-references,cache-misses,branches,branch-misses";

#[test]
fn events_that_fit_never_rest_and_get_no_helpers() {
    let processor = Processor::new(4, 0);
    let mut bank = open(&processor, &plain_machine(), FOUR);
    assert_eq!(bank.slots, None);
    assert!(bank.facts().iter().all(|fact| fact.name != "cycles"));
    assert!(totals(&processor, &mut bank, |_| BIG).iter().all(|sum| sum.margin == 0.0 && sum.measured_share() == 1.0));
}

#[test]
fn a_counter_that_the_watchdog_holds_is_not_planned_on() {
    let processor = Processor::new(4, 1);
    let mut bank = open(&processor, &plain_machine(), FOUR);
    assert_eq!(bank.slots, Some(1), "cycles and instructions take two of the three");
    let totals = totals(&processor, &mut bank, |_| BIG);
    assert_eq!(rates(&totals[..4]), [3.0, 4.0, 5.0, 6.0]);
    assert!((totals[..4].iter().map(Sum::measured_share).sum::<f64>() - 1.0).abs() < 1e-6);
}

#[test]
fn a_counter_that_is_lost_later_leaves_an_event_unknown_and_not_zero() {
    let processor = Processor::new(4, 0);
    let mut bank = open(&processor, &plain_machine(), FOUR);
    processor.taken.replace(1);
    let known: Vec<_> = totals(&processor, &mut bank, |_| BIG).iter().map(Sum::is_known).take(4).collect();
    assert_eq!(known, [true, true, true, false]);
}

#[test]
fn the_members_of_a_group_count_in_the_same_slices() {
    let processor = Processor::new(4, 0);
    let mut bank =
        open(&processor, &plain_machine(), "{branches,branch-misses},cache-references,cache-misses,bus-cycles");
    let totals = totals(&processor, &mut bank, |_| BIG);
    assert_eq!(rates(&totals[..5]), [5.0, 6.0, 3.0, 4.0, 7.0]);
    assert!(totals[0].measured_share() == totals[1].measured_share() && totals[0].measured_share() > 0.1);
}

#[test]
fn counts_on_two_kinds_of_core_add_up_and_are_not_scaled() {
    let (machine, processor) = (hybrid_machine(), Processor::new(8, 0));
    let events = "instructions,cpu_core/instructions/,cpu_atom/instructions/";
    let mut bank = open(&processor, &Catalog::under(machine.path()), events);
    let mixed = totals(&processor, &mut bank, |number| if number % 4 == 0 { SMALL } else { BIG });
    assert_eq!(rates(&mixed[..3]), [2.0, 1.5, 0.5]);
    assert_eq!(mixed[0].margin, 0.0);
    let processor = Processor::new(8, 0);
    let mut bank = open(&processor, &Catalog::under(machine.path()), events);
    assert!(!totals(&processor, &mut bank, |_| BIG)[2].is_known(), "the program never ran on a small core");
}

#[test]
fn the_default_set_drops_what_the_processor_lacks_but_a_named_event_says_so() {
    let (processor, catalog) = (Processor::new(8, 0), plain_machine());
    let options = Options { groups: catalog.parse(DEFAULT_SET).unwrap(), is_default_set: true, ..Options::default() };
    let facts = Bank::open(&processor, &catalog, &options, Some(&[PROGRAM])).unwrap().facts();
    assert!(
        facts.iter().all(|fact| fact.unsupported.is_none()) && facts.iter().any(|fact| fact.name == "cache-misses")
    );
    assert!(open(&processor, &catalog, "LLC-loads").facts()[0].unsupported.is_some());
}
