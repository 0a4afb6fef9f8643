//! The Paje format. It must be in order of time, while a state is known only at its end, so entries are sorted first.

mod header;
mod sorter;

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use contend_analysis::query::Field;
use contend_trace::Nanos;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::canvas::{Canvas, Kind, Lane, Name, Row, Track};
use header::{LINES, Line, colour, container_type, entity_type, header, quoted, type_definition};
use sorter::{Entry, Sorter};

const BUFFER_BYTES: usize = 256 << 10;
const KINDS: [Kind; 6] = [Kind::Machine, Kind::Cpu, Kind::Process, Kind::Thread, Kind::Task, Kind::Counter];
/// The first lane is the machine's, which holds the links.
const MACHINE: u64 = 1;

pub struct Paje<W> {
    output: W,
    sorter: Sorter,
    /// By name, from 1.
    names: Vec<String>,
    /// The lanes that last as long as the file. A task's is described in its entries.
    lanes: FxHashMap<u64, Lane>,
    /// Of the tasks' lanes, by the process's lane and the name. Their number is that of the kinds of task.
    families: Vec<(u64, Name)>,
    family_numbers: FxHashMap<(u64, Name), u64>,
    arrows: u64,
}

/// What a line says besides its time and its last value.
#[derive(Clone, Copy)]
struct Head {
    line: Line,
    track: Track,
}

impl Head {
    fn pack(self) -> u64 {
        self.track.lane << 24 | (self.line as u64) << 16 | (self.track.kind as u64) << 8 | self.track.row as u64
    }

    fn unpack(word: u64) -> Head {
        let [row, kind, line, ..] = word.to_le_bytes().map(usize::from);
        Head { line: LINES[line].0, track: Track { lane: word >> 24, kind: KINDS[kind], row: Row::ALL[row] } }
    }
}

/// A task's number, and its family, share a word.
const FAMILY_SHIFT: u32 = 40;

impl<W: Write> Paje<W> {
    /// `scratch` is a folder with room for about as much as the output.
    pub fn new(output: W, scratch: &Path) -> Paje<W> {
        let (names, lanes, families, family_numbers, arrows) = Default::default();
        Paje { output, sorter: Sorter::new(scratch.into()), names, lanes, families, family_numbers, arrows }
    }

    /// At one moment, a slice ends before any other begins.
    #[inline]
    fn put(&mut self, time: Nanos, comes_first: bool, line: Line, track: Track, value: u64) {
        self.sorter.push([
            time.0.min(u64::MAX >> 1) << 1 | u64::from(!comes_first),
            Head { line, track }.pack(),
            value,
        ]);
    }
}

impl<W: Write> Canvas for Paje<W> {
    const SHOWS_DETAILS: bool = false;

    fn name(&mut self, _: Name, text: &str) {
        self.names.push(text.into());
    }

    fn lane(&mut self, lane: Lane) {
        if lane.kind != Kind::Task {
            return self.rename(lane);
        }
        let family = *self.family_numbers.entry((lane.parent, lane.name)).or_insert_with(|| {
            self.families.push((lane.parent, lane.name));
            self.families.len() as u64 - 1
        });
        let track = Track { lane: lane.lane, kind: lane.kind, row: Row::State };
        self.put(lane.since, true, Line::Create, track, family << FAMILY_SHIFT | lane.id);
    }

    fn rename(&mut self, lane: Lane) {
        self.lanes.insert(lane.lane, lane);
    }

    fn track(&mut self, _: Track) {}

    fn retire(&mut self, lane: u64, time: Nanos) {
        self.put(time, false, Line::Destroy, Track { lane, kind: Kind::Task, row: Row::State }, 0);
    }

    #[inline]
    fn begin(&mut self, track: Track, time: Nanos, name: Name) {
        self.put(time, false, Line::Push, track, name.0.into());
    }

    #[inline]
    fn end(&mut self, track: Track, time: Nanos) {
        self.put(time, false, Line::Pop, track, 0);
    }

