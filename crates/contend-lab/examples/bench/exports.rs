//! The rows for exports.

use crate::{Bench, Failure};

pub fn measure(_: &Bench) -> Result<(), Failure> {
    Ok(())
}
