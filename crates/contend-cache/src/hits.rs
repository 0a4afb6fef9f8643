//! The innermost loop, as machine code: each block is compiled to code that makes its hits, and goes on to the next.
//!
//! A loop over each block's accesses takes twice the instructions, and mispredicts its end.

#![allow(unsafe_code)]

use std::mem::offset_of;
use std::ptr::NonNull;

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use crate::blocks::{Access, Block, Entry, Kind, MOST_ACCESSES};
use crate::front::{Front, HINT_BITS, Slot};
use crate::quick::LINE_BYTES;
use crate::shadow::Stamp;

const MOST_BLOCK_ACCESSES: usize = 128;
/// So many must be ready when a block begins. An access that spans two lines takes two.
pub const STAMPS_PER_BLOCK: u32 = MOST_BLOCK_ACCESSES as u32 + 1;
/// It takes no memory until it is written.
const CODE_BYTES: usize = 100 * MOST_ACCESSES;
/// The records were written on another of the host's cores, and take long to come.
const BYTES_AHEAD: i32 = 2048;
const LINE_BITS: u32 = LINE_BYTES.ilog2();

/// Makes the access with this index, at this address. It gets the [`Registers`] that were given to [`Code::run`].
pub type Miss = unsafe extern "C" fn(*mut Registers, u32, u64);

/// What the code keeps in registers, or compares with.
#[repr(C)]
pub struct Registers {
    pub record: *const u64,
    pub cycles_left: i64,
    pub now: Stamp,
    last_start: Stamp,
    end: *const u64,
    base: u64,
    miss: Miss,
    hints: *const u32,
    slots: *mut Slot,
    stamps: *mut Stamp,
    /// Indexed by the stamps that are ready.
    returns: *mut Stamp,
    entries: *mut Entry,
    entry_count: usize,
    code: *const u8,
    call_miss: *const u8,
}

impl Registers {
    pub fn new(front: &mut Front, words: &[u64], cycles_left: i64, base: u64, miss: Miss) -> Registers {
        let (std::ops::Range { start: record, end }, (hints, slots, cache)) = (words.as_ptr_range(), front.tables());
        let (hints, slots, stamps) = (hints.as_ptr(), slots.as_mut_ptr(), cache.stamps.as_mut_ptr());
        let (now, last_start, returns, entries, entry_count, code, call_miss) = Default::default();
        let mut registers = Registers {
            record,
            cycles_left,
            now,
            last_start,
            end,
            base,
            miss,
            hints,
            slots,
            stamps,
            returns,
            entries,
            entry_count,
            code,
            call_miss,
        };
        registers.reserve_stamps(front);
        registers
    }

    /// Must follow anything that may have made stamps ready, or used more than two.
    pub fn reserve_stamps(&mut self, front: &mut Front) {
        front.cache.reserve(STAMPS_PER_BLOCK);
        let shadow = &mut front.cache.shadow;
        (self.now, self.last_start) = (shadow.now, shadow.now + shadow.supply() - STAMPS_PER_BLOCK);
        self.returns = shadow.returns();
    }
}

/// Assembles x86-64, with names for the registers that keep their meaning. The last six are reloaded after a miss.
macro_rules! assemble {
    ($code:ident $($text:tt)*) => {
        dynasm!($code
            ; .arch x64
            ; .alias record, rbx; .alias hints, r12; .alias slots, r13; .alias stamps, r14; .alias cycles_left, r15
            ; .alias now, ebp; .alias wide_now, rbp; .alias registers, rdi; .alias base, r8; .alias hint_field, r9d
            ; .alias returns, r10; .alias entries, r11; .alias eight_bits, rsi
            $($text)*
        )
    };
}

macro_rules! at {
    ($kind:ident.$field:ident) => {
        offset_of!($kind, $field) as i32
    };
}

type Assembler = VecAssembler<X64Relocation>;

