//! Demangling, aliases, and the names of inlined functions.

use contend_symbols::{DebugInfo, demangle};

use crate::program::{Program, call_site, line_of};

#[test]
fn names_lose_parameters_hashes_and_suffixes() {
    for (symbol, name) in [
        ("f", "f"),
        ("malloc@@GLIBC_2.2.5", "malloc"),
        ("work.constprop.0.isra.0.cold", "work"),
        ("work.lto_priv.0", "work"),
        ("main._omp_fn.3", "main._omp_fn.3"),
        ("_Z5solvePdi._omp_fn.1.cold", "solve._omp_fn.1"),
        ("_ZN2db6DBImpl5WriteEi.part.0", "db::DBImpl::Write"),
        ("_ZNK2db6DBImpl4nameB5cxx11Ev", "db::DBImpl::name"),
        ("_Z3maxIiET_S0_S0_", "max<int>"),
        ("_ZN12_GLOBAL__N_15countE", "(anonymous namespace)::count"),
        ("_ZN4demo4work17h0123456789abcdefE.llvm.123", "demo::work"),
        ("_RNvCs1234_4demo4work.llvm.9A", "demo::work"),
        ("runtime.main", "runtime.main"),
    ] {
        assert_eq!(demangle(symbol), name);
    }
}

#[test]
fn the_public_alias_is_preferred() {
    let binary = Program::build("data.c", "-static").binary();
    assert_eq!(binary.function_name(binary.symbol_address("__libc_calloc").unwrap()).unwrap(), "calloc");
}

#[test]
fn inlined_cpp_functions_are_qualified() {
    let (binary, info) = Program::build("data.cpp", "-O2 -g").load();
    let frames = info.frames(call_site(&binary, "db::captures", "use"));
    let names: Vec<_> = frames.iter().map(|frame| frame.function.as_deref().unwrap()).collect();
    assert_eq!([names[0], names[2]], ["db::captures::{lambda}::operator()", "db::captures"]);
    assert!(names[1].starts_with("db::visit<"), "{names:?}");
}

#[test]
fn both_rust_manglings_give_the_same_frames() {
    for flags in [
        "-g",
        "-g -Csymbol-mangling-version=v0",
        "-g -Csplit-debuginfo=packed -Cdwarf-version=5",
        "-Cdebuginfo=line-tables-only",
    ] {
        let program = Program::build("data.rs", &format!("-O -Crelro-level=off -Crelocation-model=static {flags}"));
        let binary = program.binary();
        let frames = DebugInfo::load(&binary).unwrap().frames(call_site(&binary, "data::counts", "use"));
        let names: Vec<_> =
            frames.iter().map(|frame| frame.function.as_ref().unwrap().replace(['<', '>'], "")).collect();
        // Line tables alone carry no namespaces.
        let inlined = if flags.starts_with("-g") { "data::Stats::count" } else { "count" };
        assert_eq!(names, [inlined, "data::counts"], "{flags}");
        assert_eq!(frames[0].line, Some(line_of("data.rs", "// count calls")));
    }
}
