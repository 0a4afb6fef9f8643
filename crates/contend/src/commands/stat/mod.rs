//! `stat`.

use crate::ending::Ending;
use crate::failure::Failure;

/// Count events, with error bars where they had to take turns
#[derive(clap::Args)]
#[command(after_help = "Example: contend stat -I 100 -e cycles,cache-misses -- ./app")]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<Ending, Failure> {
    Err(Failure::Usage("not built yet".into()))
}
