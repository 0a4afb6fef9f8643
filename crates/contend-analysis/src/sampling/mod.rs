//! What the samples of a chosen event show.
