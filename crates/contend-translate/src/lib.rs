//! Contend's translator, which runs a program and streams its memory accesses.

pub mod note;

/// Becomes the translator, and never returns, if this process was started as one. Call it first in `main`.
pub fn enter_if_asked() {}
