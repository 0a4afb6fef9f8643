//! Turns one function's entry and exits into a trampoline and the patches that lead to it.
//!
//! The trampoline holds the moved instructions in their old order, with the handler calls between them.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::Mnemonic;

use super::eviction::{Eviction, Faults, SHORT_JUMP_SIZE};
use super::listing::Listing;
use super::op::{Flow, RSP};
use super::relocate::{
    CALL, CALL_PADDING, Condition, JUMP_SIZE, Label, Place, SHORT_JUMP, Stub, destination, displacement, jump_bytes,
};
use super::trampoline::RED_ZONE;
use crate::range_set::RangeSet;
use crate::{Image, Skip, Space, Write};

#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub enter: u64,
    pub exit: u64,
    pub word: u32,
    /// In order.
    pub exits: &'a [usize],
}

#[derive(Default)]
pub struct Rewrite {
    pub trampolines: Vec<Write>,
    pub patches: Vec<Write>,
}

/// How a door with no room for a long jump is entered.
#[derive(Clone, Copy)]
enum Passage {
    Hop {
        pad: u64,
    },
    /// A long jump whose last displacement bytes are those of the code that follows.
    Pun {
        room: u64,
        landing: u64,
    },
}

struct Planner<'a> {
    image: &'a Image<'a>,
    space: &'a Space,
    listing: &'a Listing,
    probe: Probe<'a>,
    eviction: Eviction<'a>,
    narrow_doors: BTreeMap<usize, Passage>,
    /// A call in the prologue that is sent through the enter handler, where the entry has no room.
    entry_call: Option<usize>,
}

/// The trampoline, and where in it control arrives.
struct Layout {
    stub: Stub,
    copies: BTreeMap<usize, Label>,
    enter: Label,
}

impl Rewrite {
    pub fn plan(
        space: &mut Space,
        image: &Image,
        listing: &Listing,
        padding: RangeSet,
        probe: Probe,
    ) -> Result<Self, Skip> {
        let first = &listing.ops[listing.entry];
        let entry = match first.mnemonic() {
            Mnemonic::Endbr64 => listing.following(listing.entry).ok_or(Skip::NoRoomAtEntry)?,
            _ => listing.entry,
        };
        if !space.may_change(&listing.ops[entry].range()) {
            return Err(Skip::AlreadyProbed);
        }
        let eviction = Eviction::new(listing, space, entry, padding);
        let mut planner =
            Planner { image, space, listing, probe, eviction, narrow_doors: BTreeMap::new(), entry_call: None };
        planner.open_doors()?;
        // Code that nothing jumps to is where a signal handler resumes, once it has known the fault by its address.
        let is_entered_from_outside = |index: usize| {
            let op = &listing.ops[index];
            op.pinned && op.depth.is_none() && !op.is_target && listing.falling_into(index).is_none()
        };
        let has_recovery_code = (0..listing.ops.len())
            .filter(|index| !listing.is_open && !listing.landing_pads.contains(index))
            .any(|index| {
                let op = &listing.ops[index];
                (!op.reached || is_entered_from_outside(index)) && !super::op::is_filler(&op.instruction)
            });
        if has_recovery_code
            && planner.eviction.moved.iter().any(|&index| listing.ops[index].may_fault(listing.has_frame_pointer))
        {
            return Err(Skip::ExpectsFaults);
        }
        let layout = planner.lay_out().ok_or(Skip::NoCode)?;
        let ends = [first.address(), listing.ops[0].address(), listing.ops[listing.ops.len() - 1].end()];
        let users: Vec<_> = ends.into_iter().chain(planner.landings().map(|landing| landing.start)).collect();
        let placed = space.fit(&layout.stub, &users).ok_or(Skip::OutOfReach)?;
        let (rewrite, claims) = planner.patch(&layout, placed).ok_or(Skip::OutOfReach)?;
        if !rewrite.is_consistent(space, &claims) {
            return Err(Skip::AlreadyProbed);
        }
        space.settle(&layout.stub, &rewrite.trampolines[0]);
        claims.relays.into_iter().for_each(|(bytes, origin)| space.occupy(bytes, origin));
        claims.frozen.into_iter().for_each(|bytes| space.freeze(bytes));
        // A live probe on the old bytes of a moved instruction would never run.
        claims.moved.into_iter().chain(rewrite.patches.iter().map(Write::range)).for_each(|bytes| space.change(bytes));
        Ok(rewrite)
    }

