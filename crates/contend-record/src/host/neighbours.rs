//! Names the other processes that want a CPU, as far as `/proc` shows them to this user.
//!
//! It is asked only while the program is losing its CPUs to something else, and less often each time.

use contend_trace::{Cpu, Nanos, Pid, Tid, What};
use rustc_hash::FxHashMap;

use crate::sink::Sink;

#[derive(Default)]
pub struct Neighbours {
    cpu_ticks: FxHashMap<i32, u64>,
    surveys: u32,
    next: Nanos,
}

impl Neighbours {
    pub fn survey(&mut self, now: Nanos, is_ours: impl Fn(Pid) -> bool, sink: &mut Sink) {
        if now < self.next {
            return;
        }
        self.next = now + Nanos::millis(200 << self.surveys.min(7));
        self.surveys += 1;
        let others = procfs::process::all_processes().into_iter().flatten().flatten();
        let others = others.filter(|other| other.pid as u32 != std::process::id() && !is_ours(Pid(other.pid as u32)));
        let earlier = std::mem::take(&mut self.cpu_ticks);
        for stat in others.filter_map(|other| other.stat().ok()) {
            let total = stat.utime + stat.stime;
            self.cpu_ticks.insert(stat.pid, total);
            // With nothing to compare, being ready to run counts as one tick.
            let ticks =
                earlier.get(&stat.pid).map_or(u64::from(stat.state == 'R'), |before| total.saturating_sub(*before));
            if ticks > 0 {
                let (cpu, ran) = (
                    Cpu(stat.processor.unwrap_or(0) as u32),
                    Nanos(ticks * 1_000_000_000 / procfs::ticks_per_second()),
                );
                sink.event(now, Tid(0), What::Neighbour { name: stat.comm, cpu, ran });
            }
        }
    }
}
