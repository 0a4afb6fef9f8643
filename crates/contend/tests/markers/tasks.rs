//! Programs with a known schedule, on a CPU that they share with a rival. Each prints what its tasks really worked.

use contend_lab::{Document, Workbench, first_success};
use libtest_mimic::Trial;

use crate::suite::{KERNEL_RECORDS, bench, trials};

const BOOST: &str = "test -e /usr/include/boost/context/fiber.hpp";
const LIBOMP: &str = "ldconfig -p | grep -q libomp.so.5";

pub fn all() -> Vec<Trial> {
    let mut all = trials![
        ucontext_fibers_are_charged_their_time if KERNEL_RECORDS,
        marked_tasks_are_charged_their_time if KERNEL_RECORDS,
        tokio_tasks_are_charged_their_time if KERNEL_RECORDS,
        tokio_tasks_on_the_main_thread_are_charged_their_time if KERNEL_RECORDS,
        libgomp_tasks_are_charged_their_time if KERNEL_RECORDS,
        a_probed_call_follows_its_fiber if KERNEL_RECORDS,
        tokio_tasks_are_named_without_debug_information,
        a_stripped_tokio_is_said_to_be_unread,
        an_unknown_tokio_is_said_to_be_unread,
        tasks_can_be_left_alone,
    ];
    all.push(crate::suite::trial(
        "boost_fibers_are_charged_their_time",
        boost_fibers_are_charged_their_time,
        &[KERNEL_RECORDS, BOOST],
    ));
    all.push(crate::suite::trial(
        "libomp_tasks_are_charged_their_time",
        libomp_tasks_are_charged_their_time,
        &[KERNEL_RECORDS, LIBOMP],
    ));
    all
}

/// Each task's name and running time.
fn tasks(bench: &Workbench) -> Vec<(String, f64)> {
    let threads = Document::parse(&bench.run("contend threads --json -").exited(0).stdout);
    let task = |task: &serde_json::Value| {
        (task["name"].as_str().unwrap_or("").to_owned(), task["running_ns"].as_f64().unwrap_or(f64::NAN))
    };
    threads.list("tasks").iter().map(task).collect()
}

/// The time of each kind of task, and of the `block` that they all are, must be within 2% of the truth. A virtual
/// machine may stop a CPU without the guest's scheduler knowing, so there are three tries.
fn charges(program: &str, command: &str, count: usize, block: Option<&str>) {
    let (bench, mut last) = (bench(&[program]), String::new());
    let attempt = || {
        let truth = bench.run(&format!("contend record {command}")).exited(0).stdout;
        let truth: Vec<(f64, &str)> = truth
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(time, name)| (time.parse().unwrap(), name))
            .collect();
        let (tasks, report) = (tasks(&bench), bench.report("contend.trace"));
        let of_kind = |kind: &str| {
            tasks.iter().filter(|(name, _)| name.contains(kind)).map(|(_, time)| *time).collect::<Vec<_>>()
        };
        assert_eq!((truth.len(), truth.iter().map(|(_, kind)| of_kind(kind).len()).sum()), (3, count), "{tasks:#?}");
        let mut pairs: Vec<(f64, f64)> = truth.iter().map(|(time, kind)| (*time, of_kind(kind).iter().sum())).collect();
        let all: f64 = truth.iter().map(|(time, _)| time).sum();
        pairs.extend(block.map(|block| (all, report.probed(block)["running_ns"].as_f64().unwrap_or(f64::NAN))));
        last = format!("{pairs:?}");
        pairs.iter().all(|(truth, charged)| (charged / truth - 1.0).abs() <= 0.02).then_some(())
    };
    assert!(first_success(attempt).is_some(), "true and charged: {last}");
}

fn ucontext_fibers_are_charged_their_time() {
    charges("known_fibers", "./known_fibers", 3, Some("steps"));
}

fn boost_fibers_are_charged_their_time() {
    for program in ["known_fibers-boost", "known_fibers-boost-static"] {
        charges(program, &format!("./{program}"), 3, Some("steps"));
    }
}

fn marked_tasks_are_charged_their_time() {
    charges("known_fibers-marked", "./known_fibers-marked", 3, Some("steps"));
}

fn a_probed_call_follows_its_fiber() {
    charges("known_fibers", "--probe work_in_steps ./known_fibers", 3, Some("work_in_steps"));
}

fn tokio_tasks_are_charged_their_time() {
    charges("known_tokio_tasks", "./known_tokio_tasks", 10, Some("steps"));
}

fn tokio_tasks_on_the_main_thread_are_charged_their_time() {
    charges("known_tokio_tasks", "./known_tokio_tasks alone", 10, Some("steps"));
}

fn libgomp_tasks_are_charged_their_time() {
    charges("known_openmp_tasks", "./known_openmp_tasks", 18, None);
}

fn libomp_tasks_are_charged_their_time() {
    charges("known_openmp_tasks-libomp", "./known_openmp_tasks-libomp", 18, None);
}

/// Records a copy of the tokio program that `change` has made.
fn changed_tokio(change: &str) -> (Document, Vec<(String, f64)>) {
    let bench = bench(&["known_tokio_tasks"]);
    bench.run(&format!("{change} known_tokio_tasks")).exited(0);
    (bench.observe("contend record ./known_tokio_tasks"), tasks(&bench))
}

fn tokio_tasks_are_named_without_debug_information() {
    let (_, tasks) = changed_tokio("strip --strip-debug");
    assert_eq!(tasks.len(), 10, "{tasks:#?}");
    assert!(tasks.iter().any(|(name, _)| name.contains("known_tokio_tasks::")), "{tasks:#?}");
}

fn a_stripped_tokio_is_said_to_be_unread() {
    let (report, tasks) = changed_tokio("strip");
    assert!(tasks.is_empty() && report.admits("The tasks of tokio 1.").contains("stripped"));
}

fn an_unknown_tokio_is_said_to_be_unread() {
    let (report, tasks) = changed_tokio("sed -i s/tokio-1/tokio-9/g");
    assert!(tasks.is_empty() && report.admits("The tasks of tokio 9.").contains("does not know"));
}

fn tasks_can_be_left_alone() {
    let bench = bench(&["known_fibers"]);
    bench.run("contend record --no-tasks ./known_fibers").exited(0);
    assert_eq!(tasks(&bench), []);
}
