//! A small file cannot make the reader take much memory.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use contend_trace::{MAX_CHUNK_BYTES, Reader};

use crate::forgery::{HEADER, chunk};

const MOST_BYTES: isize = 256 << 20;

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

fn count(change: isize) {
    let (now, most) = HELD.get();
    HELD.set((now + change, most.max(now + change)));
}

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn varint(value: usize) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len()), bytes].concat()
}

/// The most memory that it takes to read copies of one chunk, whose watermark lets no event go.
fn peak(columns: [Vec<u8>; 4], copies: usize) -> isize {
    let content = [vec![0], columns.map(|column| sized(&column)).concat()].concat();
    let file = [HEADER, &chunk(&content).repeat(copies)].concat();
    HELD.set((0, 0));
    Reader::new(&file[..]).unwrap().for_each(drop);
    HELD.get().1
}

fn ends(count: usize) -> [Vec<u8>; 4] {
    [vec![], vec![2; count], vec![1; count], [1, 2].repeat(count)]
}

#[test]
fn events_that_no_watermark_lets_go_do_not_pile_up() {
    assert!(peak(ends(100_000), 60) < MOST_BYTES);
}

#[test]
fn a_chunk_full_of_tiny_records_takes_bounded_memory() {
    assert!(peak(ends(MAX_CHUNK_BYTES / 4 - 16), 2) < MOST_BYTES);
    assert!(peak([[2, 0, 0].repeat(MAX_CHUNK_BYTES / 3 - 16), vec![], vec![], vec![]], 2) < MOST_BYTES);
}

#[test]
fn a_list_takes_bounded_memory_whatever_length_it_claims() {
    let frames = MAX_CHUNK_BYTES / 3 - 16;
    for (claimed, present) in [(usize::MAX >> 1, 1), (frames, frames)] {
        let symbol = [vec![4, 0], varint(claimed), vec![0; 3 * present]].concat();
        assert!(peak([sized(&symbol), vec![], vec![], vec![]], 1) < MOST_BYTES);
    }
}