fn reload(code: &mut Assembler) {
    assemble!(code
        ; mov now, [registers + at!(Registers.now)]
        ; mov base, [registers + at!(Registers.base)]
        ; mov returns, [registers + at!(Registers.returns)]
        ; mov entries, [registers + at!(Registers.entries)]
        ; mov hint_field, (HINT_BITS << 8 | LINE_BITS) as i32
        ; mov esi, 0xff
    );
}

/// Goes to the code of the record's block, with its entry in `rax`. A header of no block ends the run.
fn dispatch(code: &mut Assembler) {
    assemble!(code
        ; mov rax, [record]
        ; cmp rax, [registers + at!(Registers.entry_count)]
        ; jae >leave
        ; imul rax, rax, size_of::<Entry>() as i32
        ; add rax, entries
        ; mov ecx, [rax + at!(Entry.code)]
        ; add rcx, [registers + at!(Registers.code)]
        ; jmp rcx
        ; leave:
        ; ret
    );
}

/// The code that all blocks share, and the places in it of the way in and of the call of [`Miss`].
fn shared_code() -> (Vec<u8>, [usize; 2]) {
    let code = &mut Assembler::new(0);
    // A block that has no code is at zero.
    assemble!(code; ret);
    let enter = code.offset().0;
    assemble!(code
        ; push rbx; push rbp; push r12; push r13; push r14; push r15
        ; mov record, [registers + at!(Registers.record)]
        ; mov cycles_left, [registers + at!(Registers.cycles_left)]
        ; mov hints, [registers + at!(Registers.hints)]
        ; mov slots, [registers + at!(Registers.slots)]
        ; mov stamps, [registers + at!(Registers.stamps)]
        ;; reload(code)
        ; call >first
        ; mov [registers + at!(Registers.record)], record
        ; mov [registers + at!(Registers.cycles_left)], cycles_left
        ; mov [registers + at!(Registers.now)], now
        ; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx
        ; ret
        ; first:
        ;; dispatch(code)
    );
    let call_miss = code.offset().0;
    assemble!(code
        ; mov [registers + at!(Registers.now)], now
        ; mov rdx, rax
        // This also aligns the stack.
        ; push registers
        ; call QWORD [registers + at!(Registers.miss)]
        ; pop registers
        ;; reload(code)
        ; ret
    );
    (code.take().expect("every label is defined"), [enter, call_miss])
}

/// Puts the access's address in `rax`, and makes it if it is a plain hit. Otherwise goes to `miss`.
fn hit(code: &mut Assembler, access: &Access, miss: dynasmrt::DynamicLabel) {
    let side = i32::from(access.kind == Kind::Write) * size_of::<u64>() as i32;
    assemble!(code; mov rax, [record + i32::from(access.word) * 8]);
    match i32::try_from(access.offset as i64) {
        Ok(0) => assemble!(code; add rax, base),
        Ok(offset) => assemble!(code; lea rax, [rax + base + offset]),
        Err(_) => assemble!(code; mov rcx, QWORD access.offset as i64; add rax, base; add rax, rcx),
    }
    // The tag is compared with the last byte's line. Neighbouring lines are in different sets, so an access that spans
    // two never finds it. A hint is in words of the slots, and in bytes of the stamps.
    assemble!(code
        ; lea rcx, [BYTE rax + (access.size - 1) as i8]
        ; shr rcx, LINE_BITS as i8
        ; bextr edx, eax, hint_field
        ; mov edx, [hints + rdx * 4]
        ; cmp rcx, [BYTE slots + rdx * 8 + (at!(Slot.tags) + side) as i8]
        ; jne =>miss
    );
    match access.size {
        8 => assemble!(code; shlx rcx, eight_bits, rax),
        size @ ..=32 => assemble!(code; mov ecx, (u32::MAX >> (32 - size)) as i32; shlx rcx, rcx, rax),
        size => assemble!(code; mov rcx, QWORD (u64::MAX >> (64 - size)) as i64; shlx rcx, rcx, rax),
    }
    assemble!(code
        ; or [BYTE slots + rdx * 8 + (at!(Slot.masks) + side) as i8], rcx
        ; mov ecx, [stamps + rdx]
        ; mov [stamps + rdx], now
        ; mov [returns + wide_now * 4], ecx
        ; inc now
    );
}

