//! Gives each name in an event list its meaning on one machine.

use std::path::{Path, PathBuf};

use perf_event_open_sys::bindings as sys;

use super::syntax::{self, Slashed, Term};
use super::sysfs::Pmu;
use super::{Encoding, Error, Event, Group, Modifiers, Tracefs, builtin};

/// Where a generic event's config names the PMU that is meant.
const PMU_SHIFT: u32 = 32;
const NO_SUCH_NAME: &str = "contend stat --list shows the names. Give a vendor's event as cpu/event=0x..,umask=0x../";

pub struct Catalog {
    root: PathBuf,
    pmus: Vec<Pmu>,
}

fn event(name: &str, encodings: Vec<Encoding>) -> Event {
    Event { name: name.to_owned(), encodings, modifiers: Modifiers::default(), period: None, scale: 1.0, unit: None }
}

impl Catalog {
    pub fn host() -> Catalog {
        Catalog::under(Path::new("/"))
    }

    /// The machine whose `sys/bus/event_source/devices` and `sys/kernel/tracing` are in this folder.
    pub fn under(root: &Path) -> Catalog {
        Catalog { root: root.to_owned(), pmus: Pmu::all(&root.join("sys/bus/event_source/devices")) }
    }

    /// Fails with the reason and the remedy.
    pub fn tracefs(&self) -> Result<Tracefs, &'static str> {
        Tracefs::under(&self.root)
    }

    /// How many kinds of core have counters of their own.
    pub fn core_kinds(&self) -> usize {
        self.pmus.iter().filter(|pmu| pmu.is_core()).count()
    }

    /// Every name that [`Catalog::parse`] knows here, whether or not the processor can count it.
    pub fn names(&self) -> Vec<String> {
        let tracepoints = self.tracefs().map_or(Vec::new(), |tracefs| tracefs.matching("*", "*"));
        let mut names: Vec<_> = builtin::names().collect();
        for name in self.pmus.iter().flat_map(Pmu::event_names) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names.extend(tracepoints.into_iter().map(|(name, _)| name));
        names
    }

    /// A list as `perf stat -e` takes it. A glob of tracepoints stands for all that it matches.
    pub fn parse(&self, list: &str) -> Result<Vec<Group>, Error> {
        let mut groups = Vec::new();
        for group in syntax::groups(list)? {
            let found = group.events.iter().map(|text| self.resolve(text, group.modifiers));
            let events = found.collect::<Result<Vec<_>, _>>()?.concat();
            if group.has_braces {
                groups.push(Group { events });
            } else {
                groups.extend(events.into_iter().map(|event| Group { events: vec![event] }));
            }
        }
        Ok(groups)
    }

    fn resolve(&self, text: &str, of_group: &str) -> Result<Vec<Event>, Error> {
        let invalid = |reason| Error::Invalid { event: text.to_owned(), reason };
        let (mut events, own, label) = match syntax::slashed(text) {
            Some(slashed) => {
                let label = slashed.terms.iter().find(|term| term.0 == "name").and_then(|term| term.1);
                (self.with_terms(&slashed, text)?, slashed.modifiers, label)
            }
            None => self.plain(text).map(|(events, letters)| (events, letters, None))?,
        };
        let letters = [own, of_group].concat();
        let modifiers = Modifiers::parse(&letters).map_err(invalid)?;
        for event in &mut events {
            event.modifiers = modifiers.clone();
            match label {
                Some(label) => label.clone_into(&mut event.name),
                None if letters.is_empty() || event.name.ends_with('/') => event.name += &letters,
                None => event.name += &format!(":{letters}"),
            }
        }
        Ok(events)
    }

    /// `name` or `system:name`, and the modifiers that follow.
    fn plain<'a>(&self, text: &'a str) -> Result<(Vec<Event>, &'a str), Error> {
        let (first, rest) = text.split_once(':').unwrap_or((text, ""));
        if let Some(event) = self.named(first, &[], text)? {
            return Ok((vec![event], rest));
        }
        let (second, letters) = rest.split_once(':').unwrap_or((rest, ""));
        if Modifiers::parse(rest).is_ok() {
            return Err(Error::unknown("event", first, self.names(), NO_SUCH_NAME));
        }
        let tracefs = self.tracefs().map_err(|reason| Error::NoTracefs { event: text.to_owned(), reason })?;
        let describe = |(name, id): (String, u64)| {
            event(
                &name,
                vec![Encoding { kind: sys::PERF_TYPE_TRACEPOINT, config: [id, 0, 0, 0], ..Default::default() }],
            )
        };
        match tracefs.matching(first, second) {
            none if none.is_empty() => {
                let name = format!("{first}:{second}");
                Err(Error::unknown("tracepoint", &name, self.names(), "contend stat --list shows the names"))
            }
            found => Ok((found.into_iter().map(describe).collect(), letters)),
        }
    }

    /// `pmu/terms/` or `name/terms/`.
    fn with_terms(&self, slashed: &Slashed<'_>, text: &str) -> Result<Vec<Event>, Error> {
        let (general, terms): (Vec<Term<'_>>, Vec<Term<'_>>) =
            slashed.terms.iter().partition(|term| matches!(term.0, "name" | "period"));
        let pmus = self.family(slashed.head);
        let found = match terms[..] {
            _ if pmus.is_empty() => self.named(slashed.head, &terms, text)?,
            [(name, None)] if pmus.iter().all(|pmu| pmu.is_core() && pmu.event(name).is_none()) => {
                self.builtin(name, &pmus).map_or_else(|| from_sysfs(&pmus, &terms, text), Ok).map(Some)?
            }
            _ => Some(from_sysfs(&pmus, &terms, text)?),
        };
        let mut event = found.ok_or_else(|| {
            let names: Vec<_> = self.pmus.iter().map(|pmu| pmu.name.clone()).collect();
            let otherwise = format!("this machine has {}", names.join(", "));
            Error::unknown("PMU", slashed.head, names, &otherwise)
        })?;
        text[..=text.rfind('/').unwrap_or(0)].clone_into(&mut event.name);
        if let Some((_, value)) = general.iter().find(|term| term.0 == "period") {
            let invalid = || Error::Invalid { event: text.to_owned(), reason: "period needs a number above 0".into() };
            event.period = Some(value.and_then(syntax::number).filter(|&period| period > 0).ok_or_else(invalid)?);
        }
        Ok(vec![event])
    }

    /// The PMU of this name, or else those that stand in for it: `cpu_core` and `cpu_atom`, or `uncore_imc_0` and so on.
    fn family(&self, name: &str) -> Vec<&Pmu> {
        let is_member = |pmu: &&Pmu| {
            let stem = pmu.name.trim_end_matches(|last: char| last.is_ascii_digit()).trim_end_matches('_');
            name == "cpu" && pmu.is_core() || [Some(stem), stem.strip_prefix("uncore_")].contains(&Some(name))
        };
        match self.pmus.iter().find(|pmu| pmu.name == name) {
            Some(pmu) => vec![pmu],
            None => self.pmus.iter().filter(is_member).collect(),
        }
    }

    fn named(&self, name: &str, terms: &[Term<'_>], text: &str) -> Result<Option<Event>, Error> {
        let cores: Vec<_> = self.pmus.iter().filter(|pmu| pmu.is_core()).collect();
        let owners: Vec<_> = self.pmus.iter().filter(|pmu| pmu.event(name).is_some()).collect();
        match (self.builtin(name, &cores), terms.first()) {
            (Some(event), None) => Ok(Some(event)),
            _ if !owners.is_empty() => from_sysfs(&owners, &[&[(name, None)], terms].concat(), text).map(Some),
            (Some(_), Some((key, _))) => {
                Err(Error::Invalid { event: text.to_owned(), reason: format!("{name} takes no term {key:?}") })
            }
            (None, _) => Ok(None),
        }
    }

    fn builtin(&self, name: &str, cores: &[&Pmu]) -> Option<Event> {
        let (kind, config) = builtin::find(name)?;
        let needs_counter = kind != sys::PERF_TYPE_SOFTWARE;
        let is_hybrid = self.core_kinds() > 1;
        let on_core = |pmu: &&Pmu| match kind {
            sys::PERF_TYPE_RAW => Encoding { config: [config, 0, 0, 0], ..pmu.blank() },
            _ => Encoding { kind, config: [config | u64::from(pmu.kind) << PMU_SHIFT, 0, 0, 0], ..pmu.blank() },
        };
        let encodings = if needs_counter && is_hybrid {
            cores.iter().map(on_core).collect()
        } else {
            let pmu = cores.first().filter(|_| needs_counter).map(|pmu| pmu.name.clone());
            vec![Encoding { pmu, kind, config: [config, 0, 0, 0], cpus: None, needs_counter }]
        };
        let is_clock = !needs_counter && config <= sys::PERF_COUNT_SW_TASK_CLOCK.into();
        Some(Event { unit: is_clock.then(|| "ns".into()), ..event(name, encodings) })
    }
}

fn from_sysfs(pmus: &[&Pmu], terms: &[Term<'_>], text: &str) -> Result<Event, Error> {
    let encodings = pmus.iter().map(|pmu| pmu.encode(terms, text)).collect::<Result<_, _>>()?;
    let named = terms.iter().find_map(|term| pmus[0].event(term.0));
    let property = |property| pmus[0].property(named.as_ref()?, property);
    let scale = property("scale").and_then(|scale| scale.parse().ok()).unwrap_or(1.0);
    Ok(Event { scale, unit: property("unit"), ..event(terms.first().map_or("", |term| term.0), encodings) })
}
