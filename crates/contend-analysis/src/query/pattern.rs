//! Names as users type them.

use wildmatch::WildMatch;

/// A name with `*` and `?`. As with `--probe`, a function's namespaces may be left out.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    glob: WildMatch,
}

impl Pattern {
    pub fn new(text: &str) -> Pattern {
        Pattern { text: text.into(), glob: WildMatch::new(text) }
    }

    pub fn matches(&self, name: &str) -> bool {
        self.glob.matches(name) || name.match_indices("::").any(|(at, _)| self.glob.matches(&name[at + 2..]))
    }
}
