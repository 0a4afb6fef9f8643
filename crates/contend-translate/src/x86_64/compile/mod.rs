//! Turns a path of the program's code into code that does the same and records its accesses.
//!
//! A path is entered only at its start, where it checks that there is room for its record and that no signal waits.
//! Each way out writes a block id of its own. The program's flags, stack and return addresses are exactly its own.

mod addresses;
mod assembler;
mod instruction;
pub mod lookup;
mod operand;
mod record;
pub mod select;
mod vector;

use contend_abi::accesses::FREE_HEADER;
use contend_code::relocation::{Condition, Label, Op, Place};
use iced_x86::{InstructionInfoFactory, Mnemonic, OpKind};

use super::heap::Hook;
use super::regions::Source;
use super::thread::{Reason, slot};
use crate::note::{Exit, Path, Step};
use addresses::Addresses;
use assembler::{Assembler, CURSOR, Memory, RAX, RCX, RDI, RSP, Reg, SCRATCH};
use operand::Operand;
use record::Holdings;
use select::{Selection, Way};

const WORDS_AHEAD: usize = 256;

/// Code for the cache. Offsets count from its start, which must be aligned.
#[derive(Default)]
pub struct Piece {
    pub code: Assembler,
    pub entry: u64,
    pub links: Vec<Link>,
    pub origins: Vec<Origin>,
}

/// A jump that can be pointed at the translation of `target`. Otherwise it leads to the runtime, right behind it.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// Where its displacement is.
    pub field: u64,
    pub target: u64,
}

impl Link {
    fn emit(code: &mut Assembler, target: u64, number: usize) -> Link {
        let behind = code.stub.label();
        let field = code.patchable_jump(Place::Label(behind));
        code.stub.bind(behind);
        code.leave_with(Reason::NoLink, number as u64);
        Link { field, target }
    }
}

/// From `offset` on, a fault belongs to the program's instruction `distance` bytes from the path's start.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub offset: u16,
    pub distance: i32,
    /// The register whose value is in the context's spill slot.
    pub spilled: Option<u8>,
}

/// Where a path goes, and which numbers are its own.
pub struct Setting<'a> {
    pub source: &'a Source,
    pub address: u64,
    pub table: u64,
    pub hook: Option<Hook>,
    pub first_block: u32,
    pub first_link: usize,
}

struct SideExit {
    label: Label,
    holdings: Holdings,
    block: u32,
    words: usize,
    target: u64,
}

struct Compiler<'a> {
    selection: &'a Selection,
    source: &'a Source,
    address: u64,
    table: u64,
    first_link: usize,
    code: Assembler,
    holdings: Holdings,
    addresses: Addresses,
    description: Path,
    side_exits: Vec<SideExit>,
    links: Vec<Link>,
    origins: Vec<Origin>,
}

pub fn blocks_in(selection: &Selection) -> u32 {
    1 + selection.steps.iter().filter(|(_, way)| matches!(way, Way::Branch(_) | Way::Repeated)).count() as u32
}

pub fn compile(selection: &Selection, setting: Setting, factory: &mut InstructionInfoFactory) -> (Piece, Path) {
    let Setting { source, address, table, hook, first_block, first_link } = setting;
    let start = selection.steps[0].0.address();
    let mut compiler = Compiler {
        selection,
        source,
        address,
        table,
        first_link,
        code: Assembler::default(),
        holdings: Holdings::AT_ENTRY,
        addresses: Addresses::new(),
        description: Path { first_block, mapping: source.mapping, start, ..Path::default() },
        side_exits: Vec::new(),
        links: Vec::new(),
        origins: Vec::new(),
    };
    let (checkpoint, changed) = (compiler.code.stub.label(), compiler.code.stub.label());
    let entry = compiler.check_room(checkpoint);
    if source.may_change {
        compiler.check_bytes(selection.steps[selection.steps.len() - 1].0.end(), changed);
    }
    hook.into_iter().for_each(|hook| compiler.hook(hook));
    selection.steps.iter().for_each(|(op, way)| compiler.step(op, *way, factory));
    if let Some(next) = selection.next {
        if compiler.description.exits.len() < blocks_in(selection) as usize {
            compiler.end_block(next == start);
        }
        compiler.link(next);
    }
    compiler.cold_code(checkpoint, changed);
    let Compiler { code, links, origins, description, .. } = compiler;
    (Piece { code, entry, links, origins }, description)
}

