//! Imported files against `perf script`, field by field.

use contend_lab::{Document, Workbench};
use libtest_mimic::Trial;

use crate::samples::{Row, data, rows};
use crate::suite::{bench, trials};

const PERF: &str = "perf version";
const PERF_RECORDS: &str = "perf record -q -z -e cpu-clock:u -o - true";
const RECORD: &str = "perf record -q -N --no-bpf-event -e cpu-clock:u -c 200000";
pub const FILES: [&str; 6] = [
    "ctx_switch_namespaces-4.14",
    "group_desc-4.14",
    "hybrid_topology",
    "lost_samples-4.4",
    "piped.header_features_aligned-6.12",
    "weight_struct",
];

pub fn all() -> Vec<Trial> {
    trials![
        files_from_real_processors_agree_with_perf_script if PERF,
        pebs_samples_keep_their_address_latency_and_source,
        lost_samples_are_counted_for_their_event,
        files_pipes_and_compressed_files_agree_with_perf_script if PERF_RECORDS,
        both_kinds_of_call_graph_give_callers if PERF_RECORDS,
        a_rebuilt_binary_gives_no_names_and_a_copy_of_the_old_one_does if PERF_RECORDS,
        switch_records_give_the_threads_times if PERF_RECORDS,
        the_input_is_never_overwritten,
    ]
}

fn import(bench: &Workbench, file: &str) -> Vec<Row> {
    bench.run(&format!("contend import {file}")).exited(0);
    rows(&bench.path("contend.trace"))
}

fn assert_agreement(bench: &Workbench, file: &str) {
    let script = bench.run(&format!("perf script -f -i {file} --ns -G -F comm,tid,time,period,event,ip,dso")).exited(0);
    let theirs = |line: &str| {
        let (fields, module) = line.rsplit_once(" (").expect("a module in brackets");
        let module = module.trim_end_matches(')').rsplit('/').next().expect("a name");
        let is_kernel = fields.rsplit(' ').next().is_some_and(|ip| ip.starts_with("ffff") && ip.len() == 16);
        format!(
            "{} {}",
            fields.split_whitespace().collect::<Vec<_>>().join(" "),
            if is_kernel { "[kernel]" } else { module }
        )
    };
    let ours = |Row { tid, thread, time, event, module, chosen, .. }: Row| {
        let thread = thread.unwrap_or_else(|| if tid == 0 { "swapper".into() } else { format!(":{tid}") });
        let (seconds, rest, ip) = (time / 1_000_000_000, time % 1_000_000_000, chosen.ip.expect("an address").0);
        format!(
            "{thread} {tid} {seconds}.{rest:09}: {} {event}: {ip:x} {}",
            chosen.count,
            module.as_deref().unwrap_or("[unknown]")
        )
    };
    let expected: Vec<_> = script.stdout.lines().map(theirs).collect();
    assert!(!expected.is_empty());
    let found: Vec<_> = import(bench, file).into_iter().map(ours).collect();
    // perf looks for a user's address in the kernel if the interrupt came there.
    let differ = |(ours, theirs): &(&String, &String)| !ours.starts_with(theirs.trim_end_matches("[unknown]"));
    assert_eq!(found.iter().zip(&expected).find(differ), None, "{file}");
    assert_eq!(found.len(), expected.len());
    assert_eq!(bench.report("contend.trace").count("samples"), expected.len() as u64);
}

fn files_from_real_processors_agree_with_perf_script() {
    let bench = bench(&[]);
    FILES.iter().for_each(|name| assert_agreement(&bench, &data(name).display().to_string()));
}

fn pebs_samples_keep_their_address_latency_and_source() {
    let (bench, script) = (bench(&[]), std::fs::read_to_string(data("weight_struct.perf-script.txt")).unwrap());
    let rows = import(&bench, &data("weight_struct").display().to_string());
    assert_eq!(rows.len(), script.lines().count());
    for (Row { tid, time, chosen, .. }, line) in rows.into_iter().zip(script.lines()) {
        let (words, source): (Vec<_>, _) = (line.split_whitespace().collect(), chosen.source.unwrap());
        let (cpu, seconds, micros) = (chosen.cpu.unwrap().0, time / 1_000_000_000, time / 1000 % 1_000_000);
        let opening = format!("{tid} [{cpu:03}] {seconds}.{micros:06}: {:x} {:x}", chosen.address.unwrap().0, source.0);
        assert_eq!(opening, words[..5].join(" "));
        assert_eq!(
            format!("{} {:x}", chosen.latency.unwrap(), chosen.ip.unwrap().0),
            words[words.len() - 2..].join(" ")
        );
        let level = format!("{:?}", source.level().unwrap()).replace("FillBuffer", "LFB");
        assert!(line.contains(&format!("OP LOAD|LVL {level}")) && source.is_load() && !source.was_modified_elsewhere());
        assert_eq!(source.is_locked(), line.contains("LCK Yes"));
    }
    let l3 = &bench.report("contend.trace").0["sampling"]["events"][0]["sources"][3];
    assert_eq!((l3["source"].as_str(), l3["samples"].as_u64()), (Some("l3"), Some(4)));
    assert_eq!(l3["mean_latency_cycles"], (240.0 + 70.0 + 117.0 + 80.0) / 4.0);
}

