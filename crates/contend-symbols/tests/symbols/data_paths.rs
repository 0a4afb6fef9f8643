//! Paths to globals and into heap allocations, in C, C++ and Rust.

use std::sync::Arc;

use contend_symbols::{Binary, DebugInfo, FileAddr};

use crate::program::{Program, call_site};

struct Paths {
    binary: Arc<Binary>,
    info: DebugInfo,
}

impl Paths {
    fn of(source: &str, flags: &str) -> Paths {
        println!("{source} {flags}");
        let (binary, info) = Program::build(source, flags).load();
        Paths { binary, info }
    }

    fn address(&self, variable: &str, offset: u64) -> FileAddr {
        let mut addresses = self.binary.writable_ranges().into_iter().flat_map(|range| range.start.0..range.end.0);
        let is_start =
            |&address: &u64| self.binary.variable_at(FileAddr(address)).is_some_and(|found| found.name == variable);
        FileAddr(addresses.find(is_start).unwrap_or_else(|| panic!("no variable {variable}")) + offset)
    }

    fn global(&self, variable: &str, offset: u64) -> String {
        self.info.global_path(self.address(variable, offset)).unwrap_or_default()
    }

    fn through(&self, variable: &str, within: u64, offset: u64) -> String {
        self.info.path_through_global(self.address(variable, within), offset).unwrap_or_default()
    }

    fn local(&self, function: &str, offset: u64, size: u64, is_lock: bool) -> String {
        self.info
            .path_through_local(call_site(&self.binary, function, "use"), offset, size, is_lock)
            .unwrap_or_default()
    }
}

#[test]
fn c_paths_read_as_written() {
    for flags in ["-O0 -gdwarf-4", "-O2 -gdwarf-5"] {
        let paths = Paths::of("data.c", flags);
        assert_eq!(paths.global("stats", 8 + 3 * 16 + 8), "stats.slots[3].hits");
        assert_eq!(paths.global("stats", 72 + 8), "stats.lock");
        assert_eq!(paths.global("stats", 4), "stats");
        assert_eq!(paths.global("grid", 4 * 13), "grid[2][3]");
        assert_eq!(paths.global("padded", 64 + 8), "padded[1].slot.hits");
        assert_eq!(paths.global("either", 0), "either");
        assert_eq!(paths.global("private_slot", 8), "private_slot.hits");

        assert_eq!(paths.through("gm", 0, 8), "gm->memlock");
        assert_eq!(paths.through("registry", 8, 5 * 16 + 8), "registry.table[5].hits");
        assert_eq!(paths.through("list", 0, 24), "list->items[2]");
        assert_eq!(paths.through("registry", 0, 0), "");

        assert_eq!(paths.local("allocates", 24, 48, false), "tid_args[1].SX");
        assert_eq!(paths.local("allocates", 24, 50, false), "");
        assert_eq!(paths.local("works", 8, 24, false), "args->SY");
        assert_eq!(paths.local("confuses", 8, 24, false), "");
        assert_eq!(paths.local("counts", 8, 24, false), "totals[1]");
        assert_eq!(paths.local("counts", 8, 32, false), "");
        assert_eq!(paths.local("main", 8, 32, false), "");
        assert_eq!(paths.local("locks", 8, 48, true), "memory->memlock");
        assert_eq!(paths.local("locks", 0, 48, true), "");
    }
}

#[test]
fn cpp_paths_skip_library_layers() {
    for flags in ["-O0 -gdwarf-4", "-O2 -gdwarf-5"] {
        let paths = Paths::of("data.cpp", flags);
        assert_eq!(paths.global("db::stats", 0), "db::stats.id");
        assert_eq!(paths.global("db::stats", 8 + 3 * 16 + 8), "db::stats.slots[3].hits");
        assert_eq!(paths.global("db::stats", 72), "db::stats.lock");
        assert_eq!(paths.global("db::table", 8), "db::table");

        assert_eq!(paths.through("db::table", 0, 24), "db::table[1].hits");
        assert_eq!(paths.through("db::table", 8, 24), "");
        assert_eq!(paths.through("db::owned", 0, 72), "db::owned->lock");

        assert_eq!(paths.local("db::DBImpl::Write", 8, 72, true), "DBImpl::mutex_");
        assert_eq!(paths.local("db::DBImpl::Write", 24, 64, false), "shards_[1].hits");
        assert_eq!(paths.local("db::shares", 16 + 72, 16 + 112, true), "shared->lock");
        assert_eq!(paths.local("db::captures", 40, 64, false), "slots[2].hits");
    }
}

#[test]
fn rust_paths_skip_library_layers() {
    for flags in ["-g", "-g -O"] {
        let paths = Paths::of("data.rs", &format!("{flags} -Crelro-level=off -Crelocation-model=static"));
        assert_eq!(paths.global("data::STATS", 3 * 16 + 8), "data::STATS.slots[3].hits");
        assert_eq!(paths.global("data::STATS", 64), "data::STATS.queue");
        assert!(paths.global("data::LATE", 32).starts_with("data::LATE.slots["));

        assert_eq!(paths.local("data::shares", 16 + 64, 16 + 80, true), "shared.queue");
        assert_eq!(paths.local("data::counts", 16 + 64, 16 + 80, true), "Stats::queue");
        assert_eq!(paths.local("data::indexes", 24, 64, false), "slots[1].hits");
    }
}

#[test]
fn a_class_is_found_in_the_unit_that_describes_it() {
    for flags in ["-O2 -g", "-O2 -gdwarf-5 -fdebug-types-section"] {
        let other = Program::build("virtual.cpp", &format!("{flags} -c -DWITH_FUNCTION"));
        let paths = Paths::of("virtual.cpp", &format!("{flags} {}", other.path.display()));
        assert_eq!(paths.global("pool", 16), "pool.hits");
    }
}
