//! The program's system calls. Most go to the kernel as they are; the others would disturb the translator or show it.

#![allow(non_upper_case_globals)]

pub mod cores;
mod exec;
mod files;
mod memory;
mod sandbox;
mod tasks;

use contend_abi::accesses::Event;
use libc::*;

use super::kernel::{self, Errno, NOT_YET, Outcome};
use super::outbox::last_release;
use super::thread::{ARCH_GET_GS, ARCH_SET_FS, ARCH_SET_GS, RAX, RCX, RDI, RDX, RSI, RSP, Thread};

const SYSCALL_BYTES: u64 = 2;

pub type Arguments = [u64; 6];

impl Thread {
    pub fn system_call(&mut self) {
        let registers = &mut self.cpu.registers;
        (registers[RCX], registers[11]) = (self.cpu.pc, self.cpu.flags);
        let (number, arguments) =
            (registers[RAX] as i32 as i64, [RDI, RSI, RDX, 10, 8, 9].map(|register| registers[register]));
        let outcome = match number {
            SYS_rt_sigreturn => self.pop_frame().map(|()| self.cpu.registers[RAX]),
            _ => self.dispatch(number, arguments),
        };
        match outcome {
            Ok(value) => self.cpu.registers[RAX] = value,
            Err(NOT_YET) => self.cpu.pc -= SYSCALL_BYTES,
            Err(Errno(code)) => self.cpu.registers[RAX] = -i64::from(code) as u64,
        }
    }

    /// Carries out a call of the page that old static programs read the time from. False if this is none.
    pub fn virtual_system_call(&mut self) -> bool {
        let number = match self.cpu.pc {
            0xffff_ffff_ff60_0000 => SYS_gettimeofday,
            0xffff_ffff_ff60_0400 => SYS_time,
            _ => return false,
        };
        let registers = &mut self.cpu.registers;
        let Ok(caller) = kernel::read(registers[RSP]) else { return false };
        registers[RAX] = kernel::own(number, [registers[RDI], registers[RSI]]).unwrap_or(-EFAULT as u64);
        (self.cpu.pc, registers[RSP]) = (caller, registers[RSP] + 8);
        true
    }

    fn dispatch(&mut self, number: i64, arguments: Arguments) -> Outcome {
        let [first, second, third, fourth, ..] = arguments;
        match number {
            // libc does without these. The kernel could not restart a sequence in translated code.
            SYS_rseq | SYS_clone3 => Err(Errno(ENOSYS)),
            SYS_rt_sigaction => self.sigaction(first, second, third, fourth),
            SYS_sigaltstack => self.sigaltstack(first, second),
            SYS_clone | SYS_fork | SYS_vfork => self.clone(number, arguments),
            SYS_execve | SYS_execveat => self.exec(number, arguments),
            SYS_exit | SYS_exit_group => self.exit(number, first),
            SYS_set_tid_address => {
                self.cleared_at_exit = first;
                kernel::for_program(number, arguments)
            }
            SYS_brk => Ok(self.locked(|_, process| process.move_break(first))),
            SYS_mmap => self.mmap(arguments),
            SYS_munmap => self.munmap(arguments),
            SYS_mremap => self.mremap(arguments),
            SYS_mprotect | SYS_pkey_mprotect => self.mprotect(number, arguments),
            SYS_shmat => self.shmat(arguments),
            SYS_mlockall => memory::mlockall(arguments),
            SYS_getrlimit | SYS_setrlimit | SYS_prlimit64 => self.resource_limit(number, arguments),
            SYS_arch_prctl => self.arch_prctl(arguments),
            SYS_prctl => self.prctl(arguments),
            SYS_seccomp => self.seccomp(arguments),
            SYS_getcpu => self.getcpu(first, second),
            SYS_sched_getaffinity => self.get_affinity(first, second, third),
            SYS_sched_setaffinity => self.set_affinity(first, second, third),
            SYS_sched_yield => {
                self.outbox.send(Event::Yield);
                self.outbox.publish();
                kernel::for_program(number, arguments)
            }
            SYS_open | SYS_stat | SYS_readlink => self.use_path(number, arguments, 0),
            SYS_openat | SYS_newfstatat | SYS_statx | SYS_readlinkat => self.use_path(number, arguments, 1),
            SYS_setuid | SYS_setreuid | SYS_setresuid => {
                self.locked(|_, process| process.keep_program());
                kernel::for_program(number, arguments)
            }
            SYS_futex => self.futex(arguments),
            SYS_wait4 => self.sleep_in(number, arguments, Result::ok),
            SYS_rt_sigprocmask | SYS_getpid | SYS_gettid | SYS_getuid | SYS_geteuid | SYS_getrusage
            | SYS_clock_gettime | SYS_madvise | SYS_lseek | SYS_fstat | SYS_set_robust_list => {
                kernel::for_program(number, arguments)
            }
            _ => self.sleep_in(number, arguments, |_| None),
        }
    }

