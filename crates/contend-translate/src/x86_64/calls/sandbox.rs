//! The program's seccomp filters, which must not judge the calls that the translator makes for itself.

#![allow(unsafe_code)]

use std::ops::Range;

use libc::{BPF_ABS, BPF_IMM, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW};

use super::Arguments;
use crate::x86_64::kernel::{self, Errno, Outcome, address_of};
use crate::x86_64::thread::Thread;

/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const IP_LOW: u32 = 8;
const IP_HIGH: u32 = 12;

fn statement(code: u32, value: u32) -> u64 {
    u64::from(code) | u64::from(value) << 32
}

fn load(offset: u32) -> u64 {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> u64 {
    statement(BPF_JMP | test, value) | u64::from(if_true) << 16 | u64::from(if_false) << 24
}

/// The code of the translator's own libc. The program has another copy, and never runs this one.
fn own_libc() -> Range<u64> {
    unsafe extern "C" fn look(object: *mut libc::dl_phdr_info, _: usize, found: *mut libc::c_void) -> i32 {
        // SAFETY: the loader describes an object, and `found` is the range below.
        unsafe {
            for segment in std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()) {
                let start = (*object).dlpi_addr.wrapping_add(segment.p_vaddr);
                let range = start..start + segment.p_memsz;
                if segment.p_type == libc::PT_LOAD && range.contains(&(libc::mmap as *const () as u64)) {
                    *found.cast() = range;
                }
            }
        }
        0
    }
    let mut found = 0..0;
    // SAFETY: `look` only reads the loader's list.
    unsafe { libc::dl_iterate_phdr(Some(look), (&raw mut found).cast()) };
    found
}

/// Rules that allow any call from the translator's code, and otherwise go on as a filter starts.
fn exemptions() -> Vec<u64> {
    let mut rules = Vec::new();
    for Range { start, end } in [kernel::own_calls(), own_libc()] {
        for high in start >> 32..=end >> 32 {
            let (first, last) = (start.max(high << 32) as u32, end.min(high << 32 | 0xffff_ffff) as u32);
            rules.extend([load(IP_HIGH), jump(BPF_JEQ, high as u32, 0, 4), load(IP_LOW), jump(BPF_JGE, first, 0, 2)]);
            rules.extend([jump(BPF_JGT, last, 1, 0), statement(BPF_RET, SECCOMP_RET_ALLOW)]);
        }
    }
    rules.push(statement(BPF_LD | BPF_IMM, 0));
    rules
}

impl Thread {
    pub(super) fn seccomp(&mut self, arguments: Arguments) -> Outcome {
        match arguments[0] as u32 {
            libc::SECCOMP_SET_MODE_STRICT => self.become_strict(),
            libc::SECCOMP_SET_MODE_FILTER => self.add_filter(libc::SYS_seccomp, arguments),
            _ => kernel::for_program(libc::SYS_seccomp, arguments),
        }
    }

    pub(super) fn prctl_seccomp(&mut self, arguments: Arguments) -> Outcome {
        match arguments[1] as u32 {
            libc::SECCOMP_MODE_STRICT => self.become_strict(),
            _ => self.add_filter(libc::SYS_prctl, arguments),
        }
    }

    fn add_filter(&mut self, number: i64, arguments: Arguments) -> Outcome {
        let [length, address]: [u64; 2] = kernel::read(arguments[2])?;
        self.locked(|_, process| {
            let mut rules = vec![0; usize::from(length as u16)];
            kernel::read_slice(address, &mut rules)?;
            install(number, arguments, &rules).inspect(|_| process.has_seccomp_filter = true)
        })
    }

    /// The strict mode allows no exceptions, so a filter stands in for it.
    fn become_strict(&mut self) -> Outcome {
        kernel::own(libc::SYS_prctl, [libc::PR_SET_NO_NEW_PRIVS as u64, 1])?;
        self.locked(|_, _| {
            let allow = |call| [jump(BPF_JEQ, call as u32, 0, 1), statement(BPF_RET, SECCOMP_RET_ALLOW)];
            let allowed = [libc::SYS_read, libc::SYS_write, libc::SYS_exit].into_iter().flat_map(allow);
            let rules: Vec<_> = [load(NUMBER)]
                .into_iter()
                .chain(allowed)
                .chain([statement(BPF_RET, libc::SECCOMP_RET_KILL_THREAD)])
                .collect();
            install(libc::SYS_seccomp, [libc::SECCOMP_SET_MODE_FILTER.into(), 0, 0, 0, 0, 0], &rules)
        })
    }
}

fn install(number: i64, mut arguments: Arguments, rules: &[u64]) -> Outcome {
    let all = [&exemptions(), rules].concat();
    if rules.is_empty() || all.len() > libc::BPF_MAXINSNS as usize {
        return Err(Errno(libc::EINVAL));
    }
    let filter = [all.len() as u64, address_of(all.as_slice())];
    arguments[2] = address_of(&filter);
    kernel::for_program(number, arguments)
}
