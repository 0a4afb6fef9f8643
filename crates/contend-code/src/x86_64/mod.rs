//! Everything that knows x86-64. Another architecture would offer the same names from a folder beside this one.

mod access;
mod function;
mod jump_table;
mod listing;
mod op;
mod provenance;
mod registers;
mod relocate;
mod spin;
mod switch;
mod tick;
mod trampoline;
mod walk;

pub use access::{Access, Nearness};
pub use function::{Function, Loop};
pub use registers::Registers;
pub use spin::Spin;
pub use tick::{Detour, Target, Tick};
