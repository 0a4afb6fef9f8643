//! Maps a program and its interpreter, as the kernel's exec would have.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_PRIVATE, PROT_EXEC, PROT_NONE, PROT_READ, PROT_WRITE};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};

use super::kernel::{self, Errno, PAGE};
use super::process::Process;
use super::regions::Region;
use crate::handover::Layout;

type Segment = elf::ProgramHeader64<LE>;

pub struct Loaded {
    pub extent: Range<u64>,
    /// What is added to the file's addresses.
    pub bias: u64,
    pub entry: u64,
    /// The address of the program headers, and their number.
    pub headers: (u64, u64),
    pub has_executable_stack: bool,
}

fn map(range: &Range<u64>, protection: i32, flags: i32, file: Option<(&File, u64)>) -> kernel::Outcome {
    let (descriptor, offset) = file.map_or((-1, 0), |(file, offset)| (file.as_raw_fd(), offset));
    let flags = flags | MAP_PRIVATE | if file.is_none() { MAP_ANONYMOUS } else { 0 };
    let bytes = range.end.wrapping_sub(range.start);
    kernel::own(libc::SYS_mmap, [range.start, bytes, protection as u64, flags as u64, descriptor as u64, offset])
}

fn page_up(address: u64) -> u64 {
    address.wrapping_add(PAGE - 1) / PAGE * PAGE
}

fn protection_of(segment: &Segment) -> i32 {
    let rights = [(elf::PF_R, PROT_READ), (elf::PF_W, PROT_WRITE), (elf::PF_X, PROT_EXEC | PROT_READ)];
    rights.into_iter().filter(|(flag, _)| segment.p_flags(LE).contains(*flag)).fold(0, |all, (_, right)| all | right)
}

impl Process {
    pub fn load(&mut self, file: &File, layout: &Layout) -> Result<Loaded, Errno> {
        let of_kind = |kind| layout.segments.iter().filter(move |segment| segment.p_type(LE) == kind);
        let loads = || of_kind(elf::PT_LOAD);
        let low = loads().map(|segment| segment.p_vaddr(LE)).min().unwrap_or(0) / PAGE * PAGE;
        let high =
            page_up(loads().map(|segment| segment.p_vaddr(LE).saturating_add(segment.p_memsz(LE))).max().unwrap_or(0));
        let bias = if layout.header.e_type(LE) == elf::ET_EXEC {
            map(&(low..high), PROT_NONE, MAP_FIXED_NOREPLACE, None).map(|_| 0)?
        } else {
            let alignment =
                loads().map(|segment| segment.p_align(LE)).filter(|align| align.is_power_of_two()).fold(PAGE, u64::max);
            let room = kernel::reserve(high.wrapping_sub(low).saturating_add(alignment - PAGE), PROT_NONE)?;
            room.next_multiple_of(alignment).wrapping_sub(low)
        };
        loads().try_for_each(|segment| self.load_segment(file, segment, bias))?;
        let offset = layout.header.e_phoff(LE);
        let headers = loads().find_map(|segment| {
            let within = offset.checked_sub(segment.p_offset(LE)).filter(|&within| within < segment.p_filesz(LE))?;
            Some(bias.wrapping_add(segment.p_vaddr(LE)).wrapping_add(within))
        });
        Ok(Loaded {
            extent: bias.wrapping_add(low)..bias.wrapping_add(high),
            bias,
            entry: bias.wrapping_add(layout.header.e_entry(LE)),
            headers: (headers.unwrap_or(0), layout.segments.len() as u64),
            has_executable_stack: of_kind(elf::PT_GNU_STACK).any(|segment| protection_of(segment) & PROT_EXEC != 0),
        })
    }

    fn load_segment(&mut self, file: &File, segment: &Segment, bias: u64) -> Result<(), Errno> {
        let (start, protection) = (bias.wrapping_add(segment.p_vaddr(LE)), protection_of(segment));
        let (file_end, end) = (start.wrapping_add(segment.p_filesz(LE)), start.wrapping_add(segment.p_memsz(LE)));
        let region = Region::default().with_protection(protection);
        let mut zeroes = start / PAGE * PAGE..page_up(end);
        if file_end > end {
            return Err(Errno(libc::EINVAL));
        } else if file_end > start {
            let (range, offset) = (zeroes.start..page_up(file_end), segment.p_offset(LE).wrapping_sub(start % PAGE));
            map(&range, protection, MAP_FIXED, Some((file, offset)))?;
            if end > file_end && protection & PROT_WRITE != 0 {
                kernel::write_slice(file_end, &[0u8; PAGE as usize][..(range.end - file_end) as usize])?;
            }
            zeroes.start = range.end;
            self.add_mapping(range, region, Some((file.as_fd(), offset)));
        }
        if !zeroes.is_empty() {
            map(&zeroes, protection, MAP_FIXED, None)?;
            self.add_mapping(zeroes, region, None);
        }
        Ok(())
    }

    /// The kernel has mapped it for the translator, and the program shares it.
    pub fn adopt_vdso(&mut self, start: u64) -> Option<()> {
        let head = kernel::read::<[u8; PAGE as usize]>(start).ok()?;
        let segments = elf::FileHeader64::<LE>::parse(&head[..]).ok()?.program_headers(LE, &head[..]).ok()?;
        let bytes = segments.iter().find(|segment| segment.p_type(LE) == elf::PT_LOAD)?.p_memsz(LE);
        let range = start..page_up(start + bytes);
        let mapping = Some(self.note_code(range.clone(), 0, "[vdso]".into(), 0));
        self.regions.insert(range, Region { is_executable: true, is_vdso: true, mapping, ..Region::default() });
        Some(())
    }
}
