//! `threads`.

use crate::ending::Ending;
use crate::failure::Failure;

/// Say where the time of each CPU, thread and task went
#[derive(clap::Args)]
#[command(after_help = "Example: contend threads --cpu 0")]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<Ending, Failure> {
    Err(Failure::Usage("not built yet".into()))
}
