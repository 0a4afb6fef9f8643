//! Builds the programs under `programs/`, runs Contend on them and judges the results.
