//! Where `--json` goes.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter, PrettyFormatter, Serializer};

use crate::destination::{self, written};
use crate::failure::Failure;

pub enum Json {
    Nowhere,
    StandardOutput,
    File(PathBuf),
}

impl Json {
    /// `others` are the files that the command reads and writes.
    pub fn new(path: Option<&Path>, others: &[&Path]) -> Result<Json, Failure> {
        let Some(path) = path else { return Ok(Json::Nowhere) };
        if path == Path::new("-") {
            return Ok(Json::StandardOutput);
        }
        destination::JSON.check(path, others).map(|()| Json::File(path.to_owned()))
    }

    pub fn takes_standard_output(&self) -> bool {
        matches!(self, Json::StandardOutput)
    }

    /// For a command that runs a program.
    pub fn refuse_standard_output(&self) -> Result<(), Failure> {
        match self {
            Json::StandardOutput => {
                Err(Failure::Usage("--json - would mix with the program's output; give a file name".into()))
            }
            _ => Ok(()),
        }
    }

    pub fn write(&self, document: &impl Serialize) -> Result<(), Failure> {
        self.write_with(document, PrettyFormatter::new())
    }

    /// For a document too long for people to read.
    pub fn write_compact(&self, document: &impl Serialize) -> Result<(), Failure> {
        self.write_with(document, CompactFormatter)
    }

    fn write_with(&self, document: &impl Serialize, formatter: impl Formatter) -> Result<(), Failure> {
        let write = |output: &mut dyn Write| {
            let mut output = BufWriter::with_capacity(1 << 16, output);
            document.serialize(&mut Serializer::with_formatter(&mut output, formatter))?;
            writeln!(output).and_then(|()| output.flush())
        };
        let (path, result) = match self {
            Json::Nowhere => return Ok(()),
            Json::StandardOutput => (Path::new("standard output"), write(&mut io::stdout().lock())),
            Json::File(path) => (path.as_path(), destination::create(path).and_then(|mut file| write(&mut file))),
        };
        written(path, result)
    }
}
