//! Each crate knows only those that ARCHITECTURE.md allows it, and only the command line prints or exits.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const WITHOUT_IO: [&str; 4] = ["contend-analysis", "contend-cache", "contend-code", "contend-counters"];

/// Each crate of the table, with the others that it may depend on.
fn map() -> Vec<(String, BTreeSet<String>)> {
    let page = fs::read_to_string(format!("{ROOT}/ARCHITECTURE.md")).unwrap();
    let row = |line: &str| {
        let [_, name, _, knows, _] = line.split('|').collect::<Vec<_>>()[..] else { return None };
        let knows = knows.split('`').skip(1).step_by(2).map(|short| format!("contend-{short}")).collect();
        Some((name.trim().strip_prefix('`')?.strip_suffix('`')?.to_owned(), knows))
    };
    page.lines().filter_map(row).collect()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            path.extension().is_some_and(|extension| extension == "rs").then(|| path.into()).into_iter().collect()
        }
    }
}

/// The crate's files that have one of `words` outside their tests.
fn files_with(name: &str, words: &[&str]) -> Vec<PathBuf> {
    let has_one = |path: &PathBuf| {
        let text = fs::read_to_string(path).unwrap();
        words.iter().any(|word| text.split("#[cfg(test)]").next().unwrap().contains(word))
    };
    sources(format!("{ROOT}/crates/{name}/src").as_ref())
        .into_iter()
        .filter(|path| !path.ends_with("tests.rs"))
        .filter(has_one)
        .collect()
}

#[test]
fn each_crate_depends_on_just_those_that_the_map_says() {
    assert_eq!(map().len(), fs::read_dir(format!("{ROOT}/crates")).unwrap().count());
    for (name, allowed) in map() {
        let manifest = fs::read_to_string(format!("{ROOT}/crates/{name}/Cargo.toml")).unwrap();
        let lines = manifest.lines().skip_while(|line| *line != "[dependencies]").skip(1);
        let names = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split(['.', ' ']).next());
        let used: BTreeSet<_> = names.filter(|name| name.starts_with("contend")).map(String::from).collect();
        assert_eq!(used, allowed, "{name}");
    }
}

#[test]
fn only_the_command_line_prints_or_exits() {
    // The translator is a program of its own, with no caller to return to.
    for (name, _) in map().into_iter().filter(|(name, _)| name != "contend" && name != "contend-translate") {
        assert_eq!(files_with(&name, &["println!", "print!(", "process::exit"]), [] as [PathBuf; 0]);
    }
}

#[test]
fn the_crates_that_think_do_no_io() {
    for name in WITHOUT_IO {
        assert_eq!(files_with(name, &["std::fs", "std::net", "std::process", "std::env"]), [] as [PathBuf; 0]);
    }
}
