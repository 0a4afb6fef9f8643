//! `export`.

use crate::ending::Ending;
use crate::failure::Failure;

/// Write a recording in the format of another tool
#[derive(clap::Args)]
#[command(after_help = "Example: contend export --format perfetto -o run.pftrace")]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<Ending, Failure> {
    Err(Failure::Usage("not built yet".into()))
}
