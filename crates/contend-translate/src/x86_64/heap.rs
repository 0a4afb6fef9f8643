//! Follows the program's allocators, which are found by their symbols in whatever file defines them.
//!
//! A call is noted at its entry, and ends at the first return in such a file that restores its stack pointer. So return
//! addresses stay as they are.

#![allow(unsafe_code)]

use std::arch::global_asm;
use std::mem::offset_of;

use contend_abi::STACK_WORDS;
use contend_abi::accesses::{ALLOCATE_HEADER, Caller, Event, FREE_HEADER};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol, SymbolKind};

use super::compile::lookup::crc32;
use super::kernel;
use super::thread::{RAX, RBP, RSP, Reason, Thread, slot};

/// Callers get a copy of their stack this many times in each thread, and after that only if they are new or large.
const EARLY_STACKS: u32 = 4096;
const LARGE: u64 = 16 * 1024;
/// An allocator's own calls of allocators lie within this much stack.
const NESTING: u64 = 16 * 1024;
const KNOWN_CALLERS: usize = 2048;

/// An allocator, by what its arguments mean. The routine on entry relies on this order.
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

/// The call in progress, and the callers whose stacks the recorder has.
#[repr(C)]
pub struct Allocations {
    /// The negated stack pointer that the call returns with, or zero.
    pub minus_sp: u64,
    return_address: u64,
    size: u64,
    /// The first argument, if it is a block to free or a place for the result.
    old_block: u64,
    result_place: u64,
    /// The addresses of the two routines below.
    pub on_entry: u64,
    pub on_return: u64,
    stacks_sent: u32,
    known_callers: [u32; KNOWN_CALLERS],
}

const fn field(offset: usize) -> usize {
    slot::ALLOCATIONS + offset
}

// Leaving translated code costs several times as much as a `malloc`, so the usual case is done here.
// On entry, r11 is the hook and r10 is where to go on. On return, r10 is the program's return address.
global_asm!(
    r#"
    .pushsection .text.contend_heap, "ax"
    .macro contend_save_flags
        mov gs:[{spill}], rax
        lahf
        seto al
    .endm
    .macro contend_restore_flags
        add al, 127
        sahf
        mov rax, gs:[{spill}]
    .endm

    .globl contend_on_entry, contend_on_return
    .hidden contend_on_entry, contend_on_return
    contend_on_entry:
        mov gs:[{entry}], r10
        contend_save_flags
        // As `is_allocating`.
        mov r10, gs:[{minus_sp}]
        lea r10, [rsp + r10 + 16]
        neg r10
        cmp r10, {nesting}
        jae 2f
        mov r10, [rsp + r10 + 8]
        cmp r10, gs:[{return_address}]
        je 3f
    2:  mov r10, [rsp]
        mov gs:[{return_address}], r10
        lea r10, [rsp + 8]
        neg r10
        mov gs:[{minus_sp}], r10
        mov r10, rdi
        imul r10, rsi
        cmp r11d, {calloc}
        cmovb r10, rdi
        cmova r10, rsi
        cmp r11d, {posix_memalign}
        cmove r10, rdx
        mov gs:[{size}], r10
        mov r10d, 0
        cmove r10, rdi
        mov gs:[{result_place}], r10
        cmp r11d, {realloc}
        mov r10d, 0
        cmove r10, rdi
        mov gs:[{old_block}], r10
    3:  contend_restore_flags
        mov r11, gs:[{cursor}]
        jmp qword ptr gs:[{entry}]

    contend_on_return:
        mov gs:[{pc}], r10
        contend_save_flags
        cmp r10, gs:[{return_address}]
        jne 5f
        cmp qword ptr gs:[{spill}], 0
        je 5f
        cmp qword ptr gs:[{result_place}], 0
        jne 5f
        cmp qword ptr gs:[{size}], {large}
        jae 5f
        // As `caller`.
        mov r11d, esp
        crc32 r11, r10
        mov r10d, r11d
        and r10d, {known_callers} - 1
        cmp r11d, gs:[{known} + 4 * r10]
        jne 5f
        mov r11, gs:[{cursor}]
        mov r10, gs:[{old_block}]
        test r10, r10
        jz 4f
        mov [r11 + 8], r10
        movabs r10, {free_header}
        mov [r11], r10
        add r11, 16
    4:  movabs r10, {allocate_header}
        mov [r11], r10
        mov r10, gs:[{spill}]
        mov [r11 + 8], r10
        mov r10, gs:[{size}]
        mov [r11 + 16], r10
        mov r10, gs:[{pc}]
        mov [r11 + 24], r10
        mov [r11 + 32], rsp
        mov [r11 + 40], rbp
        add r11, 48
        mov gs:[{cursor}], r11
        mov qword ptr gs:[{minus_sp}], 0
        contend_restore_flags
        jmp qword ptr gs:[{resume}]
    5:  contend_restore_flags
        mov r10, gs:[{pc}]
        mov r11d, {allocated}
        jmp qword ptr gs:[{leave}]
    .popsection
    "#,
    spill = const slot::SPILL,
    entry = const slot::ENTRY,
    resume = const slot::RESUME,
    leave = const slot::LEAVE,
    cursor = const slot::CURSOR,
    pc = const slot::PC,
    minus_sp = const field(offset_of!(Allocations, minus_sp)),
    return_address = const field(offset_of!(Allocations, return_address)),
    size = const field(offset_of!(Allocations, size)),
    old_block = const field(offset_of!(Allocations, old_block)),
    result_place = const field(offset_of!(Allocations, result_place)),
    known = const field(offset_of!(Allocations, known_callers)),
    known_callers = const KNOWN_CALLERS,
    nesting = const NESTING,
    large = const LARGE,
    calloc = const Hook::Calloc as u32,
    realloc = const Hook::Realloc as u32,
    posix_memalign = const Hook::PosixMemalign as u32,
    free_header = const FREE_HEADER as i64,
    allocate_header = const ALLOCATE_HEADER as i64,
    allocated = const Reason::Allocated as u32,
);

