//! Each mistake gets its exit code and a message that names the cause, and costs no earlier recording.

use crate::suite::{bench, trials};
use libtest_mimic::Trial;
use std::fs;

pub fn all() -> Vec<Trial> {
    trials![
        a_missing_program_exits_127,
        a_program_that_cannot_be_run_exits_126,
        an_unwritable_output_exits_125_before_the_program_starts,
        a_bad_option_exits_125_before_the_program_starts,
        a_file_that_is_no_recording_exits_2,
        an_earlier_recording_is_kept_as_old,
        an_earlier_recording_is_untouched_if_the_program_cannot_start,
        no_result_takes_the_place_of_another_kind_of_file,
        an_emulation_does_not_pass_for_a_clean_run,
    ]
}

fn a_missing_program_exits_127() {
    let bench = bench(&[]);
    bench.run("contend run -- ./absent").exited(127).said("./absent").said("no such file");
    bench.run("contend record -- absent").exited(127).said("absent").said("PATH");
    assert!(!bench.path("contend.trace").exists());
}

fn a_program_that_cannot_be_run_exits_126() {
    let bench = bench(&[]);
    fs::write(bench.path("notes"), "text").unwrap();
    bench.run("contend run -- ./notes").exited(126).said("./notes").said("Permission denied");
    bench.run("contend run -- ./bin").exited(126).said("./bin");
}

fn an_unwritable_output_exits_125_before_the_program_starts() {
    let bench = bench(&[]).unprivileged();
    bench.run("mkdir -m 555 locked").exited(0);
    for (option, path, cause) in [
        ("-o", "locked/x", "ermission denied"),
        ("-o", "absent/x", "not found"),
        ("-o", "locked", "directory"),
        ("--json", "locked/x", "ermission denied"),
    ] {
        let outcome = bench.run(&format!("contend run {option} {path} -- echo started"));
        assert_eq!(outcome.exited(125).said(path).said(cause).stdout, "");
    }
}

fn a_bad_option_exits_125_before_the_program_starts() {
    let bench = bench(&[]);
    for option in ["--frobnicate", "--budget 0", "--budget much", "--duration 0", "--fail-above 7", "--json -"] {
        let outcome = bench.run(&format!("contend run {option} -- echo started"));
        assert_eq!(outcome.exited(125).said(option.split(' ').next().unwrap()).stdout, "");
    }
}

fn a_file_that_is_no_recording_exits_2() {
    let bench = bench(&[]);
    fs::write(bench.path("prose"), "This is long enough to hold a header.").unwrap();
    fs::write(bench.path("blank"), "").unwrap();
    for (path, cause) in
        [("prose", "not a Contend recording"), ("blank", "empty"), ("bin", "directory"), ("absent", "No such file")]
    {
        assert_eq!(bench.run(&format!("contend report {path}")).exited(2).said(path).said(cause).stdout, "");
    }
}

fn an_earlier_recording_is_kept_as_old() {
    let bench = bench(&[]);
    let (first, second) = (bench.observe("contend record -- true"), bench.observe("contend record -- sleep 0"));
    assert_ne!(first, second);
    assert_eq!(bench.report("contend.trace.old"), first);
}

fn an_earlier_recording_is_untouched_if_the_program_cannot_start() {
    let bench = bench(&[]);
    let first = bench.observe("contend record -- true");
    bench.run("contend run -- ./absent").exited(127);
    bench.run("contend run -- ./bin").exited(126);
    assert_eq!(bench.report("contend.trace"), first);
    assert_eq!(bench.run("ls -A").stdout, "bin\ncontend.trace\n");
}

fn no_result_takes_the_place_of_another_kind_of_file() {
    let bench = bench(&[]);
    fs::write(bench.path("notes"), "my notes").unwrap();
    bench.run("contend record -o own.trace -- true").exited(0);
    for (line, code) in [
        ("run --json notes -- true", 125),
        ("record -o notes -- true", 125),
        ("stat --csv notes -- true", 125),
        ("export --format paje -o notes own.trace", 2),
    ] {
        bench.run(&format!("contend {line}")).exited(code).said("a file of another kind");
    }
    assert_eq!(fs::read_to_string(bench.path("notes")).unwrap(), "my notes");
}

fn an_emulation_does_not_pass_for_a_clean_run() {
    let bench = bench(&[]);
    bench.run("contend cache -- true").exited(0);
    bench.run("contend report").exited(2).said("only cache emulation");
}
