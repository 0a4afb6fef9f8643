//! The header, the crate and the `tracing` layer. The counts are those in `marked.c` and `marked_in_rust.rs`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use contend_lab::{Document, Workbench};
use contend_trace::{ArgumentType, Definition, Item, Label, LabelId, Mark, What};
use libtest_mimic::Trial;

use crate::events;
use crate::suite::{KERNEL_RECORDS, bench, trials};

pub fn all() -> Vec<Trial> {
    trials![
        markers_are_inert_without_the_recorder,
        arguments_keep_their_names_types_and_values,
        the_header_works_in_cpp_and_at_a_fixed_address,
        a_flood_of_markers_is_kept_whole,
        groups_and_stops_switch_markers_off,
        groups_can_start_switched_off,
        a_span_is_a_block if KERNEL_RECORDS,
        a_span_is_charged_the_loss_inside_it if KERNEL_RECORDS,
        a_stopped_recorder_costs_markers_but_not_the_run,
        rust_markers_and_tracing_are_recorded,
        instrumented_functions_are_counted,
    ]
}

/// Each mark but those of the flood as text, with how often it came; and the number of the flood's.
fn marks(bench: &Workbench) -> (BTreeMap<String, usize>, u64) {
    let (mut labels, mut all, mut flood) = (HashMap::<LabelId, Label>::new(), BTreeMap::new(), 0);
    for item in events::items(&bench.path("contend.trace")) {
        let described = |label: &LabelId, values: &[u64]| {
            let shown = labels[label].arguments.iter().zip(values).map(|((name, kind), &bits)| match kind {
                ArgumentType::Unsigned => format!(" {name}={bits}"),
                ArgumentType::Signed => format!(" {name}={}", bits as i64),
                ArgumentType::Float => format!(" {name}={}", f64::from_bits(bits)),
                ArgumentType::Bool => format!(" {name}={}", bits != 0),
                ArgumentType::Pointer => format!(" {name}={bits:#x}"),
                ArgumentType::Text => format!(" {name}={:?}", labels[&LabelId(bits as u32)].name),
            });
            labels[label].name.clone() + &shown.collect::<String>()
        };
        let text = match item {
            Item::Definition(Definition::Label(id, label)) => {
                labels.insert(id, label);
                continue;
            }
            Item::Event(event) => match event.what {
                What::Mark(Mark::Instant { label, arguments }) if labels[&label].name == "flood.event" => {
                    assert!(arguments[0] >= flood && arguments[1] == arguments[0].wrapping_neg(), "{arguments:?}");
                    flood += 1;
                    continue;
                }
                What::Mark(Mark::Instant { label, arguments }) => described(&label, &arguments),
                What::Mark(Mark::Counter { label, value }) => described(&label, &[value]),
                What::Mark(Mark::Request { label, id, step }) => format!("{} {id} {step:?}", labels[&label].name),
                _ => continue,
            },
            _ => continue,
        };
        *all.entry(text).or_default() += 1;
    }
    (all, flood)
}

type Run = (Document, BTreeMap<String, usize>, u64);

fn run(program: &str, options: &str) -> Run {
    let bench = bench(&[program]);
    let (report, (marks, flood)) = (bench.observe(&format!("contend record {options} -- ./{program}")), marks(&bench));
    (report, marks, flood)
}

static RUN: LazyLock<Run> = LazyLock::new(|| run("marked", ""));

#[track_caller]
fn has(marks: &BTreeMap<String, usize>, expected: &[&str]) {
    assert!(expected.iter().all(|mark| marks.get(*mark) == Some(&1)), "{marks:#?}");
}

fn markers_are_inert_without_the_recorder() {
    assert_eq!(bench(&["marked"]).run("./marked").exited(0).stdout, "0\n");
}

