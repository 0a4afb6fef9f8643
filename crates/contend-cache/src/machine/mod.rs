//! The machine to emulate, and what makes one impossible.

mod file;
mod presets;
mod text;

use std::fmt;

pub use presets::{preset, preset_names};
pub use text::parse_size;

pub const MOST_CORES: u32 = 256;
pub const MOST_LEVELS: usize = 4;
/// For [`Level::shared_by`].
pub const ALL_CORES: u32 = u32::MAX;
const MOST_WAYS: u32 = 1024;
const LINE_BYTES: std::ops::RangeInclusive<u32> = 8..=1024;
const MOST_LINES: u64 = 1 << 24;
/// A slot of the first level has a 16-bit number.
const MOST_FIRST_LINES: u64 = 1 << 15;
const MOST_CYCLES: u32 = 100_000;
const USUAL_LATENCIES: [u32; MOST_LEVELS] = [4, 14, 50, 120];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Error {
    pub field: String,
    pub problem: String,
}

impl Error {
    fn new(field: impl Into<String>, problem: impl Into<String>) -> Error {
        Error { field: field.into(), problem: problem.into() }
    }
}

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal $(| $alias:literal)*,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<$name, String> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($word $(| $alias)* => Ok($name::$variant),)*
                    _ => Err(format!("expected one of {}, not {text:?}", [$($word),*].join(", "))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $($name::$variant => $word,)* })
            }
        }
    )*};
}

