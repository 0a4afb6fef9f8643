//! Writes wrapped, safe text to the terminal.

use std::io::Write as _;

use anstyle::Style;

use crate::failure::Failure;
use crate::text::printable;

pub const WIDTH: usize = 80;
pub const BOLD: Style = Style::new().bold();

/// A closed pipe is no failure.
pub fn to_stdout(text: &str) {
    _ = anstream::stdout().write_all(text.as_bytes());
}

pub fn to_stderr(text: &str) {
    _ = anstream::stderr().write_all(text.as_bytes());
}

/// Wraps `text` behind `lead`, and makes it safe to print.
pub fn paragraph(lead: &str, text: &str) -> String {
    let indent = " ".repeat(lead.chars().count());
    let options = textwrap::Options::new(WIDTH).initial_indent(lead).subsequent_indent(&indent).break_words(false);
    textwrap::fill(&printable(text), options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}

/// Tells of a failure, and returns the exit code.
pub fn complain(failure: &Failure, code: i32) -> i32 {
    to_stderr(&paragraph("contend: ", &failure.to_string()));
    code
}
