//! How those lines of [`crate::Definition::Missing`] begin that some readers can do without.

pub const SOURCE_LINES: &str = "Source lines";
pub const SOLO_WINDOWS: &str = "Solo windows";
pub const KERNEL_LEVEL: &str = "The kernel level";

pub fn no_debug_information(module: &str) -> String {
    format!("{SOURCE_LINES}: {module} has no debug information. Build it with -g, or install its debug package.")
}