    fn slice(&mut self, track: Track, span: Range<Nanos>, name: Name, _: &[Field<'_>]) {
        self.begin(track, span.start, name);
        self.put(span.end, span.start.0 < span.end.0.min(u64::MAX >> 1), Line::Pop, track, 0);
    }

    fn instant(&mut self, track: Track, time: Nanos, name: Name, _: &[Field<'_>]) {
        self.put(time, false, Line::Event, track, name.0.into());
    }

    fn count(&mut self, track: Track, time: Nanos, value: f64) {
        if value.is_finite() {
            self.put(time, false, Line::Variable, track, value.to_bits());
        }
    }

    fn arrow(&mut self, from: (Track, Nanos), to: (Track, Nanos), _: Name) {
        self.arrows += 1;
        // A link's type goes by what it ends in.
        self.put(from.1, false, Line::StartLink, Track { kind: to.0.kind, ..from.0 }, self.arrows);
        self.put(to.1, false, Line::EndLink, to.0, self.arrows);
    }

    #[inline]
    fn spill(&mut self) -> io::Result<()> {
        self.sorter.spill()
    }

    fn finish(mut self, end: Nanos) -> io::Result<()> {
        let mut text = Text {
            bytes: header().into(),
            names: &self.names,
            families: &self.families,
            defined: FxHashSet::default(),
        };
        let mut lanes: Vec<_> = self.lanes.into_values().collect();
        lanes.sort_unstable_by_key(|lane| lane.lane);
        lanes.iter().for_each(|lane| text.create(lane));
        self.sorter.drain(|entry| {
            text.entry(entry);
            if text.bytes.len() >= BUFFER_BYTES {
                self.output.write_all(&text.bytes)?;
                text.bytes.clear();
            }
            Ok(())
        })?;
        for lane in lanes.iter().rev() {
            let head = Head { line: Line::Destroy, track: Track { lane: lane.lane, kind: lane.kind, row: Row::State } };
            text.entry([end.0.min(u64::MAX >> 1) << 1, head.pack(), 0]);
        }
        self.output.write_all(&text.bytes).and_then(|()| self.output.flush())
    }
}

/// Spells the sorted entries. Types and values are defined just before their first use.
struct Text<'a> {
    bytes: Vec<u8>,
    names: &'a [String],
    families: &'a [(u64, Name)],
    /// Types, each with zero for itself and with the names that it has as values.
    defined: FxHashSet<([u8; 2], u32)>,
}

impl Text<'_> {
    #[inline(always)]
    fn number(&mut self, prefix: &[u8], number: u64) {
        self.bytes.extend_from_slice(prefix);
        match number {
            ..10 => self.bytes.push(b'0' + number as u8),
            _ => self.bytes.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        }
    }

    /// The line's number and the time, in seconds.
    #[inline]
    fn open(&mut self, line: Line, time: u64) {
        self.number(&[b'0' + line as u8, b' '], time / 1_000_000_000);
        let point = self.bytes.len();
        self.number(b"", 1_000_000_000 + time % 1_000_000_000);
        self.bytes[point] = b'.';
    }

    fn create(&mut self, Lane { lane, kind, parent, name, id, since, .. }: &Lane) {
        let name = &self.names[name.0 as usize - 1];
        let name = match kind {
            Kind::Machine | Kind::Counter => quoted(name),
            Kind::Task => quoted(&format!("{name} #{id}")),
            Kind::Process => quoted(&format!("{name} process {id}")),
            Kind::Cpu | Kind::Thread => quoted(&format!("{name} {id}")),
        };
        self.open(Line::Create, since.0);
        let parent = if *parent == 0 { "0".into() } else { format!("c{parent}") };
        _ = writeln!(self.bytes, " {} c{lane} {parent} {name}", container_type(*kind) as char);
    }

    #[cold]
    fn define(&mut self, Head { line, track }: Head, name: u32) {
        let alias = entity_type(line, track.kind, track.row);
        if self.defined.insert((alias, 0)) {
            self.bytes.extend_from_slice(type_definition(line, track.kind, track.row).as_bytes());
        }
        if self.defined.insert((alias, name)) {
            let (text, alias) = (quoted(&self.names[name as usize - 1]), String::from_utf8_lossy(&alias));
            _ = writeln!(self.bytes, "{} v{name} {alias} {text} {}", Line::Value as u8, colour(&text, name));
        }
    }

    #[inline]
    fn entry(&mut self, [key, head, value]: Entry) {
        let (time, head @ Head { line, track }) = (key >> 1, Head::unpack(head));
        let [container, letter] = entity_type(line, track.kind, track.row);
        match line {
            Line::Create => {
                let (parent, name) = self.families[(value >> FAMILY_SHIFT) as usize];
                let id = value % (1 << FAMILY_SHIFT);
                return self.create(&Lane {
                    lane: track.lane,
                    kind: track.kind,
                    parent,
                    name,
                    pid: 0,
                    id,
                    since: Nanos(time),
                });
            }
            Line::Destroy => {
                self.open(line, time);
                self.number(&[b' ', container, b' ', b'c'], track.lane);
                return self.bytes.push(b'\n');
            }
            Line::Pop => {}
            _ => {
                let name = if matches!(line, Line::Push | Line::Event) { value as u32 } else { 0 };
                if !self.defined.contains(&([container, letter], name)) {
                    self.define(head, name);
                }
            }
        }
        self.open(line, time);
        let is_link = matches!(line, Line::StartLink | Line::EndLink);
        self.number(&[b' ', container, letter, b' ', b'c'], if is_link { MACHINE } else { track.lane });
        match line {
            Line::Push | Line::Event => self.number(b" v", value),
            Line::Variable => _ = write!(self.bytes, " {}", f64::from_bits(value)),
            _ if is_link => {
                self.number(b" c", track.lane);
                self.number(b" wake-up ", value);
            }
            _ => {}
        }
        self.bytes.push(b'\n');
    }
}
