//! A tracepoint's `format` file, which says where its fields lie. That differs between kernels.

/// A place in a tracepoint's record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field {
    offset: usize,
    size: usize,
    /// The field holds only the offset and the length of the data.
    is_indirect: bool,
}

impl Field {
    /// Every record begins with these.
    pub const CONTEXT: Field = Field { offset: 2, size: 1, is_indirect: false };
    pub const CURRENT: Field = Field { offset: 4, size: 4, is_indirect: false };

    /// Finds a line such as `field:char comm[16]; offset:8; size:16; signed:0;`.
    pub fn find(format: &str, name: &str) -> Option<Field> {
        format.lines().find_map(|line| {
            let mut parts = line.split(';').map(|part| part.split_once(':').map(|(_, value)| value.trim()));
            let declaration = parts.next()??;
            declaration.rsplit(' ').next()?.split('[').next().filter(|declared| *declared == name)?;
            let [offset, size] = [parts.next()??, parts.next()??].map(|number| number.parse::<u16>().ok());
            let is_indirect = declaration.starts_with("__data_loc");
            Some(Field { offset: offset?.into(), size: size?.into(), is_indirect })
        })
    }

    fn bytes(self, record: &[u8]) -> Option<&[u8]> {
        record.get(self.offset..self.offset + self.size)
    }

    pub fn number(self, record: &[u8]) -> Option<u64> {
        let mut word = [0; 8];
        word.get_mut(..self.size)?.copy_from_slice(self.bytes(record)?);
        Some(u64::from_le_bytes(word))
    }

    pub fn text(self, record: &[u8]) -> Option<&[u8]> {
        let place = match self.is_indirect {
            true => self.number(record).map(|at| Field {
                offset: at as u16 as usize,
                size: (at >> 16) as u16 as usize,
                ..self
            })?,
            false => self,
        };
        place.bytes(record)?.split(|&byte| byte == 0).next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: &str = "name: example\nID: 7\nformat:\n\
        \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\
        \tfield:char comm[4];\toffset:8;\tsize:4;\tsigned:0;\n\
        \tfield:pid_t pid;\toffset:12;\tsize:4;\tsigned:1;\n\
        \tfield:__data_loc char[] name;\toffset:16;\tsize:4;\tsigned:0;\n\n\
        print fmt: \"pid=%d\", REC->pid\n";
    const RECORD: &[u8] = b"\x07\0\0\0\x01\0\0\0sh\0x\x02\x01\0\0\x14\0\x05\0disk\0";

    #[test]
    fn fields_are_read_where_the_format_says() {
        let field = |name| Field::find(FORMAT, name);
        assert_eq!(field("pid").unwrap().number(RECORD), Some(258));
        assert_eq!(field("comm").unwrap().text(RECORD), Some(&b"sh"[..]));
        assert_eq!(field("name").unwrap().text(RECORD), Some(&b"disk"[..]));
        assert_eq!(field("prio"), None);
    }

    #[test]
    fn damage_never_gives_more_than_the_record_has() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let (mut format, mut record) =
                (FORMAT.as_bytes().to_vec(), RECORD[..random.usize(1..RECORD.len())].to_vec());
            for bytes in [&mut format, &mut record] {
                let at = random.usize(..bytes.len());
                bytes[at] = random.choice(*b"0199;: [\xff").unwrap();
            }
            for field in
                ["pid", "comm", "name"].iter().filter_map(|name| Field::find(&String::from_utf8_lossy(&format), name))
            {
                assert!(field.number(&record).is_none() || field.offset + field.size <= record.len());
                assert!(field.text(&record).is_none_or(|text| text.len() <= record.len()));
            }
        }
    }
}
