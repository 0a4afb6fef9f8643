//! `--html`: the option, and each command's result as a page.

pub mod cache;
mod cache_line;
mod card;
pub mod compare;
pub mod counters;
pub mod doctor;
mod durations;
mod flames;
pub mod report;
pub mod requests;
mod sources;
pub mod threads;
mod timeline;
mod waiting;

use std::path::{Path, PathBuf};

use contend_analysis::catalog::Fingerprints;
use contend_page::table::Cell;
use contend_page::{Page, note};
use maud::{Html, html};

use crate::destination;
use crate::failure::Failure;
use crate::options::placeholders;
use crate::terminal::{paragraph, to_stderr};
use sources::Sources;

const MOST_NOTES: usize = 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct PageOptions {
    /// Also write the result as one page that works offline
    #[arg(long = "html", id = "html", value_name = "FILE", value_parser = placeholders::path())]
    path: Option<PathBuf>,
}

/// For a page that shows code.
#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("html", |html| html.help("Also write the result as one page that works offline; it embeds source lines")))]
pub struct HtmlWithSource {
    #[command(flatten)]
    pub html: PageOptions,
    /// Leave source lines out of the page
    #[arg(long, requires = "html")]
    no_source: bool,
    #[arg(skip)]
    pub is_demo: bool,
}

impl PageOptions {
    pub fn is_wanted(&self) -> bool {
        self.path.is_some()
    }

    /// Fails now, rather than after a long run. `others` are the files that the command reads and writes.
    pub fn check(&self, others: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), Failure> {
        let Some(path) = &self.path else { return Ok(()) };
        if path.as_os_str() == "-" {
            return Err(Failure::Usage("--html - would mix the page with the report; give a file name".into()));
        }
        destination::PAGE.check(path, others)
    }

    pub fn write(&self, page: impl FnOnce() -> Page) -> Result<(), Failure> {
        self.write_and_tell(|| (page(), ""))
    }

    fn write_and_tell(&self, make: impl FnOnce() -> (Page, &'static str)) -> Result<(), Failure> {
        let Some(path) = &self.path else { return Ok(()) };
        let (page, remark) = make();
        destination::write(path, &page.render())?;
        to_stderr(&paragraph("", &format!("Open {} in a browser.{remark}", path.display())));
        Ok(())
    }
}

impl HtmlWithSource {
    pub fn write(&self, known: &Fingerprints, page: impl FnOnce(&Sources<'_>) -> Page) -> Result<(), Failure> {
        self.html.write_and_tell(|| {
            let sources = Sources::new((!self.no_source).then_some(known), self.is_demo);
            let mut page = page(&sources);
            page.footnote(sources.statement());
            (page, if sources.has_shown_any() { " It embeds source lines; --no-source leaves them out." } else { "" })
        })
    }
}

/// As in the terminal, but a page is sure to have the letter µ.
fn time(nanoseconds: f64) -> String {
    if nanoseconds == 0.0 { "0".into() } else { contend_analysis::duration(nanoseconds).replace("us", "µs") }
}

/// With up to three digits, for an axis or a narrow column.
fn brief(number: f64) -> String {
    let (unit, suffix) = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|(unit, _)| number.abs() >= *unit)
        .unwrap_or((1.0, ""));
    format!("{}{suffix}", three_digits(number / unit))
}

fn brief_time(nanoseconds: f64) -> String {
    let (unit, name) = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]
        .into_iter()
        .find(|(unit, _)| nanoseconds.abs() >= *unit)
        .unwrap_or((1.0, "ns"));
    if nanoseconds == 0.0 { "0".into() } else { format!("{} {name}", three_digits(nanoseconds / unit)) }
}

fn three_digits(number: f64) -> f64 {
    format!("{number:.2e}").parse().unwrap_or(number)
}

fn time_cell(nanoseconds: impl Into<Option<u64>>) -> Cell {
    Cell::figure(nanoseconds.into().map(|time| time as f64), time)
}

fn count_cell(count: impl Into<Option<u64>>) -> Cell {
    Cell::figure(count.into().map(|count| count as f64), crate::text::grouped)
}

/// The top of a page: its answer, and a few figures.
fn hero<'a>(answer: &str, figures: impl IntoIterator<Item = (&'a str, String)>) -> Html {
    html! { div.hero { h1 { (contend_page::clipped(answer)) } (contend_page::tiles(figures)) } }
}

fn missing(lines: &[String]) -> Html {
    html! { @for line in lines.iter().take(MOST_NOTES) { (note("Missing:", line)) } }
}
