//! The options for counting.

use contend_record::counting::Options;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Counting {}

impl Counting {
    pub fn resolve(self) -> Result<Options, Failure> {
        Ok(Options::default())
    }
}
