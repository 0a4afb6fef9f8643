//! The flight recorder: the latest events in memory of bounded size, and snapshots of them.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use contend_trace::{Definition, Event, Nanos, Writer};

use super::Window;
use super::excerpt::{Excerpt, Reel};
use super::glossary::Glossary;
use super::standing::Standing;
use crate::output;

/// A snapshot is taken a little after it is asked for, and still begins a whole window before the request.
const SLACK: Nanos = Nanos::millis(500);

pub struct FlightRecorder {
    window: Window,
    /// Snapshots are named after this.
    path: PathBuf,
    glossary: Glossary,
    standing: Standing,
    reels: VecDeque<Arc<Reel>>,
    bytes: usize,
    /// Nothing before this is whole any more.
    forgotten: Nanos,
    open: Writer<Vec<u8>>,
    /// The earliest and the latest of the events in `open`.
    span: Option<(Nanos, Nanos)>,
    watermark: Nanos,
    /// Requests that come while one waits are served by the same snapshot.
    asked: Option<Nanos>,
    snapshots: u32,
    saving: Option<JoinHandle<()>>,
}

fn blank() -> Writer<Vec<u8>> {
    Writer::new(Vec::new()).expect("memory can be written")
}

impl FlightRecorder {
    pub fn new(window: Window, path: &Path) -> FlightRecorder {
        FlightRecorder {
            window,
            path: path.to_owned(),
            glossary: Glossary::default(),
            standing: Standing::default(),
            reels: VecDeque::new(),
            bytes: 0,
            forgotten: Nanos::ZERO,
            open: blank(),
            span: None,
            watermark: Nanos::ZERO,
            asked: None,
            snapshots: 0,
            saving: None,
        }
    }

    pub fn define(&mut self, definition: Definition) {
        self.glossary.add(definition);
    }

    pub fn event(&mut self, event: &Event) {
        self.open.event(event);
        // A batch is stamped with one of its steps, and the others may go back as far as the watermark.
        let (earliest, latest) = self.span.unwrap_or((self.watermark, event.time));
        self.span = Some((earliest.min(event.time), latest.max(event.time)));
        if self.open.has_written_a_chunk() {
            self.flush();
        }
    }

    pub fn advance(&mut self, watermark: Nanos) {
        self.watermark = watermark;
    }

    fn length(&self) -> Nanos {
        Nanos(self.window.length.as_nanos() as u64)
    }

    fn close_reel(&mut self) -> Option<Arc<Reel>> {
        let (earliest, latest) = self.span.take()?;
        let mut bytes = std::mem::replace(&mut self.open, blank()).finish().ok()?;
        bytes.shrink_to_fit();
        Some(Arc::new(Reel { bytes, earliest, latest, watermark: self.watermark }))
    }

    /// Closes the open reel, and forgets those that are too old or too many.
    pub fn flush(&mut self) {
        if let Some(reel) = self.close_reel() {
            self.bytes += reel.bytes.len();
            self.reels.push_back(reel);
        }
        let horizon = self.asked.unwrap_or(self.watermark).min(self.watermark) - self.length() - SLACK;
        while let Some(reel) =
            self.reels.pop_front_if(|reel| reel.latest < horizon || self.bytes > self.window.most_bytes)
        {
            self.bytes -= reel.bytes.len();
            self.forgotten = self.forgotten.max(reel.latest + Nanos(1));
            reel.events(false).for_each(|event| self.standing.note(event));
        }
    }

    pub fn ask(&mut self, time: Nanos) {
        match self.snapshots.cmp(&self.window.most_snapshots) {
            std::cmp::Ordering::Less => _ = self.asked.get_or_insert(time),
            std::cmp::Ordering::Equal => {
                self.snapshots += 1;
                self.define(Definition::Missing(format!(
                    "Snapshots after the first {}: that is the limit. Raise --snapshots.",
                    self.window.most_snapshots
                )));
            }
            std::cmp::Ordering::Greater => {}
        }
    }

    /// Whether a snapshot was asked for, every event up to then is in, and the last one is on its disk.
    pub fn is_snapshot_due(&self) -> bool {
        self.asked.is_some_and(|asked| asked <= self.watermark)
            && self.saving.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Events given since the last flush go into this snapshot alone. Another thread does the writing.
    pub fn snapshot(&mut self) {
        let Some(asked) = self.asked.take() else { return };
        self.snapshots += 1;
        let mut excerpt = self.excerpt(asked);
        excerpt.reels.extend(self.close_reel());
        let (path, tell) = (self.path.clone(), self.window.on_snapshot);
        let save = move || match output::save_beside(&path, |file| excerpt.write(file)) {
            Ok(path) => tell(Ok(&path)),
            Err(error) => tell(Err(error)),
        };
        self.saving = std::thread::Builder::new().spawn(save).map_err(|error| tell(Err(error))).ok();
    }

    fn excerpt(&self, end: Nanos) -> Excerpt {
        let (mut glossary, wanted) = (self.glossary.clone(), end - self.length());
        if self.forgotten > wanted {
            glossary.add(Definition::Missing(format!(
                "The first {:.2} s of the window: its events outgrew {} MiB. Raise --keep-size.",
                (self.forgotten - wanted).as_f64() / 1e9,
                self.window.most_bytes >> 20
            )));
        }
        let (standing, reels) = (self.standing.clone(), self.reels.iter().cloned().collect());
        Excerpt { glossary, standing, reels, start: wanted.max(self.forgotten) }
    }

    fn await_saving(&mut self) {
        self.saving.take().into_iter().for_each(|thread| _ = thread.join());
    }

    /// Writes the window that ends at `end`, and any snapshot that is still owed.
    pub fn finish(mut self, end: Nanos, output: impl Write) -> io::Result<()> {
        self.flush();
        self.await_saving();
        self.snapshot();
        let written = self.excerpt(end).write(output);
        self.await_saving();
        written
    }
}
