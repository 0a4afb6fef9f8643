//! Damaged files give errors or nothing, never a panic or a hang.

use std::sync::Arc;

use contend_symbols::{Binary, DebugInfo, Error, FileAddr, MAX_FRAMES, Start, UnwindCache, Unwinder};

use crate::program::Program;

/// Rounds per fixture. Set `CONTEND_DAMAGE_ROUNDS` for a longer search.
fn rounds() -> u64 {
    std::env::var("CONTEND_DAMAGE_ROUNDS").map_or(400, |rounds| rounds.parse().unwrap())
}

/// Addresses in the functions and variables of the undamaged file.
fn addresses_in(binary: &Binary) -> Vec<FileAddr> {
    let code = binary.functions().iter().map(|function| function.range.start.0.midpoint(function.range.end.0));
    let data = binary.writable_ranges().into_iter().flat_map(|range| (range.start.0..range.end.0).step_by(8));
    code.chain(data.filter(|&address| binary.variable_at(FileAddr(address)).is_some())).map(FileAddr).collect()
}

fn ask_everything(bytes: Vec<u8>, addresses: &[FileAddr], random: &mut fastrand::Rng) {
    let Ok(binary) = Binary::from_bytes("damaged", bytes).map(Arc::new) else { return };
    let _ = (binary.traits(), binary.imports("read"), binary.symbol_address("main"), binary.functions());
    let _ = (binary.read_only_segments(), binary.writable_ranges(), binary.bytes(binary.extent()));
    let info = DebugInfo::load(&binary);
    let (mut unwinder, mut cache, mut stack) = (Unwinder::new(), UnwindCache::default(), Vec::new());
    unwinder.add(&binary, 0);
    for &address in addresses {
        let _ = (binary.address_of_offset(address.0), binary.load_bias(0, address.0), binary.function_at(address));
        let _ = (binary.function_name(address), binary.variable_at(address), binary.landing_pads(address));
        let start = Start { ip: address.0, sp: random.u64(..), bp: None, ip_is_return_address: random.bool() };
        unwinder.unwind(&mut cache, start, &mut |_| Some(random.choice(addresses)?.0), &mut stack);
        assert!(stack.len() <= MAX_FRAMES);
        if let Some(info) = &info {
            let _ = (info.frames(address), info.global_path(address), info.path_through_global(address, 24));
            let _ = (info.path_through_local(address, 24, 48, random.bool()), info.path_in_frame(address, 0..128, 88));
        }
    }
}

#[test]
fn mutated_files_never_panic() {
    for (source, flags) in
        [("chain.c", "-O2 -g"), ("chain.c", "-g -gz"), ("data.c", "-gdwarf-4"), ("data.cpp", "-O2 -g")]
    {
        // Without page padding, most changes land on something that is parsed.
        let program = Program::build(source, &format!("{flags} -Wl,-z,noseparate-code,-z,norelro"));
        let (original, addresses) = (std::fs::read(&program.path).unwrap(), addresses_in(&program.binary()));
        for seed in 0..rounds() {
            println!("{source} {flags}: seed {seed}");
            let mut random = fastrand::Rng::with_seed(seed);
            let mut bytes = original.clone();
            for _ in 0..random.usize(1..40) {
                let at = random.usize(..bytes.len() - 8);
                match random.u8(..4) {
                    0 => bytes[at..at + 8].fill(0xff),
                    1 => bytes[at] ^= 1 << random.u8(..8),
                    _ => bytes[at] = random.u8(..),
                }
            }
            ask_everything(bytes, &addresses, &mut random);
        }
    }
}

#[test]
fn truncated_files_never_panic() {
    let program = Program::build("chain.c", "-O2 -g");
    let (original, addresses) = (std::fs::read(&program.path).unwrap(), addresses_in(&program.binary()));
    for length in (0..original.len()).step_by(61) {
        ask_everything(original[..length].to_vec(), &addresses, &mut fastrand::Rng::with_seed(0));
    }
}

#[test]
fn errors_say_what_is_wrong() {
    let directory = tempfile::tempdir().unwrap();
    assert!(matches!(Binary::open(&directory.path().join("missing")), Err(Error::Unreadable { .. })));
    assert!(matches!(Binary::open(directory.path()), Err(Error::Unreadable { .. })));
    assert!(matches!(Binary::from_bytes("script", b"#!/bin/sh\n".to_vec()), Err(Error::NotElf { .. })));
    assert!(matches!(Binary::from_bytes("cut", b"\x7fELF\x02\x01".to_vec()), Err(Error::Damaged { .. })));
}
