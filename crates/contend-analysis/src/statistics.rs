//! Sums by key, and bootstrap intervals. The resampling is seeded, so that one recording always gives one report.

use std::hash::Hash;

use contend_trace::Nanos;
use rustc_hash::FxHashMap;

pub const REPLICATES: usize = 200;

/// The value below which a share `rank` of `values` lies. Sorts them.
fn quantile(values: &mut [f64], rank: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 - 1.0) * rank).round() as usize).copied().unwrap_or(0.0)
}

/// The central 95% of the replicates.
pub fn interval(replicates: &mut [f64]) -> (f64, f64) {
    (quantile(replicates, 0.025), quantile(replicates, 0.975))
}

pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// The sum of one resampling of `values`, as a factor of their own sum.
pub fn resampled_factor(values: &[f64], random: &mut fastrand::Rng) -> f64 {
    ratio(values.iter().map(|_| values[random.usize(..values.len())]).sum(), values.iter().sum())
}

/// The 95% interval of a sum that `count` independent samples add up to, as factors of it.
pub fn sampling_spread(count: f64) -> (f64, f64) {
    let error = 2.0 / count.max(1.0).sqrt();
    ((1.0 - error).max(0.0), 1.0 + error)
}

/// Amounts added up by key.
#[derive(Clone, Debug)]
pub struct Sums<K>(FxHashMap<K, f64>);

impl<K> Default for Sums<K> {
    fn default() -> Sums<K> {
        Sums(FxHashMap::default())
    }
}

impl<K: Hash + Ord + Clone> Sums<K> {
    pub fn add(&mut self, key: K, amount: f64) {
        *self.0.entry(key).or_default() += amount;
    }

    pub fn get(&self, key: &K) -> f64 {
        self.0.get(key).copied().unwrap_or(0.0)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn total(&self) -> f64 {
        self.0.values().sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, f64)> {
        self.0.iter().map(|(key, amount)| (key.clone(), *amount))
    }

    /// Greatest first.
    pub fn ranked(&self) -> Vec<(K, f64)> {
        let mut all: Vec<_> = self.iter().collect();
        all.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        all
    }

    pub fn top(&self) -> Option<K> {
        self.iter().max_by(|a, b| a.1.total_cmp(&b.1).then_with(|| b.0.cmp(&a.0))).map(|(key, _)| key)
    }

    /// How alike two mixes are, from 0 (nothing in common) to 1.
    pub fn overlap(&self, other: &Sums<K>) -> f64 {
        let (own_total, other_total) = (self.total(), other.total());
        self.0.iter().map(|(key, amount)| ratio(*amount, own_total).min(ratio(other.get(key), other_total))).sum()
    }
}

impl<K: Hash + Ord + Clone> Extend<(K, f64)> for Sums<K> {
    fn extend<I: IntoIterator<Item = (K, f64)>>(&mut self, amounts: I) {
        amounts.into_iter().for_each(|(key, amount)| self.add(key, amount));
    }
}

impl<K: Hash + Ord + Clone> FromIterator<(K, f64)> for Sums<K> {
    fn from_iter<I: IntoIterator<Item = (K, f64)>>(amounts: I) -> Sums<K> {
        let mut sums = Sums::default();
        sums.extend(amounts);
        sums
    }
}

/// An amount over time, in a bounded number of periods that widen as the run goes on.
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// A period is 2 to this power of milliseconds, roughly.
    scale: u32,
    /// The periods that have anything, in order.
    periods: Vec<(u32, f32)>,
}

impl Series {
    const MOST_PERIODS: u64 = 96;

    fn scale_for(time: Nanos) -> u32 {
        ((time.0 >> 20) / Series::MOST_PERIODS).checked_ilog2().map_or(0, |log| log + 1)
    }

    fn widen(&mut self, scale: u32) {
        if scale > self.scale {
            let (shift, narrow) =
                (scale - std::mem::replace(&mut self.scale, scale), std::mem::take(&mut self.periods));
            narrow.into_iter().for_each(|(period, amount)| self.put(period.checked_shr(shift).unwrap_or(0), amount));
        }
    }

    fn put(&mut self, period: u32, amount: f32) {
        match self.periods.binary_search_by_key(&period, |(period, _)| *period) {
            Ok(index) => self.periods[index].1 += amount,
            Err(index) => self.periods.insert(index, (period, amount)),
        }
    }

    /// Spreads `amount` over the `length` before `end`.
    pub fn add(&mut self, end: Nanos, length: Nanos, amount: f64) {
        self.widen(Series::scale_for(end));
        let [first, last] = [end - length, end].map(|time| (time.0 >> 20 >> self.scale) as u32);
        (first..=last).for_each(|period| self.put(period, (amount / f64::from(last - first + 1)) as f32));
    }

    pub fn merge(&mut self, other: &Series) {
        self.widen(other.scale);
        other
            .periods
            .iter()
            .for_each(|(period, amount)| self.put(period.checked_shr(self.scale - other.scale).unwrap_or(0), *amount));
    }

    pub fn is_empty(&self) -> bool {
        self.periods.is_empty()
    }

    /// The length of a period, and the amount in each one of the run.
    pub fn amounts(&self, wall: Nanos) -> (Nanos, Vec<f64>) {
        let mut whole = self.clone();
        whole.widen(Series::scale_for(wall));
        let mut amounts = vec![0.0; Series::MOST_PERIODS as usize];
        whole.periods.iter().for_each(|(period, amount)| amounts[*period as usize] = f64::from(*amount));
        amounts.truncate((wall.0 >> 20 >> whole.scale) as usize + 1);
        (Nanos(1 << 20).times(1 << whole.scale), amounts)
    }

    /// How much the total would vary if the run's periods came in another mix, as factors of it.
    pub fn spread(&self, wall: Nanos) -> (f64, f64) {
        let mut whole = self.clone();
        whole.widen(Series::scale_for(wall));
        let mut amounts: Vec<f64> = whole.periods.iter().map(|(_, amount)| f64::from(*amount)).collect();
        amounts.resize(amounts.len().max((wall.0 >> 20 >> whole.scale) as usize + 1), 0.0);
        let mut random = fastrand::Rng::with_seed(1);
        let replicate = |_| resampled_factor(&amounts, &mut random);
        let (low, high) = interval(&mut (0..REPLICATES).map(replicate).collect::<Vec<_>>());
        (low.min(1.0), high.max(1.0))
    }
}
