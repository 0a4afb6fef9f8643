//! Measures every kind of observation, keeps the results for later recordings, and shows them.

use std::fmt::Write as _;
use std::time::Duration;

use contend_analysis::duration;
use contend_record::costs::{self, Fit, KERNEL_OBSERVATIONS, Point, Store, Sweep};
use contend_trace::sampling::Observation;
use serde::Serialize;

use super::probes;
use crate::samples::observation_name;
use crate::terminal::paragraph;

/// A clock's samples are the greatest cost of most recordings.
const CLOCK_SWEEP: Duration = Duration::from_millis(800);
const SWEEP: Duration = Duration::from_millis(200);

#[derive(Serialize)]
pub struct Calibration {
    pub costs: Vec<Row>,
    /// Where they are kept.
    pub file: Option<String>,
}

#[derive(Serialize)]
pub struct Row {
    pub observation: Observation,
    pub fit: Option<Fit>,
    pub points: Vec<Point>,
    /// Why there is no fit.
    pub reason: Option<String>,
}

impl Calibration {
    pub fn run() -> Calibration {
        let length = |observation| if observation == Observation::ClockSample { CLOCK_SWEEP } else { SWEEP };
        let kernel =
            KERNEL_OBSERVATIONS.map(|observation| (observation, costs::measure(observation, length(observation))));
        let row = |(observation, sweep): (_, Result<Sweep, String>)| match sweep {
            Ok(Sweep { fit, points }) => Row { observation, fit: Some(fit), points, reason: None },
            Err(reason) => Row { observation, fit: None, points: Vec::new(), reason: Some(reason) },
        };
        let mut costs = Vec::from(kernel.map(row));
        // The probes are measured under a recording, which would otherwise measure the clock again.
        keep(&costs);
        costs.extend(probes::measure().into_iter().map(row));
        Calibration { file: keep(&costs), costs }
    }

    pub fn table(&self) -> String {
        let mut table =
            format!("{:<23}{:>9}  {:<22}{:>6} {:>7}\n", "The cost of one", "", "95% interval", "R2", "trials");
        let mut absent = Vec::<(&str, Vec<_>)>::new();
        for Row { observation, fit, reason, .. } in &self.costs {
            let name = observation_name(*observation);
            match (fit, reason.as_deref().unwrap_or_default()) {
                (Some(fit), _) => {
                    let (cost, interval) =
                        (signed(fit.cost_ns), format!("{} to {}", signed(fit.low_ns), signed(fit.high_ns)));
                    let caveat = if fit.is_usable() { "" } else { "  too rough" };
                    _ = writeln!(
                        table,
                        "{name:<23}{cost:>9}  {interval:<22}{:>6.3} {:>7}{caveat}",
                        fit.r_squared, fit.trials
                    );
                }
                (None, reason) => match absent.iter_mut().find(|(known, _)| *known == reason) {
                    Some((_, names)) => names.push(name),
                    None => absent.push((reason, vec![name])),
                },
            }
        }
        table.extend(
            absent.iter().map(|(reason, names)| paragraph("Unavailable: ", &format!("{}: {reason}", names.join(", ")))),
        );
        let kept = match &self.file {
            Some(file) => format!("Recordings predict their overhead from these, which are kept in {file}."),
            None => {
                "These could not be kept for later recordings. Point XDG_CACHE_HOME at a folder of your own.".into()
            }
        };
        table + &paragraph("", &kept) + "\n"
    }
}

fn keep(rows: &[Row]) -> Option<String> {
    let store = Store::of_this_machine()?;
    let mut kept = store.read();
    rows.iter().for_each(|row| row.fit.into_iter().for_each(|fit| kept.learn(row.observation, fit)));
    store.write(&kept).ok().map(|()| store.path().display().to_string())
}

/// With one more digit than a report's times. An interval's end can be negative.
pub fn signed(nanoseconds: f64) -> String {
    match nanoseconds.abs() {
        ..100.0 => format!("{nanoseconds:.1} ns"),
        ..1e3 => format!("{nanoseconds:.0} ns"),
        ..1e5 => format!("{:.2} us", nanoseconds / 1e3),
        length => format!("{}{}", if nanoseconds < 0.0 { "-" } else { "" }, duration(length)),
    }
}
