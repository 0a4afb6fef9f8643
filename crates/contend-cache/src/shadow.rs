//! The fully associative LRU cache of the same size that tells conflict misses from capacity misses.
//!
//! It holds no lines. Every use of a line takes the next stamp and gives back the line's last one, so the shadow's
//! lines are those with the `capacity` highest stamps still in use. The horizon below them is moved only when a miss
//! needs to know, which leaves a hit with one store and no branch.

pub type Stamp = u32;

/// Four bits are left free, for the number of a way.
pub const STAMP_LIMIT: Stamp = 1 << 28;
/// Of a line that has been seen, and is in no shadow.
pub const LONG_AGO: Stamp = 1;
/// How many stamps are made ready at a time.
pub const BATCH: u32 = 4096;
const SMALLEST_WINDOW: u32 = 1 << 15;

pub struct Shadow {
    /// A ring by stamp: 1 if some line still has it. Stamps from `now` to `ready` are set in advance.
    in_use: Box<[u8]>,
    pub now: Stamp,
    ready: Stamp,
    /// No earlier stamp is in the shadow.
    horizon: Stamp,
    /// Stamps in use from the horizon on. Whatever is over the capacity has yet to be passed.
    members: u32,
    capacity: u32,
}

impl Shadow {
    pub fn new(capacity: u32) -> Shadow {
        let window = (4 * capacity).next_power_of_two().max(SMALLEST_WINDOW);
        // Stamps run out early in every run, so that starting them again is no rare event.
        let now = STAMP_LIMIT - 3 * BATCH;
        Shadow { in_use: vec![0; window as usize].into(), now, ready: now, horizon: now, members: 0, capacity }
    }

    pub fn window(&self) -> usize {
        self.in_use.len()
    }

    /// A stamp's place in the ring. All stamps before the horizon share one that is otherwise unused.
    #[inline(always)]
    pub fn place(&self, stamp: Stamp) -> usize {
        stamp.max(self.horizon - 1) as usize & (self.in_use.len() - 1)
    }

    #[inline(always)]
    pub fn has_ready(&self, stamps: u32) -> bool {
        self.now + stamps <= self.ready
    }

    /// Exchanges a line's stamp for the newest. One must be ready.
    #[inline(always)]
    pub fn touch(&mut self, last: Stamp) -> Stamp {
        self.members += u32::from(last < self.horizon);
        self.in_use[self.place(last)] = 0;
        self.now += 1;
        self.now - 1
    }

    #[inline(always)]
    pub fn contains(&mut self, stamp: Stamp) -> bool {
        if self.members > self.capacity && stamp >= self.horizon && self.now - stamp > self.capacity {
            self.settle();
        }
        stamp >= self.horizon
    }

    pub fn remove(&mut self, stamp: Stamp) {
        self.settle();
        self.members -= u32::from(stamp >= self.horizon);
        self.in_use[self.place(stamp)] = 0;
    }

    /// Moves the horizon past the lines that have dropped out.
    #[inline(never)]
    fn settle(&mut self) {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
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
        if end - self.horizon >= window {
            self.settle();
        }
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
        let (mut places, mut stamp) = (Vec::with_capacity(self.members as usize + 8), self.horizon);
        while stamp < self.now {
            let place = self.place(stamp);
            let mut group = u64::from_le_bytes(self.in_use.as_chunks().0[place / 8]) >> (place % 8 * 8);
            while group != 0 {
                places.push(place as u32 + group.trailing_zeros() / 8);
                group &= group - 1;
            }
            stamp = (stamp | 7) + 1;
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
        (self.horizon, self.now) = (first, first + self.members);
        self.mark(first, self.now + BATCH);
    }
}
