//! `events`.

use crate::ending::Ending;
use crate::failure::Failure;

/// Print the super-trace
#[derive(clap::Args)]
#[command(after_help = "Example: contend events --thread 1234 --from 1.5 --to 1.6")]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<Ending, Failure> {
    Err(Failure::Usage("not built yet".into()))
}