    /// The last line of defence: no byte is written twice, or written although something relies on it.
    fn is_consistent(&self, space: &Space, claims: &Claims) -> bool {
        let mut taken: RangeSet = claims.frozen.iter().cloned().collect();
        claims.frozen.iter().all(|bytes| space.may_rely_on(bytes))
            && self.patches.iter().chain(&self.trampolines).map(Write::range).all(|bytes| {
                let is_clear = space.may_change(&bytes) && !taken.overlaps(&bytes);
                taken.insert(bytes);
                is_clear
            })
    }
}

#[derive(Default)]
struct Claims {
    moved: Vec<Range<u64>>,
    frozen: Vec<Range<u64>>,
    relays: Vec<(Range<u64>, u64)>,
}

impl<'a> Planner<'a> {
    fn open_doors(&mut self) -> Result<(), Skip> {
        let entry = self.eviction.entry;
        if !self.probe.exits.iter().all(|&exit| self.eviction.force(exit)) {
            return Err(Skip::NoRoomAtExit);
        }
        // Jumps back to the entry must be ours to redirect, or each pass of the loop would count as a call.
        let loops_back: Vec<_> = self.eviction.callers(entry).collect();
        let is_case = |address| self.listing.tables.iter().any(|table| table.binary_search(&address).is_ok());
        if is_case(self.listing.ops[entry].address()) || !loops_back.iter().all(|&source| self.eviction.force(source)) {
            return Err(Skip::NoRoomAtEntry);
        }
        let doors: Vec<_> = loops_back.into_iter().chain(self.probe.exits.iter().copied()).collect();
        let entry_is_open = self.eviction.make_room(entry, JUMP_SIZE, Faults::Avoid);
        for &door in &doors {
            self.eviction.make_room(door, JUMP_SIZE, Faults::Avoid);
        }
        if !entry_is_open {
            self.entry_call = self.prologue_call();
            if self.entry_call.is_none() && !(self.eviction.force(entry) && self.open(entry)) {
                return Err(Skip::NoRoomAtEntry);
            }
        }
        self.eviction.bridge_gaps();
        doors.iter().all(|&door| self.open(door)).then_some(()).ok_or(Skip::NoRoomAtExit)
    }

    /// Finds a way in to the moved instruction `door`.
    fn open(&mut self, door: usize) -> bool {
        let eviction = &mut self.eviction;
        if self.narrow_doors.contains_key(&door) || eviction.make_room(door, JUMP_SIZE, Faults::Avoid) {
            return true;
        }
        let mut passage = self.hop(door, Faults::Avoid, Eviction::reserve_pad);
        if passage.is_none() && !self.eviction.make_room(door, JUMP_SIZE, Faults::Allow) {
            passage = self.hop(door, Faults::Allow, Eviction::reserve_pad);
            passage =
                passage.or_else(|| self.pun(door)).or_else(|| self.hop(door, Faults::Allow, Eviction::evict_for_pad));
            if passage.is_none() {
                return self.open_earlier(door);
            }
        }
        self.narrow_doors.extend(passage.map(|passage| (door, passage)));
        true
    }

    /// Moves what leads to `door`, and finds a way in there instead.
    fn open_earlier(&mut self, door: usize) -> bool {
        let callers: Vec<_> = self.eviction.callers(door).collect();
        self.eviction.moved.len() < self.probe.exits.len() * 8 + 64
            && callers.iter().all(|&caller| self.eviction.force(caller))
            && !self.eviction.is_door(door)
            && callers.iter().all(|&caller| self.open(caller))
    }

