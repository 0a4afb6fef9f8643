//! The page of `report`, clicked and typed at.

use contend_lab::Workbench;
use contend_trace::{Definition, What};
use libtest_mimic::Trial;

use crate::browser::{BROWSER, Browser, DOWN, ENTER, RIGHT};
use crate::recordings::{LONGEST_WAIT, contended_lock, falsely_shared_line, save};
use crate::script::{MS, Script};
use crate::suite::{bench, trials};

const CANVAS: &str = ".extent canvas";
const MOST_BYTES: u64 = 10_000_000;

pub fn all() -> Vec<Trial> {
    trials![
        a_finding_leads_to_its_worst_moment_and_the_timeline_zooms if BROWSER,
        the_keyboard_reaches_everything if BROWSER,
        a_shared_line_shows_each_threads_field if BROWSER,
        names_stay_text if BROWSER,
        a_busy_recording_is_summarised_and_keeps_its_outlier if BROWSER,
    ]
}

fn opened(script: Script) -> (Browser, Workbench) {
    let (bench, browser) = (bench(&[]), Browser::start());
    save(script.items(), &bench.path("contend.trace"));
    bench.run("contend report --html page.html").exited(0).said("Open page.html");
    browser.open(&bench.path("page.html"));
    (browser, bench)
}

/// The part of the timeline that is in view, in milliseconds.
fn view(browser: &Browser) -> (f64, f64) {
    serde_json::from_value(browser.value("['from', 'to'].map((end) => $('.timeline').dataset[end] / 1e6)")).unwrap()
}

fn length(browser: &Browser) -> f64 {
    let (from, to) = view(browser);
    to - from
}

fn assert_at_longest_wait(browser: &Browser) {
    let ((from, to), [start, end]) =
        (view(browser), [LONGEST_WAIT.start, LONGEST_WAIT.end].map(|time| (time / MS) as f64));
    assert!(from < start && end < to && to - from < 20.0, "{from} to {to}");
    browser.shows(
        ".selection",
        &["Waits for lock pool.lock", "4.00 ms, from 600.00 ms", "take (app.c:7)", "handed over by worker"],
    );
}

fn a_finding_leads_to_its_worst_moment_and_the_timeline_zooms() {
    let (browser, _bench) = opened(contended_lock(2 * MS, "refill"));
    browser.shows(
        "main",
        &["50% of the threads' working time", "pool.lock", "2.0× faster", "waits in", "take", "held by", "refill"],
    );
    browser.click("#finding-1 a.button");
    assert_at_longest_wait(&browser);
    let picture = || browser.value(&format!("$('{CANVAS}').toDataURL()"));
    let with_arrows = picture();
    browser.click(".timeline [type=checkbox]");
    let in_light = picture();
    assert!(with_arrows != in_light, "no arrow was drawn");
    browser.click("#theme");
    assert!(picture() != in_light, "the timeline ignores the theme");

    browser.click("[data-act=all]");
    assert_eq!(view(&browser), (0.0, 1000.0));
    let top = browser.value(&format!("Math.round($('{CANVAS}').getBoundingClientRect().top)")).as_i64().unwrap();
    browser.wheel((800, top + 200), -300);
    let (zoomed, start) = (length(&browser), view(&browser).0);
    assert!(zoomed < 600.0 && start > 0.0, "{zoomed} from {start}");
    browser.drag((800, top + 200), (700, top + 200));
    assert!(view(&browser).0 > start && (length(&browser) - zoomed).abs() < 1e-3);
    browser.drag((600, top + 10), (620, top + 10));
    assert!(length(&browser) < zoomed / 40.0);
    browser.drag((800, top + 200), (800, top + 200));
    browser.shows(".selection", &["Waits for the end of a thread", "thread (1): 1.00 s"]);

    browser.click("nav a[href='#waiting']");
    browser
        .shows("#waiting table", &["worker (2)\tlock pool.lock\tworker (3)", "worker (3)\tlock pool.lock\tworker (2)"]);
    browser.click("nav a[href='#flames']");
    browser.click("#flames .panel:nth-child(1) [data-name=take] rect");
    browser.shows("#flames .panel:nth-child(1) output", &["take: 1.00 s, 100%"]);
    browser.click("#flames .panel:nth-child(2) input");
    browser.press("refill");
    browser.shows("#flames .panel:nth-child(2) output", &["1.00 s in matches"]);
    browser.click("nav a[href='#threads']");
    for (order, first) in [("ascending", "thread (1)"), ("descending", "worker (3)")] {
        browser.click("#threads th button");
        browser.shows("#threads tbody td", &[first]);
        assert_eq!(browser.count(&format!("[aria-sort={order}]")), 1);
    }
    browser.tour();
}

