//! The shared memory between the translator and the cache emulator.
