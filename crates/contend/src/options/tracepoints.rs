//! How much of the kernel's level is recorded.

use contend_record::tracepoints::Options;

#[derive(clap::Args)]
pub struct Tracepoints {
    /// Page faults and, with privilege, wake-ups, system calls, interrupts and block I/O [default: off for run
    /// and demo, otherwise budget]
    #[arg(long, value_name = "EXTENT", value_enum)]
    kernel: Option<Extent>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Extent {
    Off,
    Budget,
    All,
}

impl Tracepoints {
    /// No finding depends on the kernel's level, so a command that is after findings spends nothing on it.
    pub fn only_if_asked(&mut self) {
        self.kernel.get_or_insert(Extent::Off);
    }

    pub fn resolve(self) -> Options {
        match self.kernel {
            Some(Extent::Off) => Options::Off,
            Some(Extent::Budget) | None => Options::Budget,
            Some(Extent::All) => Options::All,
        }
    }
}
