//! Reads a recording and analyses it.

use std::fs::File;
use std::path::Path;

use contend_analysis::{Analysis, Report};
use contend_trace::{ReadError, Reader};

use crate::failure::Failure;

pub fn analyse(path: &Path) -> Result<Report, Failure> {
    let read = || -> Result<Report, ReadError> {
        let (mut reader, mut analysis) = (Reader::new(File::open(path)?)?, Analysis::default());
        for item in &mut reader {
            analysis.take(item?);
        }
        Ok(analysis.finish(reader.damage()))
    };
    read().map_err(|cause| Failure::Read { path: path.to_owned(), cause })
}
