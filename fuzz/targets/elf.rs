//! Any bytes as an ELF file, asked everything about its own functions and data.

#![no_main]

use std::sync::Arc;

use contend_symbols::{Binary, DebugInfo, FileAddr, MAX_FRAMES, Start, UnwindCache, Unwinder};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(binary) = Binary::from_bytes("fuzzed", bytes.to_vec()).map(Arc::new) else { return };
    let _ = (binary.traits(), binary.imports("read"), binary.symbol_address("main"));
    let _ = (binary.read_only_segments(), binary.bytes(binary.extent()));
    let code = binary.functions().iter().map(|function| function.range.start.0.midpoint(function.range.end.0));
    let data = binary.writable_ranges().into_iter().flat_map(|range| (range.start.0..range.end.0).step_by(24));
    let data = data.take(200).filter(|&address| binary.variable_at(FileAddr(address)).is_some());
    let addresses: Vec<_> = code.take(24).chain(data.take(24)).map(FileAddr).collect();
    let info = DebugInfo::load(&binary);
    let (mut unwinder, mut cache, mut stack) = (Unwinder::new(), UnwindCache::default(), Vec::new());
    unwinder.add(&binary, 0);
    for &address in &addresses {
        let _ = (binary.address_of_offset(address.0), binary.load_bias(0, address.0), binary.function_at(address));
        let _ = (binary.function_name(address), binary.landing_pads(address));
        let start = Start { ip: address.0, sp: 0x7000, bp: Some(0x7040), ip_is_return_address: false };
        unwinder.unwind(&mut cache, start, &mut |at| Some(addresses[at as usize / 8 % addresses.len()].0), &mut stack);
        assert!(stack.len() <= MAX_FRAMES);
        if let Some(info) = &info {
            let _ = (info.frames(address), info.global_path(address), info.path_through_global(address, 24));
            let _ = (info.path_through_local(address, 24, 48, true), info.stack_path(address, -40));
        }
    }
});
