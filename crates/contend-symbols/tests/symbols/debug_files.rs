//! One program with its debug information in every form and place.

use std::fs;
use std::sync::Arc;

use contend_symbols::{Binary, DebugInfo, DebugSearch, FileAddr};

use crate::program::{Program, call_site, have, line_of};

fn assert_described(binary: &Arc<Binary>) {
    let info = DebugInfo::load(binary).unwrap();
    let frames = info.frames(call_site(binary, "middle", "leaf"));
    let found: Vec<_> = frames.iter().map(|frame| (frame.function.as_deref().unwrap(), frame.line.unwrap())).collect();
    assert_eq!(found, ["inner", "outer", "middle"].map(|name| (name, line_of("chain.c", &format!("// {name} calls")))));
    assert!(frames.iter().all(|frame| frame.file.as_ref().unwrap().ends_with("/tests/fixtures/chain.c")), "{frames:?}");
    let counters = binary.symbol_address("counters").unwrap();
    assert_eq!(info.global_path(FileAddr(counters.0 + 16)).unwrap(), "counters.hits[1]");
}

fn separated(flags: &str) -> Program {
    let program = Program::build("chain.c", flags);
    program.run("objcopy --only-keep-debug --compress-debug-sections program program.debug").run("strip program");
    program
}

#[test]
fn every_dwarf_version_and_split_form_gives_the_same_frames() {
    for flags in
        ["-gdwarf-4", "-gdwarf-5", "-gdwarf-4 -gsplit-dwarf", "-gdwarf-5 -gsplit-dwarf", "-g -flto", "-g -gdwarf64"]
    {
        println!("{flags}");
        assert_described(&Program::build("chain.c", &format!("-O2 {flags}")).binary());
    }
}

#[test]
fn a_package_replaces_dwo_files() {
    if have("dwp") {
        let program = Program::build("chain.c", "-O2 -gdwarf-4 -gsplit-dwarf");
        assert_described(&program.run("dwp program-chain.dwo -o program.dwp").run("rm program-chain.dwo").binary());
    }
}

#[test]
fn a_stale_dwo_leaves_lines_but_no_inlined_frames() {
    let program = Program::build("chain.c", "-O2 -g -gsplit-dwarf");
    let other = Program::build("chain.c", "-O0 -g -gsplit-dwarf -Dinner=renamed");
    fs::copy(other.path.with_file_name("program-chain.dwo"), program.path.with_file_name("program-chain.dwo")).unwrap();
    let (binary, info) = program.load();
    let frames = info.frames(call_site(&binary, "middle", "leaf"));
    assert_eq!((frames.len(), frames[0].line), (1, Some(line_of("chain.c", "// inner calls"))));
}

#[test]
fn compressed_sections_are_read() {
    for format in ["zlib", "zlib-gnu", "zstd"] {
        let program = Program::build("chain.c", "-O2 -g");
        assert_described(&program.run(&format!("objcopy --compress-debug-sections={format} program")).binary());
    }
}

#[test]
fn units_are_found_without_aranges() {
    assert_described(&Program::build("chain.c", "-O2 -g").run("objcopy -R .debug_aranges program").binary());
}

#[test]
fn a_debuglink_is_followed_only_if_its_checksum_matches() {
    let program = separated("-O2 -g -Wl,--build-id=none");
    assert_described(&program.run("objcopy --add-gnu-debuglink=program.debug program").binary());

    let elsewhere = tempfile::NamedTempFile::new().unwrap();
    fs::copy(&program.path, &elsewhere).unwrap();
    assert_described(&Arc::new(Binary::open_as(elsewhere.path(), &program.path).unwrap()));

    assert!(DebugInfo::load(&program.run("truncate -s +1 program.debug").binary()).is_none());
}

#[test]
fn debug_files_are_found_by_build_id_and_must_have_it() {
    let program = separated("-O2 -g -Wl,--build-id=0xabcdef01");
    let other = separated("-O2 -g -Wl,--build-id=0xabcdef02");
    for place in [".build-id/ab/cdef01.debug", "abcdef01/debuginfo"] {
        let root = tempfile::tempdir().unwrap();
        let search = DebugSearch { debug_roots: vec![root.path().into()], debuginfod_caches: vec![root.path().into()] };
        let with_debug_file_of = |owner: &Program| {
            let place = root.path().join(place);
            fs::create_dir_all(place.parent().unwrap()).unwrap();
            fs::copy(owner.path.with_extension("debug"), place).unwrap();
            Arc::new(Binary::open(&program.path).unwrap().with_debug_search(search.clone()))
        };
        assert!(DebugInfo::load(&with_debug_file_of(&other)).is_none());
        assert_described(&with_debug_file_of(&program));
    }
}

#[test]
fn dwz_supplements_are_read() {
    if !have("dwz") {
        return;
    }
    for flags in ["", "--dwarf-5"] {
        let program = Program::build("chain.c", "-O2 -g");
        program.run("cp program twin").run(&format!("dwz {flags} -m shared.debug program twin"));
        assert_described(&program.binary());
    }
}

#[test]
fn a_deleted_binary_still_answers() {
    let program = Program::build("chain.c", "-O2 -g");
    let binary = program.binary();
    drop(program);
    assert_described(&binary);
}

#[test]
fn a_stripped_binary_has_bounds_but_no_names() {
    let program = Program::build("chain.c", "-O2 -g -rdynamic");
    let site = call_site(&program.binary(), "middle", "leaf");
    let bounds = program.binary().function_at(site).unwrap();
    let stripped = program.run("strip program").binary();
    assert_eq!(stripped.function_at(site), Some(bounds));
    assert_eq!(stripped.function_name(site), None);
    assert_eq!(stripped.function_name(stripped.symbol_address("leaf").unwrap()).unwrap(), "leaf");
    assert!(DebugInfo::load(&stripped).is_none());
}
