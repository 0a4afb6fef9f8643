//! What the translator tells the recorder apart from the threads' records, and in the order in which it happened.

use std::ffi::OsString;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One address space: a process from its fork or exec to its next exec or exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ImageNumber(pub u32);

/// A process as it sees itself.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    /// The inode of its PID namespace, or zero if that cannot be read.
    pub namespace: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    Image {
        image: ImageNumber,
        process: Identity,
        parent: Option<ImageNumber>,
    },
    Thread {
        stream: u32,
        slot: u32,
        image: ImageNumber,
        process: Identity,
        tid: u32,
    },
    Code {
        number: u32,
        image: ImageNumber,
        range: Range<u64>,
        offset: u64,
        path: OsString,
        inode: u64,
    },
    Path {
        image: ImageNumber,
        path: Path,
    },
    /// A child will inherit the image's paths, and may announce itself after its parent has gone.
    Forking(ImageNumber),
    Unobserved(String),
    /// With the mapping and the address of the instruction that is to blame, if a file holds one.
    Failed {
        reason: String,
        place: Option<(u32, u64)>,
    },
}

/// Instructions that were translated in one piece. Each way out of them is a block, numbered from `first_block` on.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Path {
    pub first_block: u32,
    /// The number of the [`Note::Code`] that holds them all. Generated code has none.
    pub mapping: Option<u32>,
    pub start: u64,
    pub steps: Vec<Step>,
    pub touches: Vec<Touch>,
    pub exits: Vec<Exit>,
}

/// An instruction.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Step {
    /// From the path's start.
    pub offset: i32,
    pub length: u8,
    pub pauses: bool,
}

/// An access.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Touch {
    pub step: u8,
    /// The word of the record that `offset` is added to. With zero, `offset` is the address itself.
    pub word: u8,
    pub offset: i64,
    pub size: u16,
    pub kind: Kind,
    pub atomic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Read,
    Write,
    /// A read and then a write of the same place.
    Modify,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Exit {
    /// How many instructions have run by then.
    pub steps: u8,
    pub words: u8,
    /// It leads back to the path's start.
    pub loops: bool,
    /// It loops, and each pass does the same until another thread writes.
    pub spins: bool,
}

impl Note {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_vec(self).unwrap_or_default()
    }

    pub fn decode(bytes: &[u8]) -> Option<Note> {
        postcard::from_bytes(bytes).ok()
    }
}
