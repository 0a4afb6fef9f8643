//! `import`.

use crate::ending::Ending;
use crate::failure::Failure;

/// Turn a perf.data file into a recording
#[derive(clap::Args)]
#[command(after_help = "Example: contend import perf.data -o perf.trace")]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<Ending, Failure> {
    Err(Failure::Usage("not built yet".into()))
}
