//! Turns a `perf.data` file into a recording.
