//! The kernel's ring buffer for one perf event.

#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::event::Event;

pub struct Ring {
    /// A page of control fields, then the data.
    map: MmapRaw,
    page: usize,
}

impl Ring {
    /// `pages` is a power of two.
    pub fn map(event: &Event, pages: usize) -> io::Result<Ring> {
        let page = rustix::param::page_size();
        Ok(Ring { map: MmapOptions::new().len((pages + 1) * page).map_raw(&event.0)?, page })
    }

    pub fn capacity(&self) -> usize {
        self.map.len() - self.page
    }

    fn head_and_tail(&self) -> (&AtomicU64, &AtomicU64) {
        let control = self.map.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: both fields are aligned words of the control page.
        unsafe {
            (AtomicU64::from_ptr(&raw mut (*control).data_head), AtomicU64::from_ptr(&raw mut (*control).data_tail))
        }
    }

    /// Frees all waiting records unread, and returns their size.
    pub fn discard(&mut self) -> usize {
        let (head, tail) = self.head_and_tail();
        let end = head.load(Acquire);
        (end - tail.swap(end, Release)) as usize
    }

    /// Appends all waiting records to `bytes`.
    pub fn drain(&mut self, bytes: &mut Vec<u8>) {
        let (head, tail) = self.head_and_tail();
        let (end, start) = (head.load(Acquire), tail.load(Acquire));
        let (offset, length) = (start as usize % self.capacity(), ((end - start) as usize).min(self.capacity()));
        let before_wrap = length.min(self.capacity() - offset);
        for (offset, length) in [(offset, before_wrap), (0, length - before_wrap)] {
            // SAFETY: the kernel leaves the bytes from tail to head alone until the tail moves.
            bytes.extend_from_slice(unsafe {
                std::slice::from_raw_parts(self.map.as_ptr().add(self.page + offset), length)
            });
        }
        tail.store(end, Release);
    }
}
