//! `requests`.

use crate::ending::Ending;
use crate::failure::Failure;

/// Give the latency of requests, and why the slow ones were slow
#[derive(clap::Args)]
#[command(after_help = "Example: contend requests --of handle_request")]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<Ending, Failure> {
    Err(Failure::Usage("not built yet".into()))
}
