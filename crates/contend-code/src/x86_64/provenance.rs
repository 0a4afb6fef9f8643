//! Tracks where the values in registers and frame slots come from, over one pass of a loop.
//!
//! A *place* is a general register, the flags or a frame slot. A value's *name* is arithmetic on arbitrary numbers that
//! stand for unknowns, so that two ways of writing one address get one name.

use iced_x86::{Mnemonic, Register};

use super::op::{CALLER_SAVED, Flow, Op, RAX, RBP, RSP, number};

pub const FLAGS: usize = 16;
const FIRST_SLOT: usize = 17;
pub const PLACES: usize = 48;
/// In [`Value::from`]: the value differs between passes for some reason that is no place's doing.
pub const UNSTEADY: u64 = 1 << 63;
/// In [`Value::from`]: the value comes from a call.
pub const RETURNED: u64 = 1 << 62;
const FRAME_REACH: u64 = 1 << 24;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Value {
    pub name: u64,
    /// The places, among those that the loop changes, whose values at the loop's header this depends on.
    pub from: u64,
    /// Those of them that went through arithmetic.
    pub computed: u64,
    /// Depends on memory that another thread could write.
    pub polled: bool,
    /// Went through more than counting.
    pub mixed: bool,
    /// Depends on the result of a fetch-and-add.
    pub ticket: bool,
}

impl Value {
    fn named(name: u64) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn is_constant(&self) -> bool {
        self.from == 0 && !self.polled
    }

    fn with(self, other: Self, name: u64) -> Self {
        Self {
            name,
            from: self.from | other.from,
            computed: self.computed | other.computed,
            polled: self.polled || other.polled,
            mixed: self.mixed || other.mixed,
            ticket: self.ticket || other.ticket,
        }
    }
}

fn scramble(seed: u64) -> u64 {
    let mixed = (seed ^ 0x5bd1_e995).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

#[derive(Clone, PartialEq)]
pub struct State(pub [Value; PLACES]);

impl State {
    pub fn unknown() -> Self {
        Self(std::array::from_fn(|place| Value::named(scramble(place as u64))))
    }

    pub fn join(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours = ours.with(theirs, ours.name));
    }
}

/// An access to memory outside the frame.
pub struct Touch {
    pub address: Value,
    /// What an atomic instruction would store, and what a compare-and-swap expects.
    pub operand: Value,
    pub expected: Value,
}

pub struct Tracker {
    has_frame_pointer: bool,
    slots: Vec<u64>,
    /// The places written so far.
    pub written: u64,
    /// The frame slots to treat as words that another thread could write.
    pub shared_slots: u64,
}

impl Tracker {
    pub fn new(has_frame_pointer: bool) -> Self {
        Self { has_frame_pointer, slots: Vec::new(), written: 0, shared_slots: 0 }
    }

    pub fn unwritten_slots(&self) -> u64 {
        !self.written & !((1 << FIRST_SLOT) - 1)
    }