unsafe extern "C" {
    safe static contend_on_entry: u8;
    safe static contend_on_return: u8;
}

impl Allocations {
    pub fn new() -> Allocations {
        let (on_entry, on_return) = (kernel::address_of(&contend_on_entry), kernel::address_of(&contend_on_return));
        let (minus_sp, return_address, size, old_block, result_place, stacks_sent) = Default::default();
        let known_callers = [0; _];
        Allocations {
            minus_sp,
            return_address,
            size,
            old_block,
            result_place,
            on_entry,
            on_return,
            stacks_sent,
            known_callers,
        }
    }
}

impl Thread {
    /// Whether an allocator has called the running code. One left by an exception has lost its return address.
    fn is_allocating(&self) -> bool {
        let (sp, place) = (self.cpu.registers[RSP], self.allocations.minus_sp.wrapping_neg().wrapping_sub(8));
        sp < place && place - sp <= NESTING && kernel::read(place) == Ok(self.allocations.return_address)
    }

    pub fn end_allocation(&mut self) {
        self.allocations.minus_sp = 0;
        let Allocations { return_address, size, old_block, result_place, .. } = self.allocations;
        let address = match self.cpu.registers[RAX] {
            _ if self.cpu.pc != return_address => return,
            result if result_place == 0 => result,
            error if error as u32 != 0 => return,
            _ => kernel::read(result_place).unwrap_or(0),
        };
        if old_block != 0 && (address != 0 || size == 0) {
            self.outbox.send(Event::Free { address: old_block });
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
        let Allocations { known_callers, stacks_sent, .. } = &mut self.allocations;
        let hash = crc32(sp as u32, ip);
        *stacks_sent = stacks_sent.saturating_add(1);
        let is_known = *stacks_sent > EARLY_STACKS
            && std::mem::replace(&mut known_callers[hash as usize % KNOWN_CALLERS], hash) == hash;
        Caller { ip, sp, fp, stack: if is_known && size < LARGE { &[] } else { kernel::words(sp, STACK_WORDS) } }
    }
}
