//! What the first finding of a slow scenario must say.

use crate::header::Header;
use crate::report::{Culprit, Finding};

/// Each list holds the answers that count as right. An empty list accepts anything.
#[derive(Clone, Debug)]
pub struct Expectation {
    pub cause: String,
    pub functions: Vec<String>,
    pub resources: Vec<String>,
    pub culprits: Vec<String>,
}

/// Which parts of a finding are right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub function: bool,
    pub cause: bool,
    pub resource: bool,
    pub culprit: bool,
}

impl Verdict {
    pub fn is_right(self) -> bool {
        self.function && self.cause && self.resource && self.culprit
    }
}

impl Expectation {
    pub(crate) fn new(cause: &str, header: &Header) -> Self {
        let answers = |key| {
            let alternatives = header.get(key).into_iter().flat_map(|value| value.split('|'));
            alternatives.map(|answer| answer.trim().to_owned()).collect()
        };
        Self {
            cause: cause.to_owned(),
            functions: answers("function"),
            resources: answers("resource"),
            culprits: answers("culprit"),
        }
    }

    pub fn judge(&self, finding: &Finding) -> Verdict {
        let resource = finding.resource.as_deref().unwrap_or_default();
        Verdict {
            function: self.names_function(finding.function.as_deref()),
            cause: finding.cause == self.cause,
            resource: accepts(&self.resources, |answer| resource.contains(answer)),
            culprit: accepts(&self.culprits, |answer| finding.main_culprit().is_some_and(|it| is_culprit(it, answer))),
        }
    }

    pub fn names_function(&self, symbol: Option<&str>) -> bool {
        accepts(&self.functions, |answer| is_function(symbol, answer))
    }
}

fn accepts(answers: &[String], matches: impl Fn(&str) -> bool) -> bool {
    answers.is_empty() || answers.iter().any(|answer| matches(answer))
}

fn is_culprit(culprit: &Culprit, name: &str) -> bool {
    is_function(culprit.function.as_deref(), name)
        || culprit.thread.as_str().is_some_and(|thread| thread.contains(name))
}

/// Ignores the module path, the parameters, and suffixes such as `.cold` and `._omp_fn.0`.
fn is_function(symbol: Option<&str>, name: &str) -> bool {
    let path = symbol.and_then(|symbol| symbol.split(['(', '.']).next()).unwrap_or_default();
    path.strip_suffix(name).is_some_and(|module| module.is_empty() || module.ends_with("::"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_matches_by_its_whole_last_name() {
        for symbol in ["place", "book::place", "Book::place(unsigned long)", "place._omp_fn.0"] {
            assert!(is_function(Some(symbol), "place"), "{symbol}");
        }
        for symbol in ["replace", "place_all", "place::inner"] {
            assert!(!is_function(Some(symbol), "place"), "{symbol}");
        }
    }

    #[test]
    fn only_the_stated_parts_are_judged() {
        let header = Header::parse("// Prose.\n//\n// function: f | g\n// culprit: h\n").unwrap();
        let finding = Finding { function: Some("g".into()), cause: "lock".into(), ..Finding::default() };
        let verdict = Expectation::new("lock", &header).judge(&finding);
        assert_eq!(verdict, Verdict { function: true, cause: true, resource: true, culprit: false });
    }
}
