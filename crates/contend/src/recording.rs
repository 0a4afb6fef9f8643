//! Reads a recording, and analyses it.

use std::collections::HashSet;
use std::convert::identity;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;

use contend_analysis::query::{Filter, Focus, Member, Names, Query, Survey};
use contend_analysis::{Analysis, Report};
use contend_trace::{Damage, Definition, Item, ReadError, Reader};

use crate::failure::Failure;
use crate::progress::Watched;

const BATCH_ITEMS: usize = 4096;
const BATCHES_AHEAD: usize = 8;

pub fn unreadable(path: &Path, cause: impl Into<ReadError>) -> Failure {
    Failure::Read { path: path.to_owned(), cause: cause.into() }
}

fn open_as<R: Read>(path: &Path, wrap: fn(File) -> R) -> Result<Reader<R>, Failure> {
    let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
    Reader::new(wrap(file)).map_err(|cause| unreadable(path, cause))
}

pub fn open(path: &Path) -> Result<Reader<File>, Failure> {
    open_as(path, identity)
}

/// For a pass that prints nothing until it is over.
pub fn open_with_progress(path: &Path) -> Result<Reader<Watched>, Failure> {
    open_as(path, Watched::new)
}

/// Hands out every item in order of time, while another thread decodes the next. See [`Reader::unbatched`].
pub fn read(
    path: &Path,
    unbatched: bool,
    mut take: impl FnMut(Item) -> Result<(), Failure>,
) -> Result<Damage, Failure> {
    let mut reader = if unbatched { open_with_progress(path)?.unbatched() } else { open_with_progress(path)? };
    std::thread::scope(|scope| {
        let (sender, batches) = sync_channel(BATCHES_AHEAD);
        let decoder = scope.spawn(move || {
            loop {
                let mut batch = Vec::with_capacity(BATCH_ITEMS);
                reader.by_ref().take(BATCH_ITEMS).try_for_each(|item| item.map(|item| batch.push(item)))?;
                if batch.is_empty() || sender.send(batch).is_err() {
                    return Ok::<_, std::io::Error>(reader.damage());
                }
            }
        });
        for batch in batches {
            batch.into_iter().try_for_each(&mut take)?;
        }
        decoder.join().expect("the reader does not panic").map_err(|cause| unreadable(path, cause))
    })
}

/// A recording of `contend cache` has no events, and would pass for one of a run without fault.
fn refuse_emulation(path: &Path) -> Result<(), Failure> {
    let mut is_emulation = false;
    for item in open(path)? {
        match item.map_err(|cause| unreadable(path, cause))? {
            Item::Event(_) => return Ok(()),
            item => is_emulation |= matches!(item, Item::Definition(Definition::Cache(_))),
        }
    }
    let advice = || format!("{path:?} has only cache emulation; see it with: contend cache {}", path.display());
    if is_emulation { Err(Failure::Usage(advice())) } else { Ok(()) }
}

/// The first of two passes, for the names that a query needs from its start.
fn survey(path: &Path, filter: &Filter) -> Result<Survey, Failure> {
    if std::fs::metadata(path).is_ok_and(|file| !file.is_file() && !file.is_dir()) {
        return Err(Failure::Usage(format!("{path:?} must be read twice, and is not a file; save it to one first")));
    }
    refuse_emulation(path)?;
    let (reader, mut survey) = (open_with_progress(path)?, Survey::default());
    for item in if filter.needs_thread_names() { reader } else { reader.definitions_only() } {
        survey.take(item.map_err(|cause| unreadable(path, cause))?);
    }
    Ok(survey)
}

/// Prepares the second pass, which `pass` makes with the unbatched items.
pub fn query<T>(
    path: &Path,
    filter: &Filter,
    pass: impl FnOnce(Query<'_>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let survey = survey(path, filter)?;
    pass(Query::new(filter, &survey, &Names::new(&survey.catalog)))
}

/// The report on the whole run, or on the parts that the program itself has marked.
pub fn analyse(path: &Path, is_illustrated: bool) -> Result<Report, Failure> {
    let (mut reader, mut analysis) = (open_with_progress(path)?, Analysis::illustrated(is_illustrated));
    while let Some(item) = reader.next() {
        let item = item.map_err(|cause| unreadable(path, cause))?;
        if Focus::is_called_for(&item) {
            drop(reader);
            return focus(path, &Filter::default(), is_illustrated).map(Member::into_report);
        }
        analysis.take(item);
    }
    let report = analysis.finish(reader.damage());
    if report.recording.events == 0 && path.is_file() {
        refuse_emulation(path)?;
    }
    Ok(report)
}

pub fn focus(path: &Path, filter: &Filter, is_illustrated: bool) -> Result<Member, Failure> {
    query(path, filter, |query| {
        let mut focus = Focus::new(query).illustrated(is_illustrated);
        let damage = read(path, true, |item| {
            focus.take(item);
            Ok(())
        })?;
        Ok(focus.finish(path.display().to_string(), damage))
    })
}

/// The report on whatever passes the filter.
pub fn analyse_part(path: &Path, filter: &Filter, is_illustrated: bool) -> Result<Report, Failure> {
    match filter.picks() || filter.crops() {
        true => focus(path, filter, is_illustrated).map(Member::into_report),
        false => analyse(path, is_illustrated),
    }
}

/// A folder stands for the recordings in it, without the earlier ones that were moved aside. Each comes once.
pub fn gather(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let mut all = Vec::new();
    for path in paths {
        let Ok(entries) = std::fs::read_dir(path) else {
            all.push(path.clone());
            continue;
        };
        let is_current = |file: &PathBuf| {
            let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let has = |extension| file.extension().is_some_and(|own| own == extension);
            file.is_file() && !is_hidden && !has("old") && (has("trace") || open(file).is_ok())
        };
        let mut found: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_current).collect();
        if found.is_empty() {
            return Err(Failure::Usage(format!("{path:?} is a directory with no recording in it")));
        }
        found.sort();
        all.extend(found);
    }
    let mut known = HashSet::new();
    all.retain(|path| known.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    Ok(all)
}
