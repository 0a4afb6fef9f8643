//! Logs as perf, scripts and spreadsheets write them.

use contend_counters::log::{Decimal, Log, parse};
use contend_counters::{Cell, Estimator, Method};

const TABLE: &str = "time,cycles,misses\n0.5,1200,\n1,1234567,2.5\n1.5,900,\n";
const PERF: &str = "\
# started on Mon Jan  5 10:00:00 2026

     1.000000000,12.50,msec,task-clock,12500000,100.00,0.9,CPUs utilized
     1.000000000,400,,cpu/event=0x3c,umask=0/,3000,25.00,,
     1.000000000,<not counted>,,sched:sched_switch,0,0.00,,
     1.000000000,<not supported>,,cycles,0,100.00,,
     3.000000000,<not counted>,msec,task-clock,0,100.00,,
     3.000000000,<not counted>,,cpu/event=0x3c,umask=0/,0,100.00,,
     3.000000000,<not counted>,,sched:sched_switch,0,100.00,,
     3.000000000,<not supported>,,cycles,0,100.00,,
";

fn read(text: &str) -> Log {
    parse(text.as_bytes(), None).unwrap_or_else(|error| panic!("{error} in {text:?}"))
}

fn cells(log: &Log, column: usize) -> Vec<Cell> {
    (0..log.series.len()).map(|slice| log.series.columns[column].cell(slice)).collect()
}

