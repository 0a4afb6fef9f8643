//! The options, the errors and the outputs.

use contend_lab::Document;
use libtest_mimic::Trial;

use crate::suite::{bench, trials};
use crate::{classes, emulate, entry};

pub fn all() -> Vec<Trial> {
    trials![
        the_program_sees_the_emulated_cores_and_its_ending_is_passed_on,
        machines_are_compared_in_one_run,
        bad_options_are_refused_before_the_program_runs,
        a_recording_is_shown_again_in_eighty_columns,
        a_damaged_recording_is_read_or_refused,
        validation_measures_or_says_why_not,
    ]
}

fn the_program_sees_the_emulated_cores_and_its_ending_is_passed_on() {
    let bench = bench(&[]);
    assert_eq!(bench.run("contend cache --cores 37 -- nproc").exited(0).stdout, "37\n");
    assert_eq!(bench.run("contend cache --machine graviton3 -- nproc").exited(0).stdout, "64\n");
    bench.run("contend cache -- sh -c 'exit 7'").exited(7).said("accesses");
    bench.run("contend cache -- sh -c 'kill -9 $$'").died_of(9).said("accesses");
    bench.run("contend cache -- ./absent").exited(127);
}

fn machines_are_compared_in_one_run() {
    let bench = bench(&["cache/kernels"]);
    std::fs::write(bench.path("wide.toml"), "prefetcher = true\n[l1]\nsize = \"96K\"\nways = 24\n").unwrap();
    let mut report = emulate(&bench, "CACHE --machine skylake --machine wide.toml -- ./kernels");
    let wide = Document(report.0["compared"][0].take());
    assert_eq!((&wide.0["machine"]["name"], &wide.0["accesses"]), (&"wide".into(), &report.0["accesses"]));
    let misses = |report, name| classes(entry(report, "objects", "name", name), 0);
    assert_eq!((misses(&report, "columns")[2], misses(&wide, "columns")[2]), (99 * 16, 0));
    assert!(misses(&report, "fresh")[0] > 1000 * misses(&wide, "fresh")[0]);
}

fn bad_options_are_refused_before_the_program_runs() {
    let bench = bench(&[]);
    std::fs::write(bench.path("bad.toml"), "[l1]\nsize = \"32K\"\nways = 0\n").unwrap();
    std::fs::write(bench.path("good.toml"), "l1 = \"32K:8:64\"\n").unwrap();
    for (options, phrase) in [
        ("--l1 32K:7:64", "l1.size"),
        ("--l2 1M:16", "l2.line"),
        ("--l1 32K:8:64 --l2 1M:16:96", "l2.size"),
        ("--cores 0", "cores"),
        ("--cores 257", "cores"),
        ("--machine bad.toml", "l1.ways"),
        ("--machine pentium", "zen4"),
        ("--machine /dev/zero", "64 KiB"),
        ("--machine good.toml --json good.toml", "overwrite"),
        ("--json -", "mix"),
        ("--cachegrind contend.trace", "would overwrite"),
    ] {
        bench.run(&format!("contend cache {options} -- touch ran")).exited(125).said(phrase);
        assert!(!bench.path("ran").exists() && !bench.path("contend.trace").exists(), "{options}");
    }
}

fn a_recording_is_shown_again_in_eighty_columns() {
    let bench = bench(&["cache/handoffs"]);
    let first = emulate(&bench, "CACHE --cores 4 --icache -o kept -- ./handoffs heap 4 50000 0");
    std::fs::remove_file(bench.path("handoffs")).unwrap();
    assert_eq!(Document::parse(&bench.run("contend cache --json - kept").exited(0).stdout), first);
    let shown = bench.run("contend cache --details kept").exited(0).stdout;
    assert!(shown.contains("1. False sharing") && shown.lines().all(|line| line.chars().count() <= 80), "{shown}");
    bench.run("contend cache --cores 8 kept").exited(2).said("run the program again");
    bench.run("contend record -- true").exited(0);
    bench.run("contend cache").exited(2).said("no results of cache emulation");
}

fn a_damaged_recording_is_read_or_refused() {
    let bench = bench(&[]);
    bench.run("contend cache -- ls").exited(0);
    let whole = std::fs::read(bench.path("contend.trace")).unwrap();
    for length in [0, 20, whole.len() / 2, whole.len() - 1] {
        std::fs::write(bench.path("cut.trace"), &whole[..length]).unwrap();
        let outcome = bench.run("contend cache cut.trace");
        assert!(
            outcome.code == Some(2) || (outcome.code == Some(0) && outcome.stdout.contains("cut short")),
            "{outcome:?}"
        );
    }
}

fn validation_measures_or_says_why_not() {
    let report = emulate(&bench(&["cache/kernels"]), "CACHE --validate -- ./kernels");
    let loads = entry(&report, "validation", "event", "L1-dcache-loads");
    assert!(loads["emulated"].as_u64().unwrap() > 500_000);
    match loads["ratio"].as_f64() {
        Some(ratio) => assert!((0.25..4.0).contains(&ratio), "{loads}"),
        None if report.list("validation").iter().any(|check| check["measured"].is_u64()) => {}
        None => assert!(report.list("missing").iter().any(|line| line.as_str().unwrap().starts_with("Validation"))),
    }
}
