//! Summaries of measurements. Each is `None` where it is not defined.

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    mean(sorted.get(values.len().checked_sub(1)? / 2..=values.len() / 2)?)
}

/// Pearson's correlation of two series of one length.
pub fn correlation(xs: &[f64], ys: &[f64]) -> Option<f64> {
    let covariance = |a: &[f64], b: &[f64]| {
        let (mean_a, mean_b) = (mean(a)?, mean(b)?);
        Some(a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum::<f64>())
    };
    let spread = (covariance(xs, xs)? * covariance(ys, ys)?).sqrt();
    (spread > 0.0).then_some(covariance(xs, ys)? / spread)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_values() {
        assert_eq!(median(&[9.0, 1.0, 2.0, 4.0]), Some(3.0));
        assert_eq!(median(&[9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median(&[]), None);
    }

    #[test]
    fn a_constant_series_correlates_with_nothing() {
        assert_eq!(correlation(&[1.0, 2.0, 3.0], &[6.0, 4.0, 2.0]), Some(-1.0));
        assert_eq!(correlation(&[1.0, 2.0, 3.0], &[5.0, 5.0, 5.0]), None);
    }
}
