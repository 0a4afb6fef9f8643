//! Finds the period of noise that comes back regularly.
//!
//! Such noise is mostly a thread that sleeps between bursts, so its phase drifts, and a spectrum would smear. The gaps
//! between bursts do not drift. A burst may hit several requests, or none.

use contend_trace::Nanos;

const FEWEST_GAPS: usize = 6;
/// Of the period. By chance, about a fifth of all gaps come so near a multiple.
const TOLERANCE: f64 = 0.12;
const LEAST_REGULAR: f64 = 0.8;
/// So many bursts in a row may have hit no request.
const MOST_MISSED: f64 = 3.0;

/// `hits` are the moments at which the noise let go of a request.
pub fn period(mut hits: Vec<Nanos>) -> Option<Nanos> {
    hits.sort_unstable();
    // Hits that lie closer than `apart` belong to one burst. The coarsest grouping that is regular wins.
    let longest = hits.windows(2).map(|pair| pair[1] - pair[0]).max()?;
    let groupings = std::iter::successors(Some(longest), |apart| (apart.0 > 1).then_some(Nanos(apart.0 / 2)));
    groupings.into_iter().find_map(|apart| {
        let ends: Vec<_> = hits.chunk_by(|a, b| *b - *a < apart).map(|burst| burst[burst.len() - 1]).collect();
        regular(ends.windows(2).map(|pair| (pair[1] - pair[0]).as_f64()).collect(), apart)
    })
}

fn regular(mut gaps: Vec<f64>, apart: Nanos) -> Option<Nanos> {
    gaps.sort_unstable_by(f64::total_cmp);
    let guess = *gaps.get(gaps.len() / 3).filter(|_| gaps.len() >= FEWEST_GAPS)?;
    let (mut fitting, mut time, mut periods) = (0.0, 0.0, 0.0);
    for gap in &gaps {
        let multiple = (gap / guess).round().clamp(1.0, MOST_MISSED + 1.0);
        if (gap / guess - multiple).abs() <= TOLERANCE {
            (fitting, time, periods) = (fitting + 1.0, time + gap, periods + multiple);
        }
    }
    // Grouping alone makes gaps of a little over `apart`, and so a period must stand clear of that.
    (fitting >= LEAST_REGULAR * gaps.len() as f64 && guess > 1.5 * apart.as_f64())
        .then(|| Nanos((time / periods) as u64))
}
