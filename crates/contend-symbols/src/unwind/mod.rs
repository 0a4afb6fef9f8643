//! Walks a stack by the unwind tables of the modules in a process.
//!
//! A short stack is better than a wrong one: the walk stops wherever it would have to guess. That, and starting
//! without a frame pointer, is why the tables are applied here and not by a general-purpose unwinder.

mod frame_record;
mod rule;

use std::ops::Range;
use std::sync::Arc;

use crate::call_frames::RowContext;
use crate::{Binary, FileAddr};
pub(crate) use rule::register_below_cfa;
use rule::{Registers, Rule};

/// The most frames that one walk yields.
pub const MAX_FRAMES: usize = 128;

const CACHE_BITS: u32 = 10;

/// Reads the word at an address of the stack.
type Read<'a> = dyn FnMut(u64) -> Option<u64> + 'a;

/// The registers that a walk starts from.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub ip: u64,
    pub sp: u64,
    /// `None` if unknown, as in `/proc/PID/task/TID/syscall`.
    pub bp: Option<u64>,
    /// If so, `sp` is the stack pointer once that return has been made.
    pub ip_is_return_address: bool,
}

/// The modules of one process. Clones share them until one changes.
#[derive(Clone, Debug, Default)]
pub struct Unwinder {
    /// Sorted, and without overlaps.
    modules: Arc<Vec<Module>>,
}

#[derive(Clone, Debug)]
struct Module {
    range: Range<u64>,
    bias: u64,
    binary: Arc<Binary>,
}

/// Remembers how to leave the frames seen recently. One cache can serve any number of unwinders.
#[derive(Default)]
pub struct UnwindCache {
    /// Direct-mapped by binary and file address.
    rules: Vec<((u64, FileAddr), Option<Rule>)>,
    context: Box<RowContext>,
}

impl UnwindCache {
    fn rule(&mut self, binary: &Binary, address: FileAddr) -> Option<Rule> {
        self.rules.resize(1 << CACHE_BITS, Default::default());
        let hash = (address.0 ^ binary.id << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut self.rules[(hash >> (64 - CACHE_BITS)) as usize];
        if slot.0 != (binary.id, address) {
            *slot = ((binary.id, address), Rule::at(binary, address, &mut self.context));
        }
        slot.1
    }
}

impl Unwinder {
    pub fn new() -> Unwinder {
        Unwinder::default()
    }

    /// Adds `binary`, loaded with `bias`, in place of any modules that it overlaps.
    pub fn add(&mut self, binary: &Arc<Binary>, bias: u64) {
        let extent = binary.extent();
        let range = extent.start.0.wrapping_add(bias)..extent.end.0.wrapping_add(bias);
        if range.is_empty() {
            return;
        }
        self.remove(range.clone());
        let index = self.modules.partition_point(|module| module.range.start < range.start);
        Arc::make_mut(&mut self.modules).insert(index, Module { range, bias, binary: Arc::clone(binary) });
    }

    /// Forgets every module that overlaps `range`.
    pub fn remove(&mut self, range: Range<u64>) {
        let overlaps = |module: &Module| module.range.start.max(range.start) < module.range.end.min(range.end);
        if self.modules.iter().any(overlaps) {
            Arc::make_mut(&mut self.modules).retain(|module| !overlaps(module));
        }
    }

    /// Replaces the contents of `out` with the stack's run-time lookup addresses (return addresses minus one),
    /// innermost first. All are in the code of known modules. Returns true if the walk reached the root.
    pub fn unwind(&self, cache: &mut UnwindCache, start: Start, read: &mut Read<'_>, out: &mut Vec<u64>) -> bool {
        out.clear();
        self.walk(cache, start, read, |address, _| out.push(address))
    }

    /// Like [`Unwinder::unwind`], with each frame's canonical frame address: the caller's stack pointer before the
    /// call. It is zero for a last frame whose size is unknown.
    pub fn unwind_frames(
        &self,
        cache: &mut UnwindCache,
        start: Start,
        read: &mut Read<'_>,
        out: &mut Vec<(u64, u64)>,
    ) -> bool {
        out.clear();
        self.walk(cache, start, read, |address, cfa| out.push((address, cfa.unwrap_or(0))))
    }

    fn walk(
        &self,
        cache: &mut UnwindCache,
        start: Start,
        read: &mut Read<'_>,
        mut visit: impl FnMut(u64, Option<u64>),
    ) -> bool {
        let mut registers = Registers { ip: start.ip, sp: start.sp, bp: start.bp };
        let mut is_return_address = start.ip_is_return_address;
        for _ in 0..MAX_FRAMES {
            let lookup = registers.ip.wrapping_sub(is_return_address.into());
            let Some((binary, address)) = self.code_at(lookup) else { return false };
            let Some(rule) = cache.rule(binary, address) else {
                visit(lookup, None);
                return false;
            };
            if registers.bp.is_none() && rule.uses_frame_record() {
                registers.bp = self.find_frame_record(binary, address, rule.pushed_size, registers.sp, read);
            }
            let cfa = rule.cfa(binary, &registers, read);
            visit(lookup, cfa);
            if rule.is_root() {
                return true;
            }
            let Some(caller) = cfa.and_then(|cfa| rule.caller(binary, &registers, cfa, read)) else { return false };
            if rule.is_presumed && self.call_before(caller.ip).is_none() {
                return false;
            }
            // A signal handler may run on another stack. Otherwise callers lie at higher addresses.
            if caller.sp <= registers.sp && !rule.is_signal_frame {
                return false;
            }
            if caller.ip == 0 {
                return true;
            }
            (registers, is_return_address) = (caller, !rule.is_signal_frame);
        }
        false
    }

    fn code_at(&self, address: u64) -> Option<(&Binary, FileAddr)> {
        let module = self.modules.get(self.modules.partition_point(|module| module.range.end <= address))?;
        let file_address = FileAddr(address.wrapping_sub(module.bias));
        module.binary.is_code(file_address).then_some((&module.binary, file_address))
    }
}
