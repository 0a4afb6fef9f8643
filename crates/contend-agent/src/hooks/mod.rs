//! The libc functions that the agent stands in front of.

mod heap;
mod instrumentation;
mod io;
mod lifetime;
mod limits;
mod locks;
mod signalling;

pub use locks::CALLS_ARE_WATCHED;

pub fn resolve() {
    heap::resolve();
    instrumentation::resolve();
    io::resolve();
    lifetime::resolve();
    limits::resolve();
    locks::resolve();
    signalling::resolve();
    locks::look_for_watchers();
}
