//! One module for each command.

pub mod cache;
pub mod compare;
pub mod doctor;
pub mod estimate;
pub mod events;
pub mod export;
pub mod header;
pub mod import;
pub mod report;
pub mod requests;
pub mod run;
pub mod shell;
pub mod stat;
pub mod threads;
