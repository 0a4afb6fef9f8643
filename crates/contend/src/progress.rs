//! Shows that long work is going on, if standard error is a terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use crate::terminal::to_stderr;

/// Shorter work shows no progress.
const QUIET_START: Duration = Duration::from_secs(1);

/// Several recordings may be read at once.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A file with a bar, which is wiped when the file is dropped. Nothing else may be printed meanwhile.
pub struct Watched {
    file: File,
    started: Instant,
    done: u64,
    bar: Option<ProgressBar>,
}

impl Watched {
    pub fn new(file: File) -> Watched {
        Watched { file, started: Instant::now(), done: 0, bar: None }
    }

    fn bar(file: &File) -> ProgressBar {
        let style = ProgressStyle::with_template("contend: reading [{bar:40}] {percent}%").expect("a valid template");
        let bar = ProgressBar::new(file.metadata().map_or(0, |file| file.len()));
        BARS.add(bar.with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear))
    }
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.done += length as u64;
        if self.started.elapsed() > QUIET_START {
            self.bar.get_or_insert_with(|| Watched::bar(&self.file)).set_position(self.done);
        }
        Ok(length)
    }
}

/// For while a program runs: redrawing a line could wipe the program's own output, so these are added, ever more rarely.
pub struct Bulletins {
    started: Instant,
    due: Duration,
}

impl Bulletins {
    pub fn new() -> Bulletins {
        let due = if io::stderr().is_terminal() { 2 * QUIET_START } else { Duration::MAX };
        Bulletins { started: Instant::now(), due }
    }

    pub fn offer(&mut self, done: impl FnOnce() -> String) {
        let elapsed = self.started.elapsed();
        if elapsed > self.due {
            self.due = elapsed + elapsed.min(Duration::from_secs(60));
            to_stderr(&format!("contend: {} in {} s\n", done(), elapsed.as_secs()));
        }
    }
}
