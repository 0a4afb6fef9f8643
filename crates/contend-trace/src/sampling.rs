//! Samples of a chosen event, and what observing costs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {}
