//! A machine as a TOML file.

use toml::{Table, Value};

use super::text::parse_count;
use super::{Error, Level, MOST_LEVELS, Machine};

const KEYS: &str = "name, cores, protocol, memory_latency, transfer_latency, prefetcher, l1i, and l1 to l4";

/// Numbers may be quoted, so every value is read from its text.
fn text(field: &str, value: &Value) -> Result<String, Error> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Boolean(choice) => Ok(choice.to_string()),
        other => Err(Error::new(field, format!("expected a number or a word, not this {}", other.type_str()))),
    }
}

fn level(name: &str, depth: usize, value: &Value) -> Result<Level, Error> {
    let mut level = Level::new(depth, 0, 0, 64);
    let Value::Table(fields) = value else { return level.with(name, &text(name, value)?) };
    for (field, value) in fields {
        level.set(name, field, &text(&format!("{name}.{field}"), value)?)?;
    }
    match ["size", "ways"].into_iter().find(|field| !fields.contains_key(*field)) {
        Some(field) => Err(Error::new(format!("{name}.{field}"), "missing")),
        None => Ok(level),
    }
}

impl Machine {
    /// `name` and `cores` stand unless the file has its own. The result is still to be checked.
    pub fn from_toml(source: &str, name: &str, cores: u32) -> Result<Machine, Error> {
        let mut table: Table = source.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| source.get(..span.start)).unwrap_or_default();
            Error::new(format!("line {}", before.matches('\n').count() + 1), error.message())
        })?;
        let mut machine = Machine::new(name, cores, Vec::new());
        for depth in 0..MOST_LEVELS {
            let name = format!("l{}", depth + 1);
            let Some(value) = table.remove(&name) else { continue };
            if machine.levels.len() < depth {
                return Err(Error::new(name, format!("the machine has no l{depth} before it")));
            }
            machine.levels.push(level(&name, depth, &value)?);
        }
        machine.instruction_cache = table.remove("l1i").map(|value| level("l1i", 0, &value)).transpose()?;
        for (key, value) in &table {
            let value = || text(key, value).map_err(|error| error.problem);
            let count = || parse_count(&value()?);
            let done = match key.as_str() {
                "name" => value().map(|name| machine.name = name),
                "cores" => count().map(|cores| machine.cores = cores),
                "protocol" => value().and_then(|word| word.parse()).map(|protocol| machine.protocol = protocol),
                "memory_latency" => count().map(|cycles| machine.memory_latency = cycles),
                "transfer_latency" => count().map(|cycles| machine.transfer_latency = cycles),
                "prefetcher" => value()
                    .and_then(|word| word.parse().map_err(|_| format!("expected true or false, not {word:?}")))
                    .map(|is_on| machine.prefetcher = is_on),
                _ => Err(format!("unknown; a machine has {KEYS}")),
            };
            done.map_err(|problem| Error::new(key, problem))?;
        }
        if machine.levels.is_empty() {
            return Err(Error::new("l1", "missing; a machine has at least a table [l1] with size and ways"));
        }
        Ok(machine)
    }
}
