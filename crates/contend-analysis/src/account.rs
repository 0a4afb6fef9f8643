//! Where each thread's life went.
//!
//! The kernel's records fix how long it ran, was runnable and was blocked. Hooks, looks and samples only share those out.

use contend_trace::{Blockage, Class, FileKind, Tid};

use crate::cause::{Evidence, Loss, Purpose};
use crate::statistics::{Sums, ratio};
use crate::tally::io::Medium;
use crate::tally::schedule::Look;
use crate::timeline::kernel_id;
use crate::{Account, Blocked, Cause};

pub fn accounts(evidence: &Evidence<'_>, losses: &[Loss]) -> Vec<Account> {
    let tally = evidence.tally;
    let [mut spinning, mut lock, mut imbalance, mut disk, mut network, mut paging] = <[Sums<Tid>; 6]>::default();
    for (key, waits, purpose) in evidence.waits() {
        match purpose {
            _ if key.class == Class::SpinLock => {}
            Purpose::Lock | Purpose::Turn => lock.extend(waits.by_thread.iter()),
            Purpose::Barrier => imbalance.extend(waits.by_thread.iter()),
            Purpose::Work => lock.extend(waits.relocking.iter()),
        }
    }
    for io in tally.io.tallies.values() {
        match io.medium {
            Some(Medium::Disk) => disk.extend(io.by_thread.iter()),
            Some(Medium::Network) => network.extend(io.by_thread.iter()),
            Some(Medium::AddressSpace) => paging.extend(io.by_thread.iter()),
            None => {}
        }
    }
    spinning.extend(
        tally
            .samples
            .kept
            .iter()
            .filter(|sample| evidence.spin(sample).is_some())
            .map(|sample| (sample.tid, sample.weight)),
    );
    for loss in losses {
        let sums = if loss.cause == Cause::Imbalance { &mut imbalance } else { &mut lock };
        sums.extend(loss.blocked_unseen.iter());
    }
    let mut accounts: Vec<_> = tally
        .schedule
        .threads
        .iter()
        .map(|(tid, thread)| {
            let mut blocked = [&lock, &imbalance, &disk, &network, &paging].map(|sums| sums.get(tid));
            for Look { blockage, time, .. } in &thread.looks {
                match blockage {
                    Blockage::Io { file: Some(file) }
                        if matches!(
                            tally.catalog.file(file.0.into()).map(|file| file.kind),
                            Some(FileKind::Disk { .. })
                        ) =>
                    {
                        blocked[2] += time
                    }
                    Blockage::Map | Blockage::Fault => blocked[4] += time,
                    _ => {}
                }
            }
            let (lifetime, times) = ((thread.life.end - thread.life.start).0, thread.times);
            // Time before the first switch, and rounding, are shared out like the rest.
            let scaled = |time: f64| (time * ratio(lifetime as f64, times.total())) as u64;
            let mut running = lifetime;
            let mut take = |part: u64| {
                let part = part.min(running);
                running -= part;
                part
            };
            let fit = ratio(times.blocked, blocked.iter().sum()).min(1.0);
            let [lock_ns, imbalance_ns, disk_ns, network_ns, paging_ns] = blocked.map(|time| take(scaled(time * fit)));
            let blocked_ns =
                [lock_ns, imbalance_ns, disk_ns, network_ns, paging_ns].into_iter().fold(0, u64::saturating_add);
            let (held, displaced) =
                (thread.held.as_f64().min(times.running), thread.preemption.by_observer.min(times.runnable));
            let (observer, runnable, spinning) = (
                take(scaled(held + displaced)),
                take(scaled(times.runnable - displaced)),
                take(scaled(spinning.get(tid).min(times.running - held))),
            );
            let idle = take(scaled(times.blocked).saturating_sub(blocked_ns));
            let known = |time| (times.total() > 0.0).then_some(time);
            Account {
                pid: thread.pid.0,
                tid: kernel_id(*tid),
                name: thread.name.clone(),
                lifetime_ns: lifetime,
                running_ns: known(running),
                spinning_ns: known(spinning),
                runnable_ns: known(runnable),
                blocked_ns: known(blocked_ns),
                blocked_by: known(0).map(|_| Blocked { lock_ns, imbalance_ns, disk_ns, network_ns, paging_ns }),
                idle_ns: known(idle),
                observer_ns: known(observer),
            }
        })
        .collect();
    accounts.retain(|account| account.tid != 0);
    accounts.sort_by_key(|account| (account.pid, account.tid));
    accounts
}
