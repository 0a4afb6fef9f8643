//! The agent's rings, written over while they are in use.

#![no_main]

#[path = "../../crates/contend-abi/tests/scribbles/scribble.rs"]
mod scribble;

static MEMORY: std::sync::LazyLock<scribble::Memory> = std::sync::LazyLock::new(scribble::Memory::new);

libfuzzer_sys::fuzz_target!(|script: &[u8]| MEMORY.scribble(script));
