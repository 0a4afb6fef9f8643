//! Segments, traits, function bounds and landing pads.

use std::os::unix::fs::MetadataExt;

use contend_symbols::{Binary, DebugInfo, FileAddr, Unwinder};

use crate::program::{Program, function, have};

#[test]
fn binaries_can_be_shared_between_threads() {
    fn assert_shared<T: Send + Sync>() {}
    assert_shared::<(Binary, DebugInfo, Unwinder)>();
}

#[test]
fn traits_tell_dynamic_from_static() {
    let program = Program::build("chain.c", "-pie -fPIE");
    let (binary, traits) = (program.binary(), program.binary().traits());
    assert!(traits.is_64_bit && traits.is_native_machine && traits.is_position_independent);
    assert!(traits.interpreter.unwrap().contains("ld-") && !traits.is_go && !traits.has_text_relocations);
    assert!(binary.imports("read") && !binary.imports("rea") && !binary.imports("leaf"));
    assert_eq!(binary.inode(), Some(program.path.metadata().unwrap().ino()));
    let counters = binary.symbol_address("counters").unwrap();
    assert!(binary.writable_ranges().iter().any(|range| range.contains(&counters)));

    let traits = Program::build("chain.c", "-static").binary().traits();
    assert!(traits.interpreter.is_none() && !traits.is_position_independent);
}

#[test]
fn a_32_bit_library_with_text_relocations_is_recognised() {
    let binary = Program::build("freestanding.c", "-m32 -fno-pic -shared -nostdlib -Wl,-z,notext").binary();
    let traits = binary.traits();
    assert!(!traits.is_64_bit && !traits.is_native_machine && traits.has_text_relocations);
    assert!(binary.imports("elsewhere"));
}

#[test]
fn offsets_and_functions_are_right_for_every_linker() {
    for linker in ["bfd", "lld", "mold"].into_iter().filter(|linker| have(&format!("ld.{linker}"))) {
        let program = Program::build("chain.c", &format!("-O2 -fuse-ld={linker}"));
        let (binary, file) = (program.binary(), std::fs::read(&program.path).unwrap());
        let leaf = function(&binary, "leaf");
        let code = binary.bytes(leaf.clone()).unwrap();
        let offset = file.windows(code.len()).position(|window| window == code).unwrap();
        assert_eq!(binary.address_of_offset(offset as u64), Some(leaf.start));

        let functions = binary.functions();
        assert!(functions.windows(2).all(|pair| pair[0].range.end <= pair[1].range.start));
        assert!(functions.iter().all(|function| !binary.is_plt(function.range.start)));
        assert!((binary.extent().start.0..binary.extent().end.0).any(|address| binary.is_plt(FileAddr(address))));
    }
}

#[test]
fn bounds_need_neither_a_table_header_nor_a_table() {
    for flags in ["-Wl,--no-eh-frame-hdr", "-fno-asynchronous-unwind-tables"] {
        let binary = Program::build("chain.c", flags).binary();
        let leaf = function(&binary, "leaf");
        assert_eq!(binary.function_at(FileAddr(leaf.end.0 - 1)), Some(leaf));
    }
}

#[test]
fn cold_parts_and_landing_pads_are_found_without_symbols() {
    let program = Program::build("data.cpp", "-O2");
    let binary = program.binary();
    let write = function(&binary, "db::DBImpl::Write");
    let start_of = |suffix| {
        let named = binary
            .functions()
            .iter()
            .find(|function| function.symbol.as_ref().is_some_and(|name| name.ends_with(suffix)));
        named.unwrap().range.clone()
    };
    let (cold, start) = (start_of("WriteEi.cold"), start_of("_start"));

    let stripped = program.run("strip program").binary();
    let is_fragment = |range| stripped.functions().iter().find(|function| function.range == range).unwrap().is_fragment;
    assert!(is_fragment(cold.clone()) && is_fragment(start) && !is_fragment(write));
    let pads = stripped.landing_pads(cold.start);
    assert!(!pads.is_empty() && pads.iter().all(|pad| cold.contains(pad)), "{pads:?} in {cold:?}");
}
