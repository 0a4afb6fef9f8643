//! Adds one machine's results up by function, line, object and thread.

use std::cmp::Reverse;
use std::hash::Hash;

use contend_trace::LocationId;
use contend_trace::cache::{self, Counts, MOST_LEVELS, Machine, Result};
use rustc_hash::FxHashMap;

use super::cost::{self, level_name};
use super::naming::{Naming, family};
use super::{
    Code, Emulation, Eviction, Field, Handoff, Interval, Loan, Object, ObjectKind, Thread, ThreadHandoff, ThreadLoan,
    findings, share, sum,
};
use crate::Place;

const MOST_FIELDS: usize = 16;

/// The items of each key, in the order in which the keys first appear.
pub fn grouped<K: Hash + Eq + Clone, T>(items: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let (mut places, mut groups) = (FxHashMap::default(), Vec::<(K, Vec<T>)>::new());
    for (key, item) in items {
        let place = *places.entry(key).or_insert_with_key(|key: &K| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}

/// The sum for each key, largest first.
pub fn ranked<K: Hash + Eq + Clone>(items: impl IntoIterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums: Vec<_> = grouped(items).into_iter().map(|(key, parts)| (key, sum(parts))).collect();
    sums.sort_by_key(|(_, total)| Reverse(*total));
    sums
}

fn costliest_first<T>(items: impl IntoIterator<Item = T>, size: impl Fn(&T) -> u64) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort_by_key(|item| Reverse(size(item)));
    items
}

pub struct Line<'a> {
    pub location: LocationId,
    pub place: Place,
    pub module: Option<&'a str>,
    pub counts: &'a [Counts; 3],
}

pub fn total<'a>(lines: impl IntoIterator<Item = &'a Line<'a>>) -> [Counts; 3] {
    let mut total = [Counts::default(); 3];
    lines.into_iter().for_each(|line| total.iter_mut().zip(line.counts).for_each(|(sum, part)| sum.add(part)));
    total
}

/// One object of the report, which may be several of the emulator's.
pub struct Data<'a> {
    pub kind: ObjectKind,
    pub name: &'a str,
    pub ids: Vec<cache::ObjectId>,
    pub counts: Counts,
}

