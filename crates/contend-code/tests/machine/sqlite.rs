//! Probes every function and loop of the system's SQLite, if it has one, and checks that queries give the same rows.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use contend_code::{Space, Target};
use contend_symbols::Binary;

use crate::calls::paired_calls;
use crate::program::{COUNTER, Module, Zoo, analyse, apply, poke, reserve};

const WORKLOAD: &CStr = c"
    create table t(a integer primary key, b text, c real); create index i on t(b);
    with recursive n(x) as (select 1 union all select x + 1 from n where x < 500)
        insert into t select x, printf('%05d-%s', x * 7919 % 1000, hex(x)), x / 3.0 from n;
    update t set c = round(c * 1.5, 2) where b like '%3%'; delete from t where a % 11 = 0;
    select substr(b, 1, 3), count(*), sum(c), json_group_array(a) from t group by 1 order by 3 desc;
    select u.a, rank() over (order by v.c), date(2450000 + u.a) from t u join t v on u.b = v.b limit 300;
    alter table t rename column c to d; vacuum; pragma integrity_check;";

type Callback = extern "C" fn(&mut Vec<String>, c_int, *const *const c_char, *const c_void) -> c_int;
type Open = extern "C" fn(*const c_char, &mut *mut c_void) -> c_int;
type Exec = extern "C" fn(*mut c_void, *const c_char, Callback, &mut Vec<String>, *mut c_void) -> c_int;

extern "C" fn collect(rows: &mut Vec<String>, count: c_int, values: *const *const c_char, _: *const c_void) -> c_int {
    // SAFETY: SQLite passes `count` strings, and these queries give no nulls.
    rows.extend(
        (0..count as usize).map(|column| unsafe { CStr::from_ptr(*values.add(column)) }.to_string_lossy().into()),
    );
    0
}

fn query(module: Module, sql: &CStr, before: impl FnOnce()) -> Vec<String> {
    // SAFETY: the types are those of sqlite3.h.
    let (open, exec) = unsafe {
        let open = std::mem::transmute::<u64, Open>(module.address("sqlite3_open"));
        (open, std::mem::transmute::<u64, Exec>(module.address("sqlite3_exec")))
    };
    let (mut database, mut rows) = (null_mut(), Vec::new());
    assert_eq!(open(c":memory:".as_ptr(), &mut database), 0);
    before();
    assert_eq!(exec(database, sql.as_ptr(), collect, &mut rows, null_mut()), 0);
    rows
}

fn load() -> Option<(Binary, u64)> {
    // SAFETY: SQLite has no harmful constructors, and `dladdr` fills `info` when it succeeds.
    let (path, bias) = unsafe {
        let library = libc::dlopen(c"libsqlite3.so.0".as_ptr(), libc::RTLD_NOW);
        let mut info = std::mem::zeroed();
        if library.is_null() || libc::dladdr(libc::dlsym(library, c"sqlite3_open".as_ptr()), &mut info) == 0 {
            return None;
        }
        (CStr::from_ptr(info.dli_fname), info.dli_fbase as u64)
    };
    Some((Binary::open(Path::new(path.to_str().ok()?)).ok()?, bias))
}

#[test]
fn a_real_library_runs_unharmed_with_everything_probed() {
    let Some((binary, bias)) = load() else { return eprintln!("skipped: libsqlite3 is not installed") };
    let (module, zoo, mut space) = (Module { binary: &binary, bias }, Zoo::load(), Space::new());
    for stripe in 1..128 {
        let start = reserve(bias - (stripe << 24), 1 << 24);
        space.add_zone(start..start + (1 << 24));
    }
    let (image, bodies, bare) = (module.image(), module.bodies(), query(module, WORKLOAD, || ()));

    let (mut tick_space, mut detours) = (space.clone(), Vec::new());
    for function in (0..bodies.len()).filter_map(|index| analyse(&image, &bodies, index).ok()) {
        let targets = (0..function.loops().len()).map(Target::Loop).chain([Target::Entry]);
        detours.extend(targets.filter_map(|target| tick_space.plan_tick(&image, &function, target, zoo.tick(0)).ok()));
    }
    for detour in &detours {
        apply(&detour.setup);
        poke(detour.switch, &[detour.on]);
    }
    assert_eq!(query(module, WORKLOAD, || COUNTER.set(300_000)), bare);
    assert!(zoo.event_count() > 100_000);
    for write in detours.iter().flat_map(|detour| &detour.setup).filter(|write| write.address < bias) {
        poke(write.address, &vec![0xcc; write.bytes.len()]);
    }
    image.segments.iter().skip(1).for_each(|&(address, bytes)| poke(address, bytes));

    let wanted: Vec<_> =
        (0..bodies.len()).filter(|&index| !bodies[index].is_fragment).map(|index| (index, index as u32)).collect();
    let plan = space.plan_calls(&image, &bodies, &wanted, zoo.handlers());
    assert!(plan.skipped.len() * 100 <= wanted.len() * 3, "{:?}", plan.skipped);
    apply(&plan.writes);
    assert_eq!(query(module, WORKLOAD, || drop(zoo.take_events())), bare);
    assert!(paired_calls(&zoo.take_events()).len() > 100_000);
}
