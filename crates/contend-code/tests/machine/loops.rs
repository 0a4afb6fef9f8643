use crate::program::{Module, compile};

fn for_each_build(check: impl Fn(Module, &str)) {
    let fixed = ["-fno-pie", "-no-pie", "-nostartfiles", "-Wl,-e,nested,--defsym,publish=nested"];
    for level in ["-O0", "-O2"] {
        for linking in [&["-fpic", "-shared"][..], &fixed] {
            let binary = compile("loops.c", &[&[level], linking].concat());
            check(Module { binary: &binary, bias: 0 }, &format!("{level} {}", linking[0]));
        }
    }
}

#[test]
fn busy_waits_are_told_from_work() {
    for_each_build(|module, build| {
        let kinds = [("lock_", Some(true)), ("wait_", Some(false)), ("work_", None)];
        let mut wrong = Vec::new();
        for (name, expected) in
            kinds.iter().flat_map(|&(prefix, spin)| module.names(prefix).into_iter().map(move |name| (name, spin)))
        {
            let function = module.analyse(name).unwrap();
            let found: Vec<_> = function.loops().iter().map(|cycle| function.is_spinning_at(cycle.header)).collect();
            if found.is_empty() || found.iter().any(|spin| spin.map(|spin| spin.acquires) != expected) {
                wrong.push((name, found));
            }
        }
        assert_eq!(wrong, [], "{build}");
    });
}

#[test]
fn loops_nest_and_pass_through_jump_tables() {
    for_each_build(|module, build| {
        for name in ["nested", "interpret"] {
            let function = module.analyse(name).unwrap();
            let [outer, inner] = function.loops() else { panic!("{name} {build}: {:x?}", function.loops()) };
            assert_eq!((outer.parent, inner.parent), (None, Some(0)), "{name} {build}");
            assert_eq!((function.loop_at(outer.header), function.loop_at(inner.header)), (Some(0), Some(1)));
            assert!(outer.ranges.iter().any(|range| range.contains(&inner.header)) && !outer.has_calls);
            assert_eq!(function.loop_at(function.range().start), None);
        }
        assert!(module.analyse("work_call").unwrap().loops()[0].has_calls);
    });
}
