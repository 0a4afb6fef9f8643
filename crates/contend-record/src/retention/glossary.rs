//! The definitions of a flight recording. Any of them may be needed by the latest event, so all are kept; but one that
//! is replaced takes no further room.

use contend_trace::sampling::{self, SamplerId};
use contend_trace::{Datum, Definition, LocationId, Pid, RuntimeAddr};
use rustc_hash::FxHashMap;

/// A long run keeps meeting new addresses, so the older half is forgotten at this many.
const MOST_DATA: usize = 1 << 16;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Symbol(LocationId),
    Shortfall(SamplerId),
    Spent(sampling::Observation),
    Source(String),
    Summary,
}

#[derive(Clone, Default)]
pub struct Glossary {
    definitions: Vec<Definition>,
    places: FxHashMap<Subject, usize>,
    /// Each with the count of those defined before it.
    data: FxHashMap<(Pid, RuntimeAddr), (usize, Datum)>,
    data_defined: usize,
}

impl Glossary {
    pub fn add(&mut self, definition: Definition) {
        let subject = match definition {
            Definition::Datum(datum) => return self.add_datum(datum),
            Definition::Symbol(id, _) => Subject::Symbol(id),
            Definition::Sampling(sampling::Fact::Shortfall(id, _)) => Subject::Shortfall(id),
            Definition::Sampling(sampling::Fact::Spent { observation, .. }) => Subject::Spent(observation),
            Definition::Source(ref file, _) => Subject::Source(file.clone()),
            Definition::Summary(_) => Subject::Summary,
            _ => return self.definitions.push(definition),
        };
        let place = *self.places.entry(subject).or_insert(self.definitions.len());
        match self.definitions.get_mut(place) {
            Some(earlier) => *earlier = definition,
            None => self.definitions.push(definition),
        }
    }

    fn add_datum(&mut self, datum: Datum) {
        if self.data.len() >= MOST_DATA {
            self.data.retain(|_, (serial, _)| *serial + MOST_DATA / 2 >= self.data_defined);
        }
        self.data.insert((datum.pid, datum.address), (self.data_defined, datum));
        self.data_defined += 1;
    }

    pub fn into_definitions(self) -> impl Iterator<Item = Definition> {
        self.definitions.into_iter().chain(self.data.into_values().map(|(_, datum)| Definition::Datum(datum)))
    }
}
