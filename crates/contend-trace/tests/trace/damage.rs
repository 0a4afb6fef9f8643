//! Files that are cut, damaged, foreign or from the future.

use contend_trace::{Damage, Definition, Item, ReadError, Reader};

use crate::file::{events, hold, random_items, read, write};
use crate::forgery::{HEADER, chunk, contents};

/// Chunks of ten events each.
fn chunks(count: u64) -> Vec<Item> {
    let chunk = |index| (0..10).map(move |step| Item::Event(hold(10 * index + step, 1))).chain([Item::Gap]);
    (0..count).flat_map(chunk).collect()
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_chunks() {
    let items = chunks(6);
    let file = write(&items);
    let bounds = Vec::from_iter(contents(&file).into_iter().map(|(start, _)| start).chain([file.len()]));
    for length in HEADER.len()..=file.len() {
        let (back, damage) = read(&file[..length]);
        let whole = bounds.partition_point(|&bound| bound <= length) - 1;
        assert_eq!(events(&back), events(&items)[..10 * whole], "cut at {length}");
        let is_inside_a_chunk = !bounds.contains(&length);
        assert_eq!((back.last() == Some(&Item::Gap), damage.chunks), (is_inside_a_chunk, is_inside_a_chunk.into()));
    }
}

#[test]
fn a_damaged_chunk_is_skipped_and_leaves_a_gap() {
    let items = chunks(3);
    let (file, all) = (write(&items), Vec::from_iter(events(&items).into_iter().map(Item::Event)));
    let starts = Vec::from_iter(contents(&file).into_iter().map(|(start, _)| start));
    let packed_length = starts[1] + 4..starts[1] + 8;
    for at in (starts[1]..starts[2]).filter(|at| !packed_length.contains(at)) {
        let mut damaged = file.clone();
        damaged[at] ^= 0x10;
        let (back, damage) = read(&damaged);
        assert_eq!((back, damage.chunks), ([&all[..10], &[Item::Gap], &all[20..]].concat(), 1), "byte {at}");
    }
}

#[test]
fn reading_goes_on_after_a_wiped_stretch_or_a_wrong_length() {
    let items = chunks(20);
    let (file, all) = (write(&items), events(&items));
    let second = contents(&file)[1].0;
    for (stretch, value) in
        [(second - 5..second + 200, 0), (second + 4..second + 5, 200), (second + 4..second + 8, 255)]
    {
        let mut damaged = file.clone();
        damaged[stretch].fill(value);
        let (back, damage) = read(&damaged);
        assert!(events(&back).ends_with(&all[100..]) && events(&back).iter().all(|event| all.contains(event)));
        assert!(back.contains(&Item::Gap) && damage.chunks > 0);
    }
}

#[test]
fn records_of_unknown_kinds_are_skipped_and_counted() {
    const UNKNOWN: [u8; 4] = [3, 120, 7, 7];
    let (program, end) = ([3, 0, 1, b'a'], [1, 2]);
    let columns = [[UNKNOWN, program].concat(), vec![10, 4], vec![1, 2], [&UNKNOWN[..], &end].concat()];
    let content =
        columns.iter().fold(vec![0], |content, column| [&content[..], &[column.len() as u8], column].concat());
    let (back, damage) = read(&[HEADER, &chunk(&content)].concat());
    let end = contend_trace::Event { what: contend_trace::What::End, ..hold(7, 2) };
    assert_eq!(back, [Item::Definition(Definition::Program("a".into())), Item::Event(end)]);
    assert_eq!(damage, Damage { chunks: 0, unknown_records: 2 });
}

#[test]
fn other_files_say_what_they_are() {
    let error = |bytes: &[u8]| Reader::new(bytes).err().unwrap();
    assert!(matches!(error(b""), ReadError::Empty));
    assert!(matches!(error(b"CONTEND\0TRC\n\x09\0\0\0"), ReadError::NewerFormat(9)));
    for other in [&b"#!/bin/sh\necho hello, world\n"[..], b"PERFILE2", &[0; 64], &HEADER[..15]] {
        assert!(matches!(error(other), ReadError::NotARecording));
    }
}

#[test]
fn mutated_files_are_read_in_order_of_time() {
    let mutate = |bytes: &mut Vec<u8>, random: &mut fastrand::Rng| {
        for _ in 0..random.usize(..6) {
            let (at, value) = (random.usize(..bytes.len()), random.u8(..));
            match random.u8(..4) {
                0 => bytes.iter_mut().skip(at).take(10).for_each(|byte| *byte = 0xff),
                1 => bytes.insert(at, value),
                _ => bytes[at] = value,
            }
        }
    };
    for seed in 0..2000 {
        let (mut random, mut file) = (fastrand::Rng::with_seed(seed), HEADER.to_vec());
        for (_, mut content) in contents(&write(&random_items(seed, 2000))) {
            mutate(&mut content, &mut random);
            let mut chunk = chunk(&content);
            if seed % 2 == 0 {
                mutate(&mut chunk, &mut random);
            }
            file.extend(chunk);
        }
        assert!(events(&read(&file).0).is_sorted_by_key(|event| event.time), "seed {seed}");
    }
}
