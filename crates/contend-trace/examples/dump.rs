//! Prints every item of a recording, one to a line: `cargo run -p contend-trace --example dump TRACE`.

use std::io::Write;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: dump TRACE")?;
    let mut output = std::io::BufWriter::new(std::io::stdout().lock());
    for item in contend_trace::Reader::new(std::fs::File::open(path)?)? {
        writeln!(output, "{:?}", item?)?;
    }
    Ok(())
}
