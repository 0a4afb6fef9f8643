//! How the program uses the machine, which decides how much of a cost to one thread lengthens the whole run.

use contend_trace::sampling::Observation;
use contend_trace::{Cpu, Nanos};
use rustc_hash::FxHashMap;

use crate::budget::Budget;
use crate::threads::State;

/// A CPU that changes hands within this time ran nothing in between.
const HANDOVER: Nanos = Nanos::micros(4);
/// The same for the recorder, whose switch is dearer.
const DISPLACEMENT: Nanos = Nanos::micros(40);
/// The averages forget in about this time.
const MEMORY: Nanos = Nanos::millis(30);

#[derive(Clone, Copy)]
pub struct Load {
    /// How many threads run side by side, on average.
    pub parallelism: f64,
    /// The share of the recorder's wakings that take a CPU from the program.
    pub crowding: f64,
    /// Switches in or out, per second and running thread.
    pub switches: f64,
    /// Those to or from something other than the program. Between two of its threads the kernel swaps the events over
    /// without stopping them.
    pub outside_switches: f64,
}

impl Default for Load {
    fn default() -> Load {
        Load { parallelism: 1.0, crowding: 0.0, switches: 0.0, outside_switches: 0.0 }
    }
}

impl Load {
    /// All that can be said without the kernel's records.
    pub fn guess(threads: usize, cpus: usize) -> Load {
        Load { parallelism: threads as f64, crowding: f64::from(threads >= cpus), ..Load::default() }
    }
}

#[derive(Default)]
pub struct Round {
    /// Summed over the program's threads.
    pub running: Nanos,
    pub outside_switches: u64,
    switches: u64,
    wakings: u32,
    displacements: u32,
}

/// Keeps the budget's [`Load`] up to date from the switch records, and charges for the switches.
#[derive(Default)]
pub struct Meter {
    /// What the program last did on each CPU, and when.
    cpus: FxHashMap<Cpu, (State, Nanos)>,
    round: Round,
    round_start: Nanos,
}

impl Meter {
    #[inline]
    pub fn switch(&mut self, time: Nanos, cpu: Cpu, state: State) {
        let round = &mut self.round;
        round.switches += 1;
        round.outside_switches += 1;
        match self.cpus.insert(cpu, (state, time)) {
            Some((State::Running(_), since)) => round.running += time - since,
            Some((_, since)) if time < since + HANDOVER => {
                round.outside_switches = round.outside_switches.saturating_sub(2)
            }
            _ => {}
        }
    }

    pub fn recorder_woke(&mut self, time: Nanos, cpu: Cpu) {
        let is_displaced = |(state, since): &(State, Nanos)| *state == State::Runnable && time < *since + DISPLACEMENT;
        self.round.wakings += 1;
        self.round.displacements += u32::from(self.cpus.get(&cpu).is_some_and(is_displaced));
    }

    /// While switches are not recorded, the program is taken to go on as it did.
    pub fn end_round(&mut self, now: Nanos, has_switches: bool, budget: &mut Budget) -> Round {
        let (mut round, length) =
            (std::mem::take(&mut self.round), now - std::mem::replace(&mut self.round_start, now));
        let load = &mut budget.load;
        if !has_switches {
            self.cpus.clear();
            let count = load.outside_switches * load.parallelism * length.as_f64() / 1e9;
            budget.note_events(Observation::Switch, count as u64);
            return Round::default();
        }
        for (_, since) in self.cpus.values_mut().filter(|(state, _)| matches!(state, State::Running(_))) {
            round.running += now - *since;
            *since = now.max(*since);
        }
        // The first rounds have no past to average with.
        let weight = (length.as_f64() / MEMORY.min(now).as_f64().max(1.0)).min(1.0);
        let blend = |average: &mut f64, latest: f64| *average += weight * (latest - *average);
        let thread_time = round.running.max(length).as_f64().max(1.0);
        blend(&mut load.parallelism, thread_time / length.as_f64().max(1.0));
        blend(&mut load.switches, round.switches as f64 * 1e9 / thread_time);
        blend(&mut load.outside_switches, round.outside_switches as f64 * 1e9 / thread_time);
        if round.wakings > 0 {
            blend(&mut load.crowding, f64::from(round.displacements) / f64::from(round.wakings));
        }
        budget.charge_events(Observation::SwitchRecord, round.switches);
        budget.note_events(Observation::Switch, round.outside_switches);
        round
    }
}
