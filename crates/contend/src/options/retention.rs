//! The flight recorder's options.

use std::io;
use std::path::Path;
use std::time::Duration;

use contend_record::retention::{Options, Window};

use crate::arguments::seconds;
use crate::failure::Failure;
use crate::terminal;

#[derive(clap::Args)]
pub struct Retention {
    /// Keep only the end of the run. SIGUSR2, or a snapshot marker, also saves it as TRACE.1, TRACE.2, ...
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    keep_last: Option<Duration>,
    /// The most memory that the kept events may take, in MiB
    #[arg(long, value_name = "MIB", default_value = "128", requires = "keep_last", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    keep_size: u32,
    /// The most snapshots that one run may save
    #[arg(long, value_name = "N", default_value = "20", requires = "keep_last", value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    snapshots: u32,
}

impl Retention {
    pub fn resolve(self) -> Result<Options, Failure> {
        let (most_bytes, most_snapshots) = ((self.keep_size as usize) << 20, self.snapshots);
        let window = self.keep_last.map(|length| Window { length, most_bytes, most_snapshots, on_snapshot });
        Ok(Options { window, listener: None })
    }
}

fn on_snapshot(saved: io::Result<&Path>) {
    let text = match saved {
        Ok(path) => format!("saved a snapshot. See it with: contend report {}", path.display()),
        Err(cause) => format!("cannot save a snapshot: {cause}"),
    };
    terminal::to_stderr(&terminal::paragraph("contend: ", &text));
}
