//! The program's signals. Its handlers run translated, and see only its own addresses and registers.
//!
//! The kernel keeps the program's mask, and its default and ignored dispositions. Where the program has a handler, the
//! runtime's is installed, which only notes the signal, blocks all others and summons the thread. The thread delivers
//! it at the start of its next path, or instead of its next system call. A fault is delivered where it happened.

#![allow(unsafe_code)]

mod frame;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

use libc::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP};

use super::kernel::{self, Errno, NOT_YET, Outcome, PAGE, Plain, address_of, address_of_mut};
use super::process::fixed;
use super::thread::{Home, Reason, Thread, leave_address};
use frame::{AlternateStack, Context};

const SIGNALS: usize = 64;
const SA_RESTORER: u64 = 0x0400_0000;
const TRAP_FLAG: u64 = 1 << 8;
const DEFAULT: u64 = libc::SIG_DFL as u64;
const IGNORE: u64 = libc::SIG_IGN as u64;
/// The kernel kills a thread that faults while it blocks these.
const FAULTS: u64 = bit(SIGSEGV) | bit(SIGBUS) | bit(SIGILL) | bit(SIGFPE) | bit(SIGTRAP);

const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// As the kernel has it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Action {
    handler: u64,
    flags: u64,
    restorer: u64,
    mask: u64,
}
impl Plain for Action {}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Information {
    signal: i32,
    errno: i32,
    code: i32,
    padding: i32,
    address: u64,
    rest: [u64; 13],
}

/// A signal that has yet to be delivered.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Caught {
    information: Information,
    /// The program's mask when it came.
    mask: u64,
    /// The processor's error code, its trap number, and the address of a page fault.
    trap: [u64; 3],
}

pub struct Signals {
    /// Those with a handler. Used only while the process is locked.
    actions: Rc<RefCell<[Option<Action>; SIGNALS]>>,
    stack: AlternateStack,
    /// The mask of a call such as `sigsuspend`, if the signal interrupted one.
    pub interrupted_mask: Option<u64>,
    /// The mask that a new thread starts with.
    pub first_mask: u64,
}

impl Signals {
    pub fn new() -> Signals {
        Signals {
            actions: Rc::new([None; SIGNALS].into()),
            stack: AlternateStack::NONE,
            interrupted_mask: None,
            first_mask: 0,
        }
    }

    /// For the child of a `clone` with these flags.
    pub fn inherit(&self, flags: i32, first_mask: u64) -> Signals {
        let shares = flags & libc::CLONE_SIGHAND != 0;
        let actions = if shares { self.actions.clone() } else { Rc::new((*self.actions).clone()) };
        let stack = if flags & libc::CLONE_VFORK != 0 { self.stack } else { AlternateStack::NONE };
        Signals { actions, stack, interrupted_mask: None, first_mask }
    }
}

/// Returns the earlier mask.
pub fn set_mask(mask: u64) -> u64 {
    let mut earlier = 0;
    _ = kernel::own(
        libc::SYS_rt_sigprocmask,
        [libc::SIG_SETMASK as u64, address_of(&mask), address_of_mut(&mut earlier), 8],
    );
    earlier
}

fn set_action(signal: i32, action: Option<&Action>) -> Result<Action, Errno> {
    let mut earlier = Action::default();
    kernel::own(
        libc::SYS_rt_sigaction,
        [signal as u64, action.map_or(0, address_of), address_of_mut(&mut earlier), 8],
    )?;
    Ok(earlier)
}

fn send_to_self(information: &Information) {
    let (pid, tid) = (kernel::pid().into(), kernel::tid().into());
    _ = kernel::own(libc::SYS_rt_tgsigqueueinfo, [pid, tid, information.signal as u64, address_of(information)]);
}

