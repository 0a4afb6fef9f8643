//! The options for sampling.

use contend_record::sampling::{Options, Stacks};

use crate::failure::Failure;

/// A record with a copy of the stack must fit several times.
const BUFFER_BYTES: std::ops::RangeInclusive<u64> = 16 << 10..=1 << 30;

#[derive(clap::Args)]
pub struct Sampling {
    /// Sample this event: a name of perf's, such as cpu-clock; memory; or auto
    #[arg(long, value_name = "EVENT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    sample: Option<String>,
    /// Events per sample (nanoseconds for a clock); by default, what --budget affords
    #[arg(long, value_name = "N", requires = "sample", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    period: Option<u64>,
    /// The buffer for those samples, per CPU, such as 512K
    #[arg(long, value_name = "SIZE", requires = "sample", value_parser = buffer)]
    sample_buffer: Option<u64>,
    /// Keep each sample's registers
    #[arg(long, requires = "sample")]
    sample_registers: bool,
    /// How to find each sample's callers [default: dwarf; none with PEBS]
    #[arg(long, value_name = "HOW", requires = "sample")]
    sample_stacks: Option<How>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum How {
    Dwarf,
    Fp,
    None,
}

fn buffer(text: &str) -> Result<u64, &'static str> {
    let bytes = contend_cache::machine::parse_size(text).ok();
    bytes.filter(|bytes| BUFFER_BYTES.contains(bytes)).ok_or("expected a size from 16K to 1G")
}

impl Sampling {
    pub fn resolve(self) -> Result<Options, Failure> {
        let stacks = self.sample_stacks.map(|how| match how {
            How::Dwarf => Stacks::Dwarf,
            How::Fp => Stacks::FramePointers,
            How::None => Stacks::None,
        });
        let (event, buffer) = (self.sample.map(|event| event.trim().to_owned()), self.sample_buffer);
        Ok(Options { event, period: self.period, buffer, registers: self.sample_registers, stacks })
    }
}
