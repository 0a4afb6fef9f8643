//! The cost model: overhead is events times their cost, and each cost is measured on the machine at hand.

pub mod fit;
mod kernel;
pub(crate) mod load;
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
const TYPICAL: [(Observation, f64); 14] = [
    (Observation::ClockSample, 17_000.0),
    (Observation::SoftwareSample, 2_000.0),
    (Observation::CounterSample, 5_000.0),
    (Observation::PreciseSample, 5_000.0),
    (Observation::BufferedSample, 300.0),
    (Observation::Switch, 300.0),
    (Observation::SwitchRecord, 150.0),
    (Observation::SwitchWhileSampling, 5_000.0),
    (Observation::WatchpointHit, 17_000.0),
    (Observation::KernelRecord, 400.0),
    (Observation::LockHook, 3.0),
    (Observation::HookRecord, 50.0),
    (Observation::CallEvent, 11.0),
    (Observation::Marker, 20.0),
];
/// What differs most from one machine to the next, and so is measured before the first recording.
const FIRST: [Observation; 2] = [Observation::ClockSample, Observation::SwitchWhileSampling];
const FIRST_SWEEP: Duration = Duration::from_millis(10);
/// A sampler that the user chose dominates the prediction, so its cost must rest on this many trials.
const THOROUGH: usize = 40;
const CLOSE_SWEEP: Duration = Duration::from_millis(120);

/// What has been measured. `None` was tried in vain.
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
        for (&observation, &length) in &wanted {
            costs.learn(observation, measure(observation, length).ok().map(|sweep| sweep.fit));
        }
        if let Some(store) = store.filter(|_| !wanted.is_empty()) {
            _ = store.write(&costs);
        }
        costs
    }

    /// A measurement that is too rough to use leaves an earlier one standing.
    pub fn learn(&mut self, observation: Observation, fit: Option<Fit>) {
        let earlier = self.0.entry(observation).or_default();
        *earlier = fit.filter(Fit::is_usable).or(*earlier);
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
