//! A recording in a released format opens whole. Its file never changes, and its listing only with the names of types.

use contend_trace::Damage;

use crate::file::read;

/// Made-up records of every kind, with every variant of what they hold.
const VERSION_1: &[u8] = include_bytes!("released/version-1.trace");

#[test]
fn every_kind_of_record_in_version_1_means_what_it_meant() {
    let (items, damage) = read(VERSION_1);
    assert_eq!(damage, Damage::default());
    let listing: Vec<_> = include_str!("released/version-1.txt").lines().collect();
    items.iter().zip(&listing).for_each(|(item, line)| assert_eq!(format!("{item:?}"), *line));
    assert_eq!(items.len(), listing.len());
}
