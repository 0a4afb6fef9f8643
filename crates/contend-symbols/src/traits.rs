//! What kind of program a binary is, which decides how it can be observed.

use object::elf;

use crate::elf::{Elf, c_string};
use crate::symbol_table::unversioned;
use crate::{Binary, x86_64};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traits {
    pub is_64_bit: bool,
    pub is_native_machine: bool,
    /// The dynamic loader. Static programs and most libraries have none.
    pub interpreter: Option<String>,
    pub is_go: bool,
    pub is_position_independent: bool,
    /// The loader rewrites the code, so the file's bytes are not the ones that run.
    pub has_text_relocations: bool,
}

fn mentions(file: &Elf, text: &str) -> bool {
    let tables = file.sections.iter().filter(|section| section.kind == elf::SHT_STRTAB);
    tables
        .filter_map(|table| file.data(&table.offsets))
        .any(|names| memchr::memmem::find(names, text.as_bytes()).is_some())
}

impl Binary {
    pub fn traits(&self) -> Traits {
        let interpreter = self.elf.segment(elf::PT_INTERP).and_then(|segment| self.elf.data(&segment.offsets));
        Traits {
            is_64_bit: self.elf.is_64_bit,
            is_native_machine: self.is_native_machine(),
            interpreter: interpreter.map(|path| String::from_utf8_lossy(c_string(path)).into_owned()),
            is_go: self.is_go(),
            is_position_independent: self.elf.file_type == elf::ET_DYN,
            has_text_relocations: self.elf.has_text_relocations(),
        }
    }

    /// True if the binary expects another module to define `symbol`.
    pub fn imports(&self, symbol: &str) -> bool {
        let mut imported = self.elf.symbols(elf::SHT_DYNSYM).filter(|entry| !entry.is_defined);
        imported.any(|entry| unversioned(self.elf.string_at(entry.name_offset)) == symbol.as_bytes())
    }

    /// True if `text` is a part of the name of a symbol that this file defines or imports. Builds no index.
    pub fn has_symbol_with(&self, text: &str) -> bool {
        mentions(&self.elf, text)
    }

    /// The same for its separate debug file, which has to be searched for.
    pub fn has_debug_symbol_with(&self, text: &str) -> bool {
        self.elf.section(".symtab").is_none() && self.debug_file().is_some_and(|file| mentions(&file.elf, text))
    }

    /// What follows each occurrence of `text` in the named section.
    pub fn after_text<'a>(&'a self, section: &str, text: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let bytes = self.elf.section(section).and_then(|section| self.elf.data(&section.offsets)).unwrap_or_default();
        memchr::memmem::find_iter(bytes, text).map(move |at| &bytes[at + text.len()..])
    }

    pub fn is_native_machine(&self) -> bool {
        self.elf.machine == x86_64::MACHINE
    }

    pub(crate) fn is_go(&self) -> bool {
        [".go.buildinfo", ".note.go.buildid", ".gopclntab"].iter().any(|name| self.elf.section(name).is_some())
    }
}
