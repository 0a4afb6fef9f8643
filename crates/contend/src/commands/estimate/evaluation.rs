//! `estimate --evaluate`: each method's error on a fully counted log.

use std::fmt::Write;

use contend_counters::evaluation::{Masking, Scores, evaluate, judged};
use contend_counters::{Cell, Column, Estimator, Method, Policy, Series};
use serde::Serialize;

use super::Arguments;
use crate::commands::stat::metrics::Role;
use crate::failure::Failure;
use crate::html;
use crate::json::Json;
use crate::terminal::{paragraph, to_stdout};

#[derive(Serialize)]
pub struct Document<'a> {
    version: u32,
    pub slices: usize,
    pub schedule: Policy,
    pub slots: usize,
    interval_slices: usize,
    always: Vec<&'a str>,
    pub judged: Vec<&'a str>,
    pub methods: Vec<Verdict>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub method: Method,
    /// None if the method has nothing to learn from.
    #[serde(flatten)]
    pub scores: Option<Scores>,
}

/// Adds up the columns that share a name, as those of several CPUs do, and leaves out those that were never counted.
fn merged(series: &Series) -> Result<Series, Failure> {
    let mut merged = Series { durations: series.durations.clone(), columns: Vec::new() };
    let cells = |column: &Column| (0..series.len()).map(|slice| column.cell(slice)).collect::<Vec<_>>();
    for column in series.columns.iter().filter(|column| cells(column).iter().any(|cell| cell.share > 0.0)) {
        if let Some(slice) = cells(column).iter().position(|cell| cell.share < 1.0) {
            let (name, slice) = (&column.name, slice + 1);
            return Err(Failure::Usage(format!(
                "--evaluate needs a fully counted log, and {name:?} has a gap in slice {slice}"
            )));
        }
        match merged.columns.iter_mut().find(|earlier| earlier.name == column.name) {
            Some(earlier) => {
                let sums = cells(earlier).into_iter().zip(cells(column)).map(|(a, b)| Cell::whole(a.count + b.count));
                *earlier = Column::new(&column.name, sums);
            }
            None => merged.columns.push(column.clone()),
        }
    }
    Ok(merged)
}

fn always(truth: &Series, names: Option<&[String]>) -> Result<Vec<usize>, Failure> {
    let Some(names) = names else {
        let with_role = |role| truth.columns.iter().position(|column| Role::of(&column.name) == Some(role));
        return Ok([Role::Cycles, Role::Instructions, Role::Clock].into_iter().filter_map(with_role).collect());
    };
    let find = |name: &String| {
        let known: Vec<_> = truth.columns.iter().map(|column| column.name.as_str()).collect();
        let unknown =
            || Failure::Usage(format!("--always: the log has no event {name:?}; it has {}", known.join(", ")));
        known.iter().position(|known| known == name).ok_or_else(unknown)
    };
    names.iter().filter(|name| !name.is_empty()).map(find).collect()
}

fn table(document: &Document<'_>) -> String {
    let always = if document.always.is_empty() { "none".into() } else { document.always.join(", ") };
    let Document { slices, slots, interval_slices, .. } = document;
    let schedule = document.schedule.name();
    let mut text = paragraph(
        "",
        &format!("{slices} slices, {schedule}, {slots} at once. An interval is {interval_slices} slices."),
    );
    text += &(paragraph("Always on: ", &always) + &paragraph("Judged:    ", &document.judged.join(", ")));
    text += "\n                       error per                intervals     95% interval holds\n";
    text += "method         slice interval 100 slices   total  10% off    interval 100 slices\n";
    for Verdict { method, scores } in &document.methods {
        _ = write!(text, "{:<12}", method.name());
        match scores {
            Some(Scores { slice, interval, hundred_slices: long, total }) => {
                let errors = [(slice.error, 7), (interval.error, 8), (long.error, 10), (total.error, 7)];
                errors.into_iter().for_each(|(share, width)| _ = write!(text, "{:>width$.2}%", 100.0 * share));
                let shares = [(interval.far_off, 8), (interval.coverage, 11), (long.coverage, 10)];
                shares.into_iter().for_each(|(share, width)| _ = write!(text, "{:>width$.1}%", 100.0 * share));
            }
            None => text += "  needs --train, or an event that is always on",
        }
        text.push('\n');
    }
    text + "\nNext: try --schedule adaptive, or another number of --slots.\n"
}

pub fn run(arguments: &Arguments, mut estimator: Estimator, series: &Series, json: &Json) -> Result<(), Failure> {
    let truth = merged(series)?;
    estimator.training = estimator.training.map(|training| merged(&training).unwrap_or(training));
    let masking = Masking {
        always: always(&truth, arguments.always.as_deref())?,
        slots: arguments.slots,
        policy: arguments.schedule,
    };
    let (events, rotation) = (judged(&truth, &masking, arguments.at_least as f64), masking.rotation(&truth));
    if events.is_empty() || rotation < 2 || truth.len() < rotation {
        return Err(Failure::Usage(
            "there is nothing to estimate: it takes more events than --slots besides the always-on ones, counts of at least --at-least, and a slice for each".into(),
        ));
    }
    let (seen, mut methods) = (masking.apply(&truth), Vec::new());
    for method in arguments.estimating.method.map_or(Method::ALL.to_vec(), |method| vec![method]) {
        estimator.method = method;
        methods.push(Verdict { method, scores: evaluate(&estimator, &truth, &seen, &events, rotation).ok().flatten() });
    }
    let names = |columns: &[usize]| columns.iter().map(|&column| truth.columns[column].name.as_str()).collect();
    let document = Document {
        version: 1,
        slices: truth.len(),
        schedule: masking.policy,
        slots: masking.slots,
        interval_slices: rotation,
        always: names(&masking.always),
        judged: names(&events),
        methods,
    };
    if !json.takes_standard_output() {
        to_stdout(&table(&document));
    }
    json.write(&document)?;
    arguments.html.write(|| html::counters::evaluation_page(&arguments.file.to_string_lossy(), &document))
}