#[test]
fn a_table_has_counts_gaps_and_times() {
    let log = read(TABLE);
    assert_eq!(log.series.durations, [0.5; 3]);
    assert_eq!(cells(&log, 0), [1200.0, 1234567.0, 900.0].map(Cell::whole));
    assert_eq!(cells(&log, 1), [Cell::GAP, Cell::whole(2.5), Cell::GAP]);
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for text in [
        &format!("\u{feff}{}", TABLE.replace('\n', "\r\n")),
        &TABLE.replace('\n', "\r"),
        &TABLE.replace(',', "\t"),
        &TABLE.replace(',', " | "),
        &format!("Run 7, on the big machine\nExported,2026\n,,\n# a comment\n{TABLE},,\n\n"),
        &format!("# {TABLE}"),
        "sep=;\ntime;cycles;misses\n0,5;1.200;<not counted>\n1;1.234.567;2,5\n1,5;900;NA\n",
        "\"time\",\"cycles\",\"misses\",\n\"0,5\",\"1 200\",\"\",\n1,\"1,234567E+06\",\"2,5\",\n\"1,5\",900,,\n",
        "time,cycles,misses\n0.5,\"1,200\",\n,,\n1,\"12,34,567\",2.50\ntime,cycles,misses\n1.5,900,\n",
        "time   cycles misses\n 0.5     1200      -\n   1  1234567    2.5\n 1.5      900    nan\n",
    ] {
        assert_eq!(read(text), read(TABLE), "{text:?}");
    }
    let utf16: Vec<_> = "\u{feff}".encode_utf16().chain(TABLE.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    assert_eq!(parse(&utf16, None).unwrap(), read(TABLE));
}

#[test]
fn remarks_dates_and_row_numbers_are_not_events() {
    let log = read(",Time,a,note\n0,2026-01-05 10:00:00,1,warm\n1,2026-01-05 10:00:01,,hot\n");
    assert_eq!((log.series.columns.len(), log.labels.len(), &log.labels[2].cells[1][..]), (1, 3, "hot"));
}

#[test]
fn a_blank_row_is_a_slice_where_nothing_is_always_counted() {
    assert_eq!(cells(&read("a\n1\n\n3\n"), 0), [Cell::whole(1.0), Cell::GAP, Cell::whole(3.0)]);
    assert_eq!(read("a,b\n1,\n,\n,2\n").series.len(), 3);
}

#[test]
fn perfs_scaling_is_undone_and_an_idle_interval_is_zero() {
    let log = read(PERF);
    assert_eq!(log.series.durations, [1.0, 2.0]);
    assert_eq!(log.series.columns[1].name, "cpu/event=0x3c,umask=0/");
    assert_eq!(cells(&log, 0), [12.5, 0.0].map(Cell::whole));
    assert_eq!(cells(&log, 1), [Cell { count: 100.0, share: 0.25 }, Cell::whole(0.0)]);
    assert_eq!(cells(&log, 2), [Cell::GAP, Cell::whole(0.0)]);
    assert_eq!(cells(&log, 3), [Cell::GAP; 2]);
}

#[test]
fn perfs_output_reads_the_same_with_any_separator_and_in_any_locale() {
    let with = |separator: &str| PERF.replace(',', separator).replace(&format!("3c{separator}"), "3c,");
    let in_german =
        |text: String| text.replace(".00", ",00").replace(",000000000", ".000000000").replace("12.50", "12,50");
    for separator in [",", ";", "\t", "|", ":", " ", "::", "@"] {
        assert_eq!(read(&with(separator)), read(PERF), "{separator:?}");
        assert_eq!(read(&in_german(with(separator))), read(PERF), "{separator:?} with decimal commas");
    }
    let split = read("1.000000000,S0-D0-C1,2,50,,cs,9,100.00,,\n1.000000000,CPU3,60,,cs,9,100.00,,\n");
    assert_eq!(
        split.series.columns.iter().map(|column| &column.name[..]).collect::<Vec<_>>(),
        ["S0-D0-C1 cs", "CPU3 cs"]
    );
    assert_eq!(cells(&split, 0), [Cell::whole(50.0)]);
}

#[test]
fn a_broken_or_ambiguous_file_gets_the_line_and_the_reason() {
    let cut = &PERF[..PERF.len() - 24];
    for (text, line, reason) in [
        ("a;b\n1;2\n1,234;5\n", 3, "--decimal"),
        ("a;b\n1,5;2\n1.5;5\n", 3, "another decimal mark"),
        ("a,b\n1,oops\n2,3\n", 2, "\"oops\" is not a number"),
        ("a,b\noops,1\n2,3\n", 2, "\"oops\" is not a number"),
        ("a,b\n1,2\n#DIV/0!,4\n", 3, "not a number"),
        ("a,b\n1,2\n3,-4\n", 3, "negative"),
        ("a,b\n1,2\n3,inf\n", 3, "not a number"),
        ("a,b\n1,2\n3,1e300\n", 3, "too large"),
        ("a,b\n1,2\n3\n", 3, "1 cells"),
        ("a,b\n1,2,3\n", 2, "3 cells"),
        ("time,a\n2,1\n1,1\n", 3, "not after"),
        ("1,2\n3,4\n", 1, "header row"),
        ("#  time  counts unit events\n  1.000123456   12.50 msec task-clock  #  0.9 CPUs utilized\n", 2, "-x"),
        (&PERF.repeat(2), 13, "backwards"),
        (cut, 10, "expected time"),
    ] {
        let message = parse(text.as_bytes(), None).unwrap_err().to_string();
        assert!(message.starts_with(&format!("line {line}:")) && message.contains(reason), "{text:?}: {message}");
    }
    let settled = parse(b"a;b\n1,234;5\n", Some(Decimal::Point)).unwrap();
    assert_eq!(cells(&settled, 0), [Cell::whole(1234.0)]);
}

#[test]
fn a_damaged_log_is_refused_or_gives_sound_estimates() {
    let (mut random, alphabet) = (fastrand::Rng::with_seed(5), b",;\t\n\r\" .#<-e0019a\xff");
    let long: String =
        (1..30).map(|row| format!("{row},{},{}\n", row % 7, if row % 2 == 0 { "5" } else { "" })).collect();
    let samples = [TABLE, PERF, &format!("time,a,b\n{long}")];
    for round in 0..6000 {
        let mut bytes = samples[round % samples.len()].as_bytes().to_vec();
        for _ in 0..random.usize(1..5) {
            let at = random.usize(..bytes.len() - 2);
            bytes.splice(at..at + random.usize(..3), [alphabet[random.usize(..alphabet.len())]]);
        }
        let Ok(log) = parse(&bytes, None) else { continue };
        let estimator = Estimator { method: Method::ALL[random.usize(..6)], training: None };
        for total in estimator.estimate(&log.series).iter().flatten().flatten().map(|estimate| estimate.total()) {
            assert!(total.value.is_finite() && total.covers(total.value), "{:?}", String::from_utf8_lossy(&bytes));
        }
    }
}
