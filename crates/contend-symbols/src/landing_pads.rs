//! Where exceptions and panics enter a function. No branch leads there, so only the exception table tells.

use gimli::{DwEhPe, LittleEndian, Reader, constants};

use crate::call_frames::Slice;
use crate::{Binary, FileAddr};

impl Binary {
    /// The landing pads of the function or fragment that starts at `function_start`, sorted.
    pub fn landing_pads(&self, function_start: FileAddr) -> Vec<FileAddr> {
        let mut pads = Vec::new();
        self.read_call_sites(function_start.0, &mut pads);
        pads.sort_unstable();
        pads.dedup();
        pads
    }

    /// Reads the language-specific data area, in the layout that GCC and LLVM share.
    fn read_call_sites(&self, function_start: u64, pads: &mut Vec<FileAddr>) -> Option<()> {
        let entry = self.call_frames()?.entry_at(function_start)?;
        let address = entry.lsda()?.direct().ok()?;
        let mut input = Slice::new(self.elf.bytes_from(address)?, LittleEndian);
        let read = |input: &mut Slice<'_>, encoding| read_value(input, encoding, self.elf.address_size()).ok();

        let base = match DwEhPe(input.read_u8().ok()?) {
            constants::DW_EH_PE_omit => entry.initial_address(),
            encoding if encoding.application() == constants::DW_EH_PE_pcrel => {
                address.wrapping_add(1).wrapping_add(read(&mut input, encoding)?)
            }
            encoding => read(&mut input, encoding)?,
        };
        if DwEhPe(input.read_u8().ok()?) != constants::DW_EH_PE_omit {
            let _type_table_offset = input.read_uleb128().ok()?;
        }
        let encoding = DwEhPe(input.read_u8().ok()?);
        let size = usize::try_from(input.read_uleb128().ok()?).ok()?;
        let mut sites = input.split(size).ok()?;
        while !sites.is_empty() {
            let _start = read(&mut sites, encoding)?;
            let _length = read(&mut sites, encoding)?;
            let pad = read(&mut sites, encoding)?;
            let _action = sites.read_uleb128().ok()?;
            if pad != 0 {
                pads.push(FileAddr(base.wrapping_add(pad)));
            }
        }
        Some(())
    }
}

fn read_value(input: &mut Slice<'_>, encoding: DwEhPe, address_size: u8) -> gimli::Result<u64> {
    Ok(match encoding.format() {
        constants::DW_EH_PE_absptr => input.read_address(address_size)?,
        constants::DW_EH_PE_uleb128 => input.read_uleb128()?,
        constants::DW_EH_PE_sleb128 => input.read_sleb128()? as u64,
        constants::DW_EH_PE_udata2 => input.read_u16()?.into(),
        constants::DW_EH_PE_sdata2 => input.read_i16()? as u64,
        constants::DW_EH_PE_udata4 => input.read_u32()?.into(),
        constants::DW_EH_PE_sdata4 => input.read_i32()? as u64,
        constants::DW_EH_PE_udata8 | constants::DW_EH_PE_sdata8 => input.read_u64()?,
        _ => return Err(gimli::Error::UnknownPointerEncoding(encoding)),
    })
}
