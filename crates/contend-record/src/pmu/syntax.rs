//! Cuts an event list into groups, events, terms and modifiers, without knowing what any name means.

use super::Error;

const MAX_LENGTH: usize = 1 << 16;

pub struct Group<'a> {
    pub events: Vec<&'a str>,
    pub modifiers: &'a str,
    pub has_braces: bool,
}

/// `head/key=value,flag/modifiers`
pub struct Slashed<'a> {
    pub head: &'a str,
    pub terms: Vec<Term<'a>>,
    pub modifiers: &'a str,
}

pub type Term<'a> = (&'a str, Option<&'a str>);

/// Cuts at each `separator` that is outside braces, quotes and (for commas) slashes.
fn split(text: &str, separator: char) -> Result<Vec<&str>, &'static str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut in_braces, mut in_slashes, mut in_quotes) = (false, false, false);
    for (at, character) in text.char_indices() {
        match character {
            '\'' => in_quotes = !in_quotes,
            _ if in_quotes => {}
            _ if character == separator && !in_braces && !in_slashes => {
                parts.push(text[start..at].trim());
                start = at + 1;
            }
            '/' => in_slashes = !in_slashes,
            '{' if in_braces => return Err("groups cannot be nested"),
            '}' if !in_braces => return Err("a } has no {"),
            '{' | '}' => in_braces = !in_braces,
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    match (in_quotes, in_slashes, in_braces) {
        (true, ..) => Err("a quote is not closed"),
        (_, true, _) => Err("a closing / is missing, as in cpu/event=0x3c/"),
        (.., true) => Err("a { is not closed"),
        _ => Ok(parts),
    }
}

fn group(text: &str) -> Result<Group<'_>, &'static str> {
    let group = match text.split_once('{').and_then(|(_name, rest)| rest.rsplit_once('}')) {
        Some((inside, after)) if after.is_empty() || after.starts_with(':') => {
            Group { events: split(inside, ',')?, modifiers: after.trim_start_matches(':'), has_braces: true }
        }
        Some(_) => return Err("only a comma, or a colon and modifiers, may follow a }"),
        None => Group { events: vec![text], modifiers: "", has_braces: false },
    };
    if group.events.contains(&"") { Err("an event's name is empty") } else { Ok(group) }
}

pub fn groups(text: &str) -> Result<Vec<Group<'_>>, Error> {
    if text.len() > MAX_LENGTH {
        let start: String = text.chars().take(20).collect();
        return Err(Error::Syntax { text: start + "...", reason: "it is longer than 64 KiB" });
    }
    split(text, ',')
        .and_then(|parts| parts.into_iter().map(group).collect())
        .map_err(|reason| Error::Syntax { text: text.to_owned(), reason })
}

pub fn terms(text: &str) -> Vec<Term<'_>> {
    let parts = split(text, ',').unwrap_or_else(|_| vec![text]).into_iter().filter(|part| !part.is_empty());
    parts
        .map(|part| match part.split_once('=') {
            Some((key, value)) => (key.trim(), Some(value.trim().trim_matches('\''))),
            None => (part, None),
        })
        .collect()
}

pub fn slashed(text: &str) -> Option<Slashed<'_>> {
    let [head, inside, after] = split(text, '/').ok()?[..] else { return None };
    Some(Slashed { head, terms: terms(inside), modifiers: after.trim_start_matches(':') })
}

/// Decimal, or hexadecimal after `0x`.
pub fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
