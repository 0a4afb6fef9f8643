//! The instruction sequences of probes, and their placement in a zone.
//!
//! Nothing is stored in the red zone or below the stack pointer, so a signal may arrive at any instruction.

use super::relocate::{Condition, Label, Place, Stub, TRAP};
use crate::space::TRAMPOLINE_ALIGNMENT;
use crate::{Space, Tick, Write};

pub const RED_ZONE: i32 = 128;
/// `push rax; lahf; seto al`, which is many times quicker than `pushf` and `popf`.
const SAVE_FLAGS: [u8; 5] = [0x50, 0x9f, 0x0f, 0x90, 0xc0];
/// `add al, 127; sahf; pop rax`
const RESTORE_FLAGS: [u8; 4] = [0x04, 0x7f, 0x9e, 0x58];

/// The rarely taken half of a countdown, which goes behind the trampoline's last jump.
#[must_use]
pub struct SlowPath {
    start: Label,
    resume: Label,
    keeps_flags: bool,
    origin: u64,
}

impl Stub {
    /// Calls `handler` with `word` on the stack, below the red zone of the stack pointer `depth` bytes up.
    pub fn call_handler(&mut self, handler: u64, word: u32, depth: i32) {
        self.move_stack(depth - RED_ZONE);
        self.push_and_call(handler, word);
        self.move_stack(RED_ZONE + 8 - depth);
    }

    pub fn count_down(&mut self, tick: Tick, keeps_flags: bool, origin: u64) -> SlowPath {
        let slow = SlowPath { start: self.label(), resume: self.label(), keeps_flags, origin };
        if keeps_flags {
            self.move_stack(-RED_ZONE);
            self.raw(&SAVE_FLAGS);
        }
        // sub dword ptr fs:[counter_offset], 1
        self.raw(&[0x64, 0x83, 0x2c, 0x25]);
        self.raw(&tick.counter_offset.to_le_bytes());
        self.raw(&[1]);
        self.branch(Condition::LESS_OR_EQUAL, Place::Label(slow.start));
        if keeps_flags {
            self.raw(&RESTORE_FLAGS);
            self.move_stack(RED_ZONE);
        }
        self.bind(slow.resume);
        slow
    }

    pub fn slow_path(&mut self, slow: SlowPath, tick: Tick) {
        self.stand_for(slow.origin);
        self.bind(slow.start);
        if slow.keeps_flags {
            self.raw(&RESTORE_FLAGS)
        } else {
            self.move_stack(-RED_ZONE)
        }
        self.push_and_call(tick.handler, tick.word);
        self.move_stack(RED_ZONE + 8);
        self.jump(Place::Label(slow.resume));
    }

    fn push_and_call(&mut self, handler: u64, word: u32) {
        self.raw(&[0x68]);
        self.raw(&word.to_le_bytes());
        self.call(handler);
    }

    /// `lea rsp, [rsp+by]`, which leaves the flags alone.
    fn move_stack(&mut self, by: i32) {
        if let Ok(by) = i8::try_from(by) {
            self.raw(&[0x48, 0x8d, 0x64, 0x24, by as u8]);
        } else {
            self.raw(&[0x48, 0x8d, 0xa4, 0x24]);
            self.raw(&by.to_le_bytes());
        }
    }
}

impl Space {
    /// Links `stub` for free bytes in reach of the code at `users`, without taking them yet.
    pub(super) fn fit(&self, stub: &Stub, users: &[u64]) -> Option<Write> {
        let size = stub.size().next_multiple_of(TRAMPOLINE_ALIGNMENT);
        let address = self.find_free(size, &stub.starts(users.iter().copied()), *users.first()?)?;
        let mut bytes = stub.link(address)?;
        bytes.resize(size as usize, TRAP);
        Some(Write { address, bytes })
    }

    /// Links `stub` for exactly `address`, if the bytes there are free.
    pub(super) fn fit_at(&self, stub: &Stub, address: u64) -> Option<Write> {
        self.is_free(&(address..address.checked_add(stub.size())?))
            .then(|| Some(Write { address, bytes: stub.link(address)? }))?
    }

    pub(super) fn settle(&mut self, stub: &Stub, placed: &Write) {
        stub.origins(placed.range()).for_each(|(bytes, origin)| self.occupy(bytes, origin));
    }
}