fn block_code(block: &Block, accesses: impl Iterator<Item = (u32, Access)>) -> Vec<u8> {
    let (code, bytes) = (&mut Assembler::new(0), i32::from(block.words) * 8);
    // The last record is left out, so that there is always a next header to read.
    assemble!(code
        ; lea rcx, [record + bytes]
        ; cmp rcx, [registers + at!(Registers.end)]
        ; jae >leave
        ; inc QWORD [rax + at!(Entry.runs)]
        ; prefetcht0 [record + BYTES_AHEAD]
    );
    let mut misses = Vec::new();
    for (index, access) in accesses {
        let [miss, next] = [(); 2].map(|()| code.new_dynamic_label());
        hit(code, &access, miss);
        assemble!(code; =>next);
        misses.push((index, miss, next));
    }
    assemble!(code
        ; add record, bytes
        ; sub cycles_left, block.cycles.into()
        ; jle >leave
        ; cmp now, [registers + at!(Registers.last_start)]
        ; ja >leave
        ;; dispatch(code)
    );
    for (index, miss, next) in misses {
        assemble!(code; =>miss; mov esi, index as i32; call QWORD [registers + at!(Registers.call_miss)]; jmp =>next);
    }
    code.take().expect("every label is defined")
}

pub struct Code {
    start: NonNull<u8>,
    used: usize,
    places: [usize; 2],
}

impl Code {
    /// None if the host cannot run it.
    pub fn new() -> Option<Code> {
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE | ProtFlags::EXEC, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the mapping is new.
        let map = || unsafe { mmap_anonymous(std::ptr::null_mut(), CODE_BYTES, access, flags) };
        let start = NonNull::new(crate::vector::IS_WIDE.then(map)?.ok()?.cast())?;
        let (shared, places) = shared_code();
        let mut code = Code { start, used: 0, places };
        code.append(&shared).map(|_| code)
    }

    fn append(&mut self, bytes: &[u8]) -> Option<u32> {
        let place = self.used.next_multiple_of(16);
        self.used = Some(place + bytes.len()).filter(|&end| end <= CODE_BYTES)?;
        // SAFETY: that is within the mapping.
        unsafe { self.start.add(place).copy_from_nonoverlapping(NonNull::from(bytes).cast(), bytes.len()) };
        Some(place as u32)
    }

    /// Returns the place of the block's code, if it can have any. Each access has the index that a miss is to be told.
    pub fn add(&mut self, block: &Block, accesses: impl Iterator<Item = (u32, Access)> + Clone) -> Option<u32> {
        let is_plain =
            |(_, access): (u32, Access)| u64::from(access.size) <= LINE_BYTES && u16::from(access.word) < block.words;
        let fits = accesses.clone().count() <= MOST_BLOCK_ACCESSES && accesses.clone().all(is_plain);
        self.append(&(fits && !block.may_spin).then(|| block_code(block, accesses))?)
    }

    /// Runs records until the cycles or the stamps are used up, or the next is the last or has no code.
    ///
    /// # Safety
    /// `registers` must point at the first of some records, and at a front whose sets are even in number. Its `miss` must
    /// leave it so. Every entry's `code` must be zero, or come from [`Code::add`] for that entry's block.
    pub unsafe fn run(&self, registers: *mut Registers, entries: &mut [Entry]) {
        // SAFETY: the code reads only a record's own words. `Front` keeps each hint within the slots and the stamps.
        unsafe {
            let [enter, call_miss] = self.places.map(|place| self.start.add(place).as_ptr().cast_const());
            ((*registers).entries, (*registers).entry_count) = (entries.as_mut_ptr(), entries.len());
            ((*registers).code, (*registers).call_miss) = (self.start.as_ptr(), call_miss);
            std::mem::transmute::<*const u8, unsafe extern "C" fn(*mut Registers)>(enter)(registers);
        }
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and none of it is running.
        _ = unsafe { munmap(self.start.as_ptr().cast(), CODE_BYTES) };
    }
}
