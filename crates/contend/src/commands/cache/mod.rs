//! `cache`.

use crate::ending::Ending;
use crate::failure::Failure;

/// Run a program on emulated caches, and explain its misses
#[derive(clap::Args)]
#[command(after_help = "Example: contend cache --cores 16 -- ./app")]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<Ending, Failure> {
    Err(Failure::Usage("not built yet".into()))
}
