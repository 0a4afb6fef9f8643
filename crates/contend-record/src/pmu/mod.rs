//! The machine's events, and perf's names for them.
