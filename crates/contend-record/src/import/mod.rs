//! Turns a `perf.data` file into a recording.
//!
//! The file streams through once: [`container`] yields its records, [`order`] puts them in order of time, and
//! [`conversion`] reads them with the parser that live recording uses.

mod binaries;
mod container;
mod conversion;
mod decompression;
mod description;
mod lanes;
mod order;
mod samplers;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::output::Output;
use crate::sink::Sink;
use binaries::Binaries;
use container::Container;
use conversion::Conversion;
use order::Queue;

pub struct Options {
    /// `-` is standard input.
    pub input: PathBuf,
    pub output: PathBuf,
    /// A folder that stands for `/` of the machine where the file was recorded.
    pub root: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot import {path:?}: {flaw}")]
    Input { path: PathBuf, flaw: Flaw },
    #[error("cannot write the recording to {path:?}: {cause}; choose another place with -o")]
    Output { path: PathBuf, cause: io::Error },
}

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is {0}")]
    Foreign(&'static str),
    #[error("it is cut short, in {0}; copy it again")]
    Cut(&'static str),
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error("it has more than {0} {1}, which is the limit")]
    TooMuch(usize, &'static str),
}

pub fn import(options: &Options) -> Result<(), Error> {
    let of_input = |flaw| Error::Input { path: options.input.clone(), flaw };
    let of_output = |cause| Error::Output { path: options.output.clone(), cause };
    let input = open(&options.input).map_err(of_input)?;
    let status = input.metadata().map_err(|cause| of_input(cause.into()))?;
    // An earlier recording is moved to `.old`, which must not be the input either.
    let is_input =
        |path: &PathBuf| path.metadata().is_ok_and(|other| (other.dev(), other.ino()) == (status.dev(), status.ino()));
    if [options.output.clone(), options.output.with_added_extension("old")].iter().any(is_input) {
        return Err(of_output(io::Error::other("that would overwrite the input")));
    }
    let container = Container::open(input).map_err(of_input)?;
    let (output, file) = Output::create(&options.output).map_err(of_output)?;
    let binaries = Binaries::new(options.root.clone(), status.modified().ok().filter(|_| status.is_file()));
    let sink = convert(container, Conversion::new(Sink::new(file).map_err(of_output)?, binaries)).map_err(of_input)?;
    sink.finish().and_then(|()| output.commit()).map_err(of_output)
}

fn open(path: &Path) -> Result<File, Flaw> {
    match path {
        _ if path == Path::new("-") => Ok(io::stdin().as_fd().try_clone_to_owned()?.into()),
        _ if path.is_dir() => Err(Flaw::Foreign("a folder. Record without --threads, and give the file")),
        _ => Ok(File::open(path)?),
    }
}

fn convert(mut container: Container, mut conversion: Conversion) -> Result<Sink, Flaw> {
    let (mut queue, mut record) = (Queue::default(), Vec::new());
    loop {
        let step = container.next(&mut record)?;
        let description = &container.description;
        let convert = |record: &[u8]| conversion.take(description, record);
        match step {
            container::Step::Record => queue.push(description.time_of(&record), &record, convert)?,
            container::Step::Round => queue.end_round(convert)?,
            container::Step::End => {
                queue.release(u64::MAX, convert)?;
                return conversion.finish(description);
            }
        }
    }
}
