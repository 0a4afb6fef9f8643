//! Turns an exec of a program into an exec of the translator, which then loads that program.
//!
//! The translator gets the program's own arguments, so that `ps` shows them. Whatever an exec could fail for is left
//! to the kernel: such a file is refused here, and the caller then runs it as it is.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use contend_abi::accesses::MAX_CORES;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, elf};
use rustix::fs::{Access, AtFlags, CWD};
use serde::{Deserialize, Serialize};

/// Where the running translator is, even if its file has been replaced.
pub const TRANSLATOR: &str = "/proc/self/exe";
pub(crate) const INVITATION: &[u8] = b"CONTEND_TRANSLATE=";
/// Put before the variables that are meant for the program's loader and libc, but would act on the translator's.
pub(crate) const DISGUISE: &[u8] = b"CONTEND_FOR_PROGRAM_";
const DISGUISED: [&[u8]; 5] = [b"LD_", b"GLIBC_", b"MALLOC_", INVITATION, DISGUISE];
/// The kernel's limits on `#!` lines.
const SCRIPT_DEPTH: usize = 5;
const SCRIPT_LINE: usize = 256;

/// One bit for each emulated core.
pub type CoreSet = [u64; MAX_CORES / 64];

/// How to join a run, and what an exec must keep.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Invitation {
    pub segment: i32,
    pub nonce: u64,
    /// The emulated core and affinity of the thread that made the exec.
    pub placement: Option<(u32, CoreSet)>,
    /// The packed moment of that exec.
    pub after: u64,
    /// By how much the limit on address space has been raised for the translator's sake.
    pub limit_padding: u64,
    /// The open ELF file, and the name by which it was asked for. [`prepare`] fills them in.
    pub descriptor: i32,
    pub name: OsString,
}

impl Invitation {
    fn encode(&self) -> OsString {
        let digits = postcard::to_vec(self).unwrap_or_default().into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
        OsString::from_vec(INVITATION.iter().copied().chain(digits.map(|digit| b'a' + digit)).collect())
    }

    /// `entry` is one of the environment's.
    pub fn decode(entry: &[u8]) -> Option<Invitation> {
        let pairs = entry.strip_prefix(INVITATION)?.as_chunks().0.iter();
        let bytes = pairs.map(|[high, low]| high.wrapping_sub(b'a') << 4 | low.wrapping_sub(b'a'));
        postcard::from_bytes(&Vec::from_iter(bytes)).ok()
    }
}

/// What to execute [`TRANSLATOR`] with.
pub struct Handover {
    /// Stays open across the exec.
    pub file: File,
    pub arguments: Vec<OsString>,
    /// As `NAME=VALUE`.
    pub environment: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The exec will fail, and the kernel will say why.
    Fails,
    /// It can run, but not under the translator, for this reason.
    Untranslatable(&'static str),
}

/// The line for the list of what is missing.
pub fn unobserved(name: &OsStr, reason: &str) -> String {
    format!("Accesses of {}: {reason}, so it ran untranslated.", name.display())
}

/// `invitation.name` is the path that a script's interpreter is given. `path` may be another way to the same file.
pub fn prepare(
    path: &Path,
    mut arguments: Vec<OsString>,
    environment: Vec<OsString>,
    mut invitation: Invitation,
) -> Result<Handover, Refusal> {
    let (mut file, mut name) = (open_executable(path)?, invitation.name.clone());
    for _ in 0..SCRIPT_DEPTH {
        let Some(line) = interpreter_line(&file) else { break };
        let script = std::mem::replace(&mut name, line[0].clone());
        file = open_executable(name.as_ref())?;
        arguments.splice(..arguments.len().min(1), line.into_iter().chain([script]));
    }
    check_program(&file)?;
    rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty()).map_err(|_| Refusal::Fails)?;
    invitation.descriptor = file.as_raw_fd();
    let disguise = |entry: OsString| match DISGUISED.iter().any(|start| entry.as_bytes().starts_with(start)) {
        true => OsString::from_vec([DISGUISE, entry.as_bytes()].concat()),
        false => entry,
    };
    let environment = environment.into_iter().map(disguise).chain([invitation.encode()]).collect();
    Ok(Handover { file, arguments, environment })
}

fn open_executable(path: &Path) -> Result<File, Refusal> {
    let may_run = rustix::fs::accessat(CWD, path, Access::EXEC_OK, AtFlags::EACCESS).is_ok();
    if !may_run || !path.is_file() {
        return Err(Refusal::Fails);
    }
    File::open(path).map_err(|_| Refusal::Untranslatable("its file cannot be read"))
}

/// The interpreter of a script, and its one argument if it has any.
fn interpreter_line(file: &File) -> Option<Vec<OsString>> {
    let mut head = [0; SCRIPT_LINE];
    file.read_at(&mut head[..SCRIPT_LINE - 1], 0).ok()?;
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let line = head.strip_prefix(b"#!")?.split(|byte| matches!(byte, b'\n' | 0)).next()?;
    let trim = |text: &[u8]| {
        let start = text.iter().position(|byte| !is_blank(byte))?;
        Some(text[start..=text.iter().rposition(|byte| !is_blank(byte))?].to_vec())
    };
    Some(trim(line)?.splitn(2, is_blank).filter_map(trim).map(OsString::from_vec).collect())
}

fn check_program(file: &File) -> Result<(), Refusal> {
    let layout = Layout::of(file)?;
    if let Some(interpreter) = &layout.interpreter {
        Layout::of(&open_executable(interpreter.as_ref())?)?;
    }
    let is_privileged = file.metadata().is_ok_and(|file| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0)
        || rustix::fs::fgetxattr(file, "security.capability", &mut [0u8; 0]).is_ok();
    if is_privileged { Err(Refusal::Untranslatable("it gains privileges when it starts")) } else { Ok(()) }
}

/// What a loader needs of an ELF file.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) struct Layout {
    pub header: elf::FileHeader64<LittleEndian>,
    pub segments: Vec<elf::ProgramHeader64<LittleEndian>>,
    pub interpreter: Option<OsString>,
}

impl Layout {
    pub fn of(file: &File) -> Result<Layout, Refusal> {
        let data = &object::ReadCache::new(file);
        let header = match object::FileKind::parse(data) {
            Ok(object::FileKind::Elf32) => return Err(Refusal::Untranslatable("it is a 32-bit program")),
            _ => *elf::FileHeader64::parse(data).map_err(|_| Refusal::Fails)?,
        };
        if header.e_machine(LittleEndian) != elf::EM_X86_64 {
            return Err(Refusal::Untranslatable("it is not an x86-64 program"));
        }
        let segments = header.program_headers(LittleEndian, data).map_err(|_| Refusal::Fails)?.to_vec();
        let is_loadable = matches!(header.e_type(LittleEndian), elf::ET_EXEC | elf::ET_DYN)
            && segments.iter().any(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD);
        let interpreter = segments.iter().find_map(|segment| segment.interpreter(LittleEndian, data).transpose());
        let interpreter =
            interpreter.transpose().map_err(|_| Refusal::Fails)?.map(|path| OsStr::from_bytes(path).into());
        is_loadable.then_some(Layout { header, segments, interpreter }).ok_or(Refusal::Fails)
    }
}
