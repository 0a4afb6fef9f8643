//! Each thread's life is shared out whole. Every script's report is checked for that; these check the parts.

use contend_trace::{Class, Cpu, Nanos, Spin, What};

use crate::script::{MS, Script};
use crate::verdict::{account, assert_near};

#[test]
fn each_part_of_a_life_goes_to_its_own_column() {
    let mut script = Script::on_cpus(1);
    script.team(&[100 * MS]);
    script.work_until_preempted(2, 0, 0..20 * MS, "work");
    script.on_cpu(2, 0, 30 * MS..35 * MS, false);
    script.samples(2, 30 * MS..35 * MS, "poll_flag", Some(Spin::default()), &[]);
    script.wait(2, 35 * MS..50 * MS, Class::Mutex, 0x1000, "pthread_mutex_lock < work");
    script.work(2, 0, 50 * MS..60 * MS, "work");
    script.wait(2, 60 * MS..67 * MS, Class::Sync, 0, "fsync < work");
    script.work(2, 0, 90 * MS..100 * MS, "work");
    let report = script.report();
    let account = account(&report, 2);
    let parts = [account.running_ns, account.spinning_ns, account.runnable_ns, account.blocked_ns, account.idle_ns];
    assert_eq!(parts, [40, 5, 10, 22, 23].map(|ms| Some(ms * 1_000_000)));
    let blocked = account.blocked_by.as_ref().unwrap();
    assert_eq!((blocked.lock_ns, blocked.disk_ns), (15_000_000, 7_000_000));
}

#[test]
fn holds_and_the_recorders_own_running_are_not_the_programs() {
    let mut script = Script::on_cpus(1);
    script.team(&[100 * MS]);
    script.work_until_preempted(2, 0, 0..40 * MS, "work");
    script.event(10 * MS, 2, What::Hold { length: Nanos::millis(5) });
    script.event(60 * MS - 1, 0, What::Observer { cpu: Cpu(0), length: Nanos::millis(20) });
    script.work(2, 0, 60 * MS..100 * MS, "work");
    let report = script.report();
    assert_near(account(&report, 2).observer_ns.unwrap() as f64, 25e6, 1.0);
    assert_eq!(account(&report, 2).runnable_ns, Some(0));
    assert!(report.findings.is_empty());
}

#[test]
fn without_switch_records_only_the_lifetime_is_known() {
    let mut script = Script::on_cpus(1);
    script.thread(2, 10 * MS..30 * MS);
    let report = script.report();
    let account = account(&report, 2);
    assert_eq!((account.lifetime_ns, account.running_ns, account.idle_ns), (20_000_000, None, None));
}
