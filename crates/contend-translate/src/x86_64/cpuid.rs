//! What the program is told about its processor.

use std::arch::x86_64::__cpuid_count;
use std::sync::atomic::Ordering::Relaxed;

use super::outbox::header;
use super::thread::{RAX, RBX, RCX, RDX};

const FEATURES: u32 = 1;
const CACHES: u32 = 4;
const MORE_FEATURES: u32 = 7;
const SAVE_AREA: u32 = 0xd;
const EXTENDED: u32 = 0x8000_0000;
const EXTENDED_FEATURES: u32 = 0x8000_0001;

pub fn emulate(registers: &mut [u64; 16]) {
    let (leaf, subleaf) = (registers[RAX] as u32, registers[RCX] as u32);
    let host = __cpuid_count(leaf, subleaf);
    let host = [host.eax, host.ebx, host.ecx, host.edx];
    let is_valgrind = header().has_valgrind_features.load(Relaxed) != 0;
    let answer = if is_valgrind { as_valgrind(leaf, subleaf, host) } else { decodable(leaf, subleaf, host) };
    [registers[RAX], registers[RBX], registers[RCX], registers[RDX]] = answer.map(u64::from);
}

fn masked(values: [u32; 4], masks: [u32; 4]) -> [u32; 4] {
    std::array::from_fn(|index| values[index] & masks[index])
}

/// Hides the extensions that the decoder does not know, and those that cannot work in translated code.
fn decodable(leaf: u32, subleaf: u32, host: [u32; 4]) -> [u32; 4] {
    const TRANSACTIONS: u32 = 1 << 4 | 1 << 11;
    const SHADOW_STACK: u32 = 1 << 7;
    const MOVRS: u32 = 1 << 31;
    const AVX10_AND_APX: u32 = 1 << 19 | 1 << 21;
    match (leaf, subleaf) {
        (MORE_FEATURES, 0) => masked(host, [!0, !TRANSACTIONS, !SHADOW_STACK, !0]),
        (MORE_FEATURES, 1) => masked(host, [!MOVRS, !0, !0, !AVX10_AND_APX]),
        _ => host,
    }
}

/// The Haswell that Valgrind presents, less what the host lacks. The caches matter because glibc sizes its copies by them.
fn as_valgrind(leaf: u32, subleaf: u32, host: [u32; 4]) -> [u32; 4] {
    let word = |text: &[u8; 4]| u32::from_le_bytes(*text);
    match (leaf, subleaf) {
        (0, _) => [SAVE_AREA, word(b"Genu"), word(b"ntel"), word(b"ineI")],
        (FEATURES, _) => [0x306c3, 0x0210_0800, host[2] & 0x7ffa_fbff, host[3] & 0xbfeb_fbff],
        (2, _) => [0x7603_6301, 0x00f0_b6ff, 0, 0x00c1_0000],
        (CACHES, 0) => [0x1c00_4121, 0x01c0_003f, 0x3f, 0],
        (CACHES, 1) => [0x1c00_4122, 0x01c0_003f, 0x3f, 0],
        (CACHES, 2) => [0x1c00_4143, 0x01c0_003f, 0x1ff, 0],
        (CACHES, 3) => [0x1c03_c163, 0x03c0_003f, 0x1fff, 6],
        // Fast string copies are a matter of speed only, so any host can claim them.
        (MORE_FEATURES, 0) => [0, host[1] & 0x0004_25aa | 1 << 9, 0, 0],
        (0xb, 0) => [1, 2, 0x100, 2],
        (0xb, 1) => [4, 8, 0x201, 2],
        // The real XSAVE runs, so its sizes stay the host's. Its later forms are hidden.
        (SAVE_AREA, 0 | 2..) => host,
        (EXTENDED, _) => [EXTENDED + 8, 0, 0, 0],
        (EXTENDED_FEATURES, _) => masked(host, [0, 0, 0x21, 0x2c10_0800]),
        (0x8000_0006, _) => [0, 0, 0x0100_6040, 0],
        (0x8000_0008, _) => [0x3027, 0, 0, 0],
        _ => [0; 4],
    }
}
