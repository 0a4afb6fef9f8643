//! The starts and ends of threads, and of loaded code.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use contend_abi::{Class, SPAWN_SITE, STACK_WORDS};

use crate::site::spend;
use crate::wait::Wait;
use crate::{arch, calls, experiment, process, thread, zones};

static CANCELS_ANYWHERE: AtomicBool = AtomicBool::new(false);
static HAS_STARTED_THREADS: AtomicBool = AtomicBool::new(false);

/// Before glibc 2.34, other libraries' constructors run before the agent's.
pub fn note_early_threads() {
    if HAS_STARTED_THREADS.load(Relaxed) {
        before_thread_starts();
    }
}

fn before_thread_starts() {
    HAS_STARTED_THREADS.store(true, Relaxed);
    if process::session().is_some() && process::become_threaded() {
        thread::watch_for_ends();
        zones::reserve(false);
    }
}

hooks! {
    fn pthread_create[caller](handle, attributes, routine, argument) {
        let parent = thread::current().map_or(0, |parent| parent.tid.load(Relaxed));
        before_thread_starts();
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

    fn thrd_create[_](handle, routine, argument) {
        before_thread_starts();
        thrd_create(handle, routine, argument)
    }

    fn thrd_join[caller](handle, result) { Wait::new(caller, Class::Join, handle).time(|| thrd_join(handle, result)) }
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
    // Such a cancellation could land in a trampoline, which has no unwind tables.
    fn pthread_cancel[_](handle) {
        if !CANCELS_ANYWHERE.load(SeqCst) {
            return pthread_cancel(handle);
        }
        experiment::end_for_good();
        calls::outside_probes(handle, || pthread_cancel(handle))
    }

    fn dlclose[_](library) {
        let process = experiment::suspend();
        let result = dlclose(library);
        process.inspect(|process| _ = process.delicate.fetch_sub(1, SeqCst));
        result
    }
}
