//! The rows for sampling.

use crate::{Bench, Failure};

pub fn measure(_: &Bench) -> Result<(), Failure> {
    Ok(())
}
