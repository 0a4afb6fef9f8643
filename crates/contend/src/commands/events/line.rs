//! One event, as text and as JSON.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use contend_analysis::query::{Fields, Names, Record, Seen};
use contend_analysis::timeline::kernel_id;
use contend_analysis::{Place, duration};
use contend_trace::{Nanos, Tid};
use serde::Serialize;

use crate::terminal::paragraph;
use crate::text::printable;

pub const HEADING: &str = "#    seconds cpu  thread  task  event";
const USUAL_LENGTH: usize = 128;

#[derive(Serialize)]
pub struct Line<'a> {
    time_ns: u64,
    cpu: Option<u32>,
    pid: Option<u32>,
    tid: Option<u32>,
    task: Option<u64>,
    kind: Cow<'static, str>,
    name: Option<&'a str>,
    duration_ns: Option<u64>,
    #[serde(flatten)]
    place: Option<&'a Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<&'a [String]>,
    fields: Fields<'a>,
}

fn or_dash(number: &Option<impl Display>) -> &dyn Display {
    number.as_ref().map_or(&"-", |number| number)
}

impl<'a> Line<'a> {
    pub fn new(time: Nanos, tid: Option<Tid>, seen: Seen, record: Record<'a>, names: &'a Names<'a>) -> Line<'a> {
        let stack = record.stack.and_then(|stack| names.stack(stack));
        Line {
            time_ns: time.0,
            cpu: seen.cpu.map(|cpu| cpu.0),
            pid: seen.pid.map(|pid| pid.0),
            tid: tid.map(kernel_id).filter(|tid| *tid != 0),
            task: seen.task.map(|task| task.0),
            kind: record.kind,
            name: record.name,
            duration_ns: record.length.map(|length| length.0),
            place: stack.map(|stack| &stack.place),
            stack: stack.map(|stack| &stack.functions[..]),
            fields: record.fields,
        }
    }

    pub fn print(&self, output: &mut dyn Write, wraps: bool, stacks: bool) -> io::Result<()> {
        let (seconds, nanoseconds) = (self.time_ns / 1_000_000_000, self.time_ns % 1_000_000_000);
        let [cpu, tid, task] = [or_dash(&self.cpu), or_dash(&self.tid), or_dash(&self.task)];
        let [mut lead, mut text] = [(); 2].map(|()| String::with_capacity(USUAL_LENGTH));
        _ = write!(lead, "{seconds:2}.{nanoseconds:09} {cpu:>3} {tid:>7} {task:>5}  ");
        text.push_str(&self.kind);
        self.name.iter().for_each(|name| _ = write!(text, " {name}"));
        self.duration_ns.iter().for_each(|length| _ = write!(text, " ({})", duration(*length as f64)));
        self.fields.0.iter().for_each(|(name, value)| _ = write!(text, " {name}={value}"));
        self.place.iter().filter(|place| place.function.is_some()).for_each(|place| _ = write!(text, " in {place}"));
        let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        match wraps {
            true => output.write_all(paragraph(&lead, &text).as_bytes())?,
            false => writeln!(output, "{lead}{}", if is_plain { text } else { printable(&text) })?,
        }
        let mut frames = self.stack.filter(|_| stacks).into_iter().flatten();
        frames.try_for_each(|function| writeln!(output, "{:16}{}", "", printable(function)))
    }
}
