//! Tells the crate that embeds the agent where this source is.

fn main() {
    let folder = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it");
    // The full path has this run again if the checkout is moved.
    println!("cargo::rerun-if-changed={folder}/build.rs");
    println!("cargo::metadata=source={folder}/src");
}