choices! {
    /// How a level's contents relate to those of the levels before it.
    Inclusion {
        /// Filled by misses, and evicts without telling anyone.
        Neither = "neither" | "non-inclusive",
        /// What it evicts leaves the earlier levels too.
        Inclusive = "inclusive",
        /// Filled only by what the level before evicts, and gives up a line that is asked for.
        Exclusive = "exclusive",
    }
    Replacement {
        Lru = "lru",
        /// A binary tree of bits, each of which points away from the half that was used last.
        PseudoLru = "plru" | "pseudo-lru",
        Random = "random",
    }
    Protocol {
        Mesi = "mesi",
        Moesi = "moesi",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    /// Of each cache of this level, in bytes.
    pub size: u64,
    pub ways: u32,
    pub line: u32,
    /// In cycles, from the core.
    pub latency: u32,
    /// How many neighbouring cores use one cache.
    pub shared_by: u32,
    pub inclusion: Inclusion,
    pub replacement: Replacement,
}

impl Level {
    /// With the latency and the sharing that are usual at this depth.
    pub fn new(depth: usize, size: u64, ways: u32, line: u32) -> Level {
        let (latency, shared_by) = (USUAL_LATENCIES[depth.min(MOST_LEVELS - 1)], if depth < 2 { 1 } else { ALL_CORES });
        Level { size, ways, line, latency, shared_by, inclusion: Inclusion::Neither, replacement: Replacement::Lru }
    }

    pub fn lines(&self) -> u64 {
        self.size / u64::from(self.line)
    }

    pub fn sets(&self) -> u64 {
        self.lines() / u64::from(self.ways)
    }

    fn check_geometry(&self, name: &str, most_lines: u64) -> Result<(), Error> {
        let refuse = |field: &str, problem: String| Err(Error::new(format!("{name}.{field}"), problem));
        let (size, ways, line) = (self.size, self.ways, self.line);
        let set_bytes = u64::from(ways) * u64::from(line);
        if !LINE_BYTES.contains(&line) {
            refuse("line", format!("a line size of {line} is not from {} to {}", LINE_BYTES.start(), LINE_BYTES.end()))
        } else if !(1..=MOST_WAYS).contains(&ways) {
            refuse("ways", format!("{ways} is not from 1 to {MOST_WAYS}"))
        } else if size < set_bytes {
            refuse("size", format!("{size} bytes cannot hold one set of {ways} ways with {line}-byte lines"))
        } else if !size.is_multiple_of(set_bytes) {
            let below = size - size % set_bytes;
            let choices = format!("try {below} or {}", below.saturating_add(set_bytes));
            refuse("size", format!("{size} is not a multiple of ways x line ({ways} x {line}); {choices}"))
        } else if self.lines() > most_lines {
            refuse("size", format!("{size} bytes are more than the {most_lines} lines that this level can have"))
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub name: String,
    pub cores: u32,
    /// For data, first level first.
    pub levels: Vec<Level>,
    /// Beside the first level, and shared like it. Its misses go to the second.
    pub instruction_cache: Option<Level>,
    pub prefetcher: bool,
    pub protocol: Protocol,
    pub memory_latency: u32,
    /// Of a line that comes from another core's cache.
    pub transfer_latency: u32,
}

impl Machine {
    pub fn new(name: &str, cores: u32, levels: Vec<Level>) -> Machine {
        Machine {
            name: name.into(),
            cores,
            levels,
            instruction_cache: None,
            prefetcher: false,
            protocol: Protocol::Mesi,
            memory_latency: 300,
            transfer_latency: 100,
        }
    }

    /// The cycles that an access takes if `depth` is the first level to have the line. Memory follows the last.
    pub fn latency(&self, depth: usize) -> u32 {
        self.levels.get(depth).map_or(self.memory_latency, |level| level.latency)
    }

    /// The size of the pieces that cores take from each other: the longest line of any cache that not all of them use.
    pub fn coherence_bytes(&self) -> u32 {
        self.levels.iter().rfind(|level| level.shared_by < self.cores).unwrap_or(&self.levels[0]).line
    }

    pub fn check(&self) -> Result<(), Error> {
        if !(1..=MOST_CORES).contains(&self.cores) {
            return Err(Error::new("cores", format!("{} is not from 1 to {MOST_CORES}", self.cores)));
        }
        if !(1..=MOST_LEVELS).contains(&self.levels.len()) {
            return Err(Error::new("l1", format!("a machine has from 1 to {MOST_LEVELS} levels")));
        }
        (0..self.levels.len()).try_for_each(|depth| self.check_level(depth))?;
        if let Some(cache) = &self.instruction_cache {
            cache.check_geometry("l1i", MOST_FIRST_LINES)?;
            if cache.line != self.levels[0].line {
                return Err(Error::new("l1i.line", format!("must be {}, like l1.line", self.levels[0].line)));
            }
        }
        let least = [self.latency(self.levels.len() - 1), self.latency(0)];
        let given = [("memory_latency", self.memory_latency), ("transfer_latency", self.transfer_latency)];
        given.into_iter().zip(least).try_for_each(|((field, cycles), least)| check_latency(field, cycles, least))
    }

    fn check_level(&self, depth: usize) -> Result<(), Error> {
        let (level, name) = (&self.levels[depth], format!("l{}", depth + 1));
        let refuse = |field: &str, problem: String| Err(Error::new(format!("{name}.{field}"), problem));
        level.check_geometry(&name, if depth == 0 { MOST_FIRST_LINES } else { MOST_LINES })?;
        let inner = depth.checked_sub(1).map(|inner| &self.levels[inner]);
        check_latency(&format!("{name}.latency"), level.latency, inner.map_or(0, |inner| inner.latency))?;
        if level.shared_by == 0 {
            return refuse("shared_by", "a cache is used by at least 1 core".into());
        }
        let Some(inner) = inner else {
            return match level.inclusion {
                Inclusion::Neither => Ok(()),
                other => refuse("inclusion", format!("the first level has no level before it to be {other} of")),
            };
        };
        if !level.line.is_multiple_of(inner.line) {
            refuse("line", format!("{} is not a multiple of l{depth}.line, which is {}", level.line, inner.line))
        } else if level.inclusion == Inclusion::Exclusive && level.line != inner.line {
            refuse("line", format!("an exclusive level takes the lines of l{depth}, so it must be {}", inner.line))
        } else if level.inclusion == Inclusion::Inclusive && level.size < inner.size {
            refuse("size", format!("an inclusive level cannot be smaller than l{depth}"))
        } else if level.shared_by < self.cores && !level.shared_by.is_multiple_of(inner.shared_by) {
            refuse("shared_by", format!("{} cores are not a whole number of l{depth}'s clusters", level.shared_by))
        } else {
            Ok(())
        }
    }
}

fn check_latency(field: &str, cycles: u32, least: u32) -> Result<(), Error> {
    if cycles < least {
        Err(Error::new(field, format!("{cycles} cycles are fewer than the {least} of a cache nearer to the core")))
    } else if cycles > MOST_CYCLES {
        Err(Error::new(field, format!("{cycles} is more than {MOST_CYCLES} cycles")))
    } else {
        Ok(())
    }
}
