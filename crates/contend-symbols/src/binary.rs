//! An executable or shared library, and where its parts lie.
//!
//! Opening reads the headers only. Every index is built by the first question that needs it.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::call_frames::CallFrameIndex;
use crate::debug_search::DebugFile;
use crate::elf::Elf;
use crate::symbol_table::SymbolTable;
use crate::x86_64::PAGE_SIZE;
use crate::{DebugSearch, Error, FileAddr, Function};

/// An ELF file. It owns its mapping, so it keeps working after the file is deleted or replaced.
pub struct Binary {
    path: PathBuf,
    /// Unique and never zero, so that caches can outlive the binary.
    pub(crate) id: u64,
    pub(crate) elf: Elf,
    debug_search: OnceLock<DebugSearch>,
    debug_file: OnceLock<Option<DebugFile>>,
    plt: OnceLock<Vec<Range<u64>>>,
    pub(crate) call_frame_index: OnceLock<Option<CallFrameIndex>>,
    pub(crate) symbol_table: OnceLock<SymbolTable>,
    pub(crate) functions: OnceLock<Vec<Function>>,
}

impl Binary {
    pub fn open(path: &Path) -> Result<Binary, Error> {
        Binary::open_as(path, path)
    }

    /// Reads `file` (such as `/proc/PID/map_files/...`), but is named `path` and looks for debug files beside that.
    pub fn open_as(file: &Path, path: &Path) -> Result<Binary, Error> {
        Ok(Binary::new(path, Elf::open(file)?))
    }

    /// A binary that exists only in memory, such as the vDSO.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Binary, Error> {
        let path = Path::new(name);
        Ok(Binary::new(path, Elf::parse(bytes.into(), path)?))
    }

    fn new(path: &Path, elf: Elf) -> Binary {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Binary {
            path: path.into(),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            elf,
            debug_search: OnceLock::new(),
            debug_file: OnceLock::new(),
            plt: OnceLock::new(),
            call_frame_index: OnceLock::new(),
            symbol_table: OnceLock::new(),
            functions: OnceLock::new(),
        }
    }

    /// Looks for debug files in `search` instead of [`DebugSearch::from_environment`].
    pub fn with_debug_search(self, search: DebugSearch) -> Binary {
        Binary { debug_search: search.into(), ..Binary::new(&self.path, self.elf) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf.build_id.as_deref()
    }

    /// The inode of the file that was read, to compare with a mapping's.
    pub fn inode(&self) -> Option<u64> {
        self.elf.image.inode()
    }

    /// The address at which the byte at `file_offset` is loaded.
    pub fn address_of_offset(&self, file_offset: u64) -> Option<FileAddr> {
        let segment = self.elf.loads().find(|segment| segment.offsets.contains(&file_offset))?;
        segment.addresses.start.checked_add(file_offset - segment.offsets.start).map(FileAddr)
    }

    /// Run-time address minus file address (wrapping), given an executable mapping of this file.
    pub fn load_bias(&self, map_start: u64, map_file_offset: u64) -> Option<u64> {
        // lld and mold let segments share a file page, so the mapping may begin in the bytes of the one before.
        let first_page = |offsets: &Range<u64>| offsets.start & !(PAGE_SIZE - 1);
        let segment = (self.elf.loads())
            .filter(|segment| segment.is_executable)
            .filter(|segment| (first_page(&segment.offsets)..segment.offsets.end).contains(&map_file_offset))
            .max_by_key(|segment| first_page(&segment.offsets))?;
        let segment_start = map_start.wrapping_sub(map_file_offset).wrapping_add(segment.offsets.start);
        Some(segment_start.wrapping_sub(segment.addresses.start))
    }

    /// The file's contents at `range`, which must lie in one segment.
    pub fn bytes(&self, range: Range<FileAddr>) -> Option<&[u8]> {
        let length = usize::try_from(range.end.0.checked_sub(range.start.0)?).ok()?;
        self.elf.bytes_from(range.start.0)?.get(..length)
    }

    /// The segments that are the same in memory as in the file: code, constants and jump tables.
    pub fn read_only_segments(&self) -> Vec<(FileAddr, &[u8])> {
        (self.elf.loads())
            .filter(|segment| !segment.is_writable)
            .filter_map(|segment| Some((FileAddr(segment.addresses.start), self.elf.data(&segment.offsets)?)))
            .collect()
    }

    /// The writable segments, `.bss` included.
    pub fn writable_ranges(&self) -> Vec<Range<FileAddr>> {
        let writable = self.elf.loads().filter(|segment| segment.is_writable);
        writable.map(|segment| FileAddr::range(segment.addresses.clone())).collect()
    }

    /// From the first loaded byte to the last.
    pub fn extent(&self) -> Range<FileAddr> {
        let start = self.elf.loads().map(|segment| segment.addresses.start).min();
        let end = self.elf.loads().map(|segment| segment.addresses.end).max();
        FileAddr::range(start.unwrap_or(0)..end.unwrap_or(0))
    }

    pub fn section_range(&self, name: &str) -> Option<Range<FileAddr>> {
        Some(FileAddr::range(self.elf.section(name)?.addresses.clone()))
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.elf.section(name).is_some()
    }

    /// True if `address` is in an executable segment.
    pub fn is_code(&self, address: FileAddr) -> bool {
        self.elf.loads().any(|segment| segment.is_executable && segment.addresses.contains(&address.0))
    }

    /// True if `address` is in the linker's call stubs.
    pub fn is_plt(&self, address: FileAddr) -> bool {
        let stubs = self.plt.get_or_init(|| {
            let is_stubs = |name: &[u8]| name == b".plt" || name == b".iplt" || name.starts_with(b".plt.");
            let sections = self.elf.sections.iter().filter(|section| is_stubs(self.elf.section_name(section)));
            sections.map(|section| section.addresses.clone()).collect()
        });
        stubs.iter().any(|range| range.contains(&address.0))
    }

    pub(crate) fn debug_search(&self) -> &DebugSearch {
        self.debug_search.get_or_init(DebugSearch::from_environment)
    }

    pub(crate) fn debug_file(&self) -> Option<&DebugFile> {
        self.debug_file.get_or_init(|| self.debug_search().debug_file(&self.elf, &self.path)).as_ref()
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Binary").field(&self.path).finish()
    }
}
