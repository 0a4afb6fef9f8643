//! Finds the targets of `switch` statements.
//!
//! Safety does not rest on the patterns here: whatever could be an entry of any table that the function names is
//! pinned. The patterns only decide which edges the control-flow graph gets.

use iced_x86::{Mnemonic, Register};

use super::listing::Listing;
use super::op::{Flow, Op, number};
use crate::Image;

const MAX_ENTRIES: usize = 1 << 14;
/// Entries for cold parts lie outside the function; this many in a row mean that the table has ended.
const MAX_FOREIGN_RUN: usize = 256;
const LOOK_BACK: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Table {
    address: u64,
    /// Entries are 32-bit offsets from the table, rather than addresses.
    relative: bool,
}

enum Dispatch {
    Through(Table),
    /// The table's address was put in one of these registers in an earlier block.
    Hoisted([usize; 2]),
}

pub fn resolve(image: &Image, listing: &mut Listing) {
    for index in 0..listing.ops.len() {
        if let Some(label) = own_code_named_by(listing, index) {
            listing.ops[label].pinned = true;
        }
    }
    let jumps = (0..listing.ops.len()).filter(|&index| listing.ops[index].flow == Flow::Indirect);
    let jumps: Vec<_> = jumps.map(|index| (index, dispatch(listing, index))).collect();
    if jumps.is_empty() {
        return;
    }
    let leads_inside = |table: &Table| {
        let first = entries(image, *table).take(MAX_FOREIGN_RUN).find_map(|to| Some((to, listing.index_around(to)?)));
        first.is_some_and(|(target, index)| listing.ops[index].address() == target && index != listing.entry)
    };
    let mut named: Vec<_> = listing.ops.iter().filter_map(table_named_by).collect();
    named.sort_unstable();
    named.dedup();
    named.retain(leads_inside);
    let direct: Vec<_> = jumps
        .iter()
        .filter_map(|(_, dispatch)| if let Some(Dispatch::Through(table)) = dispatch { Some(*table) } else { None })
        .collect();

    let mut resolved = Vec::new();
    for (jump, dispatch) in jumps {
        let mut tables = match dispatch {
            Some(Dispatch::Through(table)) => vec![table],
            Some(Dispatch::Hoisted(registers)) => hoisted(listing, registers),
            None => continue,
        };
        tables.retain(|table| named.binary_search(table).is_ok());
        if tables.iter().any(|table| !direct.contains(table)) {
            tables.retain(|table| !direct.contains(table));
        }
        let bound = bound(listing, jump).filter(|_| tables.len() == 1);
        let mut targets: Vec<_> =
            tables.iter().flat_map(|&table| cases(image, listing, table, &named, bound)).collect();
        targets.sort_unstable();
        targets.dedup();
        if targets.iter().any(|&target| listing.index_of(target).is_some()) {
            resolved.push((jump, targets));
        }
    }
    for (jump, targets) in resolved {
        for &target in &targets {
            if let Some(target) = listing.index_of(target) {
                (listing.ops[target].is_target, listing.ops[target].pinned) = (true, true);
            }
        }
        listing.ops[jump].flow = Flow::Table(listing.tables.len());
        listing.tables.push(targets);
    }
    named.iter().for_each(|&table| pin_possible_cases(image, listing, table));
}

/// True if the function takes the address of one of its own labels.
pub fn names_own_code(listing: &Listing) -> bool {
    (0..listing.ops.len()).any(|index| own_code_named_by(listing, index).is_some())
}

/// True if the jump's target is computed, or picked from an array.
pub fn looks_like_dispatch(listing: &Listing, jump: usize) -> bool {
    let source = listing.ops[jump].register(0).map_or(Some(jump), |register| definition(listing, jump, register));
    source.map(|index| &listing.ops[index]).is_some_and(|op| {
        op.instruction.memory_index() != Register::None
            || matches!(op.mnemonic(), Mnemonic::Add | Mnemonic::Sub | Mnemonic::Lea)
    })
}

fn own_code_named_by(listing: &Listing, index: usize) -> Option<usize> {
    let op = &listing.ops[index];
    let address = match op.mnemonic() {
        Mnemonic::Lea => op.rip_operand(),
        Mnemonic::Mov => op.immediate(1),
        _ => None,
    };
    listing.index_of(address?).filter(|&label| label != listing.entry)
}

fn table_named_by(op: &Op) -> Option<Table> {
    if op.mnemonic() == Mnemonic::Lea {
        return Some(Table { address: op.rip_operand()?, relative: true });
    }
    let instruction = &op.instruction;
    let indexed = instruction.memory_base() == Register::None && instruction.memory_index_scale() == 8;
    (op.loads && indexed).then(|| Table { address: instruction.memory_displacement64(), relative: false })
}

