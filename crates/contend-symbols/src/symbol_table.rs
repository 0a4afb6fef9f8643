//! Names of functions and variables from ELF symbol tables. No DWARF is read.
//!
//! A symbol names only the bytes that it covers: in a stripped library the nearest export is some other function.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use object::elf;

use crate::elf::{Elf, Symbol};
use crate::range_map::RangeMap;
use crate::{Binary, FileAddr, demangle, x86_64};

/// A global or static variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Demangled.
    pub name: String,
    pub range: Range<FileAddr>,
}

pub(crate) struct SymbolTable {
    pub functions: RangeMap<Name>,
    variables: RangeMap<Name>,
    allocator_jumps: OnceLock<Vec<(u64, &'static str)>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Name {
    offset: usize,
    is_in_debug_file: bool,
    is_local: bool,
}

pub(crate) fn unversioned(name: &[u8]) -> &[u8] {
    &name[..memchr::memchr(b'@', name).unwrap_or(name.len())]
}

impl Binary {
    /// The demangled name of the function that contains `address`.
    pub fn function_name(&self, address: FileAddr) -> Option<String> {
        let functions = &self.symbol_table().functions;
        if let Some((_, name)) = self.best_alias(functions.containing(address.0)) {
            return Some(demangle(&name));
        }
        // Hand-written assembly often has no size, but its unwind table gives one.
        let start = self.call_frames()?.entry_at(address.0)?.initial_address();
        let symbol = self.best_alias(functions.starting_at(start).filter(|(range, _)| range.is_empty()));
        symbol.map(|(_, name)| demangle(&name)).or_else(|| self.allocator_that_jumps_to(start).map(String::from))
    }

    /// From glibc 2.43 on, these end by jumping to their slow paths, which a stripped library does not name.
    fn allocator_that_jumps_to(&self, target: u64) -> Option<&'static str> {
        let jumps_of = |name: &'static str| {
            let body = self.function_at(self.symbol_address(name)?)?;
            Some(x86_64::jump_targets(self.bytes(body.clone())?, body.start.0).map(move |target| (target, name)))
        };
        let find_all = || ["malloc", "free", "calloc"].into_iter().filter_map(jumps_of).flatten().collect();
        let jumps = self.symbol_table().allocator_jumps.get_or_init(find_all);
        jumps.iter().find(|(known, _)| *known == target).map(|(_, name)| *name)
    }

    /// Where the functions start whose raw names contain `part`.
    pub(crate) fn functions_named_with<'a>(&'a self, part: &'a str) -> impl Iterator<Item = FileAddr> + 'a {
        let (file, finder) = (self.full_table_file().0, memchr::memmem::Finder::new(part));
        let functions =
            file.symbols(elf::SHT_SYMTAB).filter(|symbol| symbol.is_defined && symbol.kind == elf::STT_FUNC);
        let named = functions.filter(move |symbol| finder.find(file.string_at(symbol.name_offset)).is_some());
        named.map(|symbol| FileAddr(symbol.addresses.start))
    }

    /// The variable that contains `address`.
    pub fn variable_at(&self, address: FileAddr) -> Option<Variable> {
        let (range, name) = self.best_alias(self.symbol_table().variables.containing(address.0))?;
        Some(Variable { name: demangle(&name), range: FileAddr::range(range) })
    }

    /// Where the variables lie, in order. They may overlap.
    pub fn variable_ranges(&self) -> impl Iterator<Item = Range<FileAddr>> {
        self.symbol_table().variables.iter().map(|(range, _)| FileAddr::range(range.clone()))
    }

    /// The address of the symbol with this raw (mangled) name. Exported symbols win over local ones.
    pub fn symbol_address(&self, name: &str) -> Option<FileAddr> {
        let find = |file: &Elf, table| {
            (file.symbols(table))
                .filter(|symbol| symbol.is_defined && symbol.kind != elf::STT_FILE && symbol.kind != elf::STT_TLS)
                .filter(|symbol| file.image[symbol.name_offset..].starts_with(name.as_bytes()))
                .filter(|symbol| unversioned(file.string_at(symbol.name_offset)) == name.as_bytes())
                .min_by_key(|symbol| symbol.is_local)
        };
        let symbol = find(&self.elf, elf::SHT_DYNSYM).or_else(|| find(self.full_table_file().0, elf::SHT_SYMTAB))?;
        Some(FileAddr(symbol.addresses.start))
    }

    /// The file that has the `.symtab`, and whether that is the debug file.
    fn full_table_file(&self) -> (&Elf, bool) {
        let is_stripped = self.elf.sections.iter().all(|section| section.kind != elf::SHT_SYMTAB);
        match is_stripped.then(|| self.debug_file()).flatten() {
            Some(debug) => (&debug.elf, true),
            None => (&self.elf, false),
        }
    }

    pub(crate) fn symbol_table(&self) -> &SymbolTable {
        self.symbol_table.get_or_init(|| {
            let (mut functions, mut variables) = (Vec::new(), Vec::new());
            let mut add = |symbol: Symbol, is_in_debug_file| {
                let name = Name { offset: symbol.name_offset, is_in_debug_file, is_local: symbol.is_local };
                match symbol.kind {
                    _ if !symbol.is_defined => {}
                    elf::STT_FUNC | elf::STT_GNU_IFUNC => functions.push((symbol.addresses, name)),
                    elf::STT_OBJECT => variables.push((symbol.addresses, name)),
                    _ => {}
                }
            };
            let (file, is_debug_file) = self.full_table_file();
            file.symbols(elf::SHT_SYMTAB).for_each(|symbol| add(symbol, is_debug_file));
            self.elf.symbols(elf::SHT_DYNSYM).for_each(|symbol| add(symbol, false));
            SymbolTable {
                functions: RangeMap::new(functions),
                variables: RangeMap::new(variables),
                allocator_jumps: OnceLock::new(),
            }
        })
    }

    /// Of the innermost symbol's aliases, the one that callers write: exported, with few underscores, and short.
    pub(crate) fn best_alias<'a>(
        &self,
        symbols: impl Iterator<Item = &'a (Range<u64>, Name)>,
    ) -> Option<(Range<u64>, Cow<'_, str>)> {
        let named = symbols.filter_map(|(range, name)| {
            let file = if name.is_in_debug_file { &self.debug_file()?.elf } else { &self.elf };
            Some((range, name.is_local, unversioned(file.string_at(name.offset))))
        });
        let (range, _, name) = named.min_by_key(|&(range, is_local, name)| {
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (std::cmp::Reverse(range.start), is_local, underscores, name.len(), name)
        })?;
        Some((range.clone(), String::from_utf8_lossy(name)))
    }
}
