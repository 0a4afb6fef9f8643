//! Tests on compiled code, which is loaded into this process, patched and run.

mod accesses;
mod calls;
mod loops;
mod noise;
mod ordeal;
mod program;
mod sqlite;
mod ticks;
