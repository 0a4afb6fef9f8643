//! The shapes that an experiment can take, and what each costs.

use contend_abi::Role;
use contend_trace::{Nanos, Soloist};

use super::heat::Spot;
use crate::program::ImageId;

pub const SHORTEST_WINDOW: Nanos = Nanos::micros(110);
pub const LONGEST_WINDOW: Nanos = Nanos::millis(16);
/// Longer holds than this sleep, which needs a soloist that is named by thread.
pub const LONGEST_SPIN: Nanos = Nanos::millis(1);
/// What probes are taken to cost while they are in.
pub const PROBE_SLOWDOWN: f64 = 0.4;
const LONG_SOLO_WINDOW: Nanos = Nanos::millis(3);
const LONG_SOLO_WINDOWS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// One window, to see which blocks run.
    Search,
    /// Soloists take turns, with a window for everyone on either side of each.
    Alternating,
    /// One soloist has many windows in a row, since a shared cache takes milliseconds to fill with its data again.
    LongSolo,
}

/// What to probe and whom to leave running.
pub struct Design {
    pub spots: Vec<(ImageId, Vec<Spot>)>,
    pub window: Nanos,
    pub soloists: Vec<(Role, Soloist)>,
    pub form: Form,
}

impl Design {
    pub fn long_solo(spots: Vec<(ImageId, Vec<Spot>)>, soloists: Vec<(Role, Soloist)>) -> Design {
        Design { spots, window: LONG_SOLO_WINDOW, soloists, form: Form::LongSolo }
    }

    /// Each window's soloist. `turn` counts the solo windows so far.
    pub fn windows(&self, turn: usize) -> Vec<Option<(Role, Soloist)>> {
        let soloist = |index: usize| self.soloists.get((turn + index) % self.soloists.len().max(1)).copied();
        let solo_windows = match self.window {
            window if window <= Nanos::micros(300) => 4,
            window if window <= LONGEST_SPIN => 2,
            _ => 1,
        };
        let later: Vec<_> = match self.form {
            Form::Search => Vec::new(),
            Form::Alternating => (0..solo_windows).flat_map(|index| [soloist(index), None]).collect(),
            Form::LongSolo => vec![soloist(0); LONG_SOLO_WINDOWS],
        };
        [None].into_iter().chain(later).collect()
    }

    pub fn length(&self) -> Nanos {
        self.window.times(self.windows(0).len() as u64)
    }

    pub fn cost(&self) -> Nanos {
        // A thread that waits for memory hardly notices a probe.
        let probes = if self.spots.is_empty() || self.form == Form::LongSolo {
            0.0
        } else {
            self.length().as_f64() * PROBE_SLOWDOWN
        };
        self.window.times(self.windows(0).iter().flatten().count() as u64) + Nanos(probes as u64)
    }
}
