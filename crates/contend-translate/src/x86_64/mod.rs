//! The translator for x86-64 Linux.
//!
//! The program keeps its registers but for two, its stack, its addresses and FS. GS points at the running thread's
//! context. The *runtime*, all the Rust code here, runs on a stack of its own whenever translated code cannot go on.
//!
//! The runtime shares the process with the translator's own libc, which has one set of thread-local variables. So the
//! heap and libc may be used only inside [`thread::Thread::locked`], which points FS at that set.

mod cache;
mod calls;
mod compile;
mod cpuid;
mod heap;
mod kernel;
mod load;
mod outbox;
mod process;
mod regions;
mod run;
mod signals;
mod start;
mod thread;
mod translate;
