//! What a `perf.data` file says of itself: its events, its machine, and the build ids of its binaries.

use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;

use super::Flaw;
use crate::perf::fields::Fields;
use crate::perf::record::{self, HEADER_BYTES, Header, Layout};
use crate::perf::{self, Attributes};

const MOST_EVENTS: usize = 4096;
const MOST_IDS: usize = 1 << 22;
const MOST_CPUS: u32 = 1 << 13;

/// The numbers of the optional parts that are read.
mod feature {
    pub const BUILD_IDS: u64 = 2;
    pub const HOST: u64 = 3;
    pub const ARCHITECTURE: u64 = 6;
    pub const CPUS: u64 = 7;
    pub const PROCESSOR: u64 = 8;
    pub const EVENTS: u64 = 12;
    pub const PMUS: u64 = 16;
}

pub struct Event {
    pub attributes: Attributes,
    pub layout: Layout,
    name: Option<String>,
}

#[derive(Default)]
pub struct Description {
    pub events: Vec<Event>,
    pub build_ids: FxHashMap<Vec<u8>, Vec<u8>>,
    pub host: Option<String>,
    pub architecture: Option<String>,
    pub cpus: u32,
    pub cycles_per_nanosecond: Option<f64>,
    pub has_hardware_trace: bool,
    pub lacks_last_block: bool,
    pmus: FxHashMap<u32, String>,
    by_id: FxHashMap<u64, usize>,
}

fn string(fields: &mut Fields<'_>) -> Option<String> {
    let size = fields.half()?;
    Some(String::from_utf8_lossy(Fields(fields.bytes(size.into())?).text()).into_owned())
}

impl Description {
    pub fn add_event(&mut self, attributes: &[u8], ids: &[u8]) -> Result<(), Flaw> {
        if self.events.len() == MOST_EVENTS {
            return Err(Flaw::TooMuch(MOST_EVENTS, "events"));
        }
        if self.by_id.len() + ids.len() / 8 > MOST_IDS {
            return Err(Flaw::TooMuch(MOST_IDS, "copies of events"));
        }
        self.by_id.extend(ids.as_chunks().0.iter().map(|id| (u64::from_le_bytes(*id), self.events.len())));
        let attributes = perf::attributes_from(attributes);
        self.events.push(Event { attributes, layout: Layout::of(&attributes), name: None });
        Ok(())
    }

    /// The attributes, which give their own size, and then the ids.
    pub fn add_event_record(&mut self, body: &[u8]) -> Result<(), Flaw> {
        let size = Fields(body).halves().map(|(_, size)| size).filter(|size| *size >= sys::PERF_ATTR_SIZE_VER0);
        let parts = size.and_then(|size| body.split_at_checked(size as usize));
        let (attributes, ids) = parts.ok_or(Flaw::Damaged("an event's description has an impossible size"))?;
        self.add_event(attributes, ids)
    }

    pub fn update_event(&mut self, mut body: Fields<'_>) -> Option<()> {
        const NAME: u64 = 2;
        if let (NAME, Some(&index)) = (body.word()?, self.by_id.get(&body.word()?)) {
            self.events[index].name = Some(String::from_utf8_lossy(body.text()).into_owned());
        }
        Some(())
    }

    pub fn add_build_id(&mut self, record: &[u8]) -> Option<()> {
        const HAS_SIZE: u32 = 1 << 15;
        const LONGEST: usize = 20;
        let mut fields = Fields(record.get(HEADER_BYTES..)?);
        let id = fields.half().and(fields.bytes(24))?;
        let size = if Header::of(record)?.flags & HAS_SIZE == 0 { LONGEST } else { LONGEST.min(id[LONGEST].into()) };
        self.build_ids.insert(fields.text().to_owned(), id[..size].to_owned());
        Some(())
    }

    pub fn uses(feature: u64) -> bool {
        use feature::*;
        [BUILD_IDS, HOST, ARCHITECTURE, CPUS, PROCESSOR, EVENTS, PMUS].contains(&feature)
    }

    /// None if the bytes do not hold what they should. perf leaves a part empty when it has nothing to say.
    pub fn add_feature(&mut self, feature: u64, bytes: &[u8]) -> Option<()> {
        let fields = &mut Fields(bytes);
        match feature {
            _ if bytes.is_empty() => {}
            feature::BUILD_IDS => record::split(bytes, 0).try_for_each(|range| self.add_build_id(&bytes[range]))?,
            feature::HOST => self.host = Some(string(fields)?),
            feature::ARCHITECTURE => self.architecture = Some(string(fields)?),
            feature::CPUS => self.cpus = fields.half().and(fields.half())?.min(MOST_CPUS),
            feature::PROCESSOR => {
                let name = string(fields)?;
                self.cycles_per_nanosecond =
                    name.rsplit(' ').next()?.strip_suffix("GHz").and_then(|speed| speed.parse().ok());
            }
            feature::EVENTS => {
                let (count, size) = (fields.half()?, fields.half()?);
                for index in 0..count as usize {
                    let ids = fields.bytes(size.into()).and(fields.half())?;
                    let name = string(fields)?;
                    fields.words(ids.into())?;
                    self.events.get_mut(index).into_iter().for_each(|event| event.name = Some(name.clone()));
                }
            }
            feature::PMUS => {
                for _ in 0..fields.half()? {
                    self.pmus.insert(fields.half()?, string(fields)?);
                }
            }
            _ => {}
        }
        Some(())
    }

    /// Which event wrote a record. Those that perf made up itself have no id, and the first event's layout.
    pub fn event_of(&self, record: &[u8]) -> Option<usize> {
        match self.events.first()?.layout.id(record) {
            Some(id @ 1..) if self.events.len() > 1 => self.by_id.get(&id).copied(),
            _ => Some(0),
        }
    }

    pub fn time_of(&self, record: &[u8]) -> Option<u64> {
        self.events[self.event_of(record)?].layout.time(record)
    }

    pub fn is_ibs(&self, event: &Event) -> bool {
        self.pmus.get(&event.attributes.type_).is_some_and(|pmu| pmu.starts_with("ibs_"))
    }

    pub fn name(&self, event: &Event) -> String {
        let Attributes { type_, config, .. } = event.attributes;
        let pmu = || self.pmus.get(&type_).cloned().unwrap_or_else(|| type_.to_string());
        event.name.clone().unwrap_or_else(|| format!("{}/config={config:#x}/", pmu()))
    }
}
