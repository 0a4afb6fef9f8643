use std::time::Instant;

use contend_code::{CallHandlers, CallPlan, Skip, Target};

use crate::program::{COUNTER, Event, Zoo, apply, poke};

fn plan(zoo: &mut Zoo, names: &[&str], handlers: CallHandlers) -> CallPlan {
    let wanted: Vec<_> = names.iter().map(|name| zoo.module.index(name)).map(|index| (index, index as u32)).collect();
    zoo.space.plan_calls(&zoo.module.image(), &zoo.module.bodies(), &wanted, handlers)
}

/// Checks that each exit has its entry's word and stack pointer, and gives the words of the calls.
pub fn paired_calls(events: &[Event]) -> Vec<u32> {
    let mut open = Vec::new();
    for &event in events {
        match event.is_exit {
            true => assert_eq!(open.pop(), Some(Event { is_exit: false, ..event })),
            false => open.push(event),
        }
    }
    assert_eq!(open, []);
    events.iter().filter(|event| !event.is_exit).map(|event| event.word).collect()
}

fn check(zoo: &mut Zoo, names: &[&str], handlers: CallHandlers) {
    let cases = names.iter().flat_map(|&name| (1..=4).map(move |count| (name, count)));
    let cases: Vec<_> = cases.map(|(name, count)| (name, count, zoo.run(zoo.module.address(name), count))).collect();
    let plan = plan(zoo, names, handlers);
    assert_eq!(plan.skipped, [], "{names:?}");
    apply(&plan.writes);
    for (name, count, bare) in cases {
        assert_eq!(zoo.run(zoo.module.address(name), count), bare, "{name}");
        let calls = paired_calls(&zoo.take_events());
        let own = calls.iter().filter(|&&word| word as usize == zoo.module.index(name)).count();
        assert_eq!(own as u64, if name == "zoo_recursive" { count } else { 1 }, "{name}");
    }
}

#[test]
fn each_function_reports_each_call_once_and_keeps_all_state() {
    for name in Zoo::load().module.names("zoo_") {
        let mut zoo = Zoo::load();
        let handlers = zoo.handlers();
        check(&mut zoo, &[name], handlers);
    }
}

#[test]
fn all_functions_can_be_probed_together() {
    let mut zoo = Zoo::load();
    let (names, handlers) = (zoo.module.names("zoo_"), zoo.handlers());
    check(&mut zoo, &names, handlers);
}

#[test]
fn a_live_probe_shares_a_function_with_a_whole_call_probe() {
    let mut zoo = Zoo::load();
    let (name, handlers, tick) = ("zoo_red_zone_loop", zoo.handlers(), zoo.tick(0));
    check(&mut zoo, &[name], handlers);
    let function = zoo.module.analyse(name).unwrap();
    // The whole loop may have moved, and then it must be refused.
    if let Ok(detour) = zoo.space.plan_tick(&zoo.module.image(), &function, Target::Loop(0), tick) {
        apply(&detour.setup);
        poke(detour.switch, &[detour.on]);
        COUNTER.set(100);
        zoo.run(zoo.module.address(name), 7);
        assert_eq!(COUNTER.get(), 93);
    }
}

#[test]
fn a_function_that_cannot_be_probed_is_left_whole() {
    let mut zoo = Zoo::load();
    let handlers = zoo.handlers();
    let names = ["unsafe_pushed_return", "unsafe_overlap", "zoo_with_cold_part.cold"];
    let plan = plan(&mut zoo, &names, handlers);
    let reasons: Vec<_> = plan.skipped.iter().map(|&(_, skip)| skip).collect();
    assert_eq!((reasons, plan.writes), (vec![Skip::UnusualExit, Skip::Overlapping, Skip::Fragment], vec![]));
}

#[test]
fn a_bare_return_can_be_hooked() {
    for name in ["zoo_one_byte", "zoo_branded_return"] {
        let mut zoo = Zoo::load();
        let (bodies, index, handler) = (zoo.module.bodies(), zoo.module.index(name), zoo.handlers().enter);
        let bare = zoo.run(zoo.module.address(name), 1);
        apply(
            &zoo.space
                .plan_hook(&zoo.module.image(), &bodies[index], bodies[index + 1].range.start, handler, 0)
                .unwrap(),
        );
        assert_eq!(zoo.run(zoo.module.address(name), 1), bare);
        assert_eq!(zoo.take_events().len(), 1);
    }
}

#[test]
#[ignore = "a measurement: run with --ignored --nocapture"]
fn costs() {
    const PASSES: u64 = 5_000_000;
    let nanos_per_pass = |zoo: &Zoo, name: &str| {
        let once = |_| {
            COUNTER.set(i32::MAX);
            let start = Instant::now();
            zoo.run(zoo.module.address(name), PASSES);
            start.elapsed().as_secs_f64() * 1e9 / PASSES as f64
        };
        (0..30).map(once).fold(f64::MAX, f64::min)
    };
    for name in ["zoo_loop_to_entry_plus_two", "zoo_atomic_loop", "zoo_carry_loop"] {
        let mut zoo = Zoo::load();
        let (bare, tick, function) = (nanos_per_pass(&zoo, name), zoo.tick(0), zoo.module.analyse(name).unwrap());
        let detour = zoo.space.plan_tick(&zoo.module.image(), &function, Target::Loop(0), tick).unwrap();
        apply(&detour.setup);
        poke(detour.switch, &[detour.on]);
        println!("{name}: {bare:.2} ns a pass, {:.2} ns with a tick", nanos_per_pass(&zoo, name));
    }
    let mut zoo = Zoo::load();
    let (bare, handler) = (nanos_per_pass(&zoo, "zoo_calling_loop"), zoo.module.address("quiet_handler"));
    apply(&plan(&mut zoo, &["zoo_leaf"], CallHandlers { enter: handler, exit: handler }).writes);
    println!("a call: {bare:.2} ns, {:.2} ns with empty handlers", nanos_per_pass(&zoo, "zoo_calling_loop"));
}
