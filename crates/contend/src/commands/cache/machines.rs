//! The options that describe the machines to emulate.

use std::io::Read;
use std::path::Path;

use contend_cache::machine::{Error, Level, Machine, Protocol, preset, preset_names};
use contend_record::emulation::host_machine;

use crate::failure::Failure;

const MOST_MACHINES: usize = 8;
const MOST_FILE_BYTES: u64 = 64 << 10;
const LEVEL_HELP: &str = "The first level, such as 32K:8:64. More can follow, each behind a colon: latency=CYCLES; private, \
    shared or shared=CORES; inclusive, exclusive or neither; lru, plru or random";

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The machine (by default, the host's caches)")]
pub struct Machines {
    #[arg(long, value_name = "FILE_OR_PRESET", help = machine_help())]
    machine: Vec<String>,
    /// From 1 to 256, whatever the host has; the program sees this many
    #[arg(long, value_name = "N")]
    cores: Option<u32>,
    #[arg(long, value_name = "SIZE:WAYS:LINE", help = LEVEL_HELP)]
    l1: Option<String>,
    /// The second level, or none
    #[arg(long, value_name = "SIZE:WAYS:LINE")]
    l2: Option<String>,
    /// The third level, or none
    #[arg(long, value_name = "SIZE:WAYS:LINE")]
    l3: Option<String>,
    /// A fourth level
    #[arg(long, value_name = "SIZE:WAYS:LINE")]
    l4: Option<String>,
    /// Emulate an instruction cache too, and count instructions
    #[arg(long)]
    icache: bool,
    /// The same, with this geometry
    #[arg(long, value_name = "SIZE:WAYS:LINE")]
    l1i: Option<String>,
    /// Emulate a stride prefetcher at the first level
    #[arg(long)]
    prefetch: bool,
    /// mesi or moesi
    #[arg(long, value_name = "NAME")]
    protocol: Option<Protocol>,
    /// Of a line that no cache has
    #[arg(long, value_name = "CYCLES")]
    memory_latency: Option<u32>,
    /// Of a line that another core's cache has
    #[arg(long, value_name = "CYCLES")]
    transfer_latency: Option<u32>,
}

fn presets() -> String {
    ["host"].into_iter().chain(preset_names()).collect::<Vec<_>>().join(", ")
}

fn machine_help() -> String {
    format!("A TOML file, or one of {}. Repeat it to compare machines in one run", presets())
}

fn read(name: &str, cores: u32) -> Result<Machine, Failure> {
    let mut source = String::new();
    let read = std::fs::File::open(name).and_then(|file| file.take(MOST_FILE_BYTES + 1).read_to_string(&mut source));
    let problem = match read {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            format!("no such file or preset; the presets are {}", presets())
        }
        Err(cause) if cause.kind() == std::io::ErrorKind::InvalidData => "it is not UTF-8 text, as TOML must be".into(),
        Err(cause) => cause.to_string(),
        Ok(length) if length as u64 > MOST_FILE_BYTES => "it is over 64 KiB, far too long for a machine".into(),
        Ok(_) => {
            match Machine::from_toml(&source, &Path::new(name).file_stem().unwrap_or_default().to_string_lossy(), cores)
            {
                Ok(machine) => return Ok(machine),
                Err(error) => error.to_string(),
            }
        }
    };
    Err(Failure::Usage(format!("--machine {name}: {problem}")))
}

impl Machines {
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.machine.iter().map(Path::new)
    }

    /// The program can see only one number of cores, so all get that of the first.
    pub fn resolve(&self) -> Result<Vec<Machine>, Failure> {
        if self.machine.len() > MOST_MACHINES {
            return Err(Failure::Usage(format!("--machine: at most {MOST_MACHINES} can be compared in one run")));
        }
        let ((host, host_instructions), mut cores) = (host_machine(), self.cores);
        let names = if self.machine.is_empty() { &["host".to_owned()][..] } else { &self.machine };
        let resolve = |name: &String| {
            let (mut machine, instructions) = match preset(name) {
                _ if name == "host" => (host.clone(), host_instructions),
                Some(machine) if !Path::new(name).is_file() => (machine, None),
                _ => (read(name, host.cores)?, None),
            };
            if machine.levels.is_empty() && self.l1.is_none() {
                return Err(Failure::Usage(
                    "the kernel does not describe this host's caches; give --machine, or --l1 and the other levels"
                        .into(),
                ));
            }
            machine.cores = *cores.get_or_insert(machine.cores);
            let source = if self.machine.is_empty() { String::new() } else { format!("--machine {name}: ") };
            self.adjust(&mut machine, instructions).map_err(|error| Failure::Usage(format!("{source}{error}")))?;
            Ok(machine)
        };
        names.iter().map(resolve).collect()
    }

    fn adjust(&self, machine: &mut Machine, own_instructions: Option<Level>) -> Result<(), Error> {
        for (depth, text) in [&self.l1, &self.l2, &self.l3, &self.l4].into_iter().enumerate() {
            text.iter().try_for_each(|text| machine.set_level(depth, text))?;
        }
        let like_data = machine.levels.first().copied();
        machine.instruction_cache = match (&self.l1i, like_data) {
            (Some(text), Some(data)) => Some(data.with("l1i", text)?),
            (None, Some(data)) if self.icache => {
                machine.instruction_cache.or(own_instructions.filter(|own| own.line == data.line)).or(like_data)
            }
            _ => machine.instruction_cache,
        };
        machine.prefetcher |= self.prefetch;
        machine.protocol = self.protocol.unwrap_or(machine.protocol);
        machine.memory_latency = self.memory_latency.unwrap_or(machine.memory_latency);
        machine.transfer_latency = self.transfer_latency.unwrap_or(machine.transfer_latency);
        machine.check()
    }
}
