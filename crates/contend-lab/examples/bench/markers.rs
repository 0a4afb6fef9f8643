//! The costs of markers, beside FxT's, and of following tokio's polls.

use crate::tracing::{heading, row, size};
use crate::{Bench, Failure};

const PASSES: f64 = 20e6;
const INERT_PASSES: f64 = 1e9;
const POLLS: f64 = 5e6;

pub fn measure(bench: &Bench) -> Result<(), Failure> {
    if !["marker with two integers", "span", "inert marker", "tokio poll"].iter().any(|name| bench.wants(name)) {
        return Ok(());
    }
    heading("Peer");
    // The time of the second and third lines beyond the first's, for each pass.
    let added = |lines: [String; 3], passes: f64| {
        let time = |index: usize| bench.time("rm -f contend.trace* fxt.trace").and_then(|_| bench.time(&lines[index]));
        let rounds = bench.rounds(bench.arguments.rounds, time)?.into_iter();
        Ok::<Vec<_>, Failure>(
            rounds.map(|[bare, own, peer]| [own - bare, peer - bare].map(|time| time / passes * 1e9)).collect(),
        )
    };
    for threads in [1, 2] {
        let ours = |passes: f64, kind: &str| format!("./markers {threads} {passes} {kind}");
        let fxt = |passes: f64, kind: &str| format!("./markers-fxt {threads} {passes} {kind}");
        let recorded = |line: &str| format!("$CONTEND record -- {line}");
        if bench.wants("marker with two integers") {
            let lines = [ours(PASSES, "nothing"), recorded(&ours(PASSES, "event")), fxt(PASSES, "event")];
            row(
                &format!("marker with two integers, {threads} thread(s), against FxT"),
                "ns",
                &added(lines.clone(), PASSES)?,
            );
            bench.time(&lines[1]).and(bench.time(&lines[2]))?;
            let sizes = [size(bench, "contend.trace")?, size(bench, "fxt.trace")?];
            row(
                &format!("on disk per marker, {threads} thread(s), against FxT"),
                "B",
                &[sizes.map(|size| size / PASSES / f64::from(threads))],
            );
        }
        if bench.wants("span") {
            let lines = [ours(PASSES, "nothing"), recorded(&ours(PASSES, "span")), ours(PASSES, "clocks")];
            row(&format!("span, {threads} thread(s), against two clock reads"), "ns", &added(lines, PASSES)?);
        }
        if bench.wants("inert marker") {
            let lines = [ours(0.0, "nothing"), ours(INERT_PASSES, "event"), fxt(INERT_PASSES, "off")];
            row(
                &format!("inert marker with its loop, {threads} thread(s), against FxT"),
                "ns",
                &added(lines, INERT_PASSES)?,
            );
        }
        if bench.wants("tokio poll") {
            let bare = format!("./tokio_polls {threads} {POLLS}");
            let lines = [bare.clone(), recorded(&bare), format!("{bare}; {}", ours(POLLS, "clocks"))];
            row(&format!("tokio poll, {threads} thread(s), against two clock reads"), "ns", &added(lines, POLLS)?);
        }
    }
    bench.time("rm -f contend.trace* fxt.trace").map(drop)
}
