//! The streams and the terminal belong to the program, and nothing that it names can take them over.

use crate::suite::{bench, trials};
use libtest_mimic::Trial;

const PSEUDO_TERMINAL: &str = "script -qec 'bash -c true' /dev/null";

pub fn all() -> Vec<Trial> {
    trials![
        standard_input_and_output_stay_the_programs,
        a_closed_pipe_is_no_failure if "command -v mkfifo",
        control_characters_in_names_never_reach_the_terminal if PSEUDO_TERMINAL,
        a_prompt_survives_suspending_and_resuming if PSEUDO_TERMINAL,
    ]
}

fn standard_input_and_output_stay_the_programs() {
    let bench = bench(&[]);
    let mut job = bench.start("contend run -- cat");
    job.send("one\ntwo");
    assert_eq!(job.finish().exited(0).said("contend.trace").stdout, "one\ntwo");
}

fn a_closed_pipe_is_no_failure() {
    let bench = bench(&[]);
    bench.run("mkfifo pipe").exited(0);
    // Descriptor 3 reads only until 4 is open for writing.
    let closed = "3<>pipe 4>pipe 3<&-";
    bench.run(&format!("contend run -- true {closed} 2>&4")).exited(0);
    for command in ["report", "report --json -", "doctor"] {
        assert_eq!(bench.run(&format!("contend {command} {closed} >&4")).exited(0).stderr, "");
    }
}

/// Under a terminal, because escapes are stripped from a pipe anyway. Threads take their name from the program's file.
fn control_characters_in_names_never_reach_the_terminal() {
    let bench = bench(&["pair"]);
    let rename = "--redefine-sym 'take_turn=take\x1b[2J\x07\u{9b}turn'";
    bench.run(&format!("objcopy --strip-debug {rename} pair 'odd\x1b]0;x\x07\x08'")).exited(0);
    let line = "script -qec 'contend run --details --probe take* -- ./odd* lock 200' /dev/null";
    let screen = bench.start(line).wait().exited(0).stdout;
    assert!(screen.contains("[2J") && screen.contains("]0;x"), "the names are not shown: {screen:?}");
    let unstyled = screen.replace("\x1b[1m", "").replace("\x1b[0m", "").replace("\r\n", "");
    assert!(!unstyled.contains(char::is_control), "{screen:?}");
}

fn a_prompt_survives_suspending_and_resuming() {
    let bench = bench(&[]);
    std::fs::write(bench.path("ask"), "echo 'Name?'; read name; echo \"Hello, $name\"; exit 7").unwrap();
    let mut terminal = bench.start("script -qec 'bash --norc --noediting +o history -i' /dev/null");
    terminal.send("contend run -- sh ask\n");
    terminal.expect("Name?");
    terminal.send("\x1a");
    terminal.expect("Stopped");
    // The quotes keep the terminal's echo from matching.
    terminal.send("echo resum''ing; fg; exit\n");
    terminal.expect("resuming");
    terminal.send("Ada\n");
    assert_eq!(terminal.expect("Hello,"), "Ada");
    assert!(terminal.wait().exited(7).stdout.contains("contend.trace"));
    assert_eq!(bench.report("contend.trace").count("lost_events"), 0);
}
