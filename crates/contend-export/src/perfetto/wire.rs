//! Protobuf's wire format, written in one pass. A library that measures each message first takes three times as long.

const VARINT: u32 = 0;
const FIXED: u32 = 1;
const DELIMITED: u32 = 2;

#[derive(Default)]
pub struct Wire(pub Vec<u8>);

impl Wire {
    #[inline(always)]
    fn varint(&mut self, mut value: u64) -> &mut Wire {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    #[inline(always)]
    fn key(&mut self, field: u32, form: u32) -> &mut Wire {
        self.varint((field << 3 | form).into())
    }

    #[inline(always)]
    pub fn number(&mut self, field: u32, value: u64) -> &mut Wire {
        self.key(field, VARINT).varint(value)
    }

    #[inline(always)]
    pub fn fixed(&mut self, field: u32, bits: u64) -> &mut Wire {
        self.key(field, FIXED).0.extend_from_slice(&bits.to_le_bytes());
        self
    }

    #[inline(always)]
    pub fn text(&mut self, field: u32, text: &str) -> &mut Wire {
        self.key(field, DELIMITED).varint(text.len() as u64).0.extend_from_slice(text.as_bytes());
        self
    }

    /// Leaves one byte for the length, which is nearly always enough.
    #[inline(always)]
    pub fn message(&mut self, field: u32, write: impl FnOnce(&mut Wire) -> &mut Wire) -> &mut Wire {
        let start = self.key(field, DELIMITED).varint(0).0.len();
        match write(self).0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen(start, length),
        }
        self
    }

    #[cold]
    fn widen(&mut self, start: usize, length: usize) {
        self.0.splice(start - 1..start, std::mem::take(&mut Wire::default().varint(length as u64).0));
    }
}
