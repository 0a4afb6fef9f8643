//! What a timeline format must be able to draw: lanes in a tree, each with a few rows of nested slices.

use std::io;
use std::ops::Range;

use contend_analysis::query::Field;
use contend_trace::Nanos;

/// A text that the canvas has been given. They count up from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Machine,
    Cpu,
    Process,
    Thread,
    Task,
    Counter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Row {
    /// For a CPU, the thread on it; for a counter, its value.
    State,
    /// Probed calls, spans and instant markers.
    Calls,
    /// The task that a thread runs.
    Tasks,
    /// Hooked calls.
    Waits,
    /// System calls, page faults and interrupts.
    Kernel,
    Events,
}

impl Row {
    pub const ALL: [Row; 6] = [Row::State, Row::Calls, Row::Tasks, Row::Waits, Row::Kernel, Row::Events];

    pub fn name(self) -> &'static str {
        ["state", "calls", "tasks", "waits", "kernel", "events"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Track {
    /// Lanes count up from 1.
    pub lane: u64,
    pub kind: Kind,
    pub row: Row,
}

#[derive(Clone, Copy)]
pub struct Lane {
    pub lane: u64,
    pub kind: Kind,
    /// Zero for the machine. A CPU or a process is in the machine, and the rest are in a process.
    pub parent: u64,
    pub name: Name,
    pub pid: u32,
    /// The CPU's, process's, thread's or task's number.
    pub id: u64,
    /// Nothing on it is earlier.
    pub since: Nanos,
}

/// Things come in any order of time, except that the beginnings and ends on one track are in order.
pub trait Canvas {
    /// Otherwise it need not be given any.
    const SHOWS_DETAILS: bool;

    fn name(&mut self, name: Name, text: &str);

    fn lane(&mut self, lane: Lane);

    /// Gives a thread or a process the name that it had in the end.
    fn rename(&mut self, lane: Lane);

    /// Before a track's first use.
    fn track(&mut self, track: Track);

    /// Nothing more is drawn on a task's lane.
    fn retire(&mut self, lane: u64, time: Nanos);

    fn begin(&mut self, track: Track, time: Nanos, name: Name);

    fn end(&mut self, track: Track, time: Nanos);

    fn slice(&mut self, track: Track, span: Range<Nanos>, name: Name, details: &[Field<'_>]);

    fn instant(&mut self, track: Track, time: Nanos, name: Name, details: &[Field<'_>]);

    fn count(&mut self, track: Track, time: Nanos, value: f64);

    /// From a thread, to a thread or a task.
    fn arrow(&mut self, from: (Track, Nanos), to: (Track, Nanos), name: Name);

    /// Writes out what has piled up, if that is much.
    fn spill(&mut self) -> io::Result<()>;

    fn finish(self, end: Nanos) -> io::Result<()>;
}
