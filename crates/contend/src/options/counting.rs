//! The options for counting, which `record`, `stat` and `estimate` share.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use contend_counters::log::{Decimal, MOST_EVENTS};
use contend_counters::{Estimator, Method, Policy, Untrained};
use contend_record::counting::{DEFAULT_SET, Options};
use contend_record::pmu::Catalog;

use crate::commands::estimate::input;
use crate::failure::Failure;

/// Parses one of a few values by its name.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.map(name))
        .map(move |text| all.into_iter().find(|&value| name(value) == text).unwrap_or(all[0]))
}

pub fn slots() -> impl TypedValueParser<Value = usize> {
    clap::builder::RangedU64ValueParser::new().range(1..=MOST_EVENTS as u64)
}

#[derive(clap::Args)]
pub struct Counting {
    /// Count these events, named as for perf stat (repeatable)
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    /// Let only N events count at once, besides the task clock, cycles and instructions
    #[arg(long, value_name = "N", value_parser = slots())]
    slots: Option<usize>,
    /// How events take turns
    #[arg(long, value_name = "NAME", default_value = "adaptive", value_parser = one_of(Policy::ALL, Policy::name))]
    schedule: Policy,
}

impl Counting {
    /// For a recording, which counts nothing unless asked.
    pub fn resolve(self) -> Result<Options, Failure> {
        match (self.events.is_empty(), self.slots) {
            (true, Some(_)) => Err(Failure::Usage("--slots needs events to take turns; name them with -e".into())),
            (true, None) => Ok(Options::default()),
            (false, _) => self.resolve_with_default(),
        }
    }

    pub fn resolve_with_default(self) -> Result<Options, Failure> {
        let (catalog, is_default_set) = (Catalog::host(), self.events.is_empty());
        let list = if is_default_set { DEFAULT_SET.to_owned() } else { self.events.join(",") };
        let groups = catalog.parse(&list).map_err(|error| Failure::Library(error.into()))?;
        match groups.iter().map(|group| group.events.len()).sum() {
            events @ MOST_EVENTS.. => {
                Err(Failure::Usage(format!("-e names {events} events; give fewer than {MOST_EVENTS}")))
            }
            _ => Ok(Options { groups, is_default_set, slots: self.slots, policy: self.schedule, ..Options::default() }),
        }
    }
}

#[derive(clap::Args)]
pub struct Estimating {
    /// How gaps are filled [default: context]
    #[arg(long, value_name = "NAME", value_parser = one_of(Method::ALL, Method::name))]
    pub method: Option<Method>,
    /// A fully counted log for pme and mlr to learn from, instead of the always-on events
    #[arg(long, value_name = "FILE")]
    pub train: Option<PathBuf>,
}

impl Estimating {
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.train.iter().map(PathBuf::as_path)
    }

    /// `tries_all` says that every method will be used, whichever this one is.
    pub fn resolve(&self, decimal: Option<Decimal>, tries_all: bool) -> Result<Estimator, Failure> {
        let method = self.method.unwrap_or_default();
        if self.train.is_some() && !method.learns() && !tries_all {
            return Err(Failure::Usage(format!(
                "{} has no use for --train; add --method pme or --method mlr",
                method.name()
            )));
        }
        let training =
            self.train.as_ref().map(|path| input::read(path, decimal)).transpose()?.map(|input| input.log.series);
        match &training {
            Some(series) if !series.columns.iter().any(|column| column.is_anchor()) => {
                Err(Failure::Library(Untrained.into()))
            }
            _ => Ok(Estimator { method, training }),
        }
    }
}
