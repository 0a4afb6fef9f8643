//! What a block id stands for.
//!
//! The translator describes a path once. Most of its exits are never taken, so each is spelled out only when asked for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use contend_translate::note::{Kind, Path};

/// A part of a file that is mapped as code.
#[derive(Debug, PartialEq, Eq)]
pub struct CodeMapping {
    pub range: Range<u64>,
    pub offset: u64,
    pub path: PathBuf,
    pub inode: u64,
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
}

impl Blocks {
    pub fn define(&mut self, path: Path, mapping: Option<Arc<CodeMapping>>) {
        self.by_first.insert(path.first_block, (path, mapping));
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
