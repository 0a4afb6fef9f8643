//! Why a site is left alone.

/// The reason that a function or loop is not analysed or probed, worded for users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
pub enum Skip {
    #[error("its code is not in the file")]
    NoCode,
    #[error("it holds data or unknown instructions")]
    Undecodable,
    #[error("it jumps into the middle of an instruction")]
    Overlapping,
    #[error("it uses a restartable sequence")]
    RestartableSequence,
    #[error("there is no such loop")]
    NoSuchLoop,
    #[error("no instruction in it can be replaced safely")]
    NoSite,
    #[error("there is no room for a jump at its entry")]
    NoRoomAtEntry,
    #[error("there is no room for a jump at one of its exits")]
    NoRoomAtExit,
    #[error("there is no free memory within reach of it")]
    OutOfReach,
    #[error("it has an indirect jump that may or may not leave it")]
    UnclearJump,
    #[error("it does not return as a function does")]
    UnusualExit,
    #[error("a signal handler may know its instructions by their addresses")]
    ExpectsFaults,
    #[error("it is a part of another function")]
    Fragment,
    #[error("another probe uses its code")]
    AlreadyProbed,
}