    pub fn run(&mut self, op: &Op, state: &mut State) -> Option<Touch> {
        if op.flow == Flow::Call || op.mnemonic() == Mnemonic::Syscall {
            let result = Value { from: RETURNED, ..Value::named(scramble(op.address())) };
            self.assign(state, u64::from(CALLER_SAVED & op.writes) | 1 << FLAGS, result);
            return None;
        }
        let address = address(op, state);
        let accesses = op.loads || op.stores;
        let slot = accesses.then(|| self.slot(op, address, state)).flatten();
        let memory = match slot {
            Some(slot) => Value { polled: state.0[slot].polled || self.shared_slots & 1 << slot != 0, ..state.0[slot] },
            None => Value { name: scramble(address.name), polled: true, ..address },
        };
        let operand = |operand: u32| match (op.register(operand), op.immediate(operand)) {
            (Some(register), _) => state.0[register],
            (_, Some(immediate)) => Value::named(immediate),
            _ if accesses && operand < op.instruction.op_count() => memory,
            _ => Value::default(),
        };
        let (first, second) = (operand(0), operand(1));
        let touch = (accesses && slot.is_none()).then(|| Touch { address, operand: second, expected: state.0[RAX] });
        let result = match op.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Movsx | Mnemonic::Movsxd => second,
            Mnemonic::Cdqe => state.0[RAX],
            Mnemonic::Xor | Mnemonic::Sub if op.register(0).is_some() && op.register(0) == op.register(1) => {
                Value::default()
            }
            Mnemonic::Xadd if touch.is_some() => Value { ticket: true, ..memory },
            _ if op.is_atomic() && touch.is_some() => memory,
            Mnemonic::Lea => Value { computed: address.from, ..address },
            Mnemonic::Rdtsc | Mnemonic::Rdtscp | Mnemonic::Rdrand | Mnemonic::Pop => Value { from: UNSTEADY, ..first },
            _ => arithmetic(op, state, memory, first, second),
        };
        let flags = u64::from(op.instruction.rflags_modified() != 0) << FLAGS;
        let slot = slot.filter(|_| op.stores).map_or(0, |slot| 1 << slot);
        // Keeping the names of the frame's registers keeps the slots recognisable.
        let frame = 1 << RSP | u16::from(self.has_frame_pointer) << RBP;
        self.assign(state, u64::from(op.writes & !frame) | flags | slot, result);
        touch
    }

    fn assign(&mut self, state: &mut State, places: u64, value: Value) {
        self.written |= places;
        self::places(places).for_each(|place| state.0[place] = value);
    }

    fn slot(&mut self, op: &Op, address: Value, state: &State) -> Option<usize> {
        let near = |register: usize| address.name.abs_diff(state.0[register].name) < FRAME_REACH;
        if address.from != 0 || op.is_thread_local() || !(near(RSP) || (self.has_frame_pointer && near(RBP))) {
            return None;
        }
        if !self.slots.contains(&address.name) && FIRST_SLOT + self.slots.len() < PLACES {
            self.slots.push(address.name);
        }
        self.slots.iter().position(|&name| name == address.name).map(|slot| FIRST_SLOT + slot)
    }
}

/// The places whose bits are set in `mask`.
pub fn places(mask: u64) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(mask), |&rest| Some(rest & rest.wrapping_sub(1)));
    rests.map(|rest| rest.trailing_zeros() as usize).take_while(|&place| place < PLACES)
}

fn address(op: &Op, state: &State) -> Value {
    let term = |register: Register| number(register).map_or(Value::default(), |register| state.0[register]);
    let (base, index) = (term(op.instruction.memory_base()), term(op.instruction.memory_index()));
    let scaled = index.name.wrapping_mul(op.instruction.memory_index_scale().into());
    base.with(index, base.name.wrapping_add(scaled).wrapping_add(op.instruction.memory_displacement64()))
}

fn arithmetic(op: &Op, state: &State, memory: Value, first: Value, second: Value) -> Value {
    use Mnemonic::{Add, And, Cmp, Dec, Inc, Shl, Sub, Test};
    let flags = u64::from(op.instruction.rflags_read() != 0) << FLAGS;
    let inputs = places(u64::from(op.reads) | flags).map(|place| state.0[place]).chain(op.loads.then_some(memory));
    let all = inputs.fold(Value::default(), |all, input| all.with(input, 0));
    let name = match op.mnemonic() {
        Add => first.name.wrapping_add(second.name),
        Sub => first.name.wrapping_sub(second.name),
        other => scramble(scramble(first.name ^ other as u64) ^ second.name),
    };
    let counts = flags != 0 || matches!(op.mnemonic(), Add | Sub | Inc | Dec | Shl | And | Cmp | Test);
    Value { name, computed: all.from, mixed: all.mixed || !counts, ..all }
}
