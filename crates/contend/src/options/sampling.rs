//! The options for sampling.

use contend_record::sampling::Options;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Sampling {}

impl Sampling {
    pub fn resolve(self) -> Result<Options, Failure> {
        Ok(Options::default())
    }
}
