//! Signal frames on the program's stacks, laid out as the kernel lays them out.

use std::mem::offset_of;

use super::{Action, Caught, Information, SA_RESTORER, set_mask};
use crate::x86_64::kernel::{self, Errno, Outcome, Plain};
use crate::x86_64::thread::{RAX, RDI, RDX, RSI, RSP, SAVE_AREA_BYTES, SAVED_COMPONENTS, SaveArea, Thread};

const RED_ZONE: u64 = 128;
const SS_AUTODISARM: u32 = 1 << 31;
/// The hardware numbers of a context's registers.
const ORDER: [usize; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 7, 6, 5, 3, 2, 0, 1, 4];
/// The flags that a handler may change in its context.
const USER_FLAGS: u64 = 0x4_0cd5;
const DIRECTION_FLAG: u64 = 1 << 10;
/// The words of a save area in which the kernel describes it, and the marks at their start and at the area's end.
const DESCRIPTION: usize = 116;
const MARKS: [u32; 2] = [0x4650_5853, 0x4650_5845];

#[derive(Clone, Copy)]
#[repr(C)]
pub struct AlternateStack {
    bottom: u64,
    flags: u32,
    padding: u32,
    size: u64,
}
impl Plain for AlternateStack {}

impl AlternateStack {
    pub const NONE: AlternateStack = AlternateStack { bottom: 0, flags: 0, padding: 0, size: 0 };

    fn holds(&self, sp: u64) -> bool {
        sp > self.bottom && sp - self.bottom <= self.size
    }

    fn is_in_use(&self, sp: u64) -> bool {
        self.flags & SS_AUTODISARM == 0 && self.holds(sp)
    }

    fn as_seen_from(&self, sp: u64) -> AlternateStack {
        let state = if self.size == 0 { libc::SS_DISABLE } else { libc::SS_ONSTACK * i32::from(self.is_in_use(sp)) };
        AlternateStack { flags: self.flags | state as u32, ..*self }
    }

    fn replace(&mut self, new: AlternateStack, sp: u64) -> Result<(), Errno> {
        const SMALLEST: u64 = 2048;
        *self = match (new.flags & !SS_AUTODISARM) as i32 {
            _ if self.is_in_use(sp) => return Err(Errno(libc::EPERM)),
            libc::SS_DISABLE => AlternateStack::NONE,
            0 | libc::SS_ONSTACK if new.size < SMALLEST => return Err(Errno(libc::ENOMEM)),
            0 | libc::SS_ONSTACK => AlternateStack { flags: new.flags & SS_AUTODISARM, padding: 0, ..new },
            _ => return Err(Errno(libc::EINVAL)),
        };
        Ok(())
    }
}

/// The kernel's `ucontext`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Context {
    features: u64,
    link: u64,
    stack: AlternateStack,
    registers: [u64; 16],
    pub ip: u64,
    pub flags: u64,
    segments: [u16; 4],
    error: u64,
    trap_number: u64,
    old_mask: u64,
    fault_address: u64,
    vectors: u64,
    reserved: [u64; 8],
    pub mask: u64,
}
impl Plain for Context {}

impl Context {
    pub fn trap(&self) -> [u64; 3] {
        [self.error, self.trap_number, self.fault_address]
    }