fn lost_samples_are_counted_for_their_event() {
    let line = format!("contend import --json - {}", data("lost_samples-4.4").display());
    let imported = Document::parse(&bench(&[]).run(&line).exited(0).stdout);
    let events = imported.0["sampling"]["events"].as_array().unwrap();
    let counts: Vec<_> =
        events.iter().map(|event| [&event["samples"], &event["lost"]].map(|n| n.as_u64().unwrap())).collect();
    assert_eq!((counts, imported.count("lost_events")), (vec![[97, 1], [80, 0], [14, 1]], 2));
    assert!(imported.0["recording"]["predicted_overhead"].is_null() && events[0]["undelivered"].is_null());
}

fn files_pipes_and_compressed_files_agree_with_perf_script() {
    let bench = bench(&["sampling/shares"]);
    let program = "sh -c './shares 60 50 & ./shares 60 50; wait'";
    for options in [
        "-o data",
        "-z -o data",
        "--compression-level=22 --call-graph dwarf -e page-faults/period=7/u -d -o data",
        "-o - > data",
    ] {
        bench.run(&format!("{RECORD} {options} {program}")).exited(0);
        assert_agreement(&bench, "data");
    }
    // perf cannot always read its own compressed pipes back.
    bench.run(&format!("sh -c '{RECORD} -z -o - ./shares 60 0 | contend import -'")).exited(0);
    assert_eq!(bench.report("contend.trace").0["sampling"]["events"][0]["functions"][0]["function"], "heavy");
}

fn both_kinds_of_call_graph_give_callers() {
    let bench = bench(&["sampling/shares"]);
    for (graph, caller) in [("dwarf", "main"), ("fp", "__libc_")] {
        bench.run(&format!("{RECORD} --call-graph {graph} ./shares 40 0")).exited(0);
        let rows = import(&bench, "perf.data");
        let in_heavy: Vec<_> =
            rows.iter().filter(|row| row.functions.first().is_some_and(|leaf| leaf == "heavy")).collect();
        assert!(in_heavy.len() * 2 > rows.len());
        // A leaf may have no frame of its own, and the kernel's walk then skips its caller.
        let has_caller =
            |row: &&Row| row.functions.get(1).is_none_or(|name| name == "main" || name.starts_with(caller));
        assert!(
            in_heavy.iter().all(has_caller) && (graph == "fp" || in_heavy.iter().all(|row| row.functions.len() > 1))
        );
    }
}

fn a_rebuilt_binary_gives_no_names_and_a_copy_of_the_old_one_does() {
    let bench = bench(&["sampling/shares", "pair"]);
    let is_named =
        |options: &str| import(&bench, options).iter().any(|row| row.functions.iter().any(|name| name == "heavy"));
    bench.run(&format!("{RECORD} ./shares 30 0")).exited(0);
    assert!(is_named("perf.data"));
    bench.run("sh -c 'mkdir -p copies$PWD && cp shares copies$PWD && cat pair > shares'").exited(0);
    let rows = import(&bench, "perf.data");
    assert!(rows.iter().filter(|row| row.module.as_deref() == Some("shares")).all(|row| row.functions.is_empty()));
    bench.report("contend.trace").admits("--root");
    assert!(is_named("perf.data --root copies"));
}

fn switch_records_give_the_threads_times() {
    let bench = bench(&["sampling/shares"]);
    bench.run(&format!("{RECORD} --switch-events sh -c 'sleep 0.1; ./shares 100 0'")).exited(0);
    import(&bench, "perf.data");
    let report = bench.report("contend.trace");
    report.admits("--sample-cpu");
    let running = |name: &str| {
        report.list("threads").iter().find(|thread| thread["name"] == name).unwrap()["running_ns"].as_f64().unwrap()
    };
    assert!(running("shares") > 80e6 && running("sleep") < 50e6, "{:#}", report.0["threads"]);
}

fn the_input_is_never_overwritten() {
    let (bench, original) = (bench(&[]), std::fs::read(data(FILES[0])).unwrap());
    std::fs::write(bench.path("run.old"), &original).unwrap();
    for options in ["-o run.old", "-o ./run", "--json run.old"] {
        bench.run(&format!("contend import run.old {options}")).exited(2).said("would overwrite");
    }
    assert_eq!(std::fs::read(bench.path("run.old")).unwrap(), original);
}
