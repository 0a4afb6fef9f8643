//! What the recorder knows of the program so far, and where it writes. Every source of observations works on this.

use contend_symbols::UnwindCache;
use contend_trace::Nanos;

use crate::budget::Budget;
use crate::data::Data;
use crate::host::clock::Clock;
use crate::program::Program;
use crate::sink::Sink;
use crate::threads::Threads;

pub struct Scene {
    pub clock: Clock,
    /// When the present round began.
    pub now: Nanos,
    pub sink: Sink,
    pub program: Program,
    pub threads: Threads,
    pub data: Data,
    pub budget: Budget,
    pub unwind_cache: UnwindCache,
    /// How many CPUs the program has been using lately; at least one.
    pub busy_cpus: usize,
    /// Whether the kernel reports threads and mappings. If not, the agent and `/proc` must.
    pub has_kernel_records: bool,
    /// The recorder's own. A process with more has installed a filter.
    pub seccomp_depth: u64,
}