    fn prologue_call(&self) -> Option<usize> {
        let entry = self.eviction.entry;
        let ops = &self.listing.ops;
        let is_plain = |&index: &usize| {
            let op = &ops[index];
            let is_joined = op.is_target || (op.pinned && index != entry) || ops[self.listing.entry].is_target;
            !is_joined
                && !self.eviction.is_moved(index)
                && (index == entry || self.listing.falling_into(index).is_some())
        };
        // Nothing may have been stored in the red zone yet, since the handler's frame is placed as at the entry.
        let is_harmless = |index: usize| ops[index].flow == Flow::Next && ops[index].is_movable() && !ops[index].stores;
        let index = (entry..ops.len()).take(8).take_while(is_plain).find(|&index| !is_harmless(index))?;
        let call = &ops[index];
        let is_redirectable = call.flow == Flow::Call && call.call_target().or(call.rip_operand()).is_some();
        let is_shallow = call.depth.is_some_and(|depth| (0..=RED_ZONE - 8).contains(&depth));
        (is_redirectable && is_shallow && call.reads & !(1 << RSP) == 0 && call.instruction.len() <= 6).then_some(index)
    }

    fn hop(
        &mut self,
        door: usize,
        faults: Faults,
        find_pad: fn(&mut Eviction<'a>, usize) -> Option<u64>,
    ) -> Option<Passage> {
        let fits = self.eviction.make_room(door, SHORT_JUMP_SIZE, faults) && self.eviction.is_door(door);
        fits.then(|| find_pad(&mut self.eviction, door)).flatten().map(|pad| Passage::Hop { pad })
    }

    fn pun(&mut self, door: usize) -> Option<Passage> {
        let start = self.listing.ops[door].address();
        let room = self.eviction.room(door, JUMP_SIZE).0;
        let borrowed = start + room..start + JUMP_SIZE;
        // Borrowed bytes must be final: the function's own, and no part of anything that is moved or redirected.
        let stays = |byte: u64| {
            self.listing.index_around(byte).is_some_and(|index| {
                let op = &self.listing.ops[index];
                op.reached && !self.eviction.is_moved(index) && !op.is_long_jump() && self.entry_call != Some(index)
            })
        };
        if !borrowed.clone().all(stays) || !self.space.may_rely_on(&borrowed) {
            return None;
        }
        let mut bytes = self.image.array::<4>(start + 1)?;
        let is_free = |landing: &Range<u64>| {
            self.space.is_free(landing)
                && self.landings().all(|other| other.end <= landing.start || landing.end <= other.start)
        };
        let landing = (0..=u8::MAX).find_map(|low| {
            bytes[0] = if room > 1 { low } else { bytes[0] };
            let landing = destination(start + JUMP_SIZE, bytes);
            is_free(&(landing..landing.checked_add(JUMP_SIZE)?)).then_some(landing)
        })?;
        self.eviction.reserve(borrowed);
        Some(Passage::Pun { room, landing })
    }

    fn landings(&self) -> impl Iterator<Item = Range<u64>> {
        self.narrow_doors.values().filter_map(|passage| match *passage {
            Passage::Pun { landing, .. } => Some(landing..landing + JUMP_SIZE),
            Passage::Hop { .. } => None,
        })
    }

    fn lay_out(&self) -> Option<Layout> {
        let (listing, probe, entry) = (self.listing, self.probe, self.eviction.entry);
        let mut stub = Stub::default();
        let copies: BTreeMap<_, _> = self.eviction.moved.iter().map(|&index| (index, stub.label())).collect();
        let enter = stub.label();
        let place = |address: u64| {
            let index = listing.index_of(address).map(|index| if index == listing.entry { entry } else { index });
            index.and_then(|index| copies.get(&index)).map_or(Place::Address(address), |&label| Place::Label(label))
        };
        if let Some(call) = self.entry_call.map(|index| &listing.ops[index]) {
            stub.stand_for(call.address());
            stub.bind(enter);
            stub.call_handler(probe.enter, probe.word, call.depth? + 8);
            match call.call_target() {
                Some(callee) => stub.jump(Place::Address(callee)),
                None => stub.jump_through(call.rip_operand()?),
            }
        }
        for (&index, &label) in &copies {
            let op = &listing.ops[index];
            stub.stand_for(op.address());
            if index == entry && self.entry_call.is_none() {
                stub.bind(enter);
                stub.call_handler(probe.enter, probe.word, 0);
            }
            stub.bind(label);
            let is_exit = probe.exits.binary_search(&index).is_ok();
            if let (true, Flow::Branch(target)) = (is_exit, op.flow) {
                let stays = stub.label();
                stub.branch(Condition::of(&op.instruction).negated(), Place::Label(stays));
                stub.call_handler(probe.exit, probe.word, 0);
                stub.jump(Place::Address(target));
                stub.bind(stays);
            } else {
                if is_exit {
                    stub.call_handler(probe.exit, probe.word, 0);
                }
                stub.copy(&op.instruction, self.image.bytes(op.range())?, place);
            }
            let runs_on = listing.following(index).is_some_and(|next| next != entry && copies.contains_key(&next));
            if op.falls_through() && !runs_on {
                stub.jump(place(op.end()));
            }
        }
        Some(Layout { stub, copies, enter })
    }

    fn patch(&self, layout: &Layout, placed: Write) -> Option<(Rewrite, Claims)> {
        let ops = &self.listing.ops;
        let start = placed.address;
        let address_of = |label: Label| start + layout.stub.offset_of(label);
        let jump = |address: u64, target: u64| Some(Write { address, bytes: jump_bytes(address, target)? });
        let mut rewrite = Rewrite { trampolines: vec![placed], patches: Vec::new() };
        let mut claims = Claims::default();
        if let Some(call) = self.entry_call.map(|index| &ops[index]) {
            let mut bytes = vec![CALL_PADDING; call.instruction.len() - JUMP_SIZE as usize];
            bytes.extend([CALL].into_iter().chain(displacement(call.end(), address_of(layout.enter))?));
            rewrite.patches.push(Write { address: call.address(), bytes });
        }
        for (&index, &copy) in &layout.copies {
            claims.moved.push(ops[index].range());
            for source in self
                .eviction
                .sources(index)
                .filter(|&source| !self.eviction.is_moved(source) && ops[source].is_long_jump())
            {
                let end = ops[source].end();
                rewrite.patches.push(Write { address: end - 4, bytes: displacement(end, address_of(copy))?.to_vec() });
            }
            if !self.eviction.is_door(index) {
                continue;
            }
            let address = ops[index].address();
            let target =
                address_of(if index == self.eviction.entry && self.entry_call.is_none() { layout.enter } else { copy });
            let (patch, size) = match self.narrow_doors.get(&index) {
                None => (jump(address, target)?, JUMP_SIZE),
                Some(&Passage::Hop { pad }) => {
                    rewrite.patches.push(jump(pad, target)?);
                    claims.relays.push((pad..pad + JUMP_SIZE, address));
                    let distance = i8::try_from(pad.wrapping_sub(address + SHORT_JUMP_SIZE) as i64).ok()?;
                    (Write { address, bytes: vec![SHORT_JUMP, distance as u8] }, SHORT_JUMP_SIZE)
                }
                Some(&Passage::Pun { room, landing }) => {
                    rewrite.trampolines.push(jump(landing, target)?);
                    claims.relays.push((landing..landing + JUMP_SIZE, address));
                    claims.frozen.push(address + room..address + JUMP_SIZE);
                    (Write { address, bytes: jump_bytes(address, landing)?[..room as usize].to_vec() }, room)
                }
            };
            (self.eviction.room(index, size).0 >= size).then_some(())?;
            rewrite.patches.push(patch);
        }
        Some((rewrite, claims))
    }
}
