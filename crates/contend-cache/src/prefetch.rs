//! A stride prefetcher for one first-level cache, which follows each instruction by itself.

use crate::ledger::SiteId;

const ENTRIES: usize = 256;
/// How far ahead it fetches: in strides, or in lines where a stride is shorter than that.
const DISTANCE: i64 = 2;
const LONGEST_STRIDE: u64 = 2048;

#[derive(Clone, Copy, Default)]
struct Entry {
    site: SiteId,
    address: u64,
    stride: i64,
}

pub struct Prefetcher([Entry; ENTRIES]);

impl Prefetcher {
    pub fn new() -> Prefetcher {
        Prefetcher([Entry::default(); ENTRIES])
    }

    /// The address to fetch, once a site has taken the same stride twice running.
    pub fn observe(&mut self, site: SiteId, address: u64, line_bytes: u64) -> Option<u64> {
        let entry = &mut self.0[site as usize % ENTRIES];
        let stride = if entry.site == site { address.wrapping_sub(entry.address) as i64 } else { 0 };
        let earlier = std::mem::replace(entry, Entry { site, address, stride }).stride;
        (stride == earlier && (1..=LONGEST_STRIDE).contains(&stride.unsigned_abs()))
            .then(|| address.wrapping_add_signed(DISTANCE * stride.signum() * stride.abs().max(line_bytes as i64)))
    }
}
