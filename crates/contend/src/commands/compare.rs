//! `compare`.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use contend_analysis::{Change, Comparison, Difference, Report, Timing, compare as compare_reports, duration};
use contend_record::{DEFAULT_BUDGET, Options, Target};

use super::report::gate;
use crate::arguments::Compare;
use crate::ending::Ending;
use crate::failure::Failure;
use crate::json::Json;
use crate::terminal::{self, paragraph};
use crate::text::{factor, percent};
use crate::{html, recording};

pub fn compare(arguments: Compare) -> Result<Ending, Failure> {
    let sides = [arguments.a.as_os_str(), arguments.b.as_os_str()];
    let json = Json::new(arguments.json.as_deref(), &sides.map(Path::new))?;
    arguments.page.html.check(sides.into_iter().chain(arguments.json.as_deref().map(Path::as_os_str)))?;
    let is_illustrated = arguments.page.html.is_wanted();
    let ([before, after], timing) = if arguments.commands {
        json.refuse_standard_output()?;
        run_in_turn(sides, arguments.runs, is_illustrated)?
    } else {
        let reports =
            [recording::analyse(sides[0].as_ref(), false)?, recording::analyse(sides[1].as_ref(), is_illustrated)?];
        let [before, after] = [0, 1].map(|side| reports[side].recording.wall_ns as f64);
        (reports, Timing::of(&[(before, after)]))
    };
    let comparison = compare_reports(&before, &after, timing);
    if !json.takes_standard_output() {
        (if arguments.commands { terminal::to_stderr } else { terminal::to_stdout })(&describe(&comparison));
    }
    json.write(&comparison)?;
    arguments.page.write(&after.sources, |sources| html::compare::page(&comparison, &after, sources))?;
    if let Some(limit) = arguments.fail_slower.filter(|limit| comparison.timing.is_slower_by(*limit)) {
        terminal::to_stderr(&format!("contend: B is slower than A by more than {}\n", percent(limit)));
        return Ok(Ending::Code(1));
    }
    Ok(Ending::Code(gate(&after, arguments.fail_above)))
}

/// The timed runs are unobserved. The two recorded runs come first, and so are the warm-up.
fn run_in_turn(lines: [&OsStr; 2], runs: u32, is_illustrated: bool) -> Result<([Report; 2], Timing), Failure> {
    let check = |line: &OsStr, status: std::process::ExitStatus| match status.success() {
        true => Ok(()),
        false => Err(Failure::Command { line: line.to_owned(), status }),
    };
    let folder = tempfile::tempdir().map_err(|cause| Failure::Write { path: std::env::temp_dir(), cause })?;
    let observe = |line: &OsStr| {
        let target = Target::Command { program: "sh".into(), arguments: vec!["-c".into(), line.into()] };
        let options = Options {
            target,
            output: folder.path().join("trace"),
            budget: DEFAULT_BUDGET,
            probes: Vec::new(),
            solo: true,
            duration: None,
            marks: Default::default(),
            sampling: Default::default(),
            counting: Default::default(),
            retention: Default::default(),
            tracepoints: contend_record::tracepoints::Options::Off,
        };
        check(line, contend_record::record(&options)?.status.unwrap_or_default())?;
        recording::analyse(&options.output, is_illustrated)
    };
    let reports = [observe(lines[0])?, observe(lines[1])?];
    drop(folder);
    let time = |line: &OsStr| {
        let start = Instant::now();
        check(
            line,
            Command::new("sh")
                .arg("-c")
                .arg(line)
                .status()
                .map_err(|cause| contend_record::Error::CannotRun { program: "sh".into(), cause })?,
        )?;
        Ok::<_, Failure>(start.elapsed().as_nanos() as f64)
    };
    // Whichever goes second may find the caches warmer, so they take turns at it.
    let pair = |run: u32| {
        Ok(if run.is_multiple_of(2) {
            (time(lines[0])?, time(lines[1])?)
        } else {
            time(lines[1]).and_then(|after| Ok((time(lines[0])?, after)))?
        })
    };
    Ok((reports, Timing::of(&(0..runs).map(pair).collect::<Result<Vec<_>, Failure>>()?)))
}

pub fn verdict(timing: &Timing) -> String {
    let (word, turn): (_, fn(f64) -> f64) =
        if timing.speedup >= 1.0 { ("faster", |speedup| speedup) } else { ("slower", f64::recip) };
    let basis = match timing.speedup_low.zip(timing.speedup_high).map(|(low, high)| (turn(low), turn(high))) {
        Some((a, b)) => format!("({}-{}, from {} runs each)", factor(a.min(b)), factor(a.max(b)), timing.runs),
        None => "(one run each; --commands repeats them, and gives an interval)".into(),
    };
    let verdict = if timing.within_noise { "The difference is within noise: B was" } else { "B is" };
    format!("{verdict} {}x {word} {basis}.", factor(turn(timing.speedup)))
}

pub fn change_name(change: Change) -> &'static str {
    match change {
        Change::Went => "went",
        Change::Came => "came",
        Change::Shrank => "shrank",
        Change::Grew => "grew",
        Change::WithinNoise => "same",
    }
}

fn describe(Comparison { timing, findings, missing, .. }: &Comparison) -> String {
    let (before, after) = (duration(timing.before_ns as f64), duration(timing.after_ns as f64));
    let mut text = paragraph("", &format!("A: {before}. B: {after}. {}", verdict(timing))) + "\n";
    for Difference { change, before, after } in findings {
        let label = change_name(*change);
        let [old, new] =
            [before, after].map(|side| side.as_ref().map_or("none".into(), |finding| format!("{:.2}", finding.score)));
        let note = if *change == Change::WithinNoise { ", within noise" } else { "" };
        let Some(finding) = after.as_ref().or(before.as_ref()) else { continue };
        text += &paragraph(
            &format!("{label:<8}"),
            &format!(
                "{}, in {}: score {old} -> {new}{note}",
                crate::findings::title(finding),
                crate::findings::place(&finding.place)
            ),
        );
    }
    if findings.is_empty() {
        text += "Neither has interference worth fixing.\n";
    }
    text.extend(
        missing
            .iter()
            .filter(|line| !line.contains(contend_trace::missing::SOURCE_LINES))
            .map(|line| paragraph("Missing in ", line)),
    );
    text
}
