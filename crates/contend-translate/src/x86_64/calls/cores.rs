//! The emulated cores, as the program sees them. Its threads really run wherever the kernel puts them.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use contend_abi::accesses::{Event, MAX_CORES};

use crate::handover::CoreSet;
use crate::x86_64::kernel::{self, Errno, Outcome};
use crate::x86_64::outbox::header;
use crate::x86_64::process::fixed;
use crate::x86_64::thread::{Home, Thread};

pub fn count() -> u32 {
    header().cores.load(Relaxed).clamp(1, MAX_CORES as u32)
}

pub fn all() -> CoreSet {
    std::array::from_fn(|word| !u64::MAX.unbounded_shl(count().saturating_sub(64 * word as u32)))
}

fn allows(set: &CoreSet, core: u32) -> bool {
    set[core as usize / 64] >> (core % 64) & 1 != 0
}

pub struct Affinity {
    words: [AtomicU64; MAX_CORES / 64],
    has_changed: AtomicBool,
}

impl Affinity {
    pub fn get(&self) -> CoreSet {
        self.words.each_ref().map(|word| word.load(Relaxed))
    }

    fn set(&self, set: CoreSet) {
        self.words.iter().zip(set).for_each(|(word, bits)| word.store(bits, Relaxed));
    }

    pub fn has_changed(&self) -> bool {
        self.has_changed.load(SeqCst)
    }
}

/// The least used core of `allowed`. Equals take turns.
fn choose(allowed: &CoreSet) -> u32 {
    let first = header().next_core.load(Relaxed);
    let cores = (0..count()).map(|step| first.wrapping_add(step) % count()).filter(|&core| allows(allowed, core));
    let core = cores.min_by_key(|&core| header().threads_on_core[core as usize].load(Relaxed)).unwrap_or(0);
    header().next_core.store(core + 1, Relaxed);
    core
}

impl Thread {
    /// Puts a new thread on `core`, or on the best that it is allowed.
    pub fn place(&mut self, allowed: CoreSet, core: Option<u32>) -> u32 {
        self.home.affinity.set(allowed);
        self.move_to(core.unwrap_or_else(|| choose(&allowed)))
    }

    fn move_to(&mut self, core: u32) -> u32 {
        self.core = core.into();
        self.outbox.slot().into_iter().for_each(|slot| fixed().segment.place(slot, Some(core)));
        core
    }

    pub fn follow_affinity(&mut self) {
        if self.home.affinity.has_changed.swap(false, SeqCst) {
            if !allows(&self.home.affinity.get(), self.core as u32) {
                self.move_to(choose(&self.home.affinity.get()));
            }
            self.report_pinning();
        }
    }

    pub fn report_pinning(&mut self) {
        if self.home.affinity.get() != all() {
            self.outbox.send(Event::Moved { core: self.core as u32 });
        }
    }

    pub(super) fn getcpu(&self, core: u64, node: u64) -> Outcome {
        for (address, value) in [(core, self.core as u32), (node, 0)].into_iter().filter(|(address, _)| *address != 0) {
            kernel::write(address, value)?;
        }
        Ok(0)
    }

    /// None for a thread of another process.
    fn home_of(&mut self, tid: u64) -> Result<Option<&'static Home>, Errno> {
        if tid as u32 == 0 {
            return Ok(Some(self.home));
        }
        kernel::own(libc::SYS_sched_getscheduler, [tid])?;
        let is_it = |home: &&Home| home.is_free.load(Relaxed) == 0 && home.tid.load(Relaxed) == tid as u32;
        Ok(self.locked(|_, process| process.homes.iter().copied().find(is_it)))
    }

    pub(super) fn get_affinity(&mut self, tid: u64, bytes: u64, address: u64) -> Outcome {
        let words = count().div_ceil(64) as usize;
        if (bytes as u32) < 8 * words as u32 || !bytes.is_multiple_of(8) {
            return Err(Errno(libc::EINVAL));
        }
        let set = self.home_of(tid)?.map_or_else(all, |home| home.affinity.get());
        kernel::write_slice(address, &set[..words]).map(|()| 8 * words as u64)
    }

    pub(super) fn set_affinity(&mut self, tid: u64, bytes: u64, address: u64) -> Outcome {
        let mut asked = [0; MAX_CORES / 8];
        kernel::read_slice(address, &mut asked[..(bytes as u32 as usize).min(MAX_CORES / 8)])?;
        let set: CoreSet = std::array::from_fn(|word| u64::from_le_bytes(asked.as_chunks().0[word]) & all()[word]);
        if set == CoreSet::default() {
            return Err(Errno(libc::EINVAL));
        }
        if let Some(home) = self.home_of(tid)? {
            home.affinity.set(set);
            home.affinity.has_changed.store(true, SeqCst);
            home.summon();
        }
        Ok(0)
    }
}
