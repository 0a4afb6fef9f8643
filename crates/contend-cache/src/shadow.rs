//! The fully associative LRU cache of the same size that tells conflict misses from capacity misses.
//!
//! It holds no lines. Every use of a line takes the next stamp and gives back the line's last one, so the shadow's
//! lines are those with the `capacity` highest stamps still in use. Stamps that are given back are only listed, and the
//! horizon below the shadow's is moved only when a miss needs to know. That leaves a hit with one store, to an address
//! that the host knows early, so that no later load has to wait for it.

use crate::table::Table;

pub type Stamp = u32;

/// Four bits are left free, for the number of a way.
pub const STAMP_LIMIT: Stamp = 1 << 28;
/// Of a line that has been seen, and is in no shadow.
pub const LONG_AGO: Stamp = 1;
/// How many stamps are made ready at a time.
pub const BATCH: u32 = 1024;
const IN_FLIGHT: usize = 8;
const SMALLEST_WINDOW: u32 = 1 << 16;

pub struct Shadow {
    /// A ring by stamp: 1 if some line still has it. Stamps from `now` to `ready` are set in advance.
    in_use: Table<u8>,
    /// For each stamp of the batch, the one that was given back for it. From `counted` on, `in_use` has yet to be told.
    returned: [Stamp; BATCH as usize],
    counted: Stamp,
    pub now: Stamp,
    ready: Stamp,
    /// No earlier stamp is in the shadow.
    horizon: Stamp,
    /// Stamps in use from the horizon on. Whatever is over the capacity has yet to be passed.
    members: u32,
    capacity: u32,
}

/// One bit for each byte, which is 0 or 1.
#[inline(always)]
fn bits_of(bytes: &[u8; 64]) -> u64 {
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let eights = bytes.as_chunks::<8>().0.iter().map(|eight| u64::from_le_bytes(*eight).wrapping_mul(GATHER) >> 56);
    eights.rfold(0, |bits, eight| bits << 8 | eight)
}

impl Shadow {
    pub fn new(capacity: u32) -> Shadow {
        let window = (4 * capacity).next_power_of_two().max(SMALLEST_WINDOW);
        // Stamps run out early in every run, so that starting them again is no rare event.
        let now = STAMP_LIMIT - 12 * BATCH;
        let (in_use, returned) = (vec![0; window as usize].into(), [0; BATCH as usize]);
        Shadow { in_use, returned, counted: now, now, ready: now, horizon: now, members: 0, capacity }
    }

    pub fn window(&self) -> usize {
        self.in_use.len()
    }

    /// A stamp's place in the ring. All stamps before the horizon share one that is otherwise unused.
    #[inline(always)]
    pub fn place(&self, stamp: Stamp) -> usize {
        stamp.max(self.horizon - 1) as usize & (self.in_use.len() - 1)
    }

    /// How many stamps are ready.
    #[inline(always)]
    pub fn supply(&self) -> u32 {
        self.ready - self.now
    }

    /// Where to put the stamp that is given back for one that is ready, when indexed by that one.
    #[inline(always)]
    pub fn returns(&mut self) -> *mut Stamp {
        self.returned.as_mut_ptr().wrapping_add(BATCH as usize).wrapping_sub(self.ready as usize)
    }

    /// Exchanges a line's stamp for the newest. One must be ready.
    #[inline(always)]
    pub fn exchange(&mut self, last: Stamp) -> Stamp {
        self.returned[(self.now.wrapping_sub(self.ready) % BATCH) as usize] = last;
        self.now += 1;
        self.now - 1
    }

    #[inline(always)]
    pub fn contains(&mut self, stamp: Stamp) -> bool {
        if stamp >= self.horizon && self.now - stamp > self.capacity {
            self.settle();
        }
        stamp >= self.horizon
    }

    pub fn remove(&mut self, stamp: Stamp) {
        self.settle();
        self.members -= u32::from(stamp >= self.horizon);
        self.release(stamp);
    }

    #[inline(always)]
    fn release(&mut self, stamp: Stamp) {
        let place = self.place(stamp);
        self.in_use[place] = 0;
    }

