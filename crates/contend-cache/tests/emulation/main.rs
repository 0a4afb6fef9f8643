//! The emulator against a plain reference, and against counts worked out on paper.

mod equality;
mod machines;
mod objects;
mod paper;
mod reference;
mod script;
