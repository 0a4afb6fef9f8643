//! Prints the frames at the middle of a sample of a binary's functions, in the form of `addr2line -aifs`, and on
//! standard error what each step cost.
//!
//!     cargo run --release -p contend-symbols --example describe -- BINARY [FUNCTIONS]

use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use contend_symbols::{Binary, DebugInfo, FileAddr, Start, UnwindCache, Unwinder};

fn timed<T>(step: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    eprintln!("{step:>24}: {:.1?}", start.elapsed());
    result
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: describe BINARY [FUNCTIONS]")?;
    let count: usize = std::env::args().nth(2).map_or(Ok(20), |count| count.parse())?;
    let binary = Arc::new(timed("open", || Binary::open(path.as_ref()))?);
    let middle = FileAddr(binary.extent().start.0.midpoint(binary.extent().end.0));
    timed("first function_at", || binary.function_at(middle));
    timed("first function_name", || binary.function_name(middle));
    let functions = timed("functions", || binary.functions());
    let sample = functions.iter().step_by(functions.len().div_ceil(count.max(1)).max(1));
    let addresses: Vec<_> = sample.map(|function| function.range.start.0.midpoint(function.range.end.0)).collect();

    let (mut unwinder, mut cache, mut stack) = (Unwinder::new(), UnwindCache::default(), Vec::new());
    unwinder.add(&binary, 0);
    for step in ["one frame each, cold", "one frame each, cached"] {
        timed(step, || {
            for &ip in &addresses {
                let start = Start { ip, sp: 4096, bp: Some(8192), ip_is_return_address: false };
                black_box(unwinder.unwind(&mut cache, start, &mut |_| Some(0), &mut stack));
            }
        });
    }

    let info = timed("DebugInfo::load", || DebugInfo::load(&binary)).ok_or("no debug information")?;
    let frames: Vec<_> = timed("frames", || addresses.iter().map(|&address| info.frames(FileAddr(address))).collect());
    let mut data = binary.writable_ranges().into_iter().flat_map(|range| (range.start.0..range.end.0).rev());
    if let Some(address) = data.find(|&address| binary.variable_at(FileAddr(address)).is_some()) {
        eprintln!("{:?}", timed("global_path", || info.global_path(FileAddr(address))));
    }
    for (address, frames) in addresses.iter().zip(frames) {
        println!("{address:#x}");
        for frame in frames {
            let file = frame.file.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or("??");
            println!("{}\n{file}:{}", frame.function.as_deref().unwrap_or("??"), frame.line.unwrap_or(0));
        }
    }
    Ok(())
}
