//! Reads the fields of a record in turn. Past its end there is nothing, never a panic.

#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    pub fn words(&mut self, count: u64) -> Option<&'a [u8]> {
        self.bytes(count.checked_mul(8)?)
    }

    #[inline]
    pub fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.bytes(8)?.try_into().ok()?))
    }

    pub fn half(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes(4)?.try_into().ok()?))
    }

    #[inline]
    pub fn halves(&mut self) -> Option<(u32, u32)> {
        self.word().map(halves)
    }

    /// Up to the first zero byte.
    pub fn text(&self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

pub fn halves(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}
