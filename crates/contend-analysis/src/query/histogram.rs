//! Percentiles of durations, in memory that does not grow with their number.

/// So many are kept as they are.
const MOST_EXACT: usize = 256;
/// Beyond that, percentiles are within 1%.
const SIGNIFICANT_DIGITS: u8 = 2;
/// Over a century. The library needs room to double its highest value.
const LONGEST: u64 = 1 << 62;

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// Empty once there are buckets.
    exact: Vec<u64>,
    buckets: Option<Box<hdrhistogram::Histogram<u64>>>,
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, nanoseconds: u64) {
        match &mut self.buckets {
            Some(buckets) => buckets.record(nanoseconds.min(LONGEST)).expect("it grows as needed"),
            None if self.exact.len() < MOST_EXACT => self.exact.push(nanoseconds),
            None => self.buckets().record(nanoseconds.min(LONGEST)).expect("it grows as needed"),
        }
    }

    fn buckets(&mut self) -> &mut hdrhistogram::Histogram<u64> {
        let new = || Box::new(hdrhistogram::Histogram::new(SIGNIFICANT_DIGITS).expect("the precision is in range"));
        let buckets = self.buckets.get_or_insert_with(new);
        for value in std::mem::take(&mut self.exact) {
            buckets.record(value.min(LONGEST)).expect("it grows as needed");
        }
        buckets
    }

    pub fn merge(&mut self, other: &Histogram) {
        other.exact.iter().for_each(|value| self.add(*value));
        if let Some(buckets) = &other.buckets {
            self.buckets().add(&**buckets).expect("it grows as needed");
        }
    }

    pub fn count(&self) -> u64 {
        self.buckets.as_ref().map_or(self.exact.len() as u64, |buckets| buckets.len())
    }

    /// The least duration that a share `rank` of all, from 0 to 1, do not exceed.
    pub fn percentile(&self, rank: f64) -> Option<u64> {
        if let Some(buckets) = &self.buckets {
            return Some(buckets.median_equivalent(buckets.value_at_quantile(rank)));
        }
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        sorted.get(((rank * sorted.len() as f64).ceil() as usize).saturating_sub(1)).copied()
    }
}
