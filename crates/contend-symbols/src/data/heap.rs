//! Paths into heap allocations, inferred from the types of the pointers in scope.
//!
//! Which pointer really points at the allocation is unknown. So every pointer whose target fits is a candidate, and
//! there is an answer only if they all name the same field.

use gimli::constants as dw;

use super::library;
use super::path::{Step, descend, spell};
use super::pointer::{Holds, Pointer};
use super::types::Type;
use crate::dwarf::Entry;
use crate::{DebugInfo, FileAddr};

/// Smaller elements fit any allocation, so they say nothing.
const SMALLEST_ELEMENT: u64 = 4;
const SMALLEST_LARGE_STRUCT: u64 = 24;

#[derive(Clone, Copy)]
struct Datum {
    offset: u64,
    allocation_size: u64,
    is_lock: bool,
}

struct Candidate {
    path: String,
    element_type: String,
    index: Option<u64>,
    steps: Vec<Step>,
    evidence: Evidence,
    /// The names of the types on the way to the datum.
    passes_through: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// An array of numbers or small structs, whose size divides that of most allocations.
    Weak,
    /// A lock in the right place, a struct of just the right size, or an array of large ones.
    Strong,
}

/// A name in scope and its type.
struct Source<'a> {
    name: String,
    of_type: Type<'a>,
}

impl DebugInfo {
    /// The path to a datum `offset` bytes into a heap allocation that the code at `pc` uses or makes:
    /// `tid_args[1].SX`, `args->sum`, or through `this` or `self`, `DBImpl::mutex_`.
    ///
    /// `allocation_size` is the size asked of the allocator. If `is_lock`, only a path to a lock will do.
    pub fn path_through_local(&self, pc: FileAddr, offset: u64, allocation_size: u64, is_lock: bool) -> Option<String> {
        if offset >= allocation_size {
            return None;
        }
        let datum = Datum { offset, allocation_size, is_lock };
        let mut candidates = Vec::new();
        let mut is_in_library = false;
        for scope in self.scopes_at(pc) {
            if matches!(scope.tag(), dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine) {
                is_in_library = library::owns(&scope);
            }
            // The variables of inlined library code have names that mean nothing to the user.
            if !is_in_library {
                candidates
                    .extend(sources(&scope).flat_map(Source::reachable).filter_map(|source| source.candidate(datum)));
            }
        }
        choose(candidates)
    }
}

/// A scope's variables. Those optimised away are often listed only in the abstract instance.
fn sources<'a>(scope: &Entry<'a>) -> impl Iterator<Item = Source<'a>> + use<'a> {
    let abstract_instance = scope.follow(dw::DW_AT_abstract_origin);
    let variables = scope.locals().chain(abstract_instance.into_iter().flat_map(|origin| origin.locals()));
    variables.filter_map(|variable| Some(Source { name: variable.name()?, of_type: Type::of(&variable)? }))
}

fn choose(mut candidates: Vec<Candidate>) -> Option<String> {
    let strongest = candidates.iter().map(|candidate| candidate.evidence).max()?;
    candidates.retain(|candidate| candidate.evidence == strongest);
    // A pointer to a whole struct outranks the pointers to its parts, such as the lock that a guard is given.
    let whole = candidates.iter().max_by_key(|candidate| candidate.steps.len())?;
    let agrees = |other: &Candidate| {
        let is_same_field = has_field(&other.steps) && other.steps == whole.steps && other.index == whole.index;
        let is_part = strongest == Evidence::Strong
            && other.element_type != whole.element_type
            && whole.passes_through.contains(&other.element_type);
        other.path == whole.path || is_same_field || is_part
    };
    if !candidates.iter().all(agrees) {
        return None;
    }
    // Of several names for one thing, the outermost is likeliest to point at the start of the allocation.
    let is_equal = |candidate: &&Candidate| candidate.steps == whole.steps;
    candidates.iter().find(is_equal).map(|candidate| candidate.path.clone())
}

fn has_field(steps: &[Step]) -> bool {
    steps.iter().any(|step| matches!(step, Step::Field(_)))
}

