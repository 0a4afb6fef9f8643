//! `{host}`, `{pid}` and `{rank}` in the names of output files, so that each process of a job has its own.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use contend_trace::scope;

use crate::arguments::DEFAULT_TRACE;

type Lookup = fn() -> Result<String, String>;

/// Each also has the short form that Valgrind and other profilers use.
const PLACEHOLDERS: [(&str, &str, Lookup); 3] = [
    ("{host}", "%h", || scope::own_host().map(|host| host.replace('/', "_")).ok_or("the host has no name".into())),
    ("{pid}", "%p", || Ok(std::process::id().to_string())),
    ("{rank}", "%r", || {
        let advice = || {
            format!("there is no rank: run under mpirun or srun, or set one of {}", scope::RANK_VARIABLES.join(", "))
        };
        scope::own_rank().map(|rank| rank.to_string()).ok_or_else(advice)
    }),
];

pub fn path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().try_map(expand)
}

/// The ranks of a job would write over each other's recording.
pub fn default_output() -> &'static str {
    if scope::is_one_of_many() { "contend.{rank}.trace" } else { DEFAULT_TRACE }
}

pub fn expand(pattern: OsString) -> Result<PathBuf, String> {
    let (mut rest, mut path) = (pattern.as_bytes(), Vec::new());
    while let Some((&first, tail)) = rest.split_first() {
        let known = PLACEHOLDERS.iter().find_map(|(long, short, value)| {
            Some((value, rest.strip_prefix(long.as_bytes()).or(rest.strip_prefix(short.as_bytes()))?))
        });
        let letters = tail.iter().take_while(|letter| letter.is_ascii_alphabetic()).count();
        rest = match known {
            Some((value, after)) => {
                path.extend(value()?.bytes());
                after
            }
            None if first == b'{' && letters > 0 && tail.get(letters) == Some(&b'}') => {
                return Err("the placeholders are {host}, {pid} and {rank}; write {{ for a brace".into());
            }
            None => {
                path.push(first);
                tail.strip_prefix(&[first]).filter(|_| b"{%".contains(&first)).unwrap_or(tail)
            }
        };
    }
    if path.is_empty() { Err("expected a file name".into()) } else { Ok(OsString::from_vec(path).into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_expand_and_other_text_stays() {
        let pid = std::process::id();
        assert_eq!(
            expand("a.{pid}.%p-100%.%%p{{pid}{1}".into()),
            Ok(format!("a.{pid}.{pid}-100%.%p{{pid}}{{1}}").into())
        );
        assert!(expand("{node}.trace".into()).is_err());
    }

    #[test]
    fn any_text_expands_or_is_refused() {
        let (mut random, pieces) = (fastrand::Rng::with_seed(1), ["{", "}", "%", "p", "pid", "é", "/", "h"]);
        for _ in 0..10_000 {
            let text: String = (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let path = expand(text.clone().into());
            assert!(text.contains(['{', '%']) || path == Ok(text.into()));
        }
    }
}
