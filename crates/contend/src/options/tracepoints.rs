//! The options for tracepoints.

use contend_record::tracepoints::Options;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Tracepoints {}

impl Tracepoints {
    pub fn resolve(self) -> Result<Options, Failure> {
        Ok(Options::default())
    }
}
