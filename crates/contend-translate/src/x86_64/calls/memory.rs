//! Calls that change the address space: they bring code and take it away.

#![allow(unsafe_code)]

use std::ffi::OsString;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;

use contend_abi::accesses::{Event, Segment};
use libc::{PROT_EXEC, PROT_READ, PROT_WRITE, RLIM_INFINITY};

use super::Arguments;
use crate::note::Note;
use crate::x86_64::heap;
use crate::x86_64::kernel::{self, Outcome, PAGE, address_of, address_of_mut};
use crate::x86_64::outbox::header;
use crate::x86_64::process::{Process, fixed};
use crate::x86_64::regions::Region;
use crate::x86_64::thread::Thread;

/// For the translator's own binary, its heap and its threads' homes.
const OWN_BYTES: u64 = 128 << 20;

fn pages(start: u64, bytes: u64) -> Range<u64> {
    start..start.saturating_add(bytes).saturating_add(PAGE - 1) / PAGE * PAGE
}

/// The translator must be able to read code.
fn readable(protection: u64) -> u64 {
    if protection & PROT_EXEC as u64 != 0 { protection | PROT_READ as u64 } else { protection }
}

/// Locks pages only as they are touched, or all of the translator's reservations would become resident.
pub fn mlockall(mut arguments: Arguments) -> Outcome {
    if arguments[0] != 0 {
        arguments[0] |= libc::MCL_ONFAULT as u64;
    }
    kernel::for_program(libc::SYS_mlockall, arguments)
}

impl Thread {
    pub(super) fn mmap(&mut self, mut arguments: Arguments) -> Outcome {
        arguments[2] = readable(arguments[2]);
        let [_, bytes, protection, flags, descriptor, offset] = arguments;
        let (protection, flags) = (protection as i32, flags as i32);
        let range = pages(kernel::for_program(libc::SYS_mmap, arguments)?, bytes);
        let region =
            Region { is_shared: flags & libc::MAP_SHARED != 0, ..Region::default() }.with_protection(protection);
        let (is_anonymous, is_stack) = (flags & libc::MAP_ANONYMOUS != 0, flags & libc::MAP_STACK != 0);
        self.locked(|_, process| {
            // SAFETY: the kernel has just accepted the descriptor.
            let file = (!is_anonymous).then(|| (unsafe { BorrowedFd::borrow_raw(descriptor as i32) }, offset));
            process.add_mapping(range.clone(), region, file);
            process.stacks.extend(is_stack.then_some((range.start, range.end)));
        });
        if is_anonymous && !is_stack {
            self.note_anonymous_mapping(range.clone());
        }
        Ok(range.start)
    }

    pub(super) fn munmap(&mut self, arguments: Arguments) -> Outcome {
        let range = pages(arguments[0], arguments[1]);
        // Under the lock, or another thread could map code there first, or be translating what is going.
        let outcome = self
            .locked(|_, process| kernel::for_program(libc::SYS_munmap, arguments).inspect(|_| process.forget(&range)));
        outcome.inspect(|_| self.outbox.send(Event::Unmap { range }))
    }

    pub(super) fn mremap(&mut self, arguments: Arguments) -> Outcome {
        let old = pages(arguments[0], arguments[1]);
        let start = self.locked(|_, process| {
            let start = kernel::for_program(libc::SYS_mremap, arguments)?;
            let region = Region { mapping: None, has_allocator: false, ..process.regions.at(old.start) };
            process.forget(&old);
            process.add_mapping(pages(start, arguments[2]), region, None);
            Ok(start)
        })?;
        self.outbox.send(Event::Unmap { range: old });
        self.note_anonymous_mapping(pages(start, arguments[2]));
        Ok(start)
    }

    pub(super) fn mprotect(&mut self, number: i64, mut arguments: Arguments) -> Outcome {
        arguments[2] = readable(arguments[2]);
        let (mut range, protection) = (pages(arguments[0], arguments[1]), arguments[2] as i32);
        if protection & libc::PROT_GROWSDOWN != 0 && fixed().main_stack.contains(&range.start) {
            range.start = fixed().main_stack.start;
        }
        self.locked(|_, process| {
            kernel::for_program(number, arguments)?;
            process.regions.protect(&range, protection).iter().for_each(|changed| process.cache.drop_range(changed));
            Ok(0)
        })
    }

    pub(super) fn shmat(&mut self, arguments: Arguments) -> Outcome {
        const SIZE_WORD: usize = std::mem::offset_of!(libc::shmid_ds, shm_segsz) / 8;
        let start = kernel::for_program(libc::SYS_shmat, arguments)?;
        let mut status = [0u64; size_of::<libc::shmid_ds>() / 8];
        _ = kernel::own(libc::SYS_shmctl, [arguments[0], libc::IPC_STAT as u64, address_of_mut(&mut status)]);
        let region =
            Region { is_executable: arguments[2] & libc::SHM_EXEC as u64 != 0, is_shared: true, ..Region::default() };
        self.locked(|_, process| process.add_mapping(pages(start, status[SIZE_WORD]), region, None));
        Ok(start)
    }

