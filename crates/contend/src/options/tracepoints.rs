//! How much of the kernel's level is recorded.

use contend_record::tracepoints::Options;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Tracepoints {
    /// Page faults and, with privilege, wake-ups, system calls, interrupts and block I/O
    #[arg(long, value_name = "EXTENT", value_enum, default_value_t = Extent::Budget)]
    kernel: Extent,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Extent {
    Off,
    Budget,
    All,
}

impl Tracepoints {
    pub fn resolve(self) -> Result<Options, Failure> {
        Ok(match self.kernel {
            Extent::Off => Options::Off,
            Extent::Budget => Options::Budget,
            Extent::All => Options::All,
        })
    }
}
