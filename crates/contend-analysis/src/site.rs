//! Reads a stack in the user's terms: the innermost function of their own, what it called, and who called it.

use std::cell::RefCell;
use std::rc::Rc;

use contend_trace::runtime::is_openmp;
use contend_trace::{BlockId, LocationId, StackId};
use rustc_hash::FxHashMap;

use crate::Place;
use crate::catalog::Catalog;

/// Functions that come with the language, even where they are linked into the user's own binary.
const STANDARD: [&str; 35] = [
    "std::",
    "core::",
    "alloc::",
    "hashbrown::",
    "parking_lot",
    "lock_api::",
    "&",
    "__",
    "_IO_",
    "_int_",
    "_L_",
    "pthread_",
    "operator new",
    "operator delete",
    "rust_",
    "sysmalloc",
    "futex_",
    "lll_",
    "start_thread",
    "clone",
    "_start",
    "GOMP_",
    "gomp_",
    "runtime.",
    "sync.",
    "internal/",
    "a_cas",
    "a_swap",
    "a_spin",
    "sem_",
    "tcache_",
    "arena_get",
    "mtx_",
    "cnd_",
    "boost::mutex",
];
const STANDARD_EXACTLY: [&str; 26] = [
    "malloc",
    "calloc",
    "realloc",
    "free",
    "cfree",
    "read",
    "write",
    "pread",
    "pwrite",
    "pread64",
    "pwrite64",
    "fsync",
    "fdatasync",
    "send",
    "recv",
    "syscall",
    "mmap",
    "mmap64",
    "munmap",
    "mprotect",
    "madvise",
    "printf",
    "fprintf",
    "vfprintf",
    "fwrite",
    "fputs",
];
/// Standard functions into which the whole body of a user's thread is inlined.
const THREAD_BODIES: [&str; 3] = ["__rust_begin_short_backtrace", "_M_run", "__thread_proxy"];

fn is_standard(function: &str) -> bool {
    let name = function.trim_start_matches('<');
    // A trait of Rust's own, for a type that is built in or generic.
    let is_built_in =
        |(own, of): (&str, &str)| !own.contains("::") && STANDARD[..3].iter().any(|path| of.starts_with(path));
    // A prefix of C functions says nothing of a crate or a namespace that begins the same way.
    let is_prefix = |prefix: &&str| match *prefix {
        "clone" => name.len() <= 6,
        "__" => true,
        _ => !(prefix.ends_with('_') && name.contains("::")),
    };
    STANDARD_EXACTLY.contains(&name)
        || name.split_once(" as ").is_some_and(is_built_in)
        || STANDARD.iter().any(|prefix| name.starts_with(prefix) && is_prefix(prefix))
}

/// A name without its generic arguments, which say nothing of what the function does.
fn bare(name: &str) -> String {
    let mut depth = 0u32;
    let is_outside = |letter: &char| {
        depth = match letter {
            '<' => depth + 1,
            '>' => depth.saturating_sub(1),
            _ => depth,
        };
        depth == 0 && *letter != '>'
    };
    name.trim_start_matches('<').replace("::<", "<").chars().filter(is_outside).collect()
}

pub fn has_any<'a>(functions: impl IntoIterator<Item = &'a String>, parts: &[&str]) -> bool {
    let has_part = |name: &String| parts.iter().any(|part| name.contains(part) && bare(name).contains(part));
    functions.into_iter().any(has_part)
}

#[derive(Debug, Default)]
pub struct Site {
    pub place: Place,
    pub location: Option<LocationId>,
    /// False if the stack never reaches the user's code, so that the place is a library's.
    pub is_users: bool,
    /// Innermost first, like the other lists.
    pub inlined: Vec<String>,
    pub callers: Vec<String>,
    /// The library functions between the user's code and the top of the stack.
    pub callees: Vec<String>,
    /// The library that the user's code is calling into, if any.
    pub library: Option<String>,
}

impl Site {
    /// Whether a library function that the site calls, inlined or not, has one of these in its name.
    pub fn calls_any(&self, parts: &[&str]) -> bool {
        has_any(self.callees.iter().chain(&self.inlined), parts)
    }

    /// The same, for the user's function too, in any letter case. `part` is in lower case.
    pub fn is_named(&self, part: &str) -> bool {
        // A crate's or namespace's name says nothing of one function in it.
        let has_part = |name: &String| {
            let name = bare(name);
            name.rsplit("::")
                .take(name.matches("::").count().clamp(1, 2))
                .any(|word| word.to_ascii_lowercase().contains(part))
        };
        self.callees.iter().chain(&self.inlined).chain(&self.place.function).any(has_part)
    }

    pub fn is_in_openmp(&self) -> bool {
        self.library.as_deref().is_some_and(is_openmp)
    }

