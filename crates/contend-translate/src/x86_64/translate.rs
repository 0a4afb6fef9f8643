//! Translates the code that a thread has come to, or tells the program why there is none.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::compile::select::{Obstacle, select};
use super::compile::{Setting, blocks_in, compile};
use super::outbox::header;
use super::process::{MUST_CLEAR, Process};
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
            process.fail(&format!("the instruction at {pc:#x} ({}; bytes {bytes} ...) {what}", place_of(pc)))
        })
    }
}

/// The file and the offset in it.
fn place_of(address: u64) -> String {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let place = maps.lines().find_map(|line| {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, rest) = line.split_once('-')?;
        let mut fields = rest.split(' ');
        let (range, offset) = (hex(start)?..hex(fields.next()?)?, hex(fields.nth(1)?)?);
        let path = &line[line.find('/')?..];
        range.contains(&address).then(|| format!("{path}+{:#x}", address - range.start + offset))
    });
    place.unwrap_or_else(|| "generated code".into())
}

impl Process {
    fn translate(&mut self, start: u64) -> Result<u64, Obstacle> {
        let source = self.regions.source(start).ok_or(Obstacle::Unmapped(start))?;
        let hook_at = |address| source.has_allocator.then(|| self.hooks.get(&address).copied()).flatten();
        let selection = select(&source, start, |address| hook_at(address).is_some(), &mut self.factory)?;
        let blocks = blocks_in(&selection);
        let first_block = header().blocks_used.fetch_add(blocks, Relaxed);
        if first_block > i32::MAX as u32 - blocks {
            self.fail("the run has made more than two billion blocks of code");
        }
        let (address, table, first_link) = (self.cache.next_address(), self.cache.table(), self.cache.next_link());
        let setting = Setting { source: &source, address, table, hook: hook_at(start), first_block, first_link };
        let (piece, description) = compile(&selection, setting, &mut self.factory);
        self.note(&Note::Path(description));
        Ok(self.cache.add(start, piece, selection.steps.iter().map(|(op, _)| op.range())))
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
