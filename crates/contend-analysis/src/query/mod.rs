//! Questions put to the super-trace.
