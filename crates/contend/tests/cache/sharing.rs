//! Threads that take lines from each other.

use libtest_mimic::Trial;

use crate::suite::{bench, trials};
use crate::{assert_near, classes, emulate, entry};

/// Runs what follows on one CPU of those that are allowed.
const ONE_CPU: &str = "taskset -c $(awk '/Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)";

pub fn all() -> Vec<Trial> {
    trials![
        eight_threads_on_sixteen_cores_share_falsely_unless_padded,
        sharing_is_named_on_the_heap_and_on_a_stack,
        sharing_does_not_depend_on_the_host if "command -v taskset",
        threads_on_one_core_share_nothing,
        threads_that_wait_for_each_other_hand_over_each_line_once,
    ]
}

fn eight_threads_on_sixteen_cores_share_falsely_unless_padded() {
    let bench = bench(&["cache/handoffs"]);
    let run = |layout| emulate(&bench, &format!("CACHE --cores 16 -- ./handoffs {layout} 8 100000 0"));
    let sharing =
        |report: &contend_lab::Document| classes(entry(report, "objects", "name", "tallies"), 0)[3..].to_vec();
    let (same, adjacent, padded) = (run("same"), run("adjacent"), run("padded"));
    assert!(sharing(&same)[0] > 25_000 && sharing(&same)[1] == 0, "{:?}", sharing(&same));
    assert!(sharing(&adjacent)[1] > 25_000 && sharing(&adjacent)[0] == 0, "{:?}", sharing(&adjacent));
    assert_eq!(sharing(&padded), [0, 0]);
    let finding = &adjacent.list("findings")[0];
    assert_eq!((&finding["class"], &finding["function"]), (&"false_sharing".into(), &"add_up".into()));
    assert!(
        finding["data"].as_str().unwrap().ends_with("].hits") && finding["data"] != finding["written"],
        "{finding}"
    );
    assert_eq!(adjacent.list("threads").iter().filter(|thread| classes(thread, 0)[4] > 3000).count(), 8);
    assert!(adjacent.list("thread_handoffs").iter().all(|pair| pair["writer"] != pair["victim"]));
}

fn sharing_is_named_on_the_heap_and_on_a_stack() {
    let bench = bench(&["cache/handoffs"]);
    for (layout, parts) in
        [("heap", ["chosen", "hits, heap allocated in main (handoffs.c:"]), ("stack", ["on_stack[", "stack of"])]
    {
        let report = emulate(&bench, &format!("CACHE --cores 4 -- ./handoffs {layout} 2 100000 0"));
        let data = entry(&report, "findings", "class", "false_sharing")["data"].as_str().unwrap();
        assert!(parts.iter().all(|part| data.contains(part)), "{data}");
    }
}

fn sharing_does_not_depend_on_the_host() {
    let bench = bench(&["cache/handoffs"]);
    let [all, one] = ["", ONE_CPU].map(|cpus| {
        classes(&emulate(&bench, &format!("{cpus} CACHE --cores 2 -- ./handoffs adjacent 2 1000000 0")).0, 0)[4]
    });
    assert!(all > 80_000, "{all}");
    assert_near(one, all, 0.2);
}

fn threads_on_one_core_share_nothing() {
    let report = emulate(&bench(&["cache/handoffs"]), "CACHE --cores 1 -- ./handoffs adjacent 4 200000 0");
    assert_eq!(classes(&report.0, 0)[3..], [0, 0]);
}

fn threads_that_wait_for_each_other_hand_over_each_line_once() {
    let bench = bench(&["cache/waiting"]);
    for (how, cpus) in ["sleep", "spin", "yield"].into_iter().flat_map(|how| [(how, ""), (how, ONE_CPU)]) {
        let report = emulate(&bench, &format!("{cpus} CACHE --cores 4 -- ./waiting {how} 100"));
        let [.., truly, falsely] = classes(entry(&report, "objects", "name", "buffer"), 0);
        assert_near(truly + falsely, 99 * 64, 0.2);
        // A loop that yields is no spin loop: it goes round for as long as the host keeps the other thread waiting.
        let accesses = entry(&report, "functions", "function", "await_turn")["accesses"].as_u64().unwrap();
        assert!(how == "yield" || accesses < 20_000, "{how}: {accesses}");
    }
}
