//! Source text for a page: only of files that the recording has a fingerprint of, and only while they still match it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use contend_analysis::catalog::Fingerprints;
use contend_page::listing::{Remark, listing};
use contend_trace::source;
use maud::{Html, html};

/// The demo's own source may be on no disk.
const DEMO: (&str, &str) = ("/demo_program.rs", include_str!("../demo_program.rs"));

pub struct Sources<'a> {
    /// `None` if the user wants no source.
    known: Option<&'a Fingerprints>,
    is_demo: bool,
    /// Or why it is not shown.
    texts: RefCell<BTreeMap<String, Result<String, &'static str>>>,
}

impl<'a> Sources<'a> {
    pub fn new(known: Option<&'a Fingerprints>, is_demo: bool) -> Sources<'a> {
        Sources { known, is_demo, texts: RefCell::default() }
    }

    fn read(&self, known: &Fingerprints, file: &str) -> Result<String, &'static str> {
        if self.is_demo && file.ends_with(DEMO.0) {
            return Ok(DEMO.1.into());
        }
        let recorded =
            known.get(file).ok_or("when the program was recorded, this file was absent or newer than the build")?;
        // One reason for both, so that a page does not tell which files exist.
        let text = source::read(file).filter(|(_, fingerprint)| fingerprint == recorded);
        text.map(|(text, _)| text).ok_or("this file has changed since the recording, or is not on this machine")
    }

    /// `None` if the user wants no source. Otherwise the lines, or why they cannot be shown.
    pub fn lines(&self, file: &str, remarks: &BTreeMap<u32, Remark>, context: u32) -> Option<Html> {
        let (known, mut texts) = (self.known?, self.texts.borrow_mut());
        Some(match texts.entry(file.into()).or_insert_with(|| self.read(known, file)) {
            Ok(text) => listing(text, remarks, context),
            Err(reason) => html! { p.hint { "No source: " (reason) "." } },
        })
    }

    pub fn has_shown_any(&self) -> bool {
        self.texts.borrow().values().any(Result::is_ok)
    }

    /// For whoever is about to pass the page on.
    pub fn statement(&self) -> &'static str {
        match self.has_shown_any() {
            true => {
                "This page embeds lines of the program's source, and the names of its functions, variables, threads and files. --no-source leaves the lines out."
            }
            false => {
                "This page holds no source lines, but it does name the program's functions, variables, threads and files."
            }
        }
    }
}