fn arguments_keep_their_names_types_and_values() {
    let typed = r#"typed large=18446744073709551615 negative=-3 0.5=0.5 text="café \u{1b}[2J""#;
    has(&RUN.1, &[typed, "more yes=true (void *)0x1234=0x1234", "bare", "depth value=42"]);
    has(&RUN.1, &["get 77 Begin", "get 77 Pause", "get 77 Resume", "get 77 End"]);
}

fn the_header_works_in_cpp_and_at_a_fixed_address() {
    for program in ["marked-cpp", "marked-fixed-address"] {
        assert_eq!(run(program, "").1, RUN.1, "{program}");
    }
}

fn a_flood_of_markers_is_kept_whole() {
    assert_eq!((RUN.2, RUN.0.count("lost_events")), (500_000, 0));
    assert_eq!(RUN.0.probed("flood.span")["calls"], 500_000);
}

fn groups_and_stops_switch_markers_off() {
    assert_eq!(RUN.0.probed("db.query")["calls"], 2);
    let rows: Vec<_> = RUN.1.keys().filter(|mark| mark.starts_with("db.row")).collect();
    assert_eq!(rows, ["db.row ++evaluations=1", "db.row ++evaluations=2"]);
}

fn groups_can_start_switched_off() {
    let (report, _, flood) = run("marked", "--groups-off 'flood, db'");
    assert_eq!((flood, &report.probed("db.query")["calls"]), (0, &1.into()));
}

fn a_span_is_a_block() {
    let nap = RUN.0.probed("nap");
    assert_eq!(
        (&nap["kind"], &nap["calls"], &nap["contexts"][0]["callers"][0]),
        (&"marker".into(), &1.into(), &"outer".into())
    );
    assert!(nap["file"].as_str().unwrap().ends_with("marked.c") && nap["line"].is_u64(), "{nap:#}");
    assert!(["total_ns", "blocked_ns", "p50_ns"].iter().all(|time| nap[time].as_u64() >= Some(19_000_000)), "{nap:#}");
}

fn a_span_is_charged_the_loss_inside_it() {
    let is_right = |report: &Document| {
        let score = |span| report.probed(span)["score"].as_f64().unwrap_or(f64::NAN);
        let names_span = |finding: &serde_json::Value| {
            finding["cause"] == "lock" && finding["evidence"].to_string().contains("shared (")
        };
        score("shared") > 0.15
            && score("alone") < score("shared") / 3.0
            && report.list("findings").iter().any(names_span)
    };
    bench(&["spans_around_a_lock"]).best_of_three("contend record -- ./spans_around_a_lock", is_right);
}

fn a_stopped_recorder_costs_markers_but_not_the_run() {
    let bench = bench(&["marked"]);
    let report = bench.observe("contend record -- sh -c './marked; kill -STOP $PPID; ./marked; kill -CONT $PPID'");
    let kept = report.probed("flood.span")["calls"].as_u64().unwrap();
    assert!((500_000..1_000_000).contains(&kept) && report.count("lost_events") >= 3 * (999_999 - kept), "{kept}");
    report.admits("markers");
}

fn rust_markers_and_tracing_are_recorded() {
    let (report, marks, _) = run("marked_in_rust", "");
    assert_eq!(marks[r#"db.row key=7 path="/index" change=-1.5 path.is_empty()=false"#], 2);
    has(&marks, &["depth value=-4", "get 7 Begin", "get 7 End", "traced 12 Begin", "traced 12 End"]);
    assert_eq!(marks.keys().filter(|mark| mark.contains(r#" message="done" rows="#)).count(), 5, "{marks:#?}");
    assert_eq!([&report.probed("db.query")["calls"], &report.probed("traced")["calls"]], [2, 5]);
}

fn instrumented_functions_are_counted() {
    let report = bench(&["instrumented"]).observe("contend record -- ./instrumented");
    assert_eq!(
        ["main", "leaf", "descend"].map(|function| report.probed(function)["calls"].as_u64()),
        [1, 3000, 11].map(Some)
    );
}
