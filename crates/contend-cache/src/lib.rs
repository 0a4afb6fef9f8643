//! Contend's cache emulator: accesses in, counts out.
