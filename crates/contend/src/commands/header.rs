//! `header`.

use crate::ending::Ending;
use crate::terminal;

/// Print contend.h, which has the markers for C and C++
#[derive(clap::Args)]
#[command(after_help = "Example: contend header > contend.h")]
pub struct Arguments {}

pub fn run(_: Arguments) -> Ending {
    terminal::to_stdout(contend_marker::C_HEADER);
    Ending::Code(0)
}
