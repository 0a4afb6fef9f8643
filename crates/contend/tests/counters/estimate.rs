//! Filling and judging logs.

use contend_lab::{Document, Workbench};
use libtest_mimic::Trial;

use crate::suite::{bench, trials};

const PERF: &str = "perf stat -e page-faults true";

pub fn all() -> Vec<Trial> {
    trials![
        a_table_comes_back_with_its_gaps_filled,
        a_bad_file_gets_its_line_and_no_input_is_overwritten,
        the_evaluation_ranks_all_six_methods,
        perfs_own_log_is_read if PERF,
    ]
}

fn with_log(text: &str) -> Workbench {
    let bench = bench(&[]);
    std::fs::write(bench.path("log.csv"), text).unwrap();
    bench
}

fn a_table_comes_back_with_its_gaps_filled() {
    let bench = with_log("\u{feff}Run 3\r\ncycles;Time;=a,b;none\r\n100;0,5;10;\r\n300;1,0;;\r\n200;1,5;20;\r\n");
    let filled = bench.run("contend estimate --method trapezoid log.csv").exited(0).said("never counted");
    assert_eq!(filled.stdout, "cycles,Time,\"'=a,b\",none\n100,0.5,10,\n300,1,15,\n200,1.5,20,\n");
    let bounded = bench.run("contend estimate --bounds - < log.csv").exited(0).stdout;
    assert!(bounded.contains("\n100,0.5,10,,10,10,,\n300,1,30,,"), "the gap is in proportion to its cycles: {bounded}");
    let document = Document::parse(&bench.run("contend estimate --json - log.csv").exited(0).stdout);
    let events = document.list("events");
    assert!(
        events[1]["count"] == 60 && events[1]["slices"][1]["measured_share"] == 0.0 && events[2]["count"].is_null()
    );
}

fn a_bad_file_gets_its_line_and_no_input_is_overwritten() {
    let text = "a;b\n1;\n;2,500\n";
    let bench = with_log(text);
    bench.run("contend estimate log.csv").exited(2).said("line 3").said("--decimal");
    assert!(bench.run("contend estimate --decimal comma log.csv").exited(0).stdout.ends_with("1,2.5\n"));
    bench.run("contend estimate --decimal comma --method pme log.csv").exited(2).said("--train");
    bench.run("contend estimate --decimal comma --evaluate log.csv").exited(2).said("fully counted");
    bench.run("contend estimate --json ./log.csv log.csv").exited(2).said("would overwrite");
    bench.run("contend estimate absent.csv").exited(2).said("absent.csv");
    assert_eq!(std::fs::read_to_string(bench.path("log.csv")).unwrap(), text);
}

fn the_evaluation_ranks_all_six_methods() {
    let mut random = fastrand::Rng::with_seed(2);
    let row = |work: u64| format!("1000,{work},{},{},{}\n", 3 * work, 2000 - work, work * work);
    let rows: String = (0..900).map(|_| row(random.u64(100..1900))).collect();
    let bench = with_log(&format!("cycles,instructions,a,b,c\n{rows}"));
    let line = "contend estimate --evaluate --train log.csv --json out.json log.csv";
    assert!(bench.run(line).exited(0).stdout.lines().all(|line| line.len() <= 80));
    let document = Document::parse(&std::fs::read_to_string(bench.path("out.json")).unwrap());
    let errors: Vec<_> =
        document.list("methods").iter().map(|method| method["interval"]["error"].as_f64().unwrap()).collect();
    assert!(errors.len() == 6 && errors[..5].iter().all(|&error| errors[5] < error / 5.0), "{errors:?}");
}

fn perfs_own_log_is_read() {
    let bench = bench(&["counters/phases"]);
    let output =
        bench.run("perf stat -I 20 -x ';' -o log.csv -e task-clock,page-faults -- ./phases 0.1").exited(0).stdout;
    let made: f64 = output.split_whitespace().nth(3).unwrap().parse().unwrap();
    let document = Document::parse(&bench.run("contend estimate --json - log.csv").exited(0).stdout);
    assert!(
        (0.0..500.0).contains(&(document.list("events")[1]["count"].as_f64().unwrap() - made)),
        "{made} {document:#?}"
    );
}
