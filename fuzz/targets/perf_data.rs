//! Any bytes as a `perf.data` file, through the whole of `import`.

#![no_main]

use contend_record::import::{Options, import};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = std::env::temp_dir().join(format!("contend-fuzz-{}", std::process::id()));
    std::fs::write(&input, bytes).unwrap();
    // Under this root no binary is found, so the input cannot name a file of this machine.
    let options = Options { input, output: "/dev/null".into(), root: Some("/dev/null".into()) };
    std::hint::black_box(import(&options).is_ok());
    std::fs::remove_file(options.input).unwrap();
});
