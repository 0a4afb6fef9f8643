//! The page of a recording of 100 million events: its size, and how long it takes to make and to open.

use crate::{Bench, Failure, median, tracing};

const EVENTS: f64 = 100e6;
const BROWSER: &str = "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --user-data-dir=profile $([ $(id -u) = 0 ] && echo --no-sandbox)";

pub fn measure(bench: &Bench) -> Result<(), Failure> {
    if !bench.wants("html page") || bench.time("command -v chromium").is_err() {
        return Ok(());
    }
    println!(
        "\n| Page of 100 M events | Size | `report` | With `--html` | Opening its timeline |\n|---|---|---|---|---|"
    );
    bench.time(&format!("$CONTEND record -o page.trace --probe traced_leaf -- ./calls 2 {}", EVENTS / 4.0))?;
    let lines = [
        "$CONTEND report page.trace".into(),
        "$CONTEND report page.trace --html page.html".into(),
        format!("{BROWSER} --screenshot about:blank"),
        format!("{BROWSER} --screenshot \"file://$PWD/page.html#timeline\""),
    ];
    bench.time(&lines[1])?;
    let rounds = bench.rounds::<4>(bench.arguments.rounds.min(3), |index| bench.time(&lines[index]))?;
    let [plain, with_page] = [0, 1].map(|index| median(rounds.iter().map(|round| round[index])));
    let (opening, size) = (median(rounds.iter().map(|round| round[3] - round[2])), tracing::size(bench, "page.html")?);
    println!("| probed calls | {:.1} MB | {plain:.2} s | {with_page:.2} s | {opening:.2} s |", size / 1e6);
    bench.time("rm page.trace").map(drop)
}
