//! Page faults that another thread's `fork` causes, by write-protecting all of the process's memory.
//!
//! The damage outlasts any solo window, so it is judged by its rhythm: such faults come soon after each fork, while a
//! thread's own come at any time. Forks that leave no pause have no rhythm, but their faults are on pages that exist.

use contend_trace::{Nanos, Pid, Tid};
use rustc_hash::FxHashMap;

use super::slowdown::FAULT_NS;
use super::{Evidence, Loss};
use crate::Cause;
use crate::statistics::{Sums, ratio};
use crate::tally::samples::Fault;

const LEAST_FORKS: usize = 3;
/// Early faults must outnumber late ones by this many standard deviations.
const SIGNIFICANCE: f64 = 3.0;
/// With forks closer than this, any write that finds its page protected is taken to be the first since one of them.
const NO_PAUSE: Nanos = Nanos::millis(50);
/// A fault's cost is only known to be at least [`FAULT_NS`].
const SPREAD: (f64, f64) = (0.7, 2.0);

pub fn losses(evidence: &Evidence<'_>) -> Vec<Loss> {
    let (threads, mut by_process) = (&evidence.tally.schedule.threads, FxHashMap::<Pid, Vec<_>>::default());
    for child in threads.values().filter(|thread| thread.is_main) {
        if let Some((forker, parent)) = child.parent.and_then(|tid| Some((tid, threads.get(&tid)?))) {
            by_process.entry(parent.pid).or_default().push((child.life.start, forker));
        }
    }
    let mut all: Vec<_> = by_process.into_iter().filter(|(_, forks)| forks.len() >= LEAST_FORKS).collect();
    all.iter_mut().for_each(|(_, forks)| forks.sort_unstable());
    all.sort_by_key(|(pid, forks)| (std::cmp::Reverse(forks.len()), *pid));
    all.iter().take(16).filter_map(|(pid, forks)| loss(evidence, *pid, forks)).collect()
}

fn loss(evidence: &Evidence<'_>, pid: Pid, forks: &[(Nanos, Tid)]) -> Option<Loss> {
    let tally = evidence.tally;
    let (mut early, mut late, mut by_thread, mut stacks) = (0.0, 0.0, Sums::default(), Sums::default());
    let mut protected = 0.0;
    for &Fault { time, tid, stack, count, had_page } in &tally.samples.timed_faults {
        let next = forks.partition_point(|(forked, _)| *forked <= time);
        let Some(&[(forked, forker), (again, _)]) = forks.get(next.wrapping_sub(1)..=next) else { continue };
        if forker != tid
            && had_page != Some(false)
            && tally.schedule.threads.get(&tid).is_some_and(|thread| thread.pid == pid)
        {
            *if time - forked < again - time { &mut early } else { &mut late } += 1.0;
            protected += f64::from(had_page == Some(true) && again - forked < NO_PAUSE);
            by_thread.add(tid, f64::from(count) * FAULT_NS);
            stacks.add(stack, f64::from(count));
        }
    }
    // As many as come late may be the thread's own, in each half.
    let caused = f64::max(early - late, protected);
    if caused <= SIGNIFICANCE * f64::sqrt(early + late) {
        return None;
    }
    let caused = ratio(caused, early + late);
    let by_thread: Sums<_> = by_thread.iter().map(|(tid, time)| (tid, time * caused)).collect();
    let advice = "start children with posix_spawn or from a small helper process, or mark large memory MADV_DONTFORK";
    let mut loss = Loss::new(Cause::Paging, evidence.main_site(stacks.iter()), by_thread, SPREAD, advice);
    loss.resource = Some("pages that fork has write-protected".into());
    // A fork leaves no sample, but its caller mostly goes on to wait for the child.
    let forker = forks.iter().map(|(_, tid)| (*tid, 1.0)).collect::<Sums<_>>().top()?;
    let looks = tally.schedule.threads.get(&forker)?.looks.iter().map(|look| (look.stack, look.count));
    let faults = tally.samples.faults.iter().filter(|((tid, _), _)| *tid == forker).map(|((_, stack), _)| (stack, 1.0));
    loss.culprits = evidence.culprits(looks.chain(faults).map(|(stack, weight)| ((forker, stack), weight)));
    let faults = ratio(loss.by_thread.total() / FAULT_NS, forks.len() as f64);
    loss.detail("forks", format!("{}, each followed by about {faults:.0} faults", forks.len()));
    (loss.cpu_time, loss.clues.stacks) = (loss.by_thread.total(), stacks);
    Some(loss)
}
