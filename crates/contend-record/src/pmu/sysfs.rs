//! A PMU as sysfs describes it: its number, its CPUs, the fields of its config words, and its named events.

use std::path::{Path, PathBuf};

use contend_trace::Cpu;

use super::syntax::{self, Term};
use super::{Encoding, Error, builtin};
use crate::host::{read_setting, topology};

const WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    pub kind: u32,
    folder: PathBuf,
}

/// The names in a folder, sorted; none if it cannot be read.
pub fn entries(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

impl Pmu {
    pub fn all(devices: &Path) -> Vec<Pmu> {
        let read = |name: String| {
            let folder = devices.join(&name);
            Some(Pmu { name, kind: read_setting(folder.join("type"))?.parse().ok()?, folder })
        };
        // A kind of core whose CPUs are all offline refuses every event.
        let is_online = |pmu: &Pmu| read_setting(pmu.folder.join("cpus")).is_none_or(|cpus| !cpus.is_empty());
        entries(devices).into_iter().filter_map(read).filter(is_online).collect()
    }

    /// Whether it is the counters of a kind of core. Other PMUs list their CPUs in `cpumask`.
    pub fn is_core(&self) -> bool {
        self.name == "cpu" || self.folder.join("cpus").exists()
    }

    pub fn blank(&self) -> Encoding {
        let listed = ["cpus", "cpumask"].map(|file| topology::list(self.folder.join(file))).concat();
        let cpus = (!listed.is_empty()).then(|| listed.into_iter().map(Cpu).collect());
        Encoding { pmu: Some(self.name.clone()), kind: self.kind, config: [0; 4], cpus, needs_counter: self.is_core() }
    }

    pub fn event_names(&self) -> Vec<String> {
        let is_property =
            |name: &str| [".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|end| name.ends_with(end));
        entries(&self.folder.join("events")).into_iter().filter(|name| !is_property(name)).collect()
    }

    /// The spelling that sysfs has for a named event.
    pub fn event(&self, name: &str) -> Option<String> {
        self.event_names().into_iter().find(|known| known.eq_ignore_ascii_case(name))
    }

    pub fn property(&self, event: &str, property: &str) -> Option<String> {
        read_setting(self.folder.join(format!("events/{event}.{property}")))
    }

    /// The terms apply in order, so `mem-loads,ldlat=30` overrides what the named event has.
    pub fn encode(&self, terms: &[Term<'_>], event: &str) -> Result<Encoding, Error> {
        let mut encoding = self.blank();
        for &(key, value) in terms {
            match (self.event(key).filter(|_| value.is_none()), builtin::raw(key).filter(|_| value.is_none())) {
                (Some(named), _) => {
                    let definition = read_setting(self.folder.join("events").join(named)).unwrap_or_default();
                    // A `?` asks the user for the value.
                    let is_given = |term: &Term<'_>| term.1 == Some("?") && terms.iter().any(|own| own.0 == term.0);
                    for term in syntax::terms(&definition).into_iter().filter(|term| !is_given(term)) {
                        self.set(&mut encoding, term, event)?;
                    }
                }
                (None, Some(config)) => encoding.config[0] = config,
                (None, None) => self.set(&mut encoding, (key, value), event)?,
            }
        }
        Ok(encoding)
    }

    fn set(&self, encoding: &mut Encoding, (key, value): Term<'_>, event: &str) -> Result<(), Error> {
        let invalid = |reason| Error::Invalid { event: event.to_owned(), reason };
        let Some((word, mask)) = self.field(key) else {
            let fields = entries(&self.folder.join("format"));
            let otherwise =
                format!("{} has the fields {}", self.name, ["config".into(), fields.join(" ")].join(" ").trim());
            return Err(Error::unknown("term", key, fields.into_iter().chain(self.event_names()), &otherwise));
        };
        let number = value.map_or(Some(1), syntax::number);
        let mut rest = number.ok_or_else(|| invalid(format!("{key} needs a number, such as {key}=0x1")))?;
        // A field may be scattered over the word. Its lowest bits go to the lowest places.
        for place in (0..u64::BITS).filter(|place| mask >> place & 1 == 1) {
            encoding.config[word] = encoding.config[word] & !(1 << place) | (rest & 1) << place;
            rest >>= 1;
        }
        match rest {
            0 => Ok(()),
            _ => Err(invalid(format!("{key} has only {} bits", mask.count_ones()))),
        }
    }

    /// The word and the bits of a field, from a line such as `config:0-7,32-35`.
    fn field(&self, key: &str) -> Option<(usize, u64)> {
        let word = |name: &str| WORDS.iter().position(|word| *word == name);
        if let Some(word) = word(key) {
            return Some((word, u64::MAX));
        }
        let line = read_setting(self.folder.join("format").join(key))?;
        let (name, ranges) = line.split_once(':')?;
        let mask = ranges.split(',').try_fold(0, |mask, range| {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let above = 63u32.checked_sub(high.parse().ok()?)?;
            Some(mask | u64::MAX.checked_shl(low.parse().ok()?)? & u64::MAX >> above)
        })?;
        Some((word(name)?, mask))
    }
}
