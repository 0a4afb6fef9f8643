//! The recording's definitions, by id.

use contend_trace::{
    Block, BlockId, Datum, Definition, File, FileId, Label, LabelId, Location, LocationId, Machine, ModuleId, Nanos,
    Pid, RuntimeAddr, SourceFrame, StackId, Summary, counters, kernel, sampling, scope,
};
use rustc_hash::FxHashMap;

/// No stack that Contend records is deeper.
const MOST_FRAMES: usize = 256;

pub struct Module {
    pub name: String,
    pub is_runtime: bool,
}

/// The source files that a page may show, if they are still the same.
pub type Fingerprints = FxHashMap<String, contend_trace::source::Fingerprint>;

#[derive(Default)]
pub struct Catalog {
    pub program: Option<String>,
    pub machine: Machine,
    pub modules: FxHashMap<ModuleId, Module>,
    pub locations: FxHashMap<LocationId, Location>,
    pub symbols: FxHashMap<LocationId, Vec<SourceFrame>>,
    stacks: FxHashMap<StackId, (Vec<LocationId>, bool)>,
    pub blocks: FxHashMap<BlockId, Block>,
    pub skipped: Vec<(BlockId, String)>,
    pub files: FxHashMap<FileId, File>,
    pub data: FxHashMap<(Pid, RuntimeAddr), Datum>,
    pub missing: Vec<String>,
    pub sources: Fingerprints,
    pub summary: Option<Summary>,
    pub labels: FxHashMap<LabelId, Label>,
    pub spans: FxHashMap<BlockId, LabelId>,
    pub host: Option<String>,
    pub rank: Option<u32>,
    began: Option<Nanos>,
    /// The part of the run before time zero.
    pub skipped_time: Nanos,
    kernel_names: FxHashMap<kernel::NameId, String>,
    pub sampling: Vec<sampling::Fact>,
    pub counters: Vec<counters::Fact>,
}

impl Catalog {
    pub fn define(&mut self, definition: Definition) {
        match definition {
            Definition::Program(name) => self.program = Some(name),
            Definition::Machine(machine) => self.machine = machine,
            Definition::Module { id, path, .. } => {
                let name = path.rsplit('/').next().unwrap_or_default().to_owned();
                self.modules.insert(id, Module { is_runtime: contend_trace::runtime::is_runtime_library(&name), name });
            }
            Definition::Location(id, location) => _ = self.locations.insert(id, location),
            Definition::Symbol(id, mut frames) => {
                frames.drain(..frames.len().saturating_sub(MOST_FRAMES));
                self.symbols.insert(id, frames);
            }
            Definition::Stack { id, mut locations, is_complete } => {
                locations.truncate(MOST_FRAMES);
                self.stacks.insert(id, (locations, is_complete));
            }
            Definition::Block(id, block) => _ = self.blocks.insert(id, block),
            Definition::Skipped(id, reason) => self.skipped.push((id, reason)),
            Definition::File(id, file) => _ = self.files.insert(id, file),
            Definition::Datum(datum) => _ = self.data.insert((datum.pid, datum.address), datum),
            Definition::Source(path, fingerprint) => _ = self.sources.insert(path, fingerprint),
            Definition::Missing(line) => self.missing.push(line),
            Definition::Summary(summary) => self.summary = Some(summary),
            Definition::Label(id, label) => _ = self.labels.insert(id, label),
            Definition::Span(id, label) => _ = self.spans.insert(id, label),
            Definition::Scope(scope::Fact::Host(host)) => self.host = Some(host),
            Definition::Scope(scope::Fact::Rank(rank)) => self.rank = Some(rank),
            Definition::Scope(scope::Fact::Began(time)) => self.began = Some(time),
            Definition::Scope(scope::Fact::Skipped(length)) => self.skipped_time = length,
            Definition::Kernel(kernel::Fact::Name(id, name)) => _ = self.kernel_names.insert(id, name),
            Definition::Sampling(fact) => self.sampling.push(fact),
            Definition::Counters(fact) => self.counters.push(fact),
            Definition::Cache(_) => {}
        }
    }

    /// Innermost first.
    pub fn stack(&self, id: StackId) -> &[LocationId] {
        self.stacks.get(&id).map_or(&[], |(locations, _)| locations)
    }

    pub fn stack_ids(&self) -> impl Iterator<Item = StackId> {
        self.stacks.keys().copied()
    }

    pub fn is_complete(&self, id: StackId) -> bool {
        self.stacks.get(&id).is_some_and(|(_, is_complete)| *is_complete)
    }

    pub fn module_of(&self, location: LocationId) -> Option<&Module> {
        self.modules.get(&self.locations.get(&location)?.module?)
    }

    pub fn frames(&self, location: LocationId) -> &[SourceFrame] {
        self.symbols.get(&location).map_or(&[], Vec::as_slice)
    }

    /// The file that a wait's object stands for.
    pub fn file(&self, object: u64) -> Option<&File> {
        self.files.get(&FileId(object as u32))
    }

    pub fn label_name(&self, id: LabelId) -> Option<&str> {
        self.labels.get(&id).map(|label| label.name.as_str())
    }

    /// Time zero, counted from 1970 by the host's own clock.
    pub fn origin(&self) -> Option<Nanos> {
        Some(self.began? + self.skipped_time)
    }

    pub fn kernel_name(&self, id: kernel::NameId) -> Option<&str> {
        self.kernel_names.get(&id).map(String::as_str)
    }

    pub fn cpus(&self) -> usize {
        self.machine.processors.len().max(1)
    }

    /// What the recording lacks, without what concerns only the findings.
    pub fn missing_events(&self) -> impl Iterator<Item = String> {
        use contend_trace::missing::{SOLO_WINDOWS, SOURCE_LINES};
        self.missing.iter().filter(|line| !line.starts_with(SOLO_WINDOWS) && !line.starts_with(SOURCE_LINES)).cloned()
    }

    /// What a damaged or unfinished file lacks.
    pub fn damage_lines(&self, damage: contend_trace::Damage) -> impl Iterator<Item = String> + use<> {
        let is_cut_short = self.summary.is_none();
        let end = "The end of the run, and source lines: the recording was cut short, by a killed recorder or a full disk. Record again.";
        let lines = [
            (is_cut_short, end.to_owned()),
            (
                damage.chunks > u64::from(is_cut_short),
                format!("{} parts of the recording: the file is damaged there. Copy it again.", damage.chunks),
            ),
            (
                damage.unknown_records > 0,
                format!(
                    "{} records of kinds that this version does not know. Install a newer Contend.",
                    damage.unknown_records
                ),
            ),
        ];
        lines.into_iter().filter_map(|(applies, line)| applies.then_some(line))
    }
}
