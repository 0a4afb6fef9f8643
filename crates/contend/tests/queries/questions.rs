//! `threads`, `events` and the filters of `report`.

use libtest_mimic::Trial;
use serde_json::json;

use crate::relay::{ROUNDS, TASKS, ask, recorded, total};
use crate::suite::{KERNEL_RECORDS, trials};

pub fn all() -> Vec<Trial> {
    trials![
        tasks_on_a_contended_cpu_are_charged_what_the_kernel_charged if KERNEL_RECORDS,
        filters_agree_between_the_commands if KERNEL_RECORDS,
        events_have_their_task_and_their_arguments,
        text_is_narrow_harmless_and_survives_a_closed_pipe,
        bad_filters_and_files_are_refused,
        a_recording_cut_short_is_read_and_said_to_be,
    ]
}

fn tasks_on_a_contended_cpu_are_charged_what_the_kernel_charged() {
    let (bench, charged) = recorded();
    let usage = ask(&bench, "threads");
    assert_eq!(usage.list("tasks").len(), charged.len());
    for (task, charged) in usage.list("tasks").iter().zip(charged) {
        // The kernel charges a thread for its switches, and not for the time that a hypervisor takes.
        assert!((0.95..1.25).contains(&(task["running_ns"].as_f64().unwrap() / charged as f64)), "{charged} {task:#}");
        assert_eq!(task["runs"], ROUNDS);
    }
    assert!(total(usage.list("tasks"), "runnable_ns") > total(usage.list("tasks"), "running_ns") / 10);
    assert!(usage.list("tasks")[3]["blocked_ns"].as_u64().unwrap() >= ROUNDS * 900_000);
}

fn filters_agree_between_the_commands() {
    let (bench, _) = recorded();
    for filter in
        ["--task plan", "--thread left", "--process 'rel*' --from 30ms --to 0.1", "--task key=1,3 --cpu 0-4095"]
    {
        let entries = ask(&bench, &format!("events {filter} --event compute"));
        let entries = entries.list("events").iter().filter(|event| event["kind"] == "enter").count();
        assert_eq!(ask(&bench, &format!("report {filter}")).probed("compute")["calls"], entries, "{filter}");
    }
    let inside = total(ask(&bench, "threads --function compute").list("threads"), "running_ns");
    let block = ask(&bench, "report").probed("compute")["running_ns"].as_u64().unwrap();
    assert!(inside.abs_diff(block) < block / 100, "{inside} {block}");
}

fn events_have_their_task_and_their_arguments() {
    let turns = ask(&recorded().0, "events --event turn");
    assert_eq!(turns.list("events").len() as u64, TASKS * ROUNDS);
    assert!(turns.list("events").is_sorted_by_key(|event| event["time_ns"].as_u64()));
    for event in turns.list("events") {
        assert_eq!(json!(event["fields"]["task"].as_u64().unwrap() + 1), event["task"], "{event:#}");
    }
}

fn text_is_narrow_harmless_and_survives_a_closed_pipe() {
    let (bench, _) = recorded();
    for command in ["threads", "events --stacks", "events --definitions"] {
        let text = bench.run(&format!("contend {command}")).exited(0).stdout;
        assert!(text.contains("u{1b}[2J") && !text.contains('\x1b'), "{text}");
        assert!(command != "threads" || text.lines().all(|line| line.chars().count() <= 80), "{text}");
    }
    for command in ["events", "events --json -", "export --format paje -o -"] {
        let outcome = bench.run(&format!("bash -o pipefail -c 'contend {command} | true'")).exited(0);
        assert_eq!(outcome.stderr, "");
    }
}

fn bad_filters_and_files_are_refused() {
    let (bench, _) = recorded();
    let refusals = [
        ("threads --cpu 3-1", "expected CPU numbers"),
        ("events --from soon", "expected a time"),
        ("threads --from 2s --to 1s", "must be later"),
        ("report --thread nobody", "nothing in the recording passes"),
        ("report --from 10min", "nothing in the recording passes"),
        ("events absent.trace", "No such file"),
        ("threads bin/contend", "not a Contend recording"),
        ("events --json contend.trace", "overwrite a recording"),
        ("export --format paje -o ./contend.trace", "overwrite a recording"),
        ("export --format parquet -o bin/contend", "needs a folder"),
        ("export --format perfetto -o absent/out", "cannot write"),
        ("export --format perfetto -o /dev/full", "No space"),
    ];
    for (command, phrase) in refusals {
        bench.run(&format!("contend {command}")).exited(2).said(phrase);
    }
    assert!(bench.run("contend events --event nothing").exited(0).stdout.contains("task-run"));
}

fn a_recording_cut_short_is_read_and_said_to_be() {
    let (bench, _) = recorded();
    bench.run("truncate -s -10 contend.trace").exited(0);
    for command in ["threads", "events"] {
        assert!(ask(&bench, command).0["missing"].to_string().contains("cut short"));
    }
    bench.run("contend export --format perfetto -o out").exited(0).said("cut short");
}
