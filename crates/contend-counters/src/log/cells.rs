//! Cuts a line into cells. A CSV library will not do, since perf's separator may be any string.

/// Tried in this order.
pub const SEPARATORS: [&str; 5] = ["\t", ";", "|", ",", " "];

/// Where the quote that opens `text` is closed. A doubled one stands for itself.
fn closing_quote(text: &str) -> Option<usize> {
    let mut quotes = text.match_indices('"').skip(1).map(|(at, _)| at).peekable();
    loop {
        let at = quotes.next()?;
        if quotes.next_if_eq(&(at + 1)).is_none() {
            return Some(at);
        }
    }
}

/// Each cell without its quotes and the spaces around it.
pub fn split<'a>(line: &'a str, separator: &str, cells: &mut Vec<&'a str>) {
    cells.clear();
    let (mut rest, wanted) = (line, separator.as_bytes());
    let mut may_quote = line.contains('"');
    loop {
        let opened = if separator == " " { rest } else { rest.trim_start_matches(' ') };
        let is_quoted = may_quote && opened.starts_with('"');
        let closed = is_quoted.then(|| closing_quote(opened)).flatten();
        may_quote &= !is_quoted || closed.is_some();
        let skipped = closed.map_or(0, |at| rest.len() - opened.len() + at);
        let bytes = rest.as_bytes();
        let end = (skipped..rest.len())
            .find(|&at| bytes[at] == wanted[0] && (wanted.len() == 1 || bytes[at..].starts_with(wanted)));
        let cell = rest[..end.unwrap_or(rest.len())].trim();
        let unquoted = closed.and_then(|_| cell.strip_prefix('"')?.strip_suffix('"'));
        cells.push(unquoted.map_or(cell, str::trim));
        match end {
            Some(end) => rest = &rest[end + separator.len()..],
            None => return,
        }
    }
}

pub fn owned<'a>(line: &'a str, separator: &str) -> Vec<&'a str> {
    let mut cells = Vec::new();
    split(line, separator, &mut cells);
    cells
}
