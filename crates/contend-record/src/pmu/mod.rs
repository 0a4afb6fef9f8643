//! The machine's events, and perf's names for them.
//!
//! A [`Catalog`] turns `-e` text into [`Event`]s by reading sysfs and tracefs, and opens nothing: whether an event
//! really counts here is known only once it is opened.

mod builtin;
mod catalog;
mod counter;
mod modifiers;
mod syntax;
mod sysfs;
#[cfg(test)]
pub(crate) mod tests;
mod tracefs;

use contend_trace::Cpu;
use perf_event_open_sys::bindings as sys;

pub use catalog::Catalog;
pub use counter::{Counter, HERE, Linux, Place, Reading, Source};
pub use modifiers::{Modifiers, Precision};
pub use tracefs::Tracefs;

/// Events that count together: those between one pair of braces, or a single one.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// As typed, or as a `name=` term gives it.
    pub name: String,
    /// One for each PMU that has the event, such as both kinds of core in a hybrid processor. Their counts add up.
    pub encodings: Vec<Encoding>,
    pub modifiers: Modifiers,
    /// From a `period=` term.
    pub period: Option<u64>,
    /// One count is `scale` of `unit`.
    pub scale: f64,
    pub unit: Option<String>,
}

/// What the kernel knows an event by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Encoding {
    /// The folder in sysfs, if the event belongs to one in particular.
    pub pmu: Option<String>,
    /// `perf_event_attr.type`.
    pub kind: u32,
    /// `config` to `config3`.
    pub config: [u64; 4],
    /// The only CPUs on which it can count, if it is not all of them.
    pub cpus: Option<Vec<Cpu>>,
    /// Whether it takes one of a core's few counters.
    pub needs_counter: bool,
}

impl Encoding {
    /// Of the kernel's software events, these never happen at the user's level.
    pub fn is_about_switches(&self) -> bool {
        const SWITCHES: [u32; 3] = [
            sys::PERF_COUNT_SW_CONTEXT_SWITCHES,
            sys::PERF_COUNT_SW_CPU_MIGRATIONS,
            sys::PERF_COUNT_SW_CGROUP_SWITCHES,
        ];
        self.kind == sys::PERF_TYPE_SOFTWARE && SWITCHES.map(u64::from).contains(&self.config[0])
    }
}

impl Event {
    /// The event's identity and modifiers. All else is zero, for the caller to fill in.
    pub fn attributes(&self, encoding: &Encoding) -> sys::perf_event_attr {
        let [config, config1, config2, config3] = encoding.config;
        let size = size_of::<sys::perf_event_attr>() as u32;
        let mut attributes = sys::perf_event_attr { type_: encoding.kind, size, config, config3, ..Default::default() };
        (attributes.config1, attributes.config2) = (config1, config2);
        self.modifiers.apply(&mut attributes);
        attributes
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("cannot read the event list {text:?}: {reason}")]
    Syntax { text: String, reason: &'static str },
    #[error("unknown {what} {name:?}; {hint}")]
    Unknown { what: &'static str, name: String, hint: String },
    #[error("cannot use the event {event:?}: {reason}")]
    Invalid { event: String, reason: String },
    #[error("cannot look up the tracepoint {event:?}: {reason}")]
    NoTracefs { event: String, reason: &'static str },
}

impl Error {
    /// Suggests the nearest of the `known` names, if one is near.
    fn unknown(what: &'static str, name: &str, known: impl IntoIterator<Item = String>, otherwise: &str) -> Error {
        const NEAR: f64 = 0.6;
        let plain = |name: &str| name.to_lowercase().replace('_', "-");
        let typed = plain(name);
        let likeness = |known: &str| strsim::normalized_damerau_levenshtein(&typed, &plain(known));
        // A tracepoint is often typed without its system.
        let scored = known.into_iter().map(|known| {
            let short = known.split_once(':').map_or(0.0, |(_, short)| likeness(short) - 0.05);
            (likeness(&known).max(short), known)
        });
        let nearest = scored.filter(|(score, _)| *score >= NEAR).max_by(|a, b| a.0.total_cmp(&b.0));
        let hint = nearest.map_or(otherwise.to_owned(), |(_, known)| format!("did you mean {known}?"));
        Error::Unknown { what, name: name.to_owned(), hint }
    }
}
