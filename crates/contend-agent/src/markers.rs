//! The agent's side of `contend.h` and the `contend-marker` crate.
//!
//! Each marker in the program has a [`Site`]. On its first pass it asks for [`bind`], which gives it its group's gate
//! and a function to call.

use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};

use contend_abi::{Kind, MAX_TEXT_BYTES, MAX_TEXTS, MarkWord, Shape, Texts};

use crate::{marks, process};

/// Given this, `getauxval` returns [`bind`]. A change to [`Site`] needs a new key.
pub const KEY: usize = 0x436f_6e01;
/// Strings, of which there may be no end, leave the rest of the table to markers.
const MOST_STRINGS: u32 = MAX_TEXTS - 4096;

#[repr(C)]
pub struct Site {
    gate: AtomicPtr<AtomicU8>,
    emit: AtomicUsize,
    /// The site's [`MarkWord`], once it has an entry in the table of texts.
    word: AtomicU32,
    line: u32,
    kind: u32,
    arguments: u32,
    name: *const c_char,
    /// If null, the name up to its first dot.
    group: *const c_char,
    /// One on each line.
    argument_names: *const c_char,
    file: *const c_char,
}

type Emit = extern "C" fn(&Site, u32, u64, u64, u64, u64) -> u64;

fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: a site's strings end in a zero byte, and last as long as the site.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

fn texts() -> Option<&'static Texts> {
    process::session()?.texts()
}

fn gate_of(group: &[u8]) -> Option<&'static AtomicU8> {
    texts()?.gate_of(group)
}

impl Site {
    fn group(&self) -> &[u8] {
        if self.group.is_null() {
            bytes(self.name).split(|&byte| byte == b'.').next().unwrap_or_default()
        } else {
            bytes(self.group)
        }
    }

    #[inline(always)]
    fn word<const PAIRS: usize>(&self, types: u32) -> MarkWord {
        match self.word.load(Relaxed) {
            0 => self.describe(PAIRS, types),
            word => MarkWord(word),
        }
    }

    #[cold]
    #[inline(never)]
    fn describe(&self, pairs: usize, types: u32) -> MarkWord {
        let shape = Shape { kind: self.kind as u8, line: self.line, types: types as u16 };
        let file = bytes(self.file);
        // The end of a long path says most.
        let file = file.get(file.len().saturating_sub(MAX_TEXT_BYTES)..).unwrap_or(file);
        let parts = [bytes(self.name), self.group(), bytes(self.argument_names), file];
        let index = texts().filter(|_| !self.name.is_null()).and_then(|texts| texts.intern(shape, &parts, MAX_TEXTS));
        let word = MarkWord::new(Kind::from_number(self.kind).unwrap_or(Kind::Instant), pairs, index.unwrap_or(0));
        self.word.store(word.0, Relaxed);
        word
    }
}

/// Leaves the site as it is if it cannot be recorded.
pub extern "C" fn bind(site: &Site) {
    static ALWAYS: AtomicU8 = AtomicU8::new(1);
    let Some(session) = process::session() else { return };
    if session.texts().is_none() {
        return session.header().marks_missed.store(1, Relaxed);
    }
    let emit: Emit = match Kind::from_number(site.kind) {
        Some(Kind::Text) => text,
        Some(Kind::Group) => group,
        Some(Kind::SpanEnd) => span_end,
        Some(Kind::SpanBegin) => without_values,
        Some(Kind::Instant) if site.arguments == 0 => without_values,
        Some(Kind::Instant) if site.arguments > 2 => with_two_pairs,
        Some(kind) if kind < Kind::TaskCreate => with_one_pair,
        Some(kind) if kind <= Kind::TaskEnd => task,
        Some(Kind::Start | Kind::Stop | Kind::Snapshot) => control,
        _ => return,
    };
    if matches!(Kind::from_number(site.kind), Some(Kind::RequestBegin | Kind::SpanBegin)) {
        session.header().wants_detail.store(1, Relaxed);
    }
    let gate = if site.name.is_null() { &ALWAYS } else { gate_of(site.group()).unwrap_or(&ALWAYS) };
    site.emit.store(emit as usize, Relaxed);
    site.gate.store(core::ptr::from_ref(gate).cast_mut(), Release);
}

#[inline(always)]
fn record<const PAIRS: usize>(site: &Site, types: u32, pairs: [[u64; 2]; PAIRS]) -> u64 {
    if marks::is_stopped() {
        return 0;
    }
    let word = site.word::<PAIRS>(types);
    marks::push_word(word, false, pairs);
    word.0.into()
}

/// Returns the word with which to end a span, or zero if it was not recorded.
extern "C" fn without_values(site: &Site, types: u32, _: u64, _: u64, _: u64, _: u64) -> u64 {
    record(site, types, [])
}

extern "C" fn with_one_pair(site: &Site, types: u32, a: u64, b: u64, _: u64, _: u64) -> u64 {
    record(site, types, [[a, b]])
}

extern "C" fn with_two_pairs(site: &Site, types: u32, a: u64, b: u64, c: u64, d: u64) -> u64 {
    record(site, types, [[a, b], [c, d]])
}

/// A site without a name ends the span whose word it is given.
extern "C" fn span_end(site: &Site, types: u32, begun: u64, _: u64, _: u64, _: u64) -> u64 {
    let word = if begun == 0 { site.word::<0>(types) } else { MarkWord(begun as u32) };
    marks::push_word(MarkWord::new(Kind::SpanEnd, 0, word.index()), true, []);
    0
}

extern "C" fn task(site: &Site, types: u32, id: u64, name: u64, _: u64, _: u64) -> u64 {
    marks::push_word(site.word::<1>(types), false, [[id, name]]);
    0
}

extern "C" fn control(site: &Site, types: u32, _: u64, _: u64, _: u64, _: u64) -> u64 {
    let word = site.word::<0>(types);
    if let (Some(kind @ (Kind::Start | Kind::Stop)), Some(session)) = (word.kind(), process::session()) {
        session.header().is_stopped.store((kind == Kind::Stop).into(), Relaxed);
    }
    marks::push_word(word, false, []);
    if process::may_call_kernel() {
        process::ring_doorbell();
    }
    0
}

/// A length of all ones stands for a string that ends in a zero byte.
fn string<'a>(start: u64, length: u64) -> &'a [u8] {
    match (start, length) {
        (0, _) | (_, u64::MAX) => bytes(start as *const c_char),
        // SAFETY: the program passes a live string of this length.
        _ => unsafe { core::slice::from_raw_parts(start as *const u8, length as usize) },
    }
}

extern "C" fn text(_: &Site, _: u32, start: u64, length: u64, _: u64, _: u64) -> u64 {
    texts().and_then(|texts| texts.intern(Shape::default(), &[string(start, length)], MOST_STRINGS)).unwrap_or(0).into()
}

extern "C" fn group(_: &Site, _: u32, start: u64, length: u64, on: u64, _: u64) -> u64 {
    gate_of(string(start, length)).inspect(|gate| gate.store((on != 0).into(), Relaxed));
    0
}
