//! Any text as what users type: a list of events, a cache level and a machine's file.

#![no_main]

use contend_cache::Machine;
use contend_cache::machine::preset;
use contend_record::pmu::Catalog;

libfuzzer_sys::fuzz_target!(|text: &str| {
    std::hint::black_box(Catalog::under("/dev/null".as_ref()).parse(text).is_ok());
    std::hint::black_box(Machine::from_toml(text, "fuzz", 2).is_ok_and(|machine| machine.check().is_ok()));
    let mut machine = contend_cache::machine::preset_names().next().and_then(preset).unwrap();
    std::hint::black_box(machine.set_level(0, text).is_ok() && machine.check().is_ok());
});