/// The last instruction that writes `register` on the only path to instruction `user`.
fn definition(listing: &Listing, user: usize, register: usize) -> Option<usize> {
    let before = |&index: &usize| listing.falling_into(index).filter(|_| !listing.ops[index].is_target);
    let path = std::iter::successors(before(&user), before);
    path.take(LOOK_BACK).find(|&index| listing.ops[index].writes & 1 << register != 0)
}

fn dispatch(listing: &Listing, jump: usize) -> Option<Dispatch> {
    let source = listing.ops[jump].register(0).map_or(Some(jump), |register| definition(listing, jump, register))?;
    let op = &listing.ops[source];
    let terms = match op.mnemonic() {
        Mnemonic::Jmp | Mnemonic::Mov => return table_named_by(op).map(Dispatch::Through),
        Mnemonic::Add => [op.register(0)?, op.register(1)?],
        Mnemonic::Lea => [number(op.instruction.memory_base())?, number(op.instruction.memory_index())?],
        _ => return None,
    };
    let definitions = terms.map(|term| definition(listing, source, term).map(|index| &listing.ops[index]));
    let offset = definitions
        .iter()
        .position(|op| op.is_some_and(|op| matches!(op.mnemonic(), Mnemonic::Movsxd | Mnemonic::Cdqe)));
    let base = offset.map(|offset| 1 - offset);
    match base.and_then(|base| definitions[base]) {
        Some(op) => table_named_by(op).filter(|table| table.relative).map(Dispatch::Through),
        None => Some(Dispatch::Hoisted(base.map_or(terms, |base| [terms[base]; 2]))),
    }
}

fn hoisted(listing: &Listing, registers: [usize; 2]) -> Vec<Table> {
    let loads_base = |op: &&Op| op.register(0).is_some_and(|register| registers.contains(&register));
    let mut tables: Vec<_> = listing.ops.iter().filter(loads_base).filter_map(table_named_by).collect();
    tables.sort_unstable();
    tables.dedup();
    tables
}

/// The number of cases, if the range check comes right before the jump.
fn bound(listing: &Listing, jump: usize) -> Option<usize> {
    let before = |&index: &usize| listing.falling_into(index).filter(|_| !listing.ops[index].is_target);
    let path = std::iter::successors(before(&jump), before).take(LOOK_BACK).map(|index| &listing.ops[index]);
    let mut path = path.skip_while(|op| op.flow == Flow::Next);
    path.next().filter(|op| op.mnemonic() == Mnemonic::Ja)?;
    let check = path.find(|op| op.instruction.rflags_modified() != 0).filter(|op| op.mnemonic() == Mnemonic::Cmp)?;
    usize::try_from(check.immediate(1)?).ok().filter(|&last| last < MAX_ENTRIES).map(|last| last + 1)
}

fn entries<'a>(image: &Image<'a>, table: Table) -> impl Iterator<Item = u64> + use<'a> {
    let entries = image.tail(table.address).chunks_exact(if table.relative { 4 } else { 8 });
    entries.take(MAX_ENTRIES).map(move |entry| match *entry {
        [a, b, c, d] => table.address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
        _ => entry.try_into().map_or(0, u64::from_le_bytes),
    })
}

fn cases(image: &Image, listing: &Listing, table: Table, all: &[Table], bound: Option<usize>) -> Vec<u64> {
    let next = all.iter().find(|other| other.address > table.address);
    let room =
        next.map_or(MAX_ENTRIES, |next| (next.address - table.address) as usize / if table.relative { 4 } else { 8 });
    let is_ours = |target: u64| listing.index_of(target).is_some();
    // Compilers point impossible cases at the end of the function.
    let is_end =
        |target: u64| listing.index_around(target.wrapping_sub(1)).is_some() && listing.index_around(target).is_none();
    let entries = entries(image, table).take(bound.unwrap_or(room)).filter(|&target| !is_end(target));
    let is_cold =
        |target: u64| bound.is_some() && listing.index_around(target).is_none() && !image.tail(target).is_empty();
    entries.take_while(|&target| is_ours(target) || is_cold(target)).collect()
}

fn pin_possible_cases(image: &Image, listing: &mut Listing, table: Table) {
    let mut foreign_run = 0;
    for target in entries(image, table) {
        match listing.index_around(target) {
            Some(index) if listing.ops[index].address() == target => {
                listing.ops[index].pinned |= index != listing.entry;
                foreign_run = 0;
            }
            None if foreign_run < MAX_FOREIGN_RUN && !image.tail(target).is_empty() => foreign_run += 1,
            _ => break,
        }
    }
}