impl Compiler<'_> {
    fn stand_for(&mut self, address: u64, spilled: Option<Reg>) {
        let distance = address.wrapping_sub(self.description.start) as i32;
        self.origins.push(Origin { offset: self.code.offset() as u16, distance, spilled });
    }

    /// Only `jrcxz` branches without the flags. The top byte of the cursor less the limit is zero once it is reached.
    fn check_room(&mut self, checkpoint: Label) -> u64 {
        self.code.jump(checkpoint);
        let entry = self.code.offset();
        self.code.copy(SCRATCH, RCX);
        self.code.load(RCX, Memory::context(slot::MINUS_LIMIT));
        self.code.lea(RCX, Memory::sum(RCX, CURSOR, 1));
        // bswap rcx; movzx ecx, cl
        self.code.raw(&[0x48, 0x0f, 0xc9, 0x0f, 0xb6, 0xc9]);
        self.code.back_if_rcx_is_zero(0);
        self.code.copy(RCX, SCRATCH);
        // prefetchw: the ring's lines are in the recorder's cache, and a store that waits holds up the program's own.
        self.code.with_memory(false, &[0x0f, 0x0d], 1, Memory::word(WORDS_AHEAD));
        entry
    }

    /// Compares the program's code, up to `end`, with what it was.
    fn check_bytes(&mut self, end: u64, changed: Label) {
        let start = self.description.start;
        self.code.store(Memory::context(slot::SPILL), RAX);
        // lahf; seto al
        self.code.raw(&[0x9f, 0x0f, 0x90, 0xc0]);
        self.stand_for(start, Some(RAX));
        self.code.constant(SCRATCH, start);
        let mut address = start;
        while address < end {
            // Aligned, since the program may have turned alignment checks on, as the JVM does for a moment.
            let (width, opcode) = if address.is_multiple_of(4) && address + 4 <= end { (4, 0x81) } else { (1, 0x80) };
            self.code.with_memory(false, &[opcode], 7, Memory::at(SCRATCH, (address - start) as i32));
            self.code.raw(self.source.bytes(address..address + width));
            address += width;
            self.code.stub.branch(Condition::NOT_EQUAL, Place::Label(changed));
        }
        self.restore_flags();
    }

    fn restore_flags(&mut self) {
        // add al, 127; sahf
        self.code.raw(&[0x04, 0x7f, 0x9e]);
        self.code.load(RAX, Memory::context(slot::SPILL));
    }

    fn hook(&mut self, hook: Hook) {
        if hook == Hook::Free {
            self.code.store(Memory::word(1), RDI);
            self.record_constant(0, FREE_HEADER);
            return self.commit(None, 2);
        }
        let behind = self.code.stub.label();
        self.code.constant(CURSOR, hook as u64);
        self.code.lea_near(SCRATCH, Place::Label(behind));
        self.code.jump_through(Memory::context(slot::ON_ALLOCATOR_ENTRY));
        self.code.stub.bind(behind);
    }

    fn step(&mut self, op: &Op, way: Way, factory: &mut InstructionInfoFactory) {
        let offset = op.address().wrapping_sub(self.description.start) as i32;
        let pauses = op.mnemonic() == Mnemonic::Pause;
        self.description.steps.push(Step { offset, length: op.instruction.len() as u8, pauses });
        self.stand_for(op.address(), None);
        if !matches!(way, Way::String | Way::Vector(_)) {
            self.record_accesses(op, factory);
        }
        match way {
            Way::Plain => self.plain(op),
            Way::String => self.string(op, self.description.first_block, factory),
            Way::Vector(vector) => self.vector(op, vector, self.description.first_block, factory),
            Way::Jump if op.mnemonic() == Mnemonic::Xbegin => self.code.constant(RAX, 0),
            Way::Jump => {}
            Way::Call => self.push_return_address(op),
            Way::Branch(target) => self.branch(op, Condition::of(&op.instruction), target),
            Way::Repeated => self.branch(op, Condition::of(&op.instruction).negated(), op.end()),
            Way::IndirectJump | Way::IndirectCall | Way::Return => self.indirect(op, way),
            Way::Emulated(reason) => {
                self.end_block(false);
                self.code.leave_with(reason, op.end());
            }
        }
        self.addresses.run(op);
    }

    fn push_return_address(&mut self, op: &Op) {
        self.spoil(SCRATCH);
        self.code.constant(SCRATCH, op.end());
        self.code.push_scratch();
    }

    fn branch(&mut self, op: &Op, condition: Condition, target: u64) {
        let label = self.code.stub.label();
        if op.instruction.is_jcc_short_or_near() {
            self.code.stub.branch(condition, Place::Label(label));
        } else {
            self.code.short_branch(self.source.bytes(op.address()..op.end() - 1), label);
        }
        let words = self.addresses.words();
        let block = self.describe_exit(words, target == self.description.start);
        self.side_exits.push(SideExit { label, holdings: self.holdings, block, words, target });
    }

    fn indirect(&mut self, op: &Op, way: Way) {
        if way == Way::Return {
            self.code.pop_scratch();
            if let Some(arguments) = op.immediate(0) {
                self.code.lea(RSP, Memory::at(RSP, arguments as i32));
            }
        } else if op.instruction.op0_kind() == OpKind::Memory {
            self.compute(&Operand::explicit(&op.instruction));
            self.code.load(SCRATCH, Memory::at(SCRATCH, 0));
        } else {
            self.compute(&Operand { base: op.register(0).map(|register| register as Reg), ..Operand::default() });
        }
        if way == Way::IndirectCall {
            self.code.store(Memory::context(slot::PC), SCRATCH);
            self.push_return_address(op);
            self.code.load(SCRATCH, Memory::context(slot::PC));
        }
        self.end_block(false);
        if way == Way::Return && self.source.has_allocator {
            self.watch_return();
        }
        lookup::jump(&mut self.code, self.table);
    }

    /// Reports the allocation in progress, if this return ends it.
    fn watch_return(&mut self) {
        let other = self.code.stub.label();
        self.code.store(Memory::context(slot::SPILL), RCX);
        self.code.load(RCX, Memory::context(slot::MINUS_ALLOCATOR_SP));
        self.code.lea(RCX, Memory::sum(RSP, RCX, 1));
        self.code.raw(&[assembler::JRCXZ, 5]);
        self.code.jump(other);
        self.code.load(RCX, Memory::context(slot::SPILL));
        self.code.jump_through(Memory::context(slot::ON_ALLOCATOR_RETURN));
        self.code.stub.bind(other);
        self.code.load(RCX, Memory::context(slot::SPILL));
    }

    /// Makes a block of all the steps so far.
    fn describe_exit(&mut self, words: usize, loops: bool) -> u32 {
        let steps = self.description.steps.len();
        let spins = loops && select::spins(self.selection.steps[..steps].iter().map(|(op, _)| op));
        self.description.exits.push(Exit { steps: steps as u8, words: words as u8, loops, spins });
        self.description.first_block + self.description.exits.len() as u32 - 1
    }

    fn end_block(&mut self, loops: bool) {
        let words = self.addresses.words();
        let block = self.describe_exit(words, loops);
        self.commit(Some(block), words);
    }

    fn link(&mut self, target: u64) {
        self.links.push(Link::emit(&mut self.code, target, self.first_link + self.links.len()));
    }

    fn cold_code(&mut self, checkpoint: Label, changed: Label) {
        for exit in std::mem::take(&mut self.side_exits) {
            self.code.stub.bind(exit.label);
            self.holdings = exit.holdings;
            self.commit(Some(exit.block), exit.words);
            self.link(exit.target);
        }
        self.code.stub.bind(checkpoint);
        self.code.copy(RCX, SCRATCH);
        self.code.leave_with(Reason::Checkpoint, self.description.start);
        if self.source.may_change {
            self.code.stub.bind(changed);
            self.restore_flags();
            self.code.leave(Reason::Changed);
        }
    }
}
