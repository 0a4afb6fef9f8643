//! Puts the emulator's objects, threads and places into the user's words.

use contend_trace::cache::{Field, Object, ObjectId, ThreadId};
use contend_trace::runtime::is_openmp;
use contend_trace::{LocationId, Pid, Tid};
use rustc_hash::FxHashMap;

use super::{ObjectKind, Party};
use crate::Place;
use crate::catalog::Catalog;
use crate::site::Sites;

#[derive(Default)]
pub struct Known {
    pub objects: FxHashMap<ObjectId, Object>,
    pub threads: FxHashMap<ThreadId, (Pid, Tid, Option<String>)>,
}

pub struct Naming<'a> {
    pub catalog: &'a Catalog,
    pub known: &'a Known,
    pub sites: Sites<'a>,
    objects: FxHashMap<ObjectId, (ObjectKind, String)>,
}

impl<'a> Naming<'a> {
    pub fn new(catalog: &'a Catalog, known: &'a Known) -> Naming<'a> {
        let mut naming = Naming { catalog, known, sites: Sites::new(catalog), objects: FxHashMap::default() };
        naming.objects =
            known.objects.iter().filter_map(|(id, object)| Some((*id, naming.describe(object)?))).collect();
        naming
    }

    fn describe(&self, object: &Object) -> Option<(ObjectKind, String)> {
        Some(match *object {
            Object::Global(ref name) => (ObjectKind::Global, name.clone()),
            Object::Module(ref name) => (ObjectKind::Global, format!("unnamed data of {name}")),
            Object::Heap { at, is_mapped, .. } => {
                let site = at.map_or("many other places".into(), |stack| self.sites.allocation_site(stack));
                let library = at.and_then(|stack| self.sites.of(stack).library.clone()).filter(|name| is_openmp(name));
                let site = library.map_or(site.clone(), |library| format!("{library}, for {site}"));
                match is_mapped {
                    true => (ObjectKind::Mapping, format!("memory mapped in {site}")),
                    false => (ObjectKind::Heap, format!("heap allocated in {site}")),
                }
            }
            Object::Stack(thread) => (ObjectKind::Stack, format!("stack of {}", self.thread(thread))),
            Object::Unknown => return None,
        })
    }

    /// Objects with the same name are one, such as those that one line allocates for different callers.
    pub fn object(&self, id: ObjectId) -> (ObjectKind, &str) {
        self.objects.get(&id).map_or((ObjectKind::Unknown, "other memory"), |(kind, name)| (*kind, name))
    }

    pub fn thread(&self, id: ThreadId) -> String {
        match self.known.threads.get(&id) {
            Some((_, tid, Some(name))) => format!("{name} ({})", tid.0),
            Some((pid, tid, None)) if pid.0 == tid.0 => format!("main thread ({})", tid.0),
            Some((_, tid, None)) => format!("thread {}", tid.0),
            None => "other threads".into(),
        }
    }

    pub fn place(&self, location: Option<LocationId>) -> Place {
        let Some(location) = location else { return Place::default() };
        let place = self.sites.line(location);
        Place { function: place.function.or(Some("generated code".into())), ..place }
    }

    pub fn party(&self, location: Option<LocationId>, field: &Field, thread: Option<ThreadId>) -> Party {
        Party {
            place: self.place(location),
            object: self.object(field.object).1.into(),
            field: field.path.clone(),
            offset: field.offset,
            thread: thread.map(|thread| self.thread(thread)),
        }
    }

    /// The field or else the offset, and where the object lives if that is not plain from them.
    pub fn datum(&self, field: &Field) -> String {
        match (self.object(field.object), &field.path, field.offset) {
            ((ObjectKind::Global, _), Some(path), _) => path.clone(),
            ((_, name), Some(path), _) => format!("{path}, {name}"),
            ((_, name), None, Some(offset)) => format!("byte {offset} of {name}"),
            ((_, name), None, None) => name.into(),
        }
    }
}

/// The same for all elements of an array: `slots[].hits`.
pub fn family(path: &str) -> String {
    path.split(['[', ']']).step_by(2).collect::<Vec<_>>().join("[]")
}