impl<'a> Source<'a> {
    fn is_receiver(&self) -> bool {
        self.name == "this" || self.name == "self"
    }

    /// This variable, and the owners that it stands for: the vector or smart pointer behind a reference, the
    /// captures of a closure, and the fields of `this`.
    fn reachable(self) -> Vec<Source<'a>> {
        let referent = |source: &Source<'a>| {
            let pointer = Pointer::new(&source.of_type).filter(|pointer| pointer.holds == Holds::One)?;
            Some(Source { name: source.name.clone(), of_type: pointer.target })
        };
        let mut direct = vec![];
        if (self.is_receiver() || self.name == "__closure")
            && let Some(pointer) = Pointer::new(&self.of_type)
        {
            let prefix = if self.name == "self" { "self." } else { "" };
            let is_lambda = self.name == "__closure";
            direct.extend(pointer.target.members().filter_map(|member| {
                let name = member.name?;
                let name = if is_lambda { name.trim_start_matches("__") } else { &name };
                Some(Source { name: format!("{prefix}{name}"), of_type: member.of_type })
            }));
        }
        if self.name != "__closure" {
            direct.insert(0, self);
        }
        direct.into_iter().flat_map(|source| std::iter::successors(Some(source), referent).take(3)).collect()
    }

    fn candidate(&self, datum: Datum) -> Option<Candidate> {
        let pointer = Pointer::new(&self.of_type)?;
        // A reference to a vector or smart pointer stands for that, and is considered as such.
        if pointer.holds == Holds::One && Pointer::new(&pointer.target).is_some() {
            return None;
        }
        // These are in scope all through `main`, and never point into the heap.
        if matches!(self.name.as_str(), "argv" | "envp") {
            return None;
        }
        let (index, offset) = self.locate(&pointer, datum)?;
        let mut passes_through = Vec::new();
        let place = descend(pointer.target.clone(), offset, |of_type| {
            passes_through.push(of_type.name.clone());
            false
        });
        if datum.is_lock && !place.of_type.is_lock {
            return None;
        }
        let element_type = pointer.target.base_name();
        let path = match &place.steps[..] {
            [Step::Field(field), rest @ ..] if self.is_receiver() => spell(&format!("{element_type}::{field}"), rest),
            _ if self.is_receiver() => return None,
            steps => pointer.spell(&self.name, index, steps),
        };
        let is_telling = index.is_none() || pointer.target.size()? >= SMALLEST_LARGE_STRUCT;
        let is_strong = datum.is_lock || (is_telling && has_field(&place.steps));
        Some(Candidate {
            path,
            element_type: pointer.target.name.clone(),
            index,
            steps: place.steps,
            passes_through,
            evidence: if is_strong { Evidence::Strong } else { Evidence::Weak },
        })
    }

    /// The element that the datum is in, if there are several, and its offset there. `None` if the sizes do not fit.
    fn locate(&self, pointer: &Pointer<'_>, datum: Datum) -> Option<(Option<u64>, u64)> {
        let size = pointer.target.size().filter(|&size| size >= SMALLEST_ELEMENT)?;
        let counts = pointer.counts_size();
        let is_after_counts = size.checked_next_multiple_of(8)?.checked_add(counts) == Some(datum.allocation_size);
        let element =
            |offset: u64, total: u64| total.is_multiple_of(size).then_some((Some(offset / size), offset % size));
        match pointer.holds {
            Holds::Many => element(datum.offset, datum.allocation_size),
            Holds::SharedMany => element(datum.offset.checked_sub(counts)?, datum.allocation_size - counts),
            _ if size == datum.allocation_size => Some((None, datum.offset)),
            Holds::OneOrMany if pointer.target.has_flexible_array() => {
                (size < datum.allocation_size).then_some((None, datum.offset))
            }
            // A plain pointer or reference may have come from a shared one, unless it fits an array just as well.
            _ if is_after_counts && (pointer.holds == Holds::Shared || size > counts) => {
                Some((None, datum.offset.checked_sub(counts)?))
            }
            Holds::Shared => None,
            Holds::One | Holds::OneOrMany => element(datum.offset, datum.allocation_size),
        }
    }
}
