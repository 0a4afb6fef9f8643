//! Keeps one topic within its part of the budget.
//!
//! Records cost something only while the topic is on, so it is switched off until it has earned their cost back. But open
//! events cost something even then: every new thread gets copies, and every system call takes a slower path. A topic that
//! keeps losing more to that than it earns is closed for good.

/// The most that a topic may save up, as the income of this many nanoseconds.
const HORIZON: f64 = 1e9;
/// What it starts with, and must have again before it goes back on, as a part of that.
const OPENING: f64 = 0.1;
/// The part of it that a topic may lose while off before it is closed.
const PATIENCE: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    On,
    Off,
    Closed,
}

/// One round's figures, in nanoseconds added to the run.
#[derive(Clone, Copy, Default)]
pub struct Round {
    pub cost: f64,
    /// The part of `cost` that switching off would not save. While the topic is off, this is an estimate.
    pub standing: f64,
}

#[derive(Default)]
pub struct Ration {
    /// Beyond the opening balance.
    balance: f64,
    drag: f64,
    is_off: bool,
}

impl Ration {
    /// The most income that it has use for. `rate` is what all topics together earn in a nanosecond.
    pub fn need(&self, round: Round, rate: f64) -> f64 {
        rate * HORIZON * (1.0 - OPENING) - self.balance + round.cost
    }

    pub fn settle(&mut self, Round { cost, standing }: Round, income: f64, rate: f64) -> Verdict {
        let most = rate * HORIZON;
        self.balance = (self.balance + income - cost).min(most * (1.0 - OPENING));
        self.drag = (self.drag + standing - income).max(0.0);
        if self.drag > most * PATIENCE {
            // The estimate may date from a burst, so the topic is on for one more round before it is given up.
            self.drag = most * PATIENCE;
            return if std::mem::take(&mut self.is_off) { Verdict::On } else { Verdict::Closed };
        }
        self.is_off = self.balance < if self.is_off { 0.0 } else { -most * OPENING };
        if self.is_off { Verdict::Off } else { Verdict::On }
    }
}

/// Shares income by weight among claims of a need and a weight. What one has no need of goes to the others.
pub fn share_out(mut income: f64, claims: &[(f64, f64)]) -> Vec<f64> {
    let mut order: Vec<_> = claims.iter().enumerate().collect();
    order.sort_by(|(_, a), (_, b)| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (mut weights, mut shares) = (claims.iter().map(|(_, weight)| weight).sum::<f64>(), vec![0.0; claims.len()]);
    for (index, &(need, weight)) in order {
        shares[index] = need.min(income * weight / weights).max(0.0);
        (income, weights) = (income - shares[index], weights - weight);
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: f64 = 0.005;
    const ROUND: f64 = 1e7;

    /// The overhead of 100 seconds, the share of them with the topic on, and the last verdict.
    fn run(while_on: f64, standing: f64) -> (f64, f64, Verdict) {
        let (mut ration, mut verdict, mut spent, mut on) = (Ration::default(), Verdict::On, 0.0, 0.0);
        for _ in 0..10_000 {
            let cost = match verdict {
                Verdict::On => while_on,
                Verdict::Off => standing,
                Verdict::Closed => break,
            };
            (spent, on) = (spent + cost, on + f64::from(verdict == Verdict::On));
            verdict = ration.settle(Round { cost: cost * ROUND, standing: standing * ROUND }, RATE * ROUND, RATE);
        }
        (spent / 1e4, on / 1e4, verdict)
    }

    #[test]
    fn what_one_leaves_goes_to_the_others_by_weight() {
        assert_eq!(share_out(10.0, &[(99.0, 1.0), (1.0, 4.0), (99.0, 2.0)]), [3.0, 1.0, 6.0]);
    }

    #[test]
    fn a_cheap_topic_is_always_on() {
        assert_eq!(run(0.004, 0.0).1, 1.0);
    }

    #[test]
    fn a_dear_topic_is_on_as_much_as_it_can_afford() {
        let (overhead, on, _) = run(0.1, 0.0);
        assert!(overhead < RATE * 1.05 && on > 0.04, "{overhead} {on}");
    }

    #[test]
    fn a_topic_that_is_dear_even_when_off_is_closed() {
        let (overhead, _, verdict) = run(0.5, 0.05);
        assert!(verdict == Verdict::Closed && overhead < RATE / 10.0, "{overhead} {verdict:?}");
    }
}
