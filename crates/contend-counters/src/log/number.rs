//! Numbers as locales write them, and the words that stand for a missing one.

use super::excerpt;

/// Whole numbers above this would not come out as they went in.
const LARGEST: f64 = (1u64 << 53) as f64;
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}', '_'];
const GAPS: [&str; 9] = ["<not counted>", "<not supported>", "na", "n/a", "#n/a", "nan", "null", "none", "-"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    pub fn name(self) -> &'static str {
        ["point", "comma"][self as usize]
    }

    /// The decimal mark, and the one between thousands.
    fn marks(self) -> (char, char) {
        if self == Decimal::Point { ('.', ',') } else { (',', '.') }
    }

    fn read(self, text: &str) -> Option<f64> {
        let (mark, grouper) = self.marks();
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
        let groups: Vec<_> = whole.split(|letter| letter == grouper || SPACERS.contains(&letter)).collect();
        if let [first, middle @ .., last] = &groups[..] {
            // India groups in twos above the thousands.
            let is_grouped = (1..=3).contains(&first.len()) && middle.iter().all(|group| matches!(group.len(), 2 | 3));
            (is_grouped && last.len() == 3 && !first.starts_with('0')).then_some(())?;
        }
        let plain = if text.contains(mark) { format!("{}.{fraction}", groups.concat()) } else { groups.concat() };
        plain.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// The mark that the first number which can be read in only one way has.
    pub(super) fn shown_by(cell: &str) -> Option<Decimal> {
        match cell.contains(['.', ',']).then(|| (Decimal::Point.read(cell), Decimal::Comma.read(cell)))? {
            (Some(_), None) => Some(Decimal::Point),
            (None, Some(_)) => Some(Decimal::Comma),
            _ => None,
        }
    }
}

pub fn is_gap(cell: &str) -> bool {
    cell.is_empty() || GAPS.iter().any(|gap| gap.eq_ignore_ascii_case(cell))
}

pub fn is_digits(cell: &str) -> bool {
    !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit())
}

/// In any locale. A lone mark is taken as the decimal one.
pub fn loosely(cell: &str, decimal: Option<Decimal>) -> Option<f64> {
    let likely = decimal.unwrap_or(if cell.contains(',') { Decimal::Comma } else { Decimal::Point });
    cell.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && likely == Decimal::Point)
        .or_else(|| [likely, Decimal::Point, Decimal::Comma].into_iter().find_map(|decimal| decimal.read(cell)))
}

/// None for a gap. With no `decimal`, a number that could be read in two ways is refused.
pub fn count(cell: &str, decimal: Option<Decimal>) -> Result<Option<f64>, String> {
    let number = match cell.parse::<u64>() {
        Ok(whole) if whole > LARGEST as u64 => Some(f64::MAX),
        Ok(whole) => Some(whole as f64),
        Err(_) if is_gap(cell) => return Ok(None),
        Err(_) => match decimal {
            Some(decimal) => decimal.read(cell),
            None if Decimal::Point.read(cell) == Decimal::Comma.read(cell) => Decimal::Point.read(cell),
            None => {
                let remedy = "give --decimal point or --decimal comma";
                return Err(format!(
                    "the mark in {} may be a decimal one, or one between thousands; {remedy}",
                    excerpt(cell)
                ));
            }
        },
    };
    let complaint = match number {
        Some(number) if (0.0..=LARGEST).contains(&number) => return Ok(Some(number.abs())),
        Some(..0.0) => "is negative, which a count cannot be",
        Some(_) => "is too large a count",
        None if loosely(cell, None).is_some() => "has another decimal mark than the rest of the file",
        None => "is not a number",
    };
    Err(format!("{} {complaint}", excerpt(cell)))
}