    /// A limit on address space that the program sets leaves out what the translator has mapped.
    pub(super) fn resource_limit(&mut self, number: i64, arguments: Arguments) -> Outcome {
        let [pid, resource, new, old] = match (number, arguments) {
            (libc::SYS_getrlimit, [resource, old, ..]) => [0, resource, 0, old],
            (libc::SYS_setrlimit, [resource, new, ..]) => [0, resource, new, 0],
            (_, [pid, resource, new, old, ..]) => [pid, resource, new, old],
        };
        if resource as u32 != libc::RLIMIT_AS || ![0, kernel::pid()].contains(&(pid as u32)) {
            return kernel::for_program(number, arguments);
        }
        self.locked(|_, process| {
            let mut real = [0u64; 2];
            kernel::own(libc::SYS_prlimit64, [0, resource, 0, address_of_mut(&mut real)])?;
            let seen = real
                .map(|limit| if limit == RLIM_INFINITY { limit } else { limit.saturating_sub(process.limit_padding) });
            if new != 0 {
                let asked: [u64; 2] = kernel::read(new)?;
                let own = Segment::bytes(fixed().segment.slots.len()) as u64
                    + (fixed().cache.end - fixed().cache.start)
                    + OWN_BYTES;
                // A hard limit cannot be raised, so there may be less room than that.
                let padding =
                    if asked[1] <= seen[1] && real[1] != RLIM_INFINITY { own.min(real[1] - asked[1]) } else { own };
                let padded = asked.map(|limit| limit.saturating_add(padding));
                kernel::own(libc::SYS_prlimit64, [0, resource, address_of(&padded), 0])?;
                process.limit_padding = padding;
            }
            if old != 0 {
                kernel::write(old, seen)?;
            }
            Ok(0)
        })
    }
}

impl Process {
    fn forget(&mut self, range: &Range<u64>) {
        if self.regions.remove(range).iter().any(|(_, region)| region.has_allocator) {
            self.hooks.retain(|address, _| !range.contains(address));
        }
        self.stacks.extract_if(range.clone(), |_, _| true).for_each(drop);
        self.cache.drop_range(range);
    }

    /// Notes memory that has just been mapped, from this offset of this file if any.
    pub fn add_mapping(&mut self, range: Range<u64>, mut region: Region, file: Option<(BorrowedFd, u64)>) {
        self.forget(&range);
        if let Some((file, offset)) = file.filter(|_| region.is_executable && !region.is_shared)
            && let Ok(path) = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
            && let Ok(status) = rustix::fs::fstat(file)
        {
            region.mapping = Some(self.note_code(range.clone(), offset, path.into(), status.st_ino));
            region.has_allocator = header().follows_heap.load(Relaxed) != 0 && self.add_hooks(&range, file, offset);
        }
        self.regions.insert(range, region);
    }

    pub fn note_code(&mut self, range: Range<u64>, offset: u64, path: OsString, inode: u64) -> u32 {
        let number = header().mappings_used.fetch_add(1, Relaxed);
        self.note(&Note::Code { number, image: self.image, range, offset, path, inode });
        number
    }

    fn add_hooks(&mut self, range: &Range<u64>, file: BorrowedFd, offset: u64) -> bool {
        // SAFETY: the program is about to run this file, so it is not being changed.
        let Ok(bytes) = (unsafe { memmap2::Mmap::map(&file) }) else { return false };
        let address_of =
            |place: u64| range.start.checked_add(place.checked_sub(offset)?).filter(|address| range.contains(address));
        let hooks: Vec<_> =
            heap::allocators(&bytes).into_iter().filter_map(|(place, hook)| Some((address_of(place)?, hook))).collect();
        self.hooks.extend(hooks.iter().copied());
        !hooks.is_empty()
    }

    /// `brk`, in memory of the program's own: the kernel's break belongs to the translator's allocator.
    pub(super) fn move_break(&mut self, end: u64) -> u64 {
        let (old, new) = (pages(0, self.program_break.end).end, pages(0, end).end);
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE) as u64;
        let has_moved = end >= self.program_break.start
            && match new.cmp(&old) {
                std::cmp::Ordering::Equal => true,
                std::cmp::Ordering::Less => {
                    kernel::own(libc::SYS_munmap, [new, old - new]).inspect(|_| self.forget(&(new..old))).is_ok()
                }
                std::cmp::Ordering::Greater => {
                    kernel::own(libc::SYS_mmap, [old, new - old, (PROT_READ | PROT_WRITE) as u64, flags, u64::MAX, 0])
                        == Ok(old)
                }
            };
        if has_moved {
            self.program_break.end = end;
        }
        self.program_break.end
    }
}
