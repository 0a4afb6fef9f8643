//! The parts of a request's time, and who or what is behind each.

use std::ops::{Index, IndexMut, Range};

use contend_trace::kernel::NameId;
use contend_trace::{BlockId, Cpu, FileId, Nanos, Pid, StackId, Tid};
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Work,
    /// Also any other wait for a thread.
    Lock,
    Preemption,
    /// No thread or task had it in hand, or its task was waiting for a thread.
    Queueing,
    Paging,
    Interrupt,
    Disk,
    /// Sockets and pipes.
    Network,
    /// Off the CPU of its own accord, for none of the reasons above.
    Sleep,
    Unknown,
    /// Contend's own effects. Never a cause.
    Observer,
}

impl Part {
    pub const ALL: [Part; 11] = {
        use Part::*;
        [Work, Lock, Preemption, Queueing, Paging, Interrupt, Disk, Network, Sleep, Unknown, Observer]
    };

    pub fn name(self) -> &'static str {
        match self {
            Part::Work => "work",
            Part::Lock => "lock",
            Part::Preemption => "preemption",
            Part::Queueing => "queueing",
            Part::Paging => "paging",
            Part::Interrupt => "interrupt",
            Part::Disk => "disk",
            Part::Network => "network",
            Part::Sleep => "sleep",
            Part::Unknown => "unknown",
            Part::Observer => "observer",
        }
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Time by part. The JSON leaves out those that are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Parts([Nanos; Part::ALL.len()]);

impl Parts {
    pub fn nonzero(&self) -> impl Iterator<Item = (Part, Nanos)> {
        Part::ALL.into_iter().zip(self.0).filter(|(_, time)| time.0 > 0)
    }

    pub fn total(&self) -> Nanos {
        self.0.into_iter().sum()
    }

    pub fn largest(&self) -> Option<Part> {
        self.nonzero().max_by_key(|(_, time)| *time).map(|(part, _)| part)
    }

    pub(super) fn add(&mut self, other: &Parts) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, time)| *sum += time);
    }

    pub(super) fn per(&self, count: u64) -> Option<Parts> {
        (count > 0).then(|| Parts(self.0.map(|time| Nanos(time.0 / count))))
    }

    /// What each of the program's own parts has more than in `typical`.
    pub(super) fn beyond(&self, typical: &Parts) -> Parts {
        Parts(Part::ALL.map(|part| if part == Part::Observer { Nanos::ZERO } else { self[part] - typical[part] }))
    }
}

impl Index<Part> for Parts {
    type Output = Nanos;

    fn index(&self, part: Part) -> &Nanos {
        &self.0[part as usize]
    }
}

impl IndexMut<Part> for Parts {
    fn index_mut(&mut self, part: Part) -> &mut Nanos {
        &mut self.0[part as usize]
    }
}

impl Serialize for Parts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.nonzero())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Culprit {
    Nobody,
    Thread(Tid),
    /// A system call, an interrupt, or a thread outside the program.
    Kernel(NameId),
    /// Whatever else had this CPU.
    Others(Cpu),
    /// `holder` ended the wait, or is zero.
    Lock {
        pid: Pid,
        address: u64,
        holder: Tid,
    },
    File(FileId),
    Code(StackId),
    Faults,
    /// The request's task was suspended.
    Await,
}

pub(super) type Blame = (Part, Culprit);

pub(super) const WORK: Blame = (Part::Work, Culprit::Nobody);
pub(super) const UNKNOWN: Blame = (Part::Unknown, Culprit::Nobody);
pub(super) const OBSERVER: Blame = (Part::Observer, Culprit::Nobody);
pub(super) const QUEUEING: Blame = (Part::Queueing, Culprit::Nobody);

/// All of one request's time that has one blame.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub blame: Blame,
    pub time: Nanos,
    /// Of its last piece.
    pub end: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Code {
    Sampled(StackId),
    Called(BlockId),
}

/// Code that was seen inside a request: how often, and the time that this stands for.
#[derive(Clone, Copy)]
pub(super) struct Glimpse {
    pub code: Code,
    pub count: u32,
    pub time: Nanos,
}

/// A piece of one request's timeline.
#[derive(Clone)]
pub(super) struct Piece {
    pub span: Range<Nanos>,
    pub blame: Blame,
    /// Zero while no thread has the request.
    pub tid: Tid,
    /// It stands for several short pieces, and has the blame of most of their time.
    pub is_mixed: bool,
}

impl Piece {
    pub fn length(&self) -> Nanos {
        self.span.end - self.span.start
    }
}

/// Joins runs of pieces that are shorter than `least`.
pub(super) fn coarsen(pieces: &[Piece], least: Nanos) -> Vec<Piece> {
    let (mut coarse, mut rest) = (Vec::<Piece>::new(), pieces);
    while let Some(first) = rest.first() {
        let is_apart = |piece: &Piece| piece.length() >= least || piece.span.start >= first.span.start + least;
        let (run, later) = rest.split_at(rest.iter().position(is_apart).unwrap_or(rest.len()).max(1));
        let mut parts = Parts::default();
        run.iter().for_each(|piece| parts[piece.blame.0] += piece.length());
        let largest = parts.largest();
        let chief = run.iter().max_by_key(|piece| (Some(piece.blame.0) == largest, piece.length())).unwrap_or(first);
        let (end, is_mixed) = (run[run.len() - 1].span.end, run.len() > 1 || chief.is_mixed);
        match coarse.last_mut() {
            Some(last) if (last.blame, last.tid) == (chief.blame, chief.tid) => {
                (last.span.end, last.is_mixed) = (end, last.is_mixed || is_mixed)
            }
            _ => coarse.push(Piece { span: first.span.start..end, is_mixed, ..*chief }),
        }
        rest = later;
    }
    coarse
}
