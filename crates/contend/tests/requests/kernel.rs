//! The kernel's level, against a program that does known amounts of the kernel's work.

use std::collections::{BTreeSet, HashMap};

use contend_lab::Workbench;
use contend_trace::kernel::{Event, Fact, Operation, Topic, Waker};
use contend_trace::{Definition, Item, Reader, Tid, What};
use libtest_mimic::Trial;

use crate::DISK;
use crate::suite::{KERNEL_RECORDS, bench, trials};

const PRIVILEGE: &str = "contend stat -e sched:sched_waking true";
const NAMESPACES: &str = "unshare --pid --fork --mount-proc true";

pub fn all() -> Vec<Trial> {
    trials![
        everything_is_recorded_on_request if PRIVILEGE,
        wakers_are_known_inside_a_pid_namespace if &format!("{NAMESPACES} && {PRIVILEGE}"),
        a_write_reaches_the_block_device if &format!("{DISK} && {PRIVILEGE}"),
        a_flood_of_system_calls_is_switched_off_by_default if PRIVILEGE,
        without_privilege_faults_remain_and_one_line_says_the_rest if KERNEL_RECORDS,
    ]
}

#[derive(Default)]
struct Level {
    names: Vec<String>,
    threads: HashMap<Tid, String>,
    events: Vec<(Tid, Event)>,
}

impl Level {
    fn of(bench: &Workbench) -> Level {
        let mut level = Level::default();
        for item in Reader::new(std::fs::File::open(bench.path("contend.trace")).unwrap()).unwrap() {
            match item.unwrap() {
                Item::Definition(Definition::Kernel(Fact::Name(_, name))) => level.names.push(name),
                Item::Event(event) => match event.what {
                    What::Name(name) => _ = level.threads.insert(event.tid, name),
                    What::Kernel(what) => level.events.push((event.tid, what)),
                    _ => {}
                },
                _ => {}
            }
        }
        level
    }

    fn count(&self, test: impl Fn(&Event) -> bool) -> usize {
        self.events.iter().filter(|(_, event)| test(event)).count()
    }

    fn calls(&self, call: &str) -> usize {
        self.count(|event| matches!(event, Event::SystemCall { name, .. } if self.names[name.0 as usize] == call))
    }

    /// Of the pages from the address that the program printed.
    fn faults(&self, printed: &str, pages: u64) -> usize {
        let start: u64 = printed.trim().parse().unwrap();
        self.count(
            |event| matches!(event, Event::Fault { address, .. } if (start..start + pages * 4096).contains(&address.0)),
        )
    }

    /// One of the two threads may be ahead of the other, but they cannot both avoid sleeping.
    fn assert_wakers(&self, rounds: usize) {
        let pair = |(tid, event): &(Tid, Event)| match event {
            Event::Woken { by: Waker::Thread(waker), .. } => Some([waker, tid].map(|tid| &*self.threads[tid])),
            _ => None,
        };
        let pairs: Vec<_> = self.events.iter().filter_map(pair).collect();
        assert!((rounds / 2..=2 * rounds + 5).contains(&pairs.len()), "{} wake-ups", pairs.len());
        assert!(pairs.iter().all(|pair| *pair == ["kernel_work", "sleeper"] || *pair == ["sleeper", "kernel_work"]));
    }
}

fn everything_is_recorded_on_request() {
    let (bench, mounts) = (bench(&["requests/kernel_work"]), || std::fs::read_to_string("/proc/mounts").unwrap());
    let before = mounts();
    let printed = bench.run("contend record --kernel all ./kernel_work 5000 300 2000").exited(0).stdout;
    let level = Level::of(&bench);
    assert_eq!((level.calls("getppid"), level.faults(&printed, 2000)), (5000, 2000));
    level.assert_wakers(300);
    assert!(level.count(|event| matches!(event, Event::Interrupt { .. })) > 0);
    let strangers: BTreeSet<_> =
        level.events.iter().map(|(tid, _)| *tid).filter(|tid| !level.threads.contains_key(tid)).collect();
    assert_eq!(strangers, [Tid(0)].into());
    assert_eq!(mounts().matches("tracefs").count(), before.matches("tracefs").count());
    bench.run("contend record --kernel off ./kernel_work 10 10 10").exited(0);
    assert!(Level::of(&bench).events.is_empty());
}

fn wakers_are_known_inside_a_pid_namespace() {
    let bench = bench(&["requests/kernel_work"]);
    bench.run("unshare --pid --fork --mount-proc contend record --kernel all ./kernel_work 0 300 0").exited(0);
    Level::of(&bench).assert_wakers(300);
}

fn a_write_reaches_the_block_device() {
    let bench = bench(&["requests/kernel_work"]);
    bench.run("contend record --kernel all ./kernel_work 0 0 1").exited(0);
    let is_the_page =
        |event: &Event| matches!(event, Event::BlockIo { operation: Operation::Write, bytes: 4096.., .. });
    assert!(Level::of(&bench).count(is_the_page) > 0);
}

fn a_flood_of_system_calls_is_switched_off_by_default() {
    let bench = bench(&["requests/kernel_work"]);
    bench.run("contend record ./kernel_work 3000000 20 0").exited(0);
    let level = Level::of(&bench);
    assert!((1..100_000).contains(&level.calls("getppid")), "{}", level.calls("getppid"));
    assert!(level.count(|event| *event == Event::Coverage { topic: Topic::SystemCalls, on: false }) > 0);
    level.assert_wakers(20);
}

fn without_privilege_faults_remain_and_one_line_says_the_rest() {
    let bench = bench(&["requests/kernel_work"]).unprivileged();
    let printed = bench.run("contend record --kernel all ./kernel_work 10 10 500").exited(0).stdout;
    assert_eq!(Level::of(&bench).faults(&printed, 500), 500);
    let report = bench.report("contend.trace");
    assert_eq!(report.missing().iter().filter(|line| line.contains("kernel level")).count(), 1);
    assert!(report.admits("kernel level").contains("wake-ups") && report.admits("kernel level").contains("root"));
}
