//! The report of a cache emulation.
