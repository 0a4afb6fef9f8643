//! Markers and schedulers' steps, which share a thread's ring with its probed calls.

/// Set in the word of every cell that is not a probed function's.
pub const MARK: u32 = 1 << 22;
pub const MAX_INDEX: u32 = 1 << 15;

/// An enum whose variants can be found by their numbers.
macro_rules! numbered {
    ($(#[$own_doc:meta])* $name:ident: $($(#[$doc:meta])* $variant:ident,)*) => {
        $(#[$own_doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            #[inline(always)]
            pub fn from_number(number: u32) -> Option<$name> {
                $(if number == $name::$variant as u32 { return Some($name::$variant); })*
                None
            }
        }
    };
}

numbered! {
    /// Up to `Snapshot`, the numbers are those that `contend.h` uses, and never change.
    Kind:
    /// Interns a string. Never in a ring.
    Text,
    /// Switches a group. Never in a ring.
    Group,
    SpanBegin,
    SpanEnd,
    Instant,
    Counter,
    RequestBegin,
    RequestPause,
    RequestResume,
    RequestEnd,
    /// The task's id, and the text of its name.
    TaskCreate,
    TaskWake,
    TaskRun,
    TaskSuspend,
    TaskEnd,
    Start,
    Stop,
    Snapshot,
    /// From `-finstrument-functions`: the function's address.
    Function,
    /// The bottom of the fiber's stack, its size, and the function that will run on it.
    FiberMake,
    /// The stack pointers that the thread goes to and comes from.
    FiberSwitch,
    /// A tokio task's id, and whether it belongs to the blocking pool. The index is the probed function's.
    Poll,
    PollWake,
    PollComplete,
    /// A tokio task did not look as expected.
    Unreadable,
    /// libgomp calls the function at this address; the second value is 1 for a task and 0 for a region.
    Body,
    /// The body waits for other tasks.
    BodyWait,
    /// libomp's tasks: the id, and the address of the construct.
    ToolCreate,
    /// Also creates it.
    ToolWake,
    ToolRun,
    ToolSuspend,
    ToolEnd,
}

// A cell's word has five bits for the kind.
const _: () = assert!((Kind::ToolEnd as u32) < 32);

/// The id of a thread's share of an OpenMP region.
pub const fn implicit_task(region: u64, tid: u64) -> u64 {
    const IS_IMPLICIT: u64 = 1 << 62;
    IS_IMPLICIT | ((region << 22 ^ tid) % IS_IMPLICIT)
}

/// The word of a marker's cell: its kind, how many pairs of values follow, and an index into the table of texts.
#[derive(Clone, Copy)]
pub struct MarkWord(pub u32);

impl MarkWord {
    #[inline(always)]
    pub const fn new(kind: Kind, pairs: usize, index: u32) -> MarkWord {
        MarkWord(MARK | (pairs as u32) << 20 | (kind as u32) << 15 | (index % MAX_INDEX))
    }

    #[inline(always)]
    pub fn kind(self) -> Option<Kind> {
        Kind::from_number(self.0 >> 15 & 31)
    }

    #[inline(always)]
    pub fn is_span(self) -> bool {
        let [begin, end] = [Kind::SpanBegin, Kind::SpanEnd].map(|kind| MarkWord::new(kind, 0, 0).0);
        (begin..end + MAX_INDEX).contains(&self.0)
    }

    #[inline(always)]
    pub fn pairs(self) -> usize {
        (self.0 as usize >> 20 & 3).min(2)
    }

    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0 % MAX_INDEX
    }
}

numbered! {
    /// What a probed function of a scheduler is, which tells the agent how to read its arguments.
    Hook:
    MakeContext,
    SwapContext,
    SetContext,
    LongJump,
    BoostMake,
    BoostJump,
    TokioPoll,
    TokioSchedule,
    TokioComplete,
    GompRegion,
    GompTask,
    GompWait,
    /// The slow paths of parking_lot's locks, whose threads sleep on words of their own.
    ParkingLock,
}

impl Hook {
    /// What its probe hands to the agent.
    pub fn word(self, index: u32) -> u32 {
        index << 8 | self as u32
    }

    #[inline(always)]
    pub fn from_word(word: u32) -> Option<(Hook, u32)> {
        Some((Hook::from_number(word & 0xff)?, word >> 8))
    }
}
