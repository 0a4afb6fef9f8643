//! What the kernel's tracepoints tell, where privilege allows.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {}
