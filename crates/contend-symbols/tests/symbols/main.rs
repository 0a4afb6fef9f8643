//! Tests against small programs that are compiled when the tests run.

mod damage;
mod data_paths;
mod debug_files;
mod layout;
mod names;
mod program;
mod unwinding;
