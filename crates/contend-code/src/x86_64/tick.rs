//! Live probes: a countdown that runs once per pass of a loop or call of a function, switched by one byte.
//!
//! Every way to divert every suitable instruction is priced by what it adds to a pass, and the cheapest that finds
//! free memory is taken.

use std::ops::Range;

use super::function::Function;
use super::op::Flow;
use super::relocate::{Condition, JUMP_SIZE, Place, Stub, jump_bytes};
use super::switch::{Duty, Switch};
use crate::{Image, Skip, Space, Write};

/// Prices, in about half cycles where they are a matter of speed.
const TAKEN_JUMP: u32 = 4;
const SAVED_FLAGS: u32 = 10;
/// A back edge misses only the last pass.
const MISSES_LAST_PASS: u32 = 40;
const MISSES_PASSES: u32 = 100;
/// A block that runs in fewer passes than this says too little about its loop.
const MIN_CHANCE: f32 = 0.2;
const MAX_SITES: usize = 256;
/// How many instructions may be copied to take a block's last jump along.
const MAX_RUN: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Entry,
    /// An index into [`Function::loops`].
    Loop(usize),
}

/// Counts down a thread's 32-bit counter, and calls `handler` with `word` on the stack when it is zero or less.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tick {
    /// From the thread's `fs` base.
    pub counter_offset: i32,
    /// Must keep all registers and flags.
    pub handler: u64,
    pub word: u32,
}

/// A planned probe. Once `setup` is written, the byte at `switch` may be set to `on` or `off` at any time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detour {
    /// Writes to bytes that nothing runs.
    pub setup: Vec<Write>,
    pub switch: u64,
    pub on: u8,
    pub off: u8,
    /// The code bytes that must equal the file's before `setup` is written.
    pub depends_on: Range<u64>,
}

struct Offer {
    price: u32,
    /// The instructions that the trampoline stands for.
    run: Range<usize>,
    switch: Switch,
}

impl Space {
    /// Plans a probe of `target` in `function`, and claims the bytes that it needs.
    pub fn plan_tick(
        &mut self,
        image: &Image,
        function: &Function,
        target: Target,
        tick: Tick,
    ) -> Result<Detour, Skip> {
        let planner = Planner { image, function, target, tick };
        let mut offers = Vec::new();
        let blocks = planner.blocks()?;
        let sites = blocks.iter().flat_map(|&(block, price)| function.blocks[block].clone().map(move |op| (op, price)));
        for (index, price) in sites.take(MAX_SITES) {
            let switches = Switch::all(image, function, self, &function.listing.ops[index]);
            offers.extend(switches.into_iter().filter_map(|switch| planner.offer(self, index, switch, price)));
        }
        offers.sort_by_key(|offer| offer.price);
        // A landing place that is too small for the trampoline, or out of its reach, costs a further jump.
        let mut by_price = offers.chunk_by(|a, b| a.price / MISSES_LAST_PASS == b.price / MISSES_LAST_PASS);
        let detour = by_price.find_map(|offers| {
            [false, true].into_iter().find_map(|relay| offers.iter().find_map(|offer| planner.take(self, offer, relay)))
        });
        detour.ok_or(Skip::NoSite)
    }
}

struct Planner<'a> {
    image: &'a Image<'a>,
    function: &'a Function,
    target: Target,
    tick: Tick,
}

