use contend_code::{Access, Nearness, Registers};

use crate::program::Zoo;

/// Samples `offset` bytes into `name`. Register n holds (n + 1) << 12, and each stack word holds its address << 8.
fn sample(zoo: &Zoo, name: &str, offset: u64) -> Vec<Access> {
    let registers = Registers(std::array::from_fn(|register| (register as u64 + 1) << 12));
    zoo.module.analyse(name).unwrap().accesses(zoo.module.address(name) + offset, &registers, &|slot| Some(slot << 8))
}

fn shared_addresses(accesses: &[Access]) -> Vec<u64> {
    let mut addresses: Vec<_> =
        accesses.iter().filter(|access| !access.in_own_frame).map(|access| access.address).collect();
    addresses.sort_unstable();
    addresses
}

#[test]
fn neighbours_are_followed_through_simple_arithmetic() {
    let zoo = Zoo::load();
    let accesses = sample(&zoo, "sample_neighbours", 12);
    let stalled = Access {
        instruction: zoo.module.address("sample_neighbours") + 8,
        address: 0x7000,
        size: 4,
        reads: true,
        writes: true,
        atomic: true,
        in_own_frame: false,
        nearness: Nearness::Stalled,
    };
    assert_eq!(accesses[0], stalled);
    assert!(accesses[1..].iter().all(|access| access.nearness == Nearness::Nearby));
    assert_eq!(shared_addresses(&accesses), [0x1000, 0x7000, 0x7014, 0x8000 - 64 + 8]);
}

#[test]
fn a_loop_gives_only_the_addresses_that_its_calls_keep() {
    let zoo = Zoo::load();
    assert_eq!(shared_addresses(&sample(&zoo, "sample_loop", 16)), [0x4000, zoo.module.address("cell")]);
}

#[test]
fn pointers_are_followed_through_frame_slots_that_the_loop_leaves_alone() {
    let accesses = sample(&Zoo::load(), "sample_unoptimised", 4);
    let (kept, advancing) = (((0x6000 - 8) << 8) + 24, (0x6000 - 16) << 8);
    assert_eq!(shared_addresses(&accesses), [advancing, kept]);
    assert!(accesses.iter().any(|access| access.in_own_frame && access.address == 0x6000 - 8));
    // Once the slot has been advanced, the store that used it is out of sight.
    assert_eq!(shared_addresses(&sample(&Zoo::load(), "sample_unoptimised", 24)), [0x3000, kept]);
}
