//! The cost model: overhead is events times their cost, and each cost is measured on the machine at hand.

pub mod fit;
mod kernel;
pub(crate) mod load;
pub mod pollution;
mod rig;
mod store;
mod workloads;

use std::collections::BTreeMap;
use std::time::Duration;

use contend_trace::Definition;
use contend_trace::sampling::{Cost, Fact, Observation};

pub use fit::{Fit, Point, Sweep};
pub use kernel::{KERNEL_OBSERVATIONS, measure};
pub use store::Store;

/// In nanoseconds, until they are measured. All but the hardware's come from a virtual machine, and bare metal is cheaper.
const TYPICAL: [(Observation, f64); 15] = [
    (Observation::ClockSample, 15_000.0),
    (Observation::SoftwareSample, 1_000.0),
    (Observation::CounterSample, 5_000.0),
    (Observation::PreciseSample, 5_000.0),
    (Observation::BufferedSample, 300.0),
    (Observation::Switch, 500.0),
    (Observation::SwitchRecord, 500.0),
    (Observation::SwitchWhileSampling, 5_000.0),
    (Observation::WatchpointHit, 70_000.0),
    (Observation::KernelRecord, 450.0),
    (Observation::LockHook, 3.0),
    (Observation::HookRecord, 35.0),
    (Observation::CallEvent, 8.0),
    (Observation::Marker, 8.0),
    (Observation::ProgramStart, 300_000.0),
];
/// What differs most from one machine to the next, and so is measured before the first recording.
const FIRST: [Observation; 2] = [Observation::ClockSample, Observation::SwitchWhileSampling];
const FIRST_SWEEP: Duration = Duration::from_millis(10);
/// A sampler that the user chose dominates the prediction, so its cost must rest on this many trials.
const THOROUGH: usize = 40;
const CLOSE_SWEEP: Duration = Duration::from_millis(120);

/// What has been measured. `None` was too rough to use.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Costs(BTreeMap<Observation, Option<Fit>>);

impl Costs {
    /// This machine's costs, with what a recording cannot do without measured now.
    pub(crate) fn for_recording(chosen: Option<Observation>) -> Costs {
        let store = Store::of_this_machine();
        let mut costs = store.as_ref().map(Store::read).unwrap_or_default();
        let is_rough = |chosen: &Observation| costs.fit(*chosen).is_none_or(|fit| fit.trials + fit.outliers < THOROUGH);
        let mut wanted: BTreeMap<_, _> = FIRST
            .into_iter()
            // With nowhere to keep them, every run would be a first run.
            .filter(|first| !costs.0.contains_key(first) && store.as_ref().is_some_and(Store::is_writable))
            .map(|first| (first, FIRST_SWEEP))
            .collect();
        wanted.extend(chosen.filter(is_rough).map(|chosen| (chosen, CLOSE_SWEEP)));
        let measured = wanted.into_iter().filter_map(|(kind, length)| Some((kind, measure(kind, length).ok()?.fit)));
        let learnt = measured.map(|(observation, fit)| costs.learn(observation, fit)).count();
        if let Some(store) = store.filter(|_| learnt > 0) {
            _ = store.write(&costs);
        }
        costs
    }

    /// A measurement that is too rough to use leaves an earlier one standing.
    pub fn learn(&mut self, observation: Observation, fit: Fit) {
        let earlier = self.0.entry(observation).or_default();
        *earlier = Some(fit).filter(Fit::is_usable).or(*earlier);
    }

    fn fit(&self, observation: Observation) -> Option<Fit> {
        self.0.get(&observation)?.filter(Fit::is_usable)
    }

    /// In nanoseconds.
    pub fn of(&self, observation: Observation) -> f64 {
        let typical = || TYPICAL.iter().find(|(kind, _)| *kind == observation).map_or(0.0, |(_, cost)| *cost);
        self.fit(observation).map_or_else(typical, |fit| fit.cost_ns)
    }

    pub(crate) fn definitions(&self) -> impl Iterator<Item = Definition> {
        TYPICAL.into_iter().map(|(observation, _)| {
            let (nanoseconds, is_measured) = (self.of(observation), self.fit(observation).is_some());
            Definition::Sampling(Fact::Cost(Cost { observation, nanoseconds, is_measured }))
        })
    }
}