impl Planner<'_> {
    /// The blocks that run at most once per pass, each with a price for the passes that it misses.
    fn blocks(&self) -> Result<Vec<(usize, u32)>, Skip> {
        let graph = &self.function.graph;
        let Target::Loop(index) = self.target else {
            let tangled = graph.tangled(None);
            let exits: Vec<_> = graph.order.iter().copied().filter(|&block| self.is_exit(block)).collect();
            let always_runs =
                |block| block == 0 || (!exits.is_empty() && exits.iter().all(|&exit| graph.dominates(block, exit)));
            let once = graph.order.iter().filter(|&&block| graph.innermost[block].is_none() && !tangled[block]);
            return Ok(once.filter(|&&block| always_runs(block)).map(|&block| (block, 0)).collect());
        };
        let cycle = graph.cycles.get(index).ok_or(Skip::NoSuchLoop)?;
        let (tangled, chances) = (graph.tangled(Some(index)), graph.chances(index));
        let price = |block: usize| match cycle.latches.iter().all(|&latch| graph.dominates(block, latch)) {
            true => Some(0),
            false => (chances[block] >= MIN_CHANCE).then(|| MISSES_PASSES + (400.0 * (1.0 - chances[block])) as u32),
        };
        let once = cycle.blocks.iter().filter(|&&block| graph.innermost[block] == Some(index) && !tangled[block]);
        let mut blocks: Vec<_> = once.filter_map(|&block| Some((block, price(block)?))).collect();
        blocks.sort_by_key(|&(_, price)| price);
        Ok(blocks)
    }

    fn is_exit(&self, block: usize) -> bool {
        let leaves = self.function.ops_of(block).last().is_some_and(|op| {
            let outside = op.jump_target().is_some_and(|target| !self.function.range().contains(&target));
            matches!(op.flow, Flow::Return | Flow::Indirect) || (outside && op.depth.is_none_or(|depth| depth == 0))
        });
        leaves && self.function.graph.dominates(0, block)
    }

    fn offer(&self, space: &Space, index: usize, switch: Switch, mut price: u32) -> Option<Offer> {
        let listing = &self.function.listing;
        let op = &listing.ops[index];
        price += TAKEN_JUMP * (1 + u32::from(switch.hops));
        if switch.duty == Duty::ForwardThroughSlot {
            return Some(Offer { price: price + TAKEN_JUMP + SAVED_FLAGS, run: index..index + 1, switch });
        } else if switch.duty == Duty::Forward {
            if let Flow::Branch(target) = op.flow {
                let Target::Loop(cycle) = self.target else { return None };
                let stays = |op| self.function.graph.is_in(self.function.block_of(op), cycle);
                let always_taken =
                    listing.index_of(target).is_some_and(stays) && !listing.following(index).is_some_and(stays);
                price += always_taken.then_some(MISSES_LAST_PASS)?;
            }
            price += SAVED_FLAGS * u32::from(self.flags_are_live_at(op.instruction.near_branch64()));
            return Some(Offer { price, run: index..index + 1, switch });
        }
        // A signal handler may know a faulting instruction by its address.
        if op.may_fault(listing.has_frame_pointer) {
            return None;
        }
        let run = self.run_from(space, index);
        let last = &listing.ops[run.end - 1];
        let flags_are_live =
            self.dead_point(&run).is_none() && last.jump_target().is_none_or(|target| self.flags_are_live_at(target));
        // Unless the trampoline ends in a jump that the pass would take anyway, the way back is one more.
        let ends_in_jump = !last.falls_through() || last.jump_target().is_some_and(|target| target <= last.address());
        price += TAKEN_JUMP * u32::from(!ends_in_jump) + SAVED_FLAGS * u32::from(flags_are_live);
        Some(Offer { price, run, switch })
    }

    /// The instruction at `first`, and the rest of its block too if that is short and harmless to copy.
    fn run_from(&self, space: &Space, first: usize) -> Range<usize> {
        let listing = &self.function.listing;
        let end = self.function.blocks[self.function.block_of(first)].end;
        let rest = &listing.ops[first + 1..end];
        let takes_along = rest.len() < MAX_RUN
            && rest.last().is_some_and(|last| last.flow != Flow::Next)
            && rest.iter().all(|op| {
                op.is_movable() && !op.may_fault(listing.has_frame_pointer) && space.may_rely_on(&op.range())
            });
        first..if takes_along { end } else { first + 1 }
    }

    fn dead_point(&self, run: &Range<usize>) -> Option<usize> {
        run.clone().find(|&index| !self.function.flags_are_live(index))
    }

    fn flags_are_live_at(&self, address: u64) -> bool {
        self.function.listing.index_of(address).is_none_or(|index| self.function.flags_are_live(index))
    }

    fn trampoline(&self, offer: &Offer) -> Option<Stub> {
        let ops = &self.function.listing.ops;
        let (first, last) = (&ops[offer.run.start], &ops[offer.run.end - 1]);
        let mut stub = Stub::default();
        let mut slow_paths = Vec::new();
        let mut count_and_go = |stub: &mut Stub, target: u64| {
            slow_paths.push(stub.count_down(self.tick, self.flags_are_live_at(target), last.address()));
            stub.jump(Place::Address(target));
        };
        stub.stand_for(first.address());
        let dead_point = self.dead_point(&offer.run);
        // Flags that a branch needs are usually dead behind it, so each of its edges gets its own countdown.
        let on_edges = dead_point.is_none() && matches!(last.flow, Flow::Branch(_));
        if offer.switch.duty == Duty::Forward {
            count_and_go(&mut stub, first.instruction.near_branch64());
        } else if offer.switch.duty == Duty::ForwardThroughSlot {
            stub.slot_for_next();
            slow_paths.push(stub.count_down(self.tick, true, first.address()));
            stub.jump_through(first.rip_operand()?);
        } else if on_edges {
            self.copy(&mut stub, offer.run.start..offer.run.end - 1)?;
            stub.stand_for(last.address());
            let not_taken = stub.label();
            stub.branch(Condition::of(&last.instruction).negated(), Place::Label(not_taken));
            count_and_go(&mut stub, last.instruction.near_branch64());
            stub.bind(not_taken);
            count_and_go(&mut stub, last.end());
        } else {
            let point = dead_point.unwrap_or(offer.run.start);
            self.copy(&mut stub, offer.run.start..point)?;
            stub.stand_for(ops[point].address());
            slow_paths.push(stub.count_down(self.tick, dead_point.is_none(), ops[point].address()));
            self.copy(&mut stub, point..offer.run.end)?;
            if last.falls_through() {
                if last.flow == Flow::Next && self.function.range().contains(&last.end()) {
                    stub.stand_for(last.end());
                }
                stub.jump(Place::Address(last.end()));
            }
        }
        slow_paths.into_iter().for_each(|slow| stub.slow_path(slow, self.tick));
        Some(stub)
    }

    fn copy(&self, stub: &mut Stub, run: Range<usize>) -> Option<()> {
        for op in &self.function.listing.ops[run] {
            stub.stand_for(op.address());
            stub.copy(&op.instruction, self.image.bytes(op.range())?, Place::Address);
        }
        Some(())
    }

    /// Finds memory for `offer` and claims it. With `relay`, the landing place holds only a jump to the trampoline.
    fn take(&self, space: &mut Space, offer: &Offer, relay: bool) -> Option<Detour> {
        let switch = &offer.switch;
        let ops = &self.function.listing.ops[offer.run.clone()];
        let origin = ops[0].address();
        let has_room = |landing: &u64| space.is_free(&(*landing..landing.saturating_add(JUMP_SIZE)));
        let mut landings = switch.landings().filter(has_room).peekable();
        if !switch.is_unconstrained() {
            landings.peek()?;
        }
        let stub = self.trampoline(offer)?;
        let (placed, relay) = if switch.is_unconstrained() {
            (space.fit(&stub, &[switch.long_jump().end])?, None)
        } else if relay && switch.duty != Duty::ForwardThroughSlot {
            let landing = landings.next()?;
            let placed = space.fit(&stub, &[origin, landing])?;
            let relay = Write { address: landing, bytes: jump_bytes(landing, placed.address)? };
            let is_apart = relay.range().end <= placed.address || placed.range().end <= landing;
            (placed, Some(is_apart.then_some(relay)?))
        } else {
            (landings.find_map(|landing| space.fit_at(&stub, landing))?, None)
        };
        drop(landings);
        let (on, pad) = switch.aim(relay.as_ref().unwrap_or(&placed).address)?;
        let [off] = self.image.array(switch.address)?;
        let site = origin..switch.relies_on.end.max(ops[ops.len() - 1].end());
        let long_jump = switch.long_jump();
        let borrowed = if switch.pad == long_jump { &site } else { &long_jump };
        let depends_on = site.start.min(borrowed.start)..site.end.max(borrowed.end);
        if !space.may_rely_on(&depends_on) {
            return None;
        }

        space.settle(&stub, &placed);
        relay.iter().chain(&pad).for_each(|write| space.occupy(write.range(), origin));
        space.change(switch.address..switch.address + 1);
        space.change(switch.pad.clone());
        space.freeze(site);
        space.freeze(long_jump);
        let setup = [placed].into_iter().chain(relay).chain(pad).collect();
        Some(Detour { setup, switch: switch.address, on, off, depends_on })
    }
}
