//! Event lists against the sysfs and tracefs of an imagined machine.

use std::path::Path;

use super::*;

/// A hybrid processor, with an energy meter and three tracepoints.
pub fn hybrid_machine() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let devices = [
        ("cpu_core/type", "4"),
        ("cpu_core/cpus", "0-3"),
        ("cpu_core/format/event", "config:0-7,32-35"),
        ("cpu_core/format/umask", "config:8-15"),
        ("cpu_core/format/inv", "config:23"),
        ("cpu_core/format/ldlat", "config1:0-15"),
        ("cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
        ("cpu_atom/type", "10"),
        ("cpu_atom/cpus", "4-5"),
        ("cpu_atom/format/event", "config:0-7"),
        ("cpu_atom/format/umask", "config:8-15"),
        ("cpu_atom/format/ldlat", "config1:0-15"),
        ("cpu_atom/events/mem-loads", "event=0xd0,umask=0x5,ldlat=3"),
        ("power/type", "20"),
        ("power/cpumask", "0"),
        ("power/format/event", "config:0-7"),
        ("power/events/energy-pkg", "event=0x02"),
        ("power/events/energy-pkg.scale", "2.5e-10"),
        ("power/events/energy-pkg.unit", "Joules"),
    ];
    let tracepoints =
        [("sched/sched_switch/id", "300"), ("sched/sched_waking/id", "301"), ("irq/softirq_entry/id", "9")];
    for (folder, files) in [("sys/bus/event_source/devices", &devices[..]), ("sys/kernel/tracing/events", &tracepoints)]
    {
        for (path, text) in files {
            let path = root.path().join(folder).join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
    }
    root
}

fn parse(list: &str) -> Result<Vec<Group>, Error> {
    Catalog::under(hybrid_machine().path()).parse(list)
}

fn one(text: &str) -> Event {
    parse(text).unwrap().remove(0).events.remove(0)
}

fn codes(text: &str) -> Vec<(u32, u64, u64)> {
    one(text).encodings.iter().map(|encoding| (encoding.kind, encoding.config[0], encoding.config[1])).collect()
}

#[test]
fn a_hardware_event_is_opened_on_each_kind_of_core() {
    assert_eq!(codes("instructions"), [(0, 10 << 32 | 1, 0), (0, 4 << 32 | 1, 0)]);
    assert_eq!(codes("dTLB-store-misses"), [(3, 10 << 32 | 0x10103, 0), (3, 4 << 32 | 0x10103, 0)]);
    assert_eq!(codes("r1a8"), [(10, 0x1a8, 0), (4, 0x1a8, 0)]);
    assert_eq!(codes("mem-loads/ldlat=30/"), [(10, 0x5d0, 30), (4, 0x1cd, 30)]);
    assert_eq!(codes("cpu/event=0x3c/"), [(10, 0x3c, 0), (4, 0x3c, 0)]);
    assert_eq!(codes("cpu_core/cycles/"), [(0, 4 << 32, 0)]);
    assert_eq!(one("cycles").encodings[0].cpus, Some(vec![Cpu(4), Cpu(5)]));
}

#[test]
fn a_machine_without_sysfs_still_knows_the_generic_names() {
    let groups = Catalog::under(Path::new("/nonexistent")).parse("branch-misses, cs,LLC-loads").unwrap();
    let codes: Vec<_> =
        groups.iter().map(|group| &group.events[0].encodings[0]).map(|e| (e.kind, e.config[0])).collect();
    assert_eq!(codes, [(0, 5), (1, 3), (3, 2)]);
}

#[test]
fn terms_fill_scattered_fields_and_name_the_event() {
    let text = "cpu_core/event=0x1c0,umask=2,inv,period=1000,name='a,b'/upp";
    assert_eq!(codes(text), [(4, 1 << 32 | 1 << 23 | 0x2c0, 0)]);
    let event = one(text);
    let attributes = event.attributes(&event.encodings[0]);
    assert_eq!((event.name.as_str(), event.period), ("a,b", Some(1000)));
    assert_eq!((attributes.exclude_user(), attributes.exclude_kernel(), attributes.precise_ip()), (0, 1, 2));
    let energy = one("energy-pkg");
    assert_eq!((energy.scale, energy.unit.as_deref()), (2.5e-10, Some("Joules")));
}

#[test]
fn groups_pass_their_modifiers_on_and_globs_expand() {
    let groups = parse("{cycles:p,cpu_core/event=1,umask=1/}:u,sched:*:k,irq:softirq_entry").unwrap();
    let names: Vec<Vec<_>> = groups.iter().map(|group| group.events.iter().map(|e| &e.name[..]).collect()).collect();
    let expected: [&[&str]; 4] = [
        &["cycles:pu", "cpu_core/event=1,umask=1/u"],
        &["sched:sched_switch:k"],
        &["sched:sched_waking:k"],
        &["irq:softirq_entry"],
    ];
    assert_eq!(names, expected);
    assert_eq!(codes("sched:sched_waking"), [(2, 301, 0)]);
}

#[test]
fn a_mistake_gets_its_reason_or_a_suggestion() {
    for (text, expected) in [
        ("cylces:u", "did you mean cycles?"),
        ("page_faults", "did you mean page-faults?"),
        ("sched_switch", "did you mean sched:sched_switch?"),
        ("sched:sched_swich", "did you mean sched:sched_switch?"),
        ("cpu_core/umsk=1/", "did you mean umask?"),
        ("cpu_cor/event=1/", "did you mean cpu_core?"),
        ("cpu_atom/event=0x100/", "event has only 8 bits"),
        ("cycles:x", "'x' is not a modifier"),
        ("cycles:pppp", "highest precision"),
        ("{cycles,cs", "not closed"),
        ("cpu/event=1", "closing /"),
        ("cycles,,cs", "is empty"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
    let unmounted = Catalog::under(Path::new("/nonexistent")).parse("sched:sched_switch").unwrap_err();
    assert!(unmounted.to_string().contains("mount -t tracefs"));
}

#[test]
fn no_text_panics() {
    let pieces = [
        "{",
        "}",
        "/",
        ",",
        ":",
        "=",
        "'",
        "*",
        " ",
        "-",
        "é",
        "u",
        "p",
        "r",
        "0x",
        "1",
        "..",
        "cpu",
        "cycles",
        "event",
        "name",
        "period",
        "sched",
        "mem-loads",
        "LLC",
    ];
    let (machine, mut random) = (hybrid_machine(), fastrand::Rng::with_seed(8));
    let catalog = Catalog::under(machine.path());
    for _ in 0..3000 {
        let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let mut events = catalog.parse(&text).into_iter().flatten().flat_map(|group| group.events);
        assert!(events.all(|event| !event.encodings.is_empty()), "{text}");
    }
}
