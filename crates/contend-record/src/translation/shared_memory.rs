//! A System V segment, marked for removal at once.
//!
//! It needs no descriptor, path or room in `/dev/shm`, it reaches into PID and mount namespaces, only its owner can
//! attach, and it vanishes with its last user.

#![allow(unsafe_code)]

use std::io;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;

pub struct SharedMemory {
    id: i32,
    base: usize,
}

impl SharedMemory {
    pub fn create(bytes: usize) -> io::Result<SharedMemory> {
        // SAFETY: makes and maps a new segment.
        unsafe {
            let id = libc::shmget(libc::IPC_PRIVATE, bytes, libc::IPC_CREAT | libc::SHM_NORESERVE | 0o600);
            if id < 0 {
                return Err(io::Error::last_os_error());
            }
            let (base, failure) = (libc::shmat(id, null_mut(), 0), io::Error::last_os_error());
            libc::shmctl(id, libc::IPC_RMID, null_mut());
            if base as isize == -1 {
                return Err(failure);
            }
            for advice in [libc::MADV_DONTFORK, libc::MADV_DONTDUMP, libc::MADV_NOHUGEPAGE] {
                libc::madvise(base, bytes, advice);
            }
            Ok(SharedMemory { id, base: base as usize })
        }
    }

    pub fn id(&self) -> i32 {
        self.id
    }

    pub fn base(&self) -> *const u8 {
        self.base as *const u8
    }

    /// How many processes have it mapped.
    pub fn users(&self) -> Option<u64> {
        // SAFETY: all zeroes is a valid description, and the call only fills it in.
        unsafe {
            let mut description: libc::shmid_ds = std::mem::zeroed();
            (libc::shmctl(self.id, libc::IPC_STAT, &mut description) == 0).then_some(description.shm_nattch)
        }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: views of the mapping borrow its owner.
        unsafe { libc::shmdt(self.base().cast()) };
    }
}

/// Makes `lifeline` a robust mutex that this thread holds, so that the kernel marks it if the thread dies.
/// It must lie in a segment, and be let go before that is dropped.
pub fn hold(lifeline: &[AtomicU32; 16]) {
    let mutex = lifeline.as_ptr().cast_mut().cast();
    // SAFETY: the room is larger than a mutex, and is used for nothing else.
    unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_mutexattr_init(&mut attributes);
        libc::pthread_mutexattr_setpshared(&mut attributes, libc::PTHREAD_PROCESS_SHARED);
        libc::pthread_mutexattr_setrobust(&mut attributes, libc::PTHREAD_MUTEX_ROBUST);
        libc::pthread_mutex_init(mutex, &attributes);
        libc::pthread_mutex_lock(mutex);
    }
}

pub fn let_go(lifeline: &[AtomicU32; 16]) {
    // SAFETY: a robust mutex refuses an unlock by a thread that does not hold it.
    unsafe { libc::pthread_mutex_unlock(lifeline.as_ptr().cast_mut().cast()) };
}
