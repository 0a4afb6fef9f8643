//! The options for retention.

use contend_record::retention::Options;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Retention {}

impl Retention {
    pub fn resolve(self) -> Result<Options, Failure> {
        Ok(Options::default())
    }
}
