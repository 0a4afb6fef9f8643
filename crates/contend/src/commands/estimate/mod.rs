//! `estimate`.

use crate::ending::Ending;
use crate::failure::Failure;

/// Fill the gaps of a multiplexed counter log
#[derive(clap::Args)]
#[command(after_help = "Example: contend estimate counts.csv --method context")]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<Ending, Failure> {
    Err(Failure::Usage("not built yet".into()))
}
