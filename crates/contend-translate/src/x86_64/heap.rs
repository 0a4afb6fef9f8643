//! Follows the program's allocators, which are found by their symbols in whatever file defines them.
//!
//! A call is noted at its entry, and ends at the first return in such a file that restores its stack pointer. So return
//! addresses stay as they are.

#![allow(unsafe_code)]

use contend_abi::STACK_WORDS;
use contend_abi::accesses::{Caller, Event};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol, SymbolKind};

use super::kernel::{self, PAGE};
use super::thread::{RAX, RBP, RDI, RDX, RSI, RSP, Thread};

/// Callers get a copy of their stack this many times in each thread, and after that only if they are new or large.
const EARLY_STACKS: u32 = 4096;
const LARGE: u64 = 16 * 1024;
/// An allocator's own calls of allocators lie within this much stack.
const NESTING: u64 = 64 * 1024;

/// An allocator, by what its arguments mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Malloc,
    Calloc,
    Realloc,
    Memalign,
    PosixMemalign,
    Free,
}

impl Hook {
    const ALLOCATORS: [Hook; 5] = [Hook::Malloc, Hook::Calloc, Hook::Realloc, Hook::Memalign, Hook::PosixMemalign];

    fn named(name: &[u8]) -> Option<Hook> {
        let is_new = |rest: &[u8]| matches!(rest, b"" | b"RKSt9nothrow_t") || rest.starts_with(b"St11align_val_t");
        let prefixes: [&[u8]; 4] = [b"_rjem_", b"je_", b"mi_", b"tc_"];
        Some(match prefixes.iter().find_map(|prefix| name.strip_prefix(*prefix)).unwrap_or(name) {
            b"malloc" | b"valloc" | b"pvalloc" | b"mallocx" | b"zalloc" | b"malloc_aligned" | b"zalloc_aligned" => {
                Hook::Malloc
            }
            [b'_', b'Z', b'n', b'w' | b'a', b'm', rest @ ..] if is_new(rest) => Hook::Malloc,
            b"calloc" => Hook::Calloc,
            b"realloc" | b"rallocx" | b"realloc_aligned" => Hook::Realloc,
            b"memalign" | b"aligned_alloc" => Hook::Memalign,
            b"posix_memalign" => Hook::PosixMemalign,
            b"free" | b"sdallocx" => Hook::Free,
            _ => return None,
        })
    }
}

/// The allocators that an ELF file defines, by their offsets in it.
pub fn allocators(file: &[u8]) -> Vec<(u64, Hook)> {
    let Ok(elf) = ElfFile64::<LittleEndian>::parse(file) else { return Vec::new() };
    let offset_of = |address: u64| {
        elf.segments().find_map(|segment| {
            let (within, (offset, bytes)) = (address.checked_sub(segment.address())?, segment.file_range());
            offset.checked_add(within).filter(|_| within < bytes)
        })
    };
    let functions = elf
        .symbols()
        .chain(elf.dynamic_symbols())
        .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
    functions
        .filter_map(|symbol| {
            Hook::named(symbol.name_bytes().ok()?).and_then(|hook| Some((offset_of(symbol.address())?, hook)))
        })
        .collect()
}

#[repr(C)]
pub struct Allocations {
    /// The negated stack pointer that the call in progress returns with, or zero.
    pub minus_sp: u64,
    return_address: u64,
    hook: Hook,
    arguments: [u64; 3],
    stacks_sent: u32,
    known_callers: [u32; 256],
}

impl Allocations {
    pub fn new() -> Allocations {
        Allocations {
            minus_sp: 0,
            return_address: 0,
            hook: Hook::Malloc,
            arguments: [0; 3],
            stacks_sent: 0,
            known_callers: [0; _],
        }
    }
}

impl Thread {
    /// Whether an allocator has called the running code. One that was left by an exception has lost its return address.
    fn is_allocating(&self) -> bool {
        let (sp, place) = (self.cpu.registers[RSP], self.allocations.minus_sp.wrapping_neg().wrapping_sub(8));
        sp < place && place - sp < NESTING && self.stack_word(place) == Some(self.allocations.return_address)
    }

    fn stack_word(&self, address: u64) -> Option<u64> {
        if address.wrapping_add(7) / PAGE != self.cpu.registers[RSP] / PAGE {
            return kernel::read(address).ok();
        }
        // SAFETY: a function has been called, so the page of the stack pointer is mapped.
        Some(unsafe { (address as *const u64).read_unaligned() })
    }

    pub fn begin_allocation(&mut self) {
        let registers = &self.cpu.registers;
        if !self.is_allocating() {
            self.allocations.return_address = self.stack_word(registers[RSP]).unwrap_or(0);
            self.allocations.minus_sp = (registers[RSP] + 8).wrapping_neg();
            self.allocations.hook = Hook::ALLOCATORS[self.spill as usize];
            self.allocations.arguments = [registers[RDI], registers[RSI], registers[RDX]];
        }
    }

    pub fn end_allocation(&mut self) {
        self.allocations.minus_sp = 0;
        if self.cpu.pc != self.allocations.return_address {
            return;
        }
        let (result, [first, second, third]) = (self.cpu.registers[RAX], self.allocations.arguments);
        let (address, size) = match self.allocations.hook {
            Hook::Malloc | Hook::Free => (result, first),
            Hook::Calloc => (result, first.saturating_mul(second)),
            Hook::Realloc | Hook::Memalign => (result, second),
            Hook::PosixMemalign if result as u32 == 0 => (self.stack_word(first).unwrap_or(0), third),
            Hook::PosixMemalign => return,
        };
        if self.allocations.hook == Hook::Realloc && first != 0 && (address != 0 || size == 0) {
            self.outbox.send(Event::Free { address: first });
        }
        if address != 0 {
            let caller = self.caller(size);
            self.outbox.send(Event::Allocate { address, size, caller });
        }
    }

    pub fn note_anonymous_mapping(&mut self, range: std::ops::Range<u64>) {
        if !self.is_allocating() {
            let caller = self.caller(LARGE);
            self.outbox.send(Event::Map { range, caller });
        }
    }

    fn caller<'a>(&mut self, size: u64) -> Caller<'a> {
        let (ip, sp, fp) = (self.cpu.pc, self.cpu.registers[RSP], self.cpu.registers[RBP]);
        let hash = (ip ^ sp.rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let Allocations { known_callers, stacks_sent, .. } = &mut self.allocations;
        let is_new =
            std::mem::replace(&mut known_callers[(hash >> 56) as usize], (hash >> 24) as u32) != (hash >> 24) as u32;
        let is_wanted = is_new || size >= LARGE || *stacks_sent < EARLY_STACKS;
        *stacks_sent = stacks_sent.saturating_add(1);
        Caller { ip, sp, fp, stack: if is_wanted { kernel::words(sp, STACK_WORDS) } else { &[] } }
    }
}
