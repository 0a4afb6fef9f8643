//! The tool that LLVM's and Intel's OpenMP runtimes look for, by the OMPT interface of OpenMP 5.
//!
//! The runtime keeps a word for the tool in each region and task. A region's holds the address of its construct, and a
//! task's its id.

use core::ffi::c_char;
use core::sync::atomic::Ordering::Relaxed;

use contend_abi::Kind;

use crate::interpose::{NEXT, dlerror, dlsym};
use crate::{marks, process, thread};

const IS_WAITING: u64 = 1 << 63;
const BEGIN: i32 = 1;

type Lookup = extern "C" fn(*const c_char) -> Option<extern "C" fn(i32, usize) -> i32>;

#[repr(C)]
struct Tool {
    initialize: extern "C" fn(Lookup) -> i32,
    finalize: extern "C" fn(),
    /// The runtime's to write.
    data: core::sync::atomic::AtomicU64,
}

static TOOL: Tool = Tool { initialize, finalize, data: core::sync::atomic::AtomicU64::new(0) };

unsafe extern "C" {
    fn getenv(name: *const c_char) -> usize;
}

/// A runtime takes one tool, so any other that the user has brought goes first.
#[cfg_attr(preload, unsafe(no_mangle))]
extern "C" fn ompt_start_tool(version: u32, runtime: *const c_char) -> usize {
    // SAFETY: the names end in a zero byte, and the next definition has this one's type.
    let (other, has_other_in_mind) = unsafe {
        let next: Option<extern "C" fn(u32, *const c_char) -> usize> =
            core::mem::transmute(dlsym(NEXT, c"ompt_start_tool".as_ptr()));
        // The runtime loads its race detector under ThreadSanitizer, unless it has found a tool.
        let is_sanitized = dlsym(0, c"__tsan_init".as_ptr()) != 0;
        dlerror();
        (next.map_or(0, |next| next(version, runtime)), is_sanitized || getenv(c"OMP_TOOL_LIBRARIES".as_ptr()) != 0)
    };
    let is_wanted = process::session().is_some_and(|session| session.header().follows_tasks.load(Relaxed) != 0);
    if other == 0 && is_wanted && !has_other_in_mind { &raw const TOOL as usize } else { other }
}

extern "C" fn initialize(lookup: Lookup) -> i32 {
    let Some(set_callback) = lookup(c"ompt_set_callback".as_ptr()) else { return 0 };
    let callbacks = [
        (3, parallel_begin as *const ()),
        (4, parallel_end as *const ()),
        (5, task_create as *const ()),
        (6, task_schedule as *const ()),
        (7, implicit_task as *const ()),
        (16, sync_region_wait as *const ()),
    ];
    callbacks.into_iter().for_each(|(event, callback)| _ = set_callback(event, callback as usize));
    1
}

extern "C" fn finalize() {}

fn tid() -> u64 {
    thread::current().map_or(0, |thread| thread.tid.load(Relaxed).into())
}

/// The initial task, which is the program outside any region, has no id.
fn note(kind: Kind, task: u64, construct: u64) {
    if task & !IS_WAITING != 0 {
        marks::push(kind, [[task & !IS_WAITING, construct]]);
    }
}

extern "C" fn parallel_begin(parent: Option<&u64>, _: usize, region: &mut u64, _: u32, _: i32, construct: u64) {
    *region = construct;
    parent.inspect(|&&task| note(Kind::ToolSuspend, task, 0));
}

extern "C" fn parallel_end(_: usize, parent: Option<&u64>) {
    parent.inspect(|&&task| note(Kind::ToolRun, task, 0));
}

/// A thread's shares of all executions of one region count as one task.
extern "C" fn implicit_task(endpoint: i32, region: Option<&u64>, task: &mut u64, _: u32, _: u32, flags: i32) {
    const INITIAL: i32 = 1;
    match region {
        _ if flags & INITIAL != 0 => {}
        Some(&construct) if endpoint == BEGIN => {
            *task = contend_abi::implicit_task(construct, tid());
            note(Kind::ToolRun, *task, construct);
        }
        _ => note(Kind::ToolSuspend, *task, 0),
    }
}

extern "C" fn task_create(_: usize, _: usize, task: &mut u64, flags: i32, has_dependences: i32, construct: u64) {
    const EXPLICIT: i32 = 4;
    if flags & EXPLICIT != 0 {
        let made = &thread::local().tasks_made;
        made.set(made.get().wrapping_add(1));
        *task = tid() << 32 | u64::from(made.get());
        note(if has_dependences == 0 { Kind::ToolWake } else { Kind::ToolCreate }, *task, construct);
    }
}

extern "C" fn task_schedule(prior: Option<&u64>, status: i32, next: Option<&u64>) {
    const COMPLETE: i32 = 1;
    const YIELD: i32 = 2;
    const CANCEL: i32 = 3;
    const DETACH: i32 = 4;
    const SWITCH: i32 = 7;
    let kind = match status {
        COMPLETE | CANCEL | DETACH => Kind::ToolEnd,
        YIELD | SWITCH => Kind::ToolSuspend,
        _ => return,
    };
    prior.inspect(|&&task| note(kind, task, 0));
    next.filter(|&&task| task & IS_WAITING == 0).inspect(|&&task| note(Kind::ToolRun, task, 0));
}

extern "C" fn sync_region_wait(_: i32, endpoint: i32, _: usize, task: Option<&mut u64>) {
    if let Some(task) = task {
        *task = if endpoint == BEGIN { *task | IS_WAITING } else { *task & !IS_WAITING };
        note(if endpoint == BEGIN { Kind::ToolSuspend } else { Kind::ToolRun }, *task, 0);
    }
}
