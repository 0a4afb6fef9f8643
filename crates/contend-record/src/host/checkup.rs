//! What this machine allows, found by trying it, in the words that a recording would use.

use std::os::unix::fs::FileExt;

use crate::agent::library::Library;
use crate::agent::segment::Segment;
use crate::host::{self, clock, quota::Quota, topology};
use crate::perf::{Kernel, Scope};
use crate::program::memory;

pub struct Check {
    pub subject: &'static str,
    /// What is there; or what will be missing, why, and the remedy.
    pub verdict: Result<String, String>,
}

pub const UNSTEADY_CLOCK: &str = "The quick clock: the kernel does not trust the cycle counter, so each timed event costs more. Boot with clocksource=tsc if the hardware allows.";
pub const ONE_CPU: &str = "Solo windows: the program has one CPU, so its threads never run side by side. Allow it more (taskset, --cpuset-cpus).";

fn code_can_be_written() -> std::io::Result<()> {
    let page = memmap2::MmapMut::map_anon(4096)?.make_exec()?;
    std::fs::File::options().write(true).open("/proc/self/mem")?.write_all_at(&[0], page.as_ptr() as u64)
}

pub fn checkup() -> Vec<Check> {
    let check = |subject, verdict| Check { subject, verdict };
    if let Some(line) = host::processor::UNSUPPORTED {
        return vec![check("processor", Err(line.into()))];
    }
    let kernel = host::scheduling::ManyDescriptors::during(|| Kernel::open(Scope::Children, false))
        .map_err(|refusal| refusal.missing());
    let cpus = topology::allowed_cpus(None).len();
    let quota =
        Quota::of(std::process::id()).map_or(String::new(), |quota| format!(", with a quota of {:.2}", quota.cpus));
    let segment = Segment::create(false).map(|segment| format!("room for {} live threads", segment.capacity));
    let probes = match code_can_be_written() {
        _ if !host::proc_is_ours() => Err(host::FOREIGN_PROC.into()),
        Ok(()) => Ok("code can be patched through /proc".into()),
        Err(error) => Err(memory::refusal(&error)),
    };
    vec![
        check(
            "kernel records",
            kernel.and_then(|kernel| kernel.shortfall().map_or(Ok("context switches and samples".into()), Err)),
        ),
        check("agent", Library::install().map(|_| "can be preloaded into dynamic glibc programs".into())),
        check("shared memory", segment),
        check("probes", probes),
        check(
            "clock",
            if clock::cycle_counter_is_steady() {
                Ok("the cycle counter is steady".into())
            } else {
                Err(UNSTEADY_CLOCK.into())
            },
        ),
        check("CPUs", if cpus > 1 { Ok(format!("{cpus}{quota}")) } else { Err(ONE_CPU.into()) }),
    ]
}