/// Runs on the runtime's signal stack, with every signal blocked, and with whichever thread pointer it finds.
extern "C" fn catch(signal: i32, information: &Information, context: &mut Context) {
    let home = Home::current();
    let is_busy = home.has_signal.load(SeqCst) != 0;
    let is_step = signal == SIGTRAP && context.flags & TRAP_FLAG != 0;
    if is_step || (bit(signal) & FAULTS != 0 && signal != SIGTRAP && information.code > 0) {
        if !fixed().cache.contains(&context.ip) {
            // The runtime itself has faulted, and will again, for the last time.
            _ = set_action(signal, Some(&Action::default()));
            return;
        }
        context.divert(leave_address(), Reason::Fault as u64, context.ip);
        context.flags &= !TRAP_FLAG;
        if is_busy && !is_step {
            // The earlier signal is delivered at this instruction, which then faults again.
            return;
        }
    } else if is_busy {
        context.mask |= bit(signal);
        return send_to_self(information);
    } else {
        context.ip = kernel::after_interruption(context.ip);
    }
    // SAFETY: the thread reads this only while `has_signal` is set, which it is not, or the process is about to end.
    unsafe { *home.caught.get() = Caught { information: *information, mask: context.mask, trap: context.trap() } };
    home.has_signal.store(1 + u32::from(is_step), SeqCst);
    context.mask |= !FAULTS;
    home.summon();
}

impl Thread {
    pub fn has_signal(&self) -> bool {
        self.home.has_signal.load(SeqCst) != 0
    }

    /// Blocks every signal and returns the program's mask, unless a signal must be delivered first.
    pub fn hold_signals(&self) -> Outcome {
        let mask = set_mask(!0);
        if self.has_signal() { Err(NOT_YET) } else { Ok(mask) }
    }

    pub fn sigaction(&mut self, signal: u64, new: u64, old: u64, mask_bytes: u64) -> Outcome {
        let signal = signal as i32;
        if mask_bytes != 8 || !(1..=SIGNALS as i32).contains(&signal) {
            return Err(Errno(libc::EINVAL));
        }
        let new = (new != 0).then(|| kernel::read::<Action>(new)).transpose()?;
        let earlier = self.locked(|thread, _| thread.swap_action(signal, new))?;
        if old != 0 {
            kernel::write(old, earlier)?;
        }
        Ok(0)
    }

    fn swap_action(&self, signal: i32, new: Option<Action>) -> Result<Action, Errno> {
        const FOR_KERNEL: u64 = (libc::SA_RESTART | libc::SA_NOCLDSTOP | libc::SA_NOCLDWAIT) as u64;
        let handled = new.filter(|new| new.handler > IGNORE);
        let ours = handled.map(|new| Action {
            handler: catch as *const () as u64,
            flags: new.flags & FOR_KERNEL | (libc::SA_SIGINFO | libc::SA_ONSTACK) as u64 | SA_RESTORER,
            restorer: kernel::signal_restorer(),
            mask: !0,
        });
        let in_kernel = set_action(signal, ours.or(new).as_ref())?;
        let known = &mut self.signals.actions.borrow_mut()[signal as usize - 1];
        let earlier = known.unwrap_or(in_kernel);
        if new.is_some() {
            *known = handled.map(|new| Action { mask: new.mask & !(bit(SIGKILL) | bit(SIGSTOP)), ..new });
        }
        Ok(earlier)
    }

    /// Puts the thread at the instruction whose translation faulted at `address`.
    pub fn recover_from_fault(&mut self, address: u64) {
        let origin = self.locked(|_, process| process.cache.origin(address));
        let (pc, spilled) = origin.unwrap_or((self.cpu.pc, None));
        self.cpu.pc = pc;
        if let Some(register) = spilled {
            self.cpu.registers[usize::from(register)] = self.spill;
        }
        if self.home.has_signal.load(SeqCst) > 1 {
            self.refuse_instruction("runs with the trap flag set");
        }
    }

