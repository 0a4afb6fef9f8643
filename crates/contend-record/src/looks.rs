//! Looks at blocked threads, to learn what a wait that no hook saw is for.
//!
//! The kernel shows a blocked thread's system call and stack pointer without stopping it or sending it anything.

use contend_symbols::Start;
use contend_trace::{Blockage, Nanos, RuntimeAddr, Tid, What};

use crate::data::Use;
use crate::host::processor::OLD_POLLS;
use crate::host::read_setting;
use crate::program::Stack;
use crate::scene::Scene;

const LOOKS_PER_ROUND: usize = 2;
const TRIES: usize = 2;
const STACK_BYTES: usize = 4096;
const POLLS: [i64; 7] = [
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_io_uring_enter,
];

/// `is_in_hook` says whether the thread in an agent's slot is inside a hooked call.
pub fn look(scene: &mut Scene, is_in_hook: impl Fn(usize) -> bool) {
    let unexplained = scene.threads.live.iter().filter(|(_, thread)| {
        // One look explains a wait however long it lasts. A thread that keeps blocking needs only an occasional one.
        let pause = Nanos(scene.now.0 / 50).min(Nanos::millis(100));
        thread.last_block.is_some_and(|blocked| {
            thread.last_look <= blocked || (thread.dozes && scene.now < blocked + Nanos::millis(100))
        }) && scene.now >= thread.last_look + pause
            && !thread.slot.is_some_and(&is_in_hook)
    });
    let mut due: Vec<_> = unexplained.map(|(tid, thread)| (thread.last_look, *tid)).collect();
    due.sort_unstable();
    for (_, tid) in due.into_iter().take(LOOKS_PER_ROUND) {
        look_at(scene, tid);
    }
}

fn look_at(scene: &mut Scene, tid: Tid) -> Option<()> {
    let Scene { program, threads, sink, data, unwind_cache, clock, .. } = scene;
    let (thread, time) = (threads.live.get_mut(&tid)?, clock.now());
    thread.last_look = time;
    let image = program.image_of(thread.pid)?;
    let path = format!("/proc/{}/task/{}/syscall", thread.pid.0, tid.0);
    let text = (0..TRIES).filter_map(|_| read_setting(&path)).find(|text| text != "running")?;
    let (call, numbers) = text.split_once(' ')?;
    let numbers: Vec<_> = numbers
        .split(' ')
        .map(|number| u64::from_str_radix(number.trim_start_matches("0x"), 16).ok())
        .collect::<Option<_>>()?;
    let (arguments, &[sp, ip]) = numbers.split_last_chunk()?;
    let blockage = match (call.parse::<i64>().ok()?, arguments) {
        (-1, _) => Blockage::Fault,
        (libc::SYS_futex, &[word, _, expected, ..]) => {
            Blockage::Futex { word: RuntimeAddr(word), expected: expected as u32 }
        }
        (
            libc::SYS_mmap
            | libc::SYS_munmap
            | libc::SYS_mprotect
            | libc::SYS_madvise
            | libc::SYS_mremap
            | libc::SYS_brk,
            _,
        ) => Blockage::Map,
        (
            libc::SYS_read
            | libc::SYS_write
            | libc::SYS_pread64
            | libc::SYS_pwrite64
            | libc::SYS_readv
            | libc::SYS_writev,
            &[descriptor, ..],
        )
        | (
            libc::SYS_fsync
            | libc::SYS_fdatasync
            | libc::SYS_sendto
            | libc::SYS_recvfrom
            | libc::SYS_sendmsg
            | libc::SYS_recvmsg,
            &[descriptor, ..],
        ) => Blockage::Io {
            file: image.descriptors.file(thread.pid, (descriptor as u32, None), || true, time, sink).map(|(id, _)| id),
        },
        (call, _) if POLLS.contains(&call) || OLD_POLLS.contains(&call) => Blockage::Poll,
        _ => Blockage::Other,
    };
    let words = image.memory().map_or(Vec::new(), |memory| memory.read_words(sp, STACK_BYTES));
    let start = Start { ip, sp, bp: None, ip_is_return_address: false };
    let word = |address: u64| words.get(address.checked_sub(sp)? as usize / 8).copied();
    // A stack that changed while it was read would not lead all the way to its root.
    if !image.unwind(unwind_cache, start, word).1 {
        read_setting(&path).filter(|again| *again == text)?;
    }
    let Stack { id: stack, locations, .. } = image.stack(unwind_cache, start, word, sink);
    if let Blockage::Futex { word, .. } = blockage {
        data.note(image.id, word, time, &locations, Use::Lock);
    }
    sink.event(time, tid, What::Look { stack, blockage });
    Some(())
}
