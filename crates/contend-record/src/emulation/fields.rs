//! Names the place in an object at which a site missed.

use contend_cache::{Extent, ObjectId, SiteId};
use contend_symbols::FileAddr;
use contend_trace::cache::Field;

use super::results::Writer;
use super::spaces::Fixed;
use crate::data::{Clue, Usage, pointers_to};

/// Of each table, how many entries are looked up in the debug information.
const NAMED: usize = 200;
/// The map of objects rounds the sizes of small allocations up to a multiple of this.
const GRAIN_BYTES: u64 = 16;

impl Writer {
    /// `rank` is the entry's place in its table.
    pub fn field(&mut self, (site, object): (SiteId, ObjectId), at: Option<(u64, Extent)>, rank: usize) -> Field {
        let is_stack = matches!(self.spaces.fixed(object), Some(Fixed::Stack(_)));
        Field {
            object: self.object(object),
            offset: at.filter(|_| !is_stack).map(|(address, extent)| address - extent.start),
            path: at.filter(|_| rank < NAMED).and_then(|(address, extent)| self.path(site, object, address, extent)),
        }
    }

    fn path(&mut self, site: SiteId, object: ObjectId, address: u64, extent: Extent) -> Option<String> {
        let (at, offset, mut size) = ([self.locate(site)], address - extent.start, extent.size);
        let clues = match (self.spaces.heap(object), self.spaces.fixed(object)) {
            (Some(heap), _) => {
                let fits = |asked: &&u64| asked.next_multiple_of(GRAIN_BYTES) == size;
                size = heap.sizes.iter().find(fits).copied().unwrap_or(size);
                let pointers = pointers_to(&self.spaces.pointers, extent.start, address);
                vec![Clue::Heap { pointers, allocated_at: heap.at.clone() }]
            }
            (_, Some(Fixed::Variable(module, range))) => {
                vec![Clue::Global(module.clone(), FileAddr(range.start.0 + offset))]
            }
            (_, Some(Fixed::Stack(thread))) => {
                let frames = self.spaces.frames.get(thread)?.iter().filter(|(_, frame)| frame.contains(&address));
                frames.map(|(code, frame)| Clue::Stack(*code, frame.clone(), address)).collect()
            }
            _ => return None,
        };
        let mut paths = clues.iter().map(|clue| {
            clue.path(
                Usage { offset, size, at: &at, is_lock: false },
                &self.spaces.program,
                &mut self.names,
                &self.sink,
            )
        });
        // Different frames may have had the address at different times.
        let first = paths.next()??;
        paths.all(|path| path.as_ref() == Some(&first)).then_some(first)
    }
}
