//! Makes the user's own text, and numbers, fit for a terminal.

/// Names come from the program, and may hold anything. Control characters, and those that reorder text, are escaped.
pub fn printable(text: &str) -> String {
    let is_unsafe = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars()
        .map(|letter| if is_unsafe(letter) { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}

/// Drops the arguments of templates and generics from a long name.
pub fn short_name(name: &str) -> String {
    if name.len() <= 60 || name.contains("operator") {
        return name.to_owned();
    }
    let (mut short, mut depth) = (String::new(), 0u32);
    // A Rust name may begin with `<Type as Trait>`, which is its most telling part.
    let kept = u32::from(name.starts_with('<'));
    for letter in name.chars() {
        depth -= u32::from(letter == '>' && depth > 0);
        if depth <= kept {
            short.push(letter);
        }
        depth += u32::from(letter == '<');
    }
    short
}

pub fn percent(share: f64) -> String {
    if share < 0.095 { format!("{:.1}%", 100.0 * share) } else { format!("{:.0}%", 100.0 * share) }
}

pub fn factor(speedup: f64) -> String {
    if speedup < 1.5 { format!("{speedup:.2}") } else { format!("{speedup:.1}") }
}

pub fn grouped(number: f64) -> String {
    let digits = format!("{number:.0}");
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn amount(number: f64, unit: Option<&str>) -> String {
    match unit {
        None => grouped(number),
        Some("ns") => format!("{:.2} ms", number / 1e6),
        Some(unit) => format!("{number:.2} {}", printable(unit)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_reach_the_terminal_as_text() {
        assert_eq!(printable("a\x1b[2J\u{9b}\u{202e}\né"), "a\\u{1b}[2J\\u{9b}\\u{202e}\\né");
    }

    #[test]
    fn long_templates_lose_their_arguments() {
        let name = "Table<std::basic_string<char, std::char_traits<char> >, std::vector<int> >::insert";
        assert_eq!(short_name(name), "Table<>::insert");
    }
}
