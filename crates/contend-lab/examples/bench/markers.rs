//! The rows for markers.

use crate::{Bench, Failure};

pub fn measure(_: &Bench) -> Result<(), Failure> {
    Ok(())
}
