//! The rows for requests.

use crate::{Bench, Failure};

pub fn measure(_: &Bench) -> Result<(), Failure> {
    Ok(())
}
