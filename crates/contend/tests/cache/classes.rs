//! One thread's misses, and whom they are charged to.

use libtest_mimic::Trial;

use crate::suite::{bench, trials};
use crate::{assert_near, classes, emulate, entry};

pub fn all() -> Vec<Trial> {
    trials![
        kernels_miss_as_worked_out_on_paper,
        every_miss_is_charged_once_in_each_table,
        counts_agree_with_cachegrind if "valgrind --version",
        cg_annotate_reads_the_file if "command -v cg_annotate",
        memory_does_not_grow_with_the_length_of_the_run,
    ]
}

fn kernels_miss_as_worked_out_on_paper() {
    let report = emulate(&bench(&["cache/kernels"]), "CACHE --l1 32K:8:64 --l2 1M:16:64 -- ./kernels");
    let object = |name| entry(&report, "objects", "name", name);
    assert_eq!(classes(object("fresh"), 0), [16384, 0, 0, 0, 0]);
    assert_eq!(classes(object("twice_the_cache"), 0), [1024, 99 * 1024, 0, 0, 0]);
    assert_eq!(classes(object("twice_the_cache"), 1), [1024, 0, 0, 0, 0]);
    assert_eq!(classes(object("columns"), 0), [16, 0, 99 * 16, 0, 0]);
    assert_near(classes(entry(&report, "functions", "function", "walk_column"), 0)[2], 99 * 16, 0.01);
    assert_eq!(entry(&report, "functions", "function", "sweep")["accesses"], 100 * 1024 + 1);
    let particles = object("make_particles (kernels.c:34)");
    assert_eq!(particles["fields"][0]["field"], "particles[].position");
    let finding = entry(&report, "findings", "function", "move");
    assert_eq!((&finding["class"], &finding["line"]), (&"capacity".into(), &42.into()));
    assert!((finding["used_share"].as_f64().unwrap() - 0.125).abs() < 0.001);
    assert!(finding["advice"].as_str().unwrap().contains("unused"));
}

fn every_miss_is_charged_once_in_each_table() {
    let report =
        emulate(&bench(&["cache/handoffs"]), "CACHE --cores 4 -- sh -c './handoffs heap 3 5000 0; ls -l / | wc'");
    for (list, level) in
        ["functions", "lines", "objects", "threads"].into_iter().flat_map(|list| [(list, 0), (list, 1)])
    {
        let sums: [u64; 5] =
            std::array::from_fn(|class| report.list(list).iter().map(|entry| classes(entry, level)[class]).sum());
        assert_eq!(classes(&report.0, level), sums, "{list}");
    }
    let over_time = |pointer| {
        report.list("timeline").iter().filter_map(|interval| interval.pointer(pointer)?.as_u64()).sum::<u64>()
    };
    assert_eq!(report.0["accesses"], over_time("/accesses"));
    assert_eq!(report.0["levels"][0]["misses"], over_time("/misses/0"));
}

fn counts_agree_with_cachegrind() {
    let (bench, program) = (bench(&[]), "sh -c 'exec \"$@\" > /dev/null' -");
    bench.run("sh -c 'head -c 600000 bin/contend > input'").exited(0);
    bench.run(&format!("{program} valgrind --tool=cachegrind --cache-sim=yes --D1=32768,8,64 --cachegrind-out-file=peer gzip -c input")).exited(0);
    emulate(
        &bench,
        &format!("{program} CACHE --l1 32K:8:64 --icache --cpu-features valgrind --cachegrind own -- gzip -c input"),
    );
    let [own, peer] = ["own", "peer"].map(|file| {
        let text = std::fs::read_to_string(bench.path(file)).unwrap();
        text.split_once("summary:")
            .unwrap()
            .1
            .split_whitespace()
            .map(|count| count.parse().unwrap())
            .collect::<Vec<u64>>()
    });
    // Instructions, reads, their first-level misses, and writes.
    [0, 3, 4, 6].into_iter().for_each(|column| assert_near(own[column], peer[column], 0.02));
}

fn cg_annotate_reads_the_file() {
    let bench = bench(&["cache/kernels"]);
    bench.run("contend cache -- ./kernels").exited(0);
    bench.run("contend cache --cachegrind out contend.trace").exited(0);
    let annotated = bench.run("cg_annotate --auto=yes out").exited(0).stdout;
    assert!(
        annotated.lines().any(|line| line.contains("102,400") && line.contains("twice_the_cache[at]")),
        "{annotated}"
    );
}

fn memory_does_not_grow_with_the_length_of_the_run() {
    let bench = bench(&["cache/handoffs"]);
    let [short, long] = [20_000, 1_000_000]
        .map(|count| bench.run(&format!("contend cache --cores 2 -- ./handoffs same 2 {count} 0")).exited(0).peak_kib);
    assert!(long < short + 8 * 1024 && long < 200 * 1024, "{short} KiB, then {long}");
}
