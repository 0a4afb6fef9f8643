//! Contend's translator, which runs a program and streams its memory accesses.
//!
//! Any binary that links this crate is also the translator: started with an [`handover::Invitation`] in its
//! environment, it loads the program into its own process before `main`, and runs translated copies of its code.

pub mod handover;
pub mod note;
#[cfg(target_arch = "x86_64")]
mod x86_64;
