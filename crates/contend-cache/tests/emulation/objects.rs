//! The map from addresses to objects.

use contend_cache::{Extent, Objects};

#[test]
fn the_latest_owner_of_an_address_has_it() {
    const GRAINS: u64 = 8192;
    let (mut random, mut objects, mut owners) =
        (fastrand::Rng::with_seed(1), Objects::default(), [Objects::UNKNOWN; GRAINS as usize]);
    for object in 2..3000 {
        let start = random.u64(..GRAINS);
        let end = GRAINS.min(start + 1 + random.u64(..3000) / random.u64(1..100));
        let (range, is_unmap) = (16 * start..16 * end, random.u8(..8) == 0);
        if is_unmap {
            objects.assign(range, Objects::UNKNOWN);
        } else {
            objects.allocate(range.clone(), object);
            assert_eq!(
                objects.extent(random.u64(range.clone())),
                Some(Extent { start: range.start, size: range.end - range.start })
            );
        }
        owners[start as usize..end as usize].fill(if is_unmap { Objects::UNKNOWN } else { object });
        for address in (0..50).map(|_| random.u64(..16 * GRAINS)) {
            assert_eq!(objects.at(address), owners[address as usize / 16]);
        }
    }
}