    /// Makes the interrupted thread go to `ip`, with these in the two stolen registers.
    pub fn divert(&mut self, ip: u64, r11: u64, r10: u64) {
        (self.ip, self.registers[2], self.registers[3]) = (ip, r10, r11);
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Frame {
    return_address: u64,
    context: Context,
    information: Information,
}
impl Plain for Frame {}

/// The components of the save area that this machine has, and the bytes that they take.
fn extent() -> (u32, usize) {
    const AVX: u64 = 1 << 2;
    const AVX_BYTES: usize = 832;
    // SAFETY: the translator starts only where there is XSAVE.
    let components = unsafe { std::arch::x86_64::_xgetbv(0) } & SAVED_COMPONENTS;
    (components as u32, if components < 2 * AVX { AVX_BYTES } else { SAVE_AREA_BYTES })
}

impl Thread {
    pub fn sigaltstack(&mut self, new: u64, old: u64) -> Outcome {
        let sp = self.cpu.registers[RSP];
        let earlier = self.signals.stack.as_seen_from(sp);
        if new != 0 {
            self.signals.stack.replace(kernel::read(new)?, sp)?;
        }
        if old != 0 {
            kernel::write(old, earlier)?;
        }
        Ok(0)
    }

    /// Makes the thread call the handler.
    pub(super) fn push_frame(&mut self, caught: &Caught, action: &Action) -> Result<(), Errno> {
        const HAS_SAVE_AREA_AND_STACK_SEGMENT: u64 = 7;
        const USER_SEGMENTS: [u16; 4] = [0x33, 0, 0, 0x2b];
        let (sp, stack, (components, bytes)) = (self.cpu.registers[RSP], self.signals.stack, extent());
        let switches = action.flags & libc::SA_ONSTACK as u64 != 0 && stack.size != 0 && !stack.is_in_use(sp);
        let top = if switches { stack.bottom.wrapping_add(stack.size) } else { sp.wrapping_sub(RED_ZONE) };
        let vectors = top.wrapping_sub(bytes as u64 + 4) & !63;
        let address = (vectors.wrapping_sub(size_of::<Frame>() as u64) & !15).wrapping_sub(8);
        if action.flags & SA_RESTORER == 0 || ((switches || stack.is_in_use(sp)) && !stack.holds(address)) {
            return Err(Errno(libc::EFAULT));
        }
        let mut area = [0; SAVE_AREA_BYTES / 4 + 1];
        area[..bytes / 4].copy_from_slice(&self.cpu.vectors.0[..bytes / 4]);
        area[DESCRIPTION..][..5].copy_from_slice(&[MARKS[0], bytes as u32 + 4, components, 0, bytes as u32]);
        area[bytes / 4] = MARKS[1];
        // As the kernel does, so that a handler can change the x87 and SSE registers without looking at the header.
        area[SaveArea::HEADER.start] |= 3;
        kernel::write_slice(vectors, &area[..=bytes / 4])?;
        let [error, trap_number, fault_address] = caught.trap;
        let context = Context {
            features: HAS_SAVE_AREA_AND_STACK_SEGMENT,
            link: 0,
            stack: stack.as_seen_from(sp),
            registers: ORDER.map(|register| self.cpu.registers[register]),
            ip: self.cpu.pc,
            flags: self.cpu.flags,
            segments: USER_SEGMENTS,
            error,
            trap_number,
            old_mask: caught.mask,
            fault_address,
            vectors,
            reserved: [0; 8],
            mask: caught.mask,
        };
        kernel::write(address, Frame { return_address: action.restorer, context, information: caught.information })?;
        if stack.flags & SS_AUTODISARM != 0 {
            self.signals.stack = AlternateStack::NONE;
        }
        let registers = &mut self.cpu.registers;
        (registers[RSP], registers[RAX], registers[RDI]) = (address, 0, caught.information.signal as u64);
        registers[RSI] = address + offset_of!(Frame, information) as u64;
        registers[RDX] = address + offset_of!(Frame, context) as u64;
        (self.cpu.pc, self.cpu.flags) = (action.handler, self.cpu.flags & !DIRECTION_FLAG);
        self.cpu.vectors = SaveArea::initial();
        Ok(())
    }

    /// `rt_sigreturn`, which sets every register.
    pub fn pop_frame(&mut self) -> Result<(), Errno> {
        let mask = self.hold_signals()?;
        match self.restore() {
            Ok(restored) => _ = set_mask(restored),
            Err(_) => self.force(libc::SIGSEGV, libc::SI_KERNEL, 0, [0; 3], mask),
        }
        Ok(())
    }

    /// Returns the context's mask.
    fn restore(&mut self) -> Outcome {
        const LEGACY_WORDS: usize = 128;
        let (context, (components, bytes)) = (kernel::read::<Context>(self.cpu.registers[RSP])?, extent());
        let mut area = SaveArea::initial();
        if context.vectors != 0 {
            kernel::read_slice(context.vectors, &mut area.0[..LEGACY_WORDS])?;
            let mut present = 3;
            if area.0[DESCRIPTION] == MARKS[0] {
                kernel::read_slice(context.vectors, &mut area.0[..bytes / 4])?;
                present = area.0[SaveArea::HEADER.start] & components;
            }
            // Anything else would make the runtime fault when it loads the area.
            area.0[SaveArea::HEADER].fill(0);
            area.0[SaveArea::HEADER.start] = present;
            area.0[SaveArea::MXCSR] &= self.cpu.vectors.0[SaveArea::MXCSR_MASK];
        }
        self.cpu.vectors = area;
        ORDER.into_iter().zip(context.registers).for_each(|(register, value)| self.cpu.registers[register] = value);
        (self.cpu.pc, self.cpu.flags) = (context.ip, context.flags & USER_FLAGS);
        _ = self.signals.stack.replace(context.stack, self.cpu.registers[RSP]);
        Ok(context.mask)
    }
}
