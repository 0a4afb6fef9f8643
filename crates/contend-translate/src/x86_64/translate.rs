//! Translates the code that a thread has come to, or tells the program why there is none.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::compile::select::{Obstacle, Selection, select};
use super::compile::{Setting, blocks_in, compile};
use super::outbox::header;
use super::process::{MUST_CLEAR, Process};
use super::regions::Source;
use super::thread::Thread;
use crate::note::Note;

impl Thread {
    /// Completes a link, or with none, a door for the program counter. Returns where to go on, if that is known.
    pub fn translate(&mut self, link: Option<usize>) -> Option<u64> {
        let found = self.locked(|thread, process| {
            let pc = link.map_or(thread.cpu.pc, |link| process.cache.link_target(link));
            thread.cpu.pc = pc;
            if process.cache.is_full() {
                MUST_CLEAR.store(true, SeqCst);
                return Ok(None);
            }
            let entry = process.cache.entry(pc).map_or_else(|| process.translate(pc), Ok)?;
            match link {
                Some(link) => process.cache.connect(link),
                None => process.cache.add_door(pc),
            }
            Ok(Some(entry))
        });
        if let Ok(Some(entry)) = found {
            return Some(entry);
        }
        self.step_outside();
        match found {
            Ok(_) => {}
            Err(Obstacle::Unmapped(_)) if self.virtual_system_call() => {}
            Err(Obstacle::Unmapped(address)) => self.raise_fetch_fault(address),
            Err(Obstacle::Illegal) => self.raise_illegal_instruction(),
            Err(Obstacle::Unsupported(what)) => self.refuse_instruction(what),
        }
        None
    }

    /// Ends the process, because the instruction at the program counter `what`.
    pub fn refuse_instruction(&mut self, what: &str) -> ! {
        self.outbox.publish();
        self.locked(|thread, process| {
            let pc = thread.cpu.pc;
            let source = process.regions.source(pc);
            let bytes =
                source.iter().flat_map(|source| source.bytes_from(pc)).take(8).map(|byte| format!("{byte:02x}"));
            let bytes = Vec::from_iter(bytes).join(" ");
            process.fail_at(&format!("the instruction at {pc:#x} (bytes {bytes} ...) {what}"), Some(pc))
        })
    }
}

fn digest(source: &Source, selection: &Selection) -> u64 {
    let mut hasher = DefaultHasher::new();
    (selection.next, source.may_change).hash(&mut hasher);
    selection.steps.iter().for_each(|(op, _)| (op.address(), source.bytes(op.range())).hash(&mut hasher));
    hasher.finish()
}

impl Process {
    fn translate(&mut self, start: u64) -> Result<u64, Obstacle> {
        let source = self.regions.source(start).ok_or(Obstacle::Unmapped(start))?;
        let hook_at = |address| source.has_allocator.then(|| self.hooks.get(&address).copied()).flatten();
        let selection = select(&source, start, |address| hook_at(address).is_some(), &mut self.factory)?;
        // A compiler at run time may make the same code again and again, which must not cost the recorder memory.
        let digest = source.mapping.is_none().then(|| digest(&source, &selection));
        let known = digest.and_then(|digest| self.generated.get(&digest).copied());
        let (hook, first_block) = (hook_at(start), known.unwrap_or_else(|| self.number_blocks(blocks_in(&selection))));
        let (address, table, first_link) = (self.cache.next_address(), self.cache.table(), self.cache.next_link());
        let setting = Setting { source: &source, address, table, hook, first_block, first_link };
        let (piece, path) = compile(&selection, setting, &mut self.factory);
        if known.is_none() {
            self.generated.extend(digest.map(|digest| (digest, first_block)));
            self.note(&Note::Path { image: self.image, path });
        }
        Ok(self.cache.add(start, piece, selection.steps.iter().map(|(op, _)| op.range())))
    }

    fn number_blocks(&mut self, count: u32) -> u32 {
        let first = header().blocks_used.fetch_add(count, Relaxed);
        if first > i32::MAX as u32 - count {
            self.fail("the run has made more than two billion blocks of code");
        }
        first
    }

    /// False while some thread is still inside.
    pub fn try_to_clear_cache(&mut self) -> bool {
        if MUST_CLEAR.load(SeqCst) {
            let inside = self.homes.iter().filter(|home| home.is_free.load(SeqCst) == 0 && home.is_inside.load(SeqCst));
            if inside.map(|home| home.summon()).count() > 0 {
                return false;
            }
            self.cache.clear();
            MUST_CLEAR.store(false, SeqCst);
        }
        true
    }
}
