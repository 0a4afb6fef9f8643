//! What a block id stands for.
//!
//! The translator describes a path once. Most of its exits are never taken, so each is spelled out only when asked for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use contend_symbols::{Binary, DebugInfo};
use contend_translate::note::{ImageNumber, Kind, Path};
use rustc_hash::FxHashMap;

/// A part of a file that is mapped as code.
#[derive(Debug, PartialEq, Eq)]
pub struct CodeMapping {
    pub range: Range<u64>,
    pub offset: u64,
    pub path: PathBuf,
    pub inode: u64,
}

impl CodeMapping {
    /// The file and the offset, and the function and the line where they are known.
    pub(super) fn describe(&self, address: u64) -> String {
        let offset = address.wrapping_sub(self.range.start).wrapping_add(self.offset);
        let names = Binary::open(&self.path).ok().map(Arc::new).and_then(|binary| {
            let address = binary.address_of_offset(offset)?;
            let frame = DebugInfo::load(&binary).and_then(|debug| debug.frames(address).into_iter().next());
            let line = frame.and_then(|frame| Some(format!(" ({}:{})", frame.file?, frame.line?)));
            Some(format!(", in {}{}", binary.function_name(address)?, line.unwrap_or_default()))
        });
        format!("{}+{offset:#x}{}", self.path.display(), names.unwrap_or_default())
    }
}

/// Instructions that all ran, in this order.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The length of its records, with the header.
    pub words: u32,
    pub instructions: Vec<Instruction>,
    pub accesses: Vec<Access>,
    pub pauses: bool,
    /// It ends by jumping to its own start.
    pub loops: bool,
    /// It loops, and each pass does the same until another thread writes.
    pub spins: bool,
    /// None for generated code.
    pub mapping: Option<Arc<CodeMapping>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
}

/// An access at `record[word].wrapping_add(offset)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub instruction: u64,
    pub word: u8,
    pub offset: u64,
    pub size: u16,
    pub kind: Kind,
    pub atomic: bool,
}

#[derive(Default)]
pub struct Blocks {
    by_first: BTreeMap<u32, (Path, Option<Arc<CodeMapping>>)>,
    mappings: FxHashMap<u32, Arc<CodeMapping>>,
    images: FxHashMap<ImageNumber, Owner>,
}

/// Keeps an image's blocks, and those that it has inherited.
#[derive(Default)]
pub struct Lease {
    _parent: Option<Arc<Lease>>,
}

#[derive(Default)]
struct Owner {
    lease: Arc<Lease>,
    has_had_thread: bool,
    forks_awaited: u32,
    paths: Vec<u32>,
    mappings: Vec<u32>,
}

impl Blocks {
    pub fn begin(&mut self, image: ImageNumber, parent: Option<ImageNumber>) {
        let parent = parent.and_then(|parent| self.images.get_mut(&parent)).map(|parent| {
            parent.forks_awaited = parent.forks_awaited.saturating_sub(1);
            parent.lease.clone()
        });
        self.images.insert(image, Owner { lease: Arc::new(Lease { _parent: parent }), ..Owner::default() });
    }

    pub fn await_fork(&mut self, image: ImageNumber) {
        self.images.entry(image).and_modify(|owner| owner.forks_awaited += 1);
    }

    pub fn lease_for_thread(&mut self, image: ImageNumber) -> Option<Arc<Lease>> {
        let owner = self.images.get_mut(&image)?;
        owner.has_had_thread = true;
        Some(owner.lease.clone())
    }

    pub fn map(&mut self, image: ImageNumber, number: u32, mapping: Arc<CodeMapping>) {
        self.images.entry(image).and_modify(|owner| owner.mappings.push(number));
        self.mappings.insert(number, mapping);
    }

    pub fn mapping(&self, number: u32) -> Option<&Arc<CodeMapping>> {
        self.mappings.get(&number)
    }

    pub fn define(&mut self, image: ImageNumber, path: Path) {
        self.images.entry(image).and_modify(|owner| owner.paths.push(path.first_block));
        let mapping = path.mapping.and_then(|number| self.mapping(number)).cloned();
        self.by_first.insert(path.first_block, (path, mapping));
    }

    /// Forgets the blocks that no stream can name any more, and returns their ids.
    pub fn retire(&mut self) -> Vec<Range<u32>> {
        let is_over =
            |owner: &Owner| owner.has_had_thread && owner.forks_awaited == 0 && Arc::strong_count(&owner.lease) == 1;
        let mut retired = Vec::new();
        for (_, owner) in self.images.extract_if(|_, owner| is_over(owner)) {
            owner.mappings.iter().for_each(|number| _ = self.mappings.remove(number));
            let paths = owner.paths.iter().filter_map(|first| self.by_first.remove(first));
            retired.extend(
                paths.map(|(path, _)| path.first_block..path.first_block.saturating_add(path.exits.len() as u32)),
            );
        }
        retired
    }

    pub fn get(&self, id: u32) -> Option<Block> {
        let (first, (path, mapping)) = self.by_first.range(..=id).next_back()?;
        let exit = path.exits.get((id - first) as usize).filter(|exit| exit.words > 0)?;
        let steps = path.steps.get(..exit.steps.into())?;
        let instructions: Vec<_> = steps
            .iter()
            .map(|step| Instruction {
                address: path.start.wrapping_add_signed(step.offset.into()),
                length: step.length,
            })
            .collect();
        let touches = path.touches.iter().filter(|touch| touch.step < exit.steps && touch.word < exit.words);
        let accesses = touches.map(|touch| Access {
            instruction: instructions[usize::from(touch.step)].address,
            word: touch.word,
            offset: (touch.offset as u64).wrapping_sub(if touch.word == 0 { id.into() } else { 0 }),
            size: touch.size.max(1),
            kind: touch.kind,
            atomic: touch.atomic,
        });
        Some(Block {
            words: exit.words.into(),
            accesses: accesses.collect(),
            instructions,
            pauses: steps.iter().any(|step| step.pauses),
            loops: exit.loops,
            spins: exit.spins,
            mapping: mapping.clone(),
        })
    }
}
