//! The starts and ends of threads, and of loaded code.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use contend_abi::{Class, Process, SPAWN_SITE, STACK_WORDS};

use crate::site::spend;
use crate::wait::Wait;
use crate::{arch, clock, experiment, kernel, process, thread, zones};

static CANCELS_ANYWHERE: AtomicBool = AtomicBool::new(false);

/// Keeps probes from going in, and waits for any that are in to come out. A stopped recorder is not waited for.
fn begin_delicate_work() -> Option<&'static Process> {
    let (_, process) = process::current()?;
    process.delicate.fetch_add(1, SeqCst);
    let limit = clock::now() + clock::ticks(200_000_000);
    process::await_recorder(|| process.patching.load(SeqCst) == 0 || clock::now() > limit);
    Some(process)
}

hooks! {
    fn pthread_create[caller](handle, attributes, routine, argument) {
        let parent = thread::current().map_or(0, |parent| parent.tid.load(Relaxed));
        if process::session().is_some() && process::become_threaded() {
            thread::watch_for_ends();
            zones::reserve();
        }
        if let Some(parent) = thread::current().filter(|parent| spend(&parent.stack_allowance, -8)) {
            thread::exclusively(parent, || caller.send_as(SPAWN_SITE, parent, STACK_WORDS));
        }
        let claimed = thread::claim(parent).and_then(|slot| Some((slot, process::session()?.thread(slot)?)));
        let Some((slot, (state, child))) = claimed else { return pthread_create(handle, attributes, routine, argument) };
        child.start_routine.store(routine as u64, Relaxed);
        child.start_argument.store(argument as u64, Relaxed);
        child.stack_bytes.store(thread::stack_bytes(attributes) as u64, Relaxed);
        let error = pthread_create(handle, attributes, arch::thread_entry as *const () as usize, slot);
        if error as i32 != 0 {
            state.free();
        }
        error
    }

    fn pthread_join[caller](handle, result) { Wait::new(caller, Class::Join, handle).time(|| pthread_join(handle, result)) }
    fn pthread_timedjoin_np[caller](handle, result, time) {
        Wait::new(caller, Class::Join, handle).time(|| pthread_timedjoin_np(handle, result, time))
    }

    fn pthread_setcanceltype[_](kind, old) {
        const ASYNCHRONOUS: i32 = 1;
        if kind as i32 == ASYNCHRONOUS {
            CANCELS_ANYWHERE.store(true, SeqCst);
        }
        pthread_setcanceltype(kind, old)
    }
    // A trampoline has no unwind tables, so probes come out for good before the first such cancellation.
    fn pthread_cancel[_](handle) {
        if CANCELS_ANYWHERE.swap(false, SeqCst) && begin_delicate_work().is_some() && process::may_call_kernel() {
            // Time for a thread that is held, or was preempted in a probe, to get out of it.
            kernel::sleep(20_000 * u64::from(experiment::has_run()));
        }
        pthread_cancel(handle)
    }

    fn dlclose[_](library) {
        let process = begin_delicate_work();
        let result = dlclose(library);
        process.inspect(|process| _ = process.delicate.fetch_sub(1, SeqCst));
        result
    }
}