    /// Moves the horizon past the lines that have dropped out.
    #[inline(never)]
    fn settle(&mut self) {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let [first, end] = [self.counted, self.now].map(|stamp| (stamp + BATCH - self.ready) as usize);
        // Vectors cannot be loaded from stores that are still on their way, so the latest are taken one by one.
        let latest = end.saturating_sub(IN_FLIGHT).max(first);
        if latest > first {
            self.members += retire(&mut self.returned[first..latest], &mut self.in_use, self.horizon);
        }
        for index in latest..end {
            let stamp = self.returned[index % BATCH as usize];
            self.members += u32::from(stamp < self.horizon);
            self.release(stamp);
        }
        self.counted = self.now;
        let mut excess = self.members.saturating_sub(self.capacity);
        self.members -= excess;
        let groups = self.in_use.as_chunks::<8>().0;
        while excess > 0 {
            let place = self.horizon as usize & (self.in_use.len() - 1);
            // Each byte becomes the number of stamps in use up to it.
            let running = (u64::from_le_bytes(groups[place / 8]) >> (place % 8 * 8)).wrapping_mul(ONES);
            let count = (running >> 56) as u32;
            if count < excess {
                (excess, self.horizon) = (excess - count, (self.horizon | 7) + 1);
            } else {
                let reached = (running + ONES * u64::from(0x80 - excess)) & (ONES << 7);
                (excess, self.horizon) = (0, self.horizon + reached.trailing_zeros() / 8 + 1);
            }
        }
    }

    /// Makes a batch of stamps ready. False if the shadow's lines need new stamps first: see [`Shadow::restart`].
    pub fn prepare(&mut self) -> bool {
        let (end, window) = (self.now + BATCH, self.in_use.len() as u32);
        self.settle();
        let has_room = end - self.horizon < window && end < STAMP_LIMIT;
        if has_room {
            self.mark(self.ready, end);
        }
        has_room
    }

    fn mark(&mut self, from: Stamp, to: Stamp) {
        let (first, count) = (from as usize & (self.in_use.len() - 1), (to - from) as usize);
        let before_wrap = count.min(self.in_use.len() - first);
        self.in_use[first..first + before_wrap].fill(1);
        self.in_use[..count - before_wrap].fill(1);
        self.ready = to;
    }

    /// The places of the shadow's stamps, oldest first.
    pub fn places(&mut self) -> Vec<u32> {
        self.settle();
        let (mut places, mut stamp) = (Vec::with_capacity(self.members as usize + 64), self.horizon);
        let (groups, last_place) = (self.in_use.as_chunks::<64>().0, self.in_use.len() as u32 - 1);
        while stamp < self.now {
            let place = stamp & last_place;
            let mut bits = bits_of(&groups[place as usize / 64]) >> (place % 64);
            while bits != 0 {
                places.push(place + bits.trailing_zeros());
                bits &= bits - 1;
            }
            stamp = (stamp | 63) + 1;
        }
        places.truncate(self.members as usize);
        places
    }

    /// Whether there are stamps left to give the shadow's lines new ones from `now` on.
    pub fn can_continue(&self) -> bool {
        self.now + self.capacity + BATCH < STAMP_LIMIT
    }

    /// Takes note that the lines of [`Shadow::places`] have been given the stamps from `first` on, in order.
    pub fn restart(&mut self, first: Stamp) {
        (self.horizon, self.counted, self.now) = (first, first + self.members, first + self.members);
        self.mark(first, self.now + BATCH);
    }
}

crate::vector::for_each_processor! {
    /// Marks stamps as no longer in use. Returns how many were before the horizon: their lines have joined the shadow.
    fn retire(stamps: &mut [Stamp], in_use: &mut Table<u8>, horizon: Stamp) -> u32 {
        let (last_place, mut joined) = (in_use.len() as u32 - 1, 0);
        for stamp in stamps.iter_mut() {
            joined += u32::from(*stamp < horizon);
            *stamp = (*stamp).max(horizon - 1) & last_place;
        }
        let (groups, rest) = stamps.as_chunks::<8>();
        groups.iter().for_each(|places| places.iter().for_each(|&place| in_use[place as usize] = 0));
        rest.iter().for_each(|&place| in_use[place as usize] = 0);
        joined
    }
}