    pub fn deliver_signal(&mut self) {
        if !self.has_signal() {
            return;
        }
        set_mask(!0);
        // SAFETY: no handler can run now.
        let mut caught = unsafe { *self.home.caught.get() };
        self.home.has_signal.store(0, SeqCst);
        let Information { signal, code, address, .. } = &mut caught.information;
        if *code > 0 && matches!(*signal, SIGILL | SIGFPE | SIGSYS) {
            *address = self.cpu.pc;
        }
        let mask = self.signals.interrupted_mask.take().unwrap_or(caught.mask);
        if !self.run_handler(&caught, mask) {
            // The handler has been removed since, so the kernel must decide again.
            send_to_self(&caught.information);
            set_mask(caught.mask);
        }
    }

    /// False if there is none. Signals must be held, and `mask` is what the handler's own is added to.
    fn run_handler(&mut self, caught: &Caught, mask: u64) -> bool {
        let signal = caught.information.signal;
        let action = self.locked(|thread, _| {
            let action = thread.signals.actions.borrow()[signal as usize - 1]?;
            if action.flags & libc::SA_RESETHAND as u32 as u64 != 0 {
                _ = thread.swap_action(signal, Some(Action { handler: DEFAULT, ..action }));
            }
            Some(action)
        });
        let Some(action) = action else { return false };
        match self.push_frame(caught, &action) {
            Ok(()) => {
                _ = set_mask(
                    mask | action.mask | if action.flags & libc::SA_NODEFER as u64 == 0 { bit(signal) } else { 0 },
                )
            }
            Err(_) if signal == SIGSEGV => self.die_of(SIGSEGV),
            Err(_) => self.force(SIGSEGV, libc::SI_KERNEL, 0, [0; 3], caught.mask),
        }
        true
    }

    pub fn die_of(&mut self, signal: i32) -> ! {
        self.outbox.publish();
        _ = set_action(signal, Some(&Action::default()));
        set_mask(!bit(signal));
        _ = kernel::own(libc::SYS_tgkill, [kernel::pid().into(), kernel::tid().into(), signal as u64]);
        // The first process of a PID namespace cannot be killed that way.
        loop {
            _ = kernel::own(libc::SYS_exit_group, [128 + signal as u64]);
        }
    }

    /// Delivers a signal that cannot be blocked or ignored. Signals must be held, and `mask` is the program's.
    fn force(&mut self, signal: i32, code: i32, address: u64, trap: [u64; 3], mask: u64) {
        let caught =
            Caught { information: Information { signal, code, address, ..Information::default() }, mask, trap };
        if mask & bit(signal) != 0 || !self.run_handler(&caught, mask) {
            self.die_of(signal);
        }
    }

    /// Raises a fault, unless another signal comes first, after which the instruction is tried again.
    fn raise_fault(&mut self, signal: i32, code: i32, address: u64, trap: [u64; 3]) {
        if let Ok(mask) = self.hold_signals() {
            self.force(signal, code, address, trap, mask);
        }
    }

    pub fn raise_fetch_fault(&mut self, address: u64) {
        const USER_FETCH: u64 = 0x14;
        const PAGE_FAULT: u64 = 14;
        let is_mapped = kernel::own(libc::SYS_msync, [address / PAGE * PAGE, PAGE, libc::MS_ASYNC as u64]).is_ok();
        // SEGV_MAPERR is one, and SEGV_ACCERR two.
        self.raise_fault(
            SIGSEGV,
            1 + i32::from(is_mapped),
            address,
            [USER_FETCH | u64::from(is_mapped), PAGE_FAULT, address],
        );
    }

    pub fn raise_illegal_instruction(&mut self) {
        const ILL_ILLOPN: i32 = 2;
        const INVALID_OPCODE: u64 = 6;
        self.raise_fault(SIGILL, ILL_ILLOPN, self.cpu.pc, [0, INVALID_OPCODE, 0]);
    }

    pub fn raise_breakpoint(&mut self) {
        const INT_3: [u8; 2] = [0xcd, 3];
        const BREAKPOINT: u64 = 3;
        match self.hold_signals() {
            Ok(mask) => self.force(SIGTRAP, libc::SI_KERNEL, 0, [0, BREAKPOINT, 0], mask),
            Err(_) => self.cpu.pc -= 1 + u64::from(kernel::read(self.cpu.pc - 2) == Ok(INT_3)),
        }
    }
}