    pub fn is_within(&self, function: &str) -> bool {
        self.place.function.iter().chain(&self.callers).any(|name| name == function)
    }
}

pub struct Sites<'a> {
    pub(crate) catalog: &'a Catalog,
    known: RefCell<FxHashMap<StackId, Rc<Site>>>,
}

impl<'a> Sites<'a> {
    pub fn new(catalog: &'a Catalog) -> Sites<'a> {
        Sites { catalog, known: RefCell::default() }
    }

    pub fn of(&self, stack: StackId) -> Rc<Site> {
        self.known.borrow_mut().entry(stack).or_insert_with(|| Rc::new(self.read(self.catalog.stack(stack)))).clone()
    }

    /// The stack with its top moved to a nearby instruction of the same function.
    pub fn at(&self, location: LocationId, stack: StackId) -> Site {
        self.read(&[&[location], self.catalog.stack(stack).get(1..).unwrap_or_default()].concat())
    }

    /// The name of the real function at a location.
    pub fn function(&self, id: LocationId) -> Option<String> {
        let unnamed = || {
            let (location, module) = (self.catalog.locations.get(&id)?, self.catalog.module_of(id)?);
            Some(format!("{}+{:#x}", module.name, location.function_offset.unwrap_or(location.offset)))
        };
        self.catalog.frames(id).last().and_then(|frame| frame.function.clone()).or_else(unnamed)
    }

    /// A span's name, or the function that the block is or lies in.
    pub fn block(&self, id: BlockId) -> Option<String> {
        match self.catalog.spans.get(&id) {
            Some(label) => self.catalog.label_name(*label).map(String::from),
            None => self.function(self.catalog.blocks.get(&id)?.location),
        }
    }

    /// Which of a location's frames is the outermost of the user's own. Zero if it has no frames but is the user's.
    fn own_frame(&self, id: LocationId) -> Option<usize> {
        self.catalog.module_of(id).filter(|module| !module.is_runtime)?;
        let frames = self.catalog.frames(id);
        let is_own = |frame: &contend_trace::SourceFrame| !frame.function.as_deref().is_some_and(is_standard);
        let is_body = |name: &str| frames.len() == 1 && THREAD_BODIES.iter().any(|body| name.contains(body));
        frames
            .iter()
            .rposition(is_own)
            .or(frames.last().is_none_or(|frame| frame.function.as_deref().is_some_and(is_body)).then_some(0))
    }

    /// The real function at a location, with the line of the innermost code of the user's own that was inlined there.
    pub fn line(&self, id: LocationId) -> Place {
        let mut frames = self.catalog.frames(id).iter();
        let place = self.read(&[id]).place;
        match frames.find(|frame| frame.line.is_some() && !frame.function.as_deref().is_some_and(is_standard)) {
            Some(frame) => Place { file: frame.file.clone(), line: frame.line, ..place },
            None => place,
        }
    }

    pub fn read(&self, stack: &[LocationId]) -> Site {
        let own = stack.iter().enumerate().find_map(|(depth, id)| Some((depth, self.own_frame(*id)?)));
        let outermost = |depth: usize| (depth, self.catalog.frames(stack[depth]).len().saturating_sub(1));
        let is_linked_in = |id: &LocationId| self.catalog.module_of(*id).is_some_and(|module| !module.is_runtime);
        let Some((depth, frame)) =
            own.or(stack.iter().position(is_linked_in).or((!stack.is_empty()).then_some(0)).map(outermost))
        else {
            return Site::default();
        };
        let (location, frames) = (stack[depth], self.catalog.frames(stack[depth]));
        let names = |frames: &[contend_trace::SourceFrame]| {
            frames.iter().filter_map(|frame| frame.function.clone()).collect::<Vec<_>>()
        };
        let source = frames.get(frame).cloned().unwrap_or_default();
        let mut callers: Vec<_> = stack[depth + 1..]
            .iter()
            .filter_map(|&id| {
                self.catalog
                    .frames(id)
                    .get(self.own_frame(id)?)
                    .and_then(|frame| frame.function.clone())
                    .or_else(|| self.function(id))
            })
            .collect();
        callers.retain(|name| !THREAD_BODIES.iter().any(|body| name.contains(body)));
        callers.dedup();
        Site {
            place: Place {
                function: source.function.or_else(|| self.function(location)),
                file: source.file,
                line: source.line,
            },
            location: Some(location),
            is_users: own.is_some(),
            inlined: names(&frames[..frame]),
            callers,
            callees: stack[..depth].iter().flat_map(|&id| names(self.catalog.frames(id))).collect(),
            library: stack[..if own.is_some() { depth } else { stack.len() }]
                .iter()
                .rev()
                .filter_map(|id| self.catalog.module_of(*id))
                .filter(|module| module.is_runtime)
                .map(|module| module.name.clone())
                .max_by_key(|name| is_openmp(name)),
        }
    }
}
