//! Decides which groups of events get the counters in the next slice.
//!
//! Every policy deals out credit, and the groups with the most go first and pay for it. The policies differ in how
//! much each group earns, and in whether chance has a say.

use std::collections::VecDeque;

use fastrand::Rng;
use serde::Serialize;

/// Readings that an event keeps, to predict its next one from.
const MEMORY: usize = 32;
/// An event's error is averaged over few readings, so that a burst gets attention while it lasts; its size over many.
const ERROR_HORIZON: f64 = 8.0;
const LEVEL_HORIZON: f64 = 256.0;
/// The most turns that a group can have saved up.
const MOST_CREDIT: f64 = 3.0;
/// The part of the counters' time that is shared equally whatever happens, so that a quiet event is still watched.
const GUARANTEED: f64 = 0.5;
/// An error falls with the root of the readings, so the sum of errors is least with readings in this power of each.
const ALLOCATION_POWER: f64 = 2.0 / 3.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    RoundRobin,
    /// Equal shares in a random order, which no rhythm of the program can keep step with.
    Random,
    /// The same, with more time for the events that are hardest to predict.
    #[default]
    Adaptive,
}

impl Policy {
    pub const ALL: [Policy; 3] = [Policy::RoundRobin, Policy::Random, Policy::Adaptive];

    pub fn name(self) -> &'static str {
        ["round-robin", "random", "adaptive"][self as usize]
    }
}

/// How well one event can be predicted from its recent readings: a cheap stand-in for the estimator.
#[derive(Clone, Default)]
struct Uncertainty {
    /// The always-on signals and the rate, newest first.
    recent: VecDeque<([f64; 2], f64)>,
    /// Of taking the last reading, and of taking the one from the most similar slice.
    errors: [f64; 2],
    level: f64,
    readings: f64,
}

impl Uncertainty {
    fn observe(&mut self, signals: [f64; 2], rate: f64) {
        let distance = |other: &[f64; 2]| (other[0] - signals[0]).abs() + (other[1] - signals[1]).abs();
        let similar = self.recent.iter().min_by(|a, b| distance(&a.0).total_cmp(&distance(&b.0)));
        self.readings += 1.0;
        for (error, guess) in self.errors.iter_mut().zip([self.recent.front(), similar]) {
            *error += (guess.map_or(0.0, |guess| (guess.1 - rate).abs()) - *error) / self.readings.min(ERROR_HORIZON);
        }
        self.level += (rate - self.level) / self.readings.min(LEVEL_HORIZON);
        self.recent.truncate(MEMORY - 1);
        self.recent.push_front((signals, rate));
    }

    /// Relative to the event's size. None until it has been read twice.
    fn relative(&self) -> Option<f64> {
        let error = self.errors[0].min(self.errors[1]);
        (self.recent.len() > 1).then(|| if self.level > 0.0 { (error / self.level).min(1.0) } else { 0.0 })
    }
}

pub struct Schedule {
    policy: Policy,
    slots: usize,
    /// For each group, the counters that it takes and its events.
    groups: Vec<(usize, Vec<Uncertainty>)>,
    credits: Vec<f64>,
    random: Rng,
}

impl Schedule {
    /// `sizes` has the counters that each group takes, from 1 to `slots`.
    pub fn new(policy: Policy, sizes: &[usize], slots: usize, seed: u64) -> Schedule {
        let groups = sizes.iter().map(|&size| (size, Vec::new())).collect();
        Schedule { policy, slots, groups, credits: vec![0.0; sizes.len()], random: Rng::with_seed(seed) }
    }

    /// Reports what a group's events counted in a slice. `anchors` are the always-on counts, the time or cycles first.
    pub fn observe(&mut self, group: usize, anchors: [f64; 2], counts: impl IntoIterator<Item = f64>) {
        if self.policy != Policy::Adaptive || anchors[0] <= 0.0 {
            return;
        }
        let (events, signals) = (&mut self.groups[group].1, [anchors[0].ln(), (anchors[1] / anchors[0]).ln_1p()]);
        for (index, count) in counts.into_iter().enumerate() {
            events.resize(events.len().max(index + 1), Uncertainty::default());
            events[index].observe(signals, count / anchors[0]);
        }
    }

    /// Each group's claim on the counters. They add up to 1.
    fn claims(&self) -> Vec<f64> {
        let equal = 1.0 / self.groups.len() as f64;
        let need = |(size, events): &(usize, Vec<Uncertainty>)| {
            let total = events.iter().map(Uncertainty::relative).sum::<Option<f64>>().filter(|_| !events.is_empty())?;
            Some((total / *size as f64).powf(ALLOCATION_POWER))
        };
        let needs: Vec<_> = self.groups.iter().map(need).collect();
        let greatest = needs.iter().flatten().fold(f64::MIN_POSITIVE, |greatest, &need| greatest.max(need));
        let total: f64 = needs.iter().map(|need| need.unwrap_or(greatest)).sum();
        let claim =
            |need: f64| if total > 0.0 { GUARANTEED * equal + (1.0 - GUARANTEED) * need / total } else { equal };
        needs.iter().map(|need| claim(need.unwrap_or(greatest))).collect()
    }

    /// The groups to count in the next slice.
    pub fn deal(&mut self) -> Vec<usize> {
        let luck = |random: &mut Rng| if self.policy == Policy::RoundRobin { 0.0 } else { random.f64() };
        let mut queue: Vec<_> = self.credits.iter().map(|credit| credit + luck(&mut self.random)).zip(0..).collect();
        queue.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut free, mut chosen) = (self.slots, Vec::new());
        for (_, group) in queue {
            if let Some(left) = free.checked_sub(self.groups[group].0) {
                free = left;
                chosen.push(group);
            }
        }
        if self.policy == Policy::RoundRobin {
            // Credit is the wait since the last turn. Those chosen together keep their order.
            self.credits.iter_mut().for_each(|credit| *credit += self.groups.len() as f64);
            chosen.iter().enumerate().for_each(|(place, &group)| self.credits[group] = -(place as f64));
            return chosen;
        }
        chosen.iter().for_each(|&group| self.credits[group] -= 1.0);
        // A group cannot have more than every slice, and what it could not use must not pile up.
        for (claim, credit) in self.claims().into_iter().zip(&mut self.credits) {
            *credit += claim * chosen.len() as f64;
        }
        let poorest = self.credits.iter().fold(f64::MAX, |poorest, &credit| poorest.min(credit));
        self.credits.iter_mut().for_each(|credit| *credit = (*credit - poorest).min(MOST_CREDIT));
        chosen
    }
}