fn the_keyboard_reaches_everything() {
    let (browser, _bench) = opened(contended_lock(2 * MS, "refill"));
    browser.press(&format!("\t\t{ENTER}"));
    assert_eq!(view(&browser), (0.0, 1000.0));
    browser.press(&format!("++{RIGHT}"));
    assert_eq!(view(&browser), (425.0, 675.0));
    browser.press("1");
    assert_at_longest_wait(&browser);
    browser.press("]");
    browser.shows(".selection", &["Running", "2.00 ms, from 604.00 ms"]);
    browser.press("n");
    browser.shows(".moments", &["worst wait 2 of 5"]);
    browser.press("0");
    assert_eq!(view(&browser), (0.0, 1000.0));
    browser.click("nav a[href='#flames']");
    browser.click("#flames .reset");
    browser.press(&format!("\t{DOWN}{DOWN}{ENTER}"));
    browser.shows("#flames output", &["serve: 1.00 s"]);
    assert_eq!(browser.count("#flames .outer"), 2);
    browser.tour();
}

fn a_shared_line_shows_each_threads_field() {
    let (browser, _bench) = opened(falsely_shared_line());
    browser.shows(".card", &["False sharing", "totals.hits"]);
    browser.shows(".cache-line", &["worker (2) writes\nhits", "worker (3) writes\nmisses"]);
    let columns = browser.value("[...document.querySelectorAll('.field')].map((field) => [field.style.gridColumnStart - 2, field.style.gridColumnEnd - 2])");
    assert_eq!(columns, serde_json::json!([[8, 16], [16, 24]]));
    browser.tour();
}

fn names_stay_text() {
    const NAME: &str = r#"</script><!--<img src=x onerror="alert(1)">'; &amp; 12"#;
    let mut script = contended_lock(2 * MS, NAME);
    script.define(Definition::Program(NAME.into()));
    script.define(Definition::Missing(NAME.into()));
    script.global(crate::recordings::LOCK, NAME);
    script.event(1, 2, What::Name(format!("{NAME}\u{202e}")));
    let (browser, _bench) = opened(script);
    [".subject", ".card h2", ".side:nth-child(2)", ".note"].iter().for_each(|place| browser.shows(place, &[NAME]));
    browser.click("#finding-1 a.button");
    browser.shows(".selection", &[NAME]);
    assert_eq!(
        browser.value(
            "[...document.querySelectorAll('.flame .own')].some((frame) => frame.dataset.name.endsWith('&amp; 12'))"
        ),
        true
    );
    assert_eq!((browser.count("img"), browser.count("script")), (0, 2));
    assert_eq!(browser.value("document.documentElement.outerHTML.includes('\\u202e')"), false);
    browser.tour();
}

fn a_busy_recording_is_summarised_and_keeps_its_outlier() {
    let (browser, bench) = opened(contended_lock(5, "refill"));
    assert!(bench.path("page.html").metadata().unwrap().len() < MOST_BYTES);
    browser.click("#finding-1 a.button");
    assert_at_longest_wait(&browser);
    browser.shows(".inspector", &["are summarised", "of 199k waits"]);
    browser.tour();
}
