//! The events that the kernel's interface itself numbers: generic hardware, cache, software and raw ones.

use perf_event_open_sys::bindings as sys;

/// Each list is in the order of the kernel's numbers, with the usual spelling first.
const HARDWARE: &[&[&str]] = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];
const SOFTWARE: &[&[&str]] = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];
const CACHES: &[&[&str]] = &[
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "bpu", "btb", "bpc"],
    &["node"],
];
const OPERATIONS: &[&[&str]] = &[
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: &[&[&str]] = &[&["refs", "reference", "ops", "access"], &["misses", "miss"]];

fn number(table: &[&[&str]], name: &str) -> Option<u64> {
    let is_it = |spellings: &&[&str]| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(name));
    table.iter().position(is_it).map(|index| index as u64)
}

/// The number of the word that `text` starts with, and what follows that word's hyphen.
fn leading<'a>(table: &[&[&str]], text: &'a str) -> Option<(u64, &'a str)> {
    let splits = text.match_indices('-').map(|(at, _)| (&text[..at], &text[at + 1..]));
    splits.chain([(text, "")]).find_map(|(word, rest)| Some((number(table, word)?, rest)))
}

fn cache(name: &str) -> Option<u64> {
    let (cache, rest) = leading(CACHES, name)?;
    let (operation, rest) = leading(OPERATIONS, rest).unwrap_or((0, rest));
    let result = if rest.is_empty() { 0 } else { number(RESULTS, rest)? };
    Some(cache | operation << 8 | result << 16)
}

pub fn raw(name: &str) -> Option<u64> {
    let digits = name.strip_prefix("r0x").or(name.strip_prefix('r'))?;
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// The type and the config.
pub fn find(name: &str) -> Option<(u32, u64)> {
    [
        (sys::PERF_TYPE_HARDWARE, number(HARDWARE, name)),
        (sys::PERF_TYPE_SOFTWARE, number(SOFTWARE, name)),
        (sys::PERF_TYPE_HW_CACHE, cache(name)),
        (sys::PERF_TYPE_RAW, raw(name)),
    ]
    .into_iter()
    .find_map(|(kind, config)| Some((kind, config?)))
}

pub fn names() -> impl Iterator<Item = String> {
    let caches = CACHES.iter().flat_map(|cache| {
        let both =
            |words: &&[&str]| [format!("{}-{}", cache[0], words[1]), format!("{}-{}-misses", cache[0], words[0])];
        OPERATIONS.iter().flat_map(both)
    });
    HARDWARE.iter().chain(SOFTWARE).flat_map(|spellings| spellings.iter().map(|&name| name.to_owned())).chain(caches)
}
