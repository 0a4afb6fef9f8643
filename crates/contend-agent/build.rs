//! Tells the crate that embeds the agent where this source is.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(preload)");
    println!("cargo::metadata=source={}/src", env!("CARGO_MANIFEST_DIR"));
}
