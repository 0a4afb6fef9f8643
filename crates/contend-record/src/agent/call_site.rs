//! A stack that the agent copied. Most belong to allocations that nobody asks about, so it is unwound on first use.

use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::rc::Rc;

use contend_symbols::{Start, UnwindCache};
use contend_trace::{LocationId, StackId};

use crate::program::Image;
use crate::sink::Sink;

pub struct CallSite {
    callee: u64,
    start: Start,
    words: Cell<Box<[u64]>>,
    resolved: OnceCell<Resolved>,
}

pub struct Resolved {
    pub stack: StackId,
    pub locations: Rc<[LocationId]>,
    /// An address in each frame's code, and the frame's extent.
    pub frames: Vec<(u64, Range<u64>)>,
}

impl CallSite {
    pub fn new(callee: u64, ip: u64, sp: u64, bp: u64, words: &[u64]) -> CallSite {
        let start = Start { ip, sp, bp: Some(bp), ip_is_return_address: true };
        CallSite { callee, start, words: Cell::new(words.into()), resolved: OnceCell::new() }
    }

    pub fn is_resolved(&self) -> bool {
        self.resolved.get().is_some()
    }

    pub fn return_address(&self) -> u64 {
        self.start.ip
    }

    pub fn resolve(&self, image: &Image, cache: &mut UnwindCache, sink: &mut Sink) -> &Resolved {
        self.resolved.get_or_init(|| {
            let (words, sp) = (self.words.take(), self.start.sp);
            let (frames, is_complete) =
                image.unwind(cache, self.start, |address| words.get(address.checked_sub(sp)? as usize / 8).copied());
            let addresses = [self.callee].into_iter().chain(frames.iter().map(|(address, _)| *address));
            let locations: Rc<[_]> = addresses.map(|address| image.locate(address, sink)).collect();
            let extents =
                frames.iter().scan(sp, |low, &(address, high)| Some((address, std::mem::replace(low, high)..high)));
            Resolved { stack: sink.stack(&locations, is_complete), locations, frames: extents.collect() }
        })
    }
}
