//! A level as the command line writes it: `1M:16:64`, and then any of `latency=14`, `shared=4`, `inclusive`, `plru`.

use super::{ALL_CORES, Error, Level, Machine};

/// `32768`, `32K`, `32 KiB` or `1.25M`. Units are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(lower.len()));
    let shift = match unit {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        _ => None,
    };
    let bytes = shift.zip(number.trim().parse::<f64>().ok()).map(|(shift, number)| number * f64::from(1 << shift));
    let bytes = bytes.filter(|bytes| (0.0..1e18).contains(bytes) && bytes.fract() == 0.0);
    bytes.map(|bytes| bytes as u64).ok_or_else(|| format!("expected a size in bytes, such as 32K or 2M, not {text:?}"))
}

pub(super) fn parse_count(text: &str) -> Result<u32, String> {
    text.trim().parse().map_err(|_| format!("expected a whole number, not {text:?}"))
}

impl Level {
    /// Sets one field, named as in a machine's file. `name` is the level's own.
    pub(super) fn set(&mut self, name: &str, field: &str, value: &str) -> Result<(), Error> {
        let done = match field {
            "size" => parse_size(value).map(|size| self.size = size),
            "ways" => parse_count(value).map(|ways| self.ways = ways),
            "line" => parse_size(value).map(|line| self.line = line.try_into().unwrap_or(u32::MAX)),
            "latency" => parse_count(value).map(|latency| self.latency = latency),
            "inclusion" => value.parse().map(|inclusion| self.inclusion = inclusion),
            "replacement" => value.parse().map(|replacement| self.replacement = replacement),
            "shared_by" | "shared" => match value.trim().to_ascii_lowercase().as_str() {
                "all" => Ok(ALL_CORES),
                "private" => Ok(1),
                _ => parse_count(value).map_err(|_| format!("expected a number of cores or \"all\", not {value:?}")),
            }
            .map(|cores| self.shared_by = cores),
            _ => Err("unknown; a level has size, ways, line, latency, shared_by, inclusion and replacement".into()),
        };
        done.map_err(|problem| Error::new(format!("{name}.{field}"), problem))
    }

    /// This level with the geometry and the settings in `text`.
    pub fn with(mut self, name: &str, text: &str) -> Result<Level, Error> {
        let mut parts = text.split([':', ',']).map(str::trim);
        for field in ["size", "ways", "line"] {
            let missing = || Error::new(format!("{name}.{field}"), "missing; write SIZE:WAYS:LINE, such as 32K:8:64");
            self.set(name, field, parts.next().ok_or_else(missing)?)?;
        }
        for part in parts {
            let (field, value) = match part.split_once('=') {
                Some(setting) => setting,
                None if part.parse::<super::Inclusion>().is_ok() => ("inclusion", part),
                None if part.parse::<super::Replacement>().is_ok() => ("replacement", part),
                None if part == "private" => ("shared_by", part),
                None if part == "shared" => ("shared_by", "all"),
                None => {
                    let choices = "latency=CYCLES, private, shared, shared=CORES, inclusive, exclusive, neither, lru, plru or random";
                    return Err(Error::new(name, format!("expected {choices}, not {part:?}")));
                }
            };
            self.set(name, field.trim(), value)?;
        }
        Ok(self)
    }
}

impl Machine {
    /// Replaces or adds the level at `depth`. `none` removes it, and those after it.
    ///
    /// The later levels get lines as long as this one's, so give the levels in order.
    pub fn set_level(&mut self, depth: usize, text: &str) -> Result<(), Error> {
        let name = format!("l{}", depth + 1);
        if text.trim().eq_ignore_ascii_case("none") {
            self.levels.truncate(depth);
            return Ok(());
        }
        if depth > self.levels.len() {
            return Err(Error::new(name, format!("the machine has no l{depth} before it")));
        }
        let level = self.levels.get(depth).copied().unwrap_or(Level::new(depth, 0, 0, 0)).with(&name, text)?;
        level.check_geometry(&name, u64::MAX)?;
        self.levels.splice(depth..self.levels.len().min(depth + 1), [level]);
        for outer in self.levels[depth + 1..].iter_mut().filter(|outer| !outer.line.is_multiple_of(level.line)) {
            let set_bytes = u64::from(outer.ways) * u64::from(level.line);
            (outer.line, outer.size) = (level.line, (outer.size - outer.size % set_bytes).max(set_bytes));
        }
        Ok(())
    }
}
