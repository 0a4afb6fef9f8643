//! The readings of multiplexed counters.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {}
