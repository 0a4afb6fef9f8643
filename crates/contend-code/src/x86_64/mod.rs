//! Everything that knows x86-64. Another architecture would offer the same names from a folder beside this one.

mod access;
mod calls;
mod eviction;
mod function;
mod jump_table;
mod listing;
mod module;
mod op;
mod padding;
mod provenance;
mod registers;
mod relocate;
mod rewrite;
mod spin;
mod switch;
mod tick;
mod trampoline;
mod walk;

pub use access::{Access, Nearness};
pub use calls::{CallHandlers, CallPlan};
pub use function::{Function, Loop};
pub use module::Body;
pub use registers::Registers;
pub use spin::Spin;
pub use tick::{Detour, Target, Tick};

/// The decoder and the relocator, for code that moves whole programs.
pub mod relocation {
    pub use super::listing::decoder;
    pub use super::op::{Flow, Op, number};
    pub use super::registers::constant_step;
    pub use super::relocate::{Condition, Label, Place, Stub, displacement};
}
