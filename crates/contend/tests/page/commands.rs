//! The pages of the other commands, from real runs.

use libtest_mimic::Trial;

use crate::browser::{BROWSER, Browser};
use crate::recordings::{contended_lock, falsely_shared_line, save};
use crate::script::MS;
use crate::suite::{bench, trials};

const CAN_COUNT: &str = "command -v chromedriver && contend stat -e page-faults -- true";

pub fn all() -> Vec<Trial> {
    trials![
        recordings_are_compared_combined_and_broken_down if BROWSER,
        counters_tell_measured_from_estimated if CAN_COUNT,
        requests_cache_and_doctor_have_their_views if BROWSER,
    ]
}

/// Runs `line`, which writes `page.html`, and looks for `phrases` on the first tab.
#[track_caller]
fn visit(browser: &Browser, bench: &contend_lab::Workbench, line: &str, phrases: &[&str]) {
    bench.run(line).exited(0);
    browser.open(&bench.path("page.html"));
    browser.shows("main", phrases);
    browser.tour();
}

fn recordings_are_compared_combined_and_broken_down() {
    let (bench, browser) = (bench(&[]), Browser::start());
    save(contended_lock(2 * MS, "refill").items(), &bench.path("a.trace"));
    save(falsely_shared_line().items(), &bench.path("b.trace"));
    visit(
        &browser,
        &bench,
        "contend compare a.trace b.trace --html page.html",
        &["went\tLock pool.lock", "came\tFalse sharing", "Left to fix in B"],
    );
    visit(&browser, &bench, "contend report a.trace b.trace --html page.html", &["pool.lock", "totals"]);
    browser.shows("#recordings", &["a.trace", "b.trace"]);
    visit(
        &browser,
        &bench,
        "contend threads a.trace --to 500ms --html page.html",
        &["used 50% of its CPUs", "worker (2)", "250.0 ms"],
    );
    assert_eq!(browser.value("$('.timeline').dataset.to"), "500000000");
}

fn counters_tell_measured_from_estimated() {
    let (bench, browser) = (bench(&["counters/phases"]), Browser::start());
    let row = |slice: u32| {
        if slice.is_multiple_of(4) {
            format!("{},{}\n", 100 + slice, 10 + slice)
        } else {
            format!("{},\n", 100 + slice)
        }
    };
    std::fs::write(bench.path("log.csv"), "cycles,<b>misses\n".to_owned() + &(0..40).map(row).collect::<String>())
        .unwrap();
    visit(
        &browser,
        &bench,
        "contend estimate log.csv --html page.html",
        &["<b>misses", "25%", "interval", "estimated"],
    );
    let marks = |fill| browser.count(&format!(".side:nth-child(2) circle[fill='{fill}']"));
    assert_eq!((marks("var(--blue)"), marks("none"), browser.count("polygon")), (10, 30, 1));
    let line = "contend stat --slots 1 -e page-faults,context-switches --html page.html -- ./phases 0.3";
    visit(&browser, &bench, line, &["page-faults", "Over time", "per second"]);
}

fn requests_cache_and_doctor_have_their_views() {
    let (bench, browser) = (bench(&["requests/noisy_server"]), Browser::start());
    visit(
        &browser,
        &bench,
        "contend requests --of handle --html page.html -- ./noisy_server sleep 600",
        &["handle", "Slow against typical", "sleep"],
    );
    assert!(browser.count("#latency circle") > 50 && browser.count(".story") > 0);
    std::fs::write(bench.path("walk.c"), WALK).unwrap();
    bench.run("cc -O1 -g walk.c -o walk").exited(0);
    let line = "contend cache --l1 4K:2:64 --l2 8K:4:64 --l3 32K:4:64 --html page.html -- ./walk";
    visit(&browser, &bench, line, &["Misses by class", "grid[row][column]++"]);
    browser.shows("#evictions .matrix", &["main"]);
    assert!(browser.count("#source .listing .bar") > 0);
    visit(
        &browser,
        &bench,
        "env XDG_CACHE_HOME=$PWD contend doctor --html page.html",
        &["kernel records", "R²", "trial"],
    );
}

const WALK: &str = "volatile int grid[256][256];
int main(void) {
    for (int column = 0; column < 256; column++)
        for (int row = 0; row < 256; row++)
            grid[row][column]++;
}
";