fn code(machine: &Machine, lines: &[&Line<'_>]) -> Option<Code> {
    let stall = |line: &&&Line<'_>| cost::of_code(machine, line.counts).stall_cycles;
    let worst = if lines.len() == 1 { &lines[0] } else { lines.iter().max_by_key(stall)? };
    let (place, module) = (worst.place.clone(), worst.module.map(String::from));
    Some(Code { place, module, cost: cost::of_code(machine, &total(lines.iter().copied())) })
}

/// `uses` has the object's samples and hand-offs.
fn object(machine: &Machine, data: &Data<'_>, uses: &[&Result], naming: &Naming<'_>) -> Object {
    let heaps = data.ids.iter().filter_map(|id| match naming.known.objects.get(id)? {
        cache::Object::Heap { at, allocations, largest, .. } => Some((*at, *allocations, *largest)),
        _ => None,
    });
    let samples = sum(uses.iter().map(|result| if let Result::Sample { samples, .. } = result { *samples } else { 0 }));
    let per_sample = share(sum(data.counts.misses[0][..3].iter().copied()), samples).unwrap_or(0.0);
    let named = uses.iter().filter_map(|result| match result {
        Result::Sample { at, field, samples } => {
            Some((field.path.as_ref()?, Some(*at), (*samples as f64 * per_sample) as u64))
        }
        Result::Handoff { victim, missed, misses, .. } => {
            Some((missed.path.as_ref()?, *victim, sum([misses.truly, misses.falsely])))
        }
        _ => None,
    });
    let fields =
        grouped(named.map(|(path, at, misses)| (family(path), (at, misses)))).into_iter().map(|(field, uses)| {
            let uses = ranked(uses);
            Field { field, place: naming.place(uses[0].0), misses: sum(uses.iter().map(|(_, misses)| *misses)) }
        });
    let mut cost = super::Cost { accesses: None, ..cost::of_data(machine, &data.counts) };
    cost.levels.iter_mut().for_each(|level| level.instruction_misses = None);
    Object {
        name: data.name.into(),
        kind: data.kind,
        allocated_at: heaps.clone().find_map(|(at, ..)| Some(naming.sites.of(at?).place.clone())),
        allocations: heaps.clone().map(|(_, count, _)| count).reduce(u64::saturating_add),
        largest_bytes: heaps.map(|(.., largest)| largest).max(),
        fields: costliest_first(fields, |field| field.misses).into_iter().take(MOST_FIELDS).collect(),
        cost,
    }
}

/// Picks one kind of result.
macro_rules! each {
    ($results:expr, $pattern:pat => $value:expr) => {
        $results.iter().filter_map(|result| if let $pattern = result { Some($value) } else { None })
    };
}

pub fn emulation(results: &[Result], naming: &Naming<'_>) -> Option<Emulation> {
    let machine = each!(results, Result::Machine(machine) => machine)
        .find(|machine| (1..=MOST_LEVELS).contains(&machine.levels.len()))?;
    let (cycles, footprint_bytes, write_backs, prefetches) =
        each!(results, &Result::Totals { cycles, footprint, write_backs, prefetches } => (cycles, footprint, write_backs, prefetches)).next()?;
    let lines: Vec<_> = each!(results, Result::Code(location, counts) => {
        let module = naming.catalog.module_of(*location).map(|module| module.name.as_str());
        Line { location: *location, place: naming.place(Some(*location)), module, counts }
    })
    .collect();
    let functions = grouped(lines.iter().map(|line| ((line.module, &line.place.function), line)));
    let functions: Vec<_> = functions.into_iter().map(|(_, lines)| lines).collect();
    let by_line = grouped(
        lines.iter().map(|line| ((line.module, &line.place.function, &line.place.file, line.place.line), line)),
    );
    let data = grouped(each!(results, Result::Object(id, counts) => (naming.object(*id), (*id, counts))));
    let data: Vec<_> = (data.into_iter())
        .map(|((kind, name), parts)| {
            let mut counts = Counts::default();
            parts.iter().for_each(|(_, part)| counts.add(part));
            Data { kind, name, ids: parts.into_iter().map(|(id, _)| id).collect(), counts }
        })
        .collect();
    let uses = results.iter().filter_map(|result| match result {
        Result::Sample { field, .. } | Result::Handoff { missed: field, .. } => {
            Some((naming.object(field.object).1, result))
        }
        _ => None,
    });
    let uses: FxHashMap<_, _> = grouped(uses).into_iter().collect();
    let objects = data.iter().map(|data| object(machine, data, uses.get(data.name).map_or(&[], Vec::as_slice), naming));
    let threads = each!(results, Result::Thread(id, counts) => {
        let (ids, name) = (naming.known.threads.get(id), naming.thread(*id));
        let cost = super::Cost { used_share: None, ..cost::of_data(machine, counts) };
        Thread { pid: ids.map(|ids| ids.0.0), tid: ids.map(|ids| ids.1.0), name, cost }
    });
    let handoffs = each!(results, Result::Handoff { writer, written, victim, missed, threads, misses } => Handoff {
        writer: naming.party(*writer, written, threads.map(|threads| threads[0])),
        victim: naming.party(*victim, missed, threads.map(|threads| threads[1])),
        true_sharing: misses.truly,
        false_sharing: misses.falsely,
    });
    let thread_handoffs = each!(results, &Result::ThreadHandoff { writer, victim, misses } => ThreadHandoff {
        writer: naming.thread(writer),
        victim: naming.thread(victim),
        true_sharing: misses.truly,
        false_sharing: misses.falsely,
    });
    let routine = |location| naming.place(location).function;
    let evictions = ranked(
        each!(results, &Result::Eviction { level, evictor, victim, lines } => ((level, routine(evictor), routine(victim)), lines)),
    );
    let evictions = evictions.into_iter().map(|((level, evictor, victim), lines)| Eviction {
        level: level_name(level.into()),
        evictor,
        victim,
        lines,
    });
    let evictions: Vec<_> = evictions.collect();
    let loans = ranked(
        each!(results, &Result::Loan { level, fetcher, user, object, lines } => ((level, routine(fetcher), routine(user), naming.object(object).1), lines)),
    );
    let loans = loans.into_iter().map(|((level, fetcher, user, object), lines)| Loan {
        level: level_name(level.into()),
        fetcher,
        user,
        object: object.into(),
        lines,
    });
    let thread_loans = each!(results, &Result::ThreadLoan { level, fetcher, user, lines } => {
        ThreadLoan { level: level_name(level.into()), fetcher: naming.thread(fetcher), user: naming.thread(user), lines }
    });
    let timeline = each!(results, &Result::Interval { end, accesses, misses, working_set } => {
        let misses = misses[..machine.levels.len()].to_vec();
        let miss_rates = misses.iter().map(|&misses| share(misses, accesses)).collect();
        Interval { end_cycles: end, accesses, misses, miss_rates, working_set_bytes: working_set }
    });
    let cost = cost::of_code(machine, &total(&lines));
    let evidence =
        findings::Evidence { machine, naming, results, evictions: &evictions, stall_cycles: cost.stall_cycles };
    Some(Emulation {
        machine: machine.clone(),
        findings: evidence.findings(&functions, &data),
        functions: costliest_first(functions.iter().filter_map(|lines| code(machine, lines)), |code| {
            code.cost.stall_cycles
        }),
        lines: costliest_first(by_line.iter().filter_map(|(_, lines)| code(machine, lines)), |code| {
            code.cost.stall_cycles
        }),
        objects: costliest_first(objects, |object| object.cost.stall_cycles),
        threads: costliest_first(threads, |thread| thread.cost.stall_cycles),
        handoffs: handoffs.collect(),
        thread_handoffs: thread_handoffs.collect(),
        loans: loans.collect(),
        thread_loans: thread_loans.collect(),
        timeline: timeline.collect(),
        prefetches: machine.prefetcher.then_some(prefetches),
        evictions,
        cost,
        cycles,
        footprint_bytes,
        write_backs,
    })
}