    /// A call that may block. `cause` names the key whose release ended it.
    fn sleep_in(&mut self, number: i64, arguments: Arguments, cause: impl FnOnce(Outcome) -> Option<u64>) -> Outcome {
        self.outbox.send(Event::Sleep);
        self.outbox.publish();
        let outcome = kernel::for_program(number, arguments);
        if outcome == Err(Errno(EINTR)) && self.has_signal() {
            self.signals.interrupted_mask = own_mask(number, arguments);
        }
        self.outbox.send(Event::Resume { after: cause(outcome).and_then(last_release) });
        self.outbox.publish();
        outcome
    }

    fn futex(&mut self, arguments: Arguments) -> Outcome {
        let [word, operation, _, _, other, _] = arguments;
        match operation as i32 & FUTEX_CMD_MASK {
            FUTEX_WAKE | FUTEX_WAKE_BITSET | FUTEX_UNLOCK_PI => self.outbox.release(&[word]),
            FUTEX_REQUEUE | FUTEX_CMP_REQUEUE | FUTEX_CMP_REQUEUE_PI | FUTEX_WAKE_OP => {
                self.outbox.release(&[word, other])
            }
            _ => {
                return self.sleep_in(SYS_futex, arguments, |outcome| {
                    matches!(outcome, Ok(_) | Err(Errno(EAGAIN))).then_some(word)
                });
            }
        };
        kernel::for_program(SYS_futex, arguments)
    }

    fn arch_prctl(&mut self, arguments: Arguments) -> Outcome {
        const SHADOW_STACK: std::ops::Range<u64> = 0x5001..0x5006;
        let [request, value, ..] = arguments;
        match request {
            ARCH_SET_FS => self.cpu.fs_base = kernel::for_program(SYS_arch_prctl, arguments).map(|_| value)?,
            ARCH_SET_GS => self.cpu.gs_base = value,
            ARCH_GET_GS => kernel::write(value, self.cpu.gs_base)?,
            _ if SHADOW_STACK.contains(&request) => return Err(Errno(EINVAL)),
            _ => return kernel::for_program(SYS_arch_prctl, arguments),
        }
        Ok(0)
    }

    fn prctl(&mut self, arguments: Arguments) -> Outcome {
        const SET_SYSCALL_USER_DISPATCH: i32 = 59;
        match arguments[0] as i32 {
            PR_SET_SECCOMP => self.prctl_seccomp(arguments),
            PR_SET_NAME => kernel::for_program(SYS_prctl, arguments).inspect(|_| self.send_name()),
            SET_SYSCALL_USER_DISPATCH => Err(Errno(EINVAL)),
            _ => kernel::for_program(SYS_prctl, arguments),
        }
    }

    pub fn send_name(&mut self) {
        let mut name = [0; 16];
        _ = kernel::own(SYS_prctl, [PR_GET_NAME as u64, kernel::address_of_mut(&mut name)]);
        self.outbox.send(Event::Named { name });
    }
}

/// The mask under which a call waited, if it brought one.
fn own_mask(number: i64, arguments: Arguments) -> Option<u64> {
    let address = match number {
        SYS_rt_sigsuspend => arguments[0],
        SYS_ppoll => arguments[3],
        SYS_epoll_pwait | SYS_epoll_pwait2 => arguments[4],
        SYS_pselect6 => kernel::read(arguments[5]).ok()?,
        _ => return None,
    };
    kernel::read(address).ok()
}
