//! The rows for cache.

use crate::{Bench, Failure};

pub fn measure(_: &Bench) -> Result<(), Failure> {
    Ok(())
}
