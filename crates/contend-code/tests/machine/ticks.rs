use std::sync::atomic::{AtomicBool, Ordering};

use contend_code::{Detour, Function, Image, Skip, Space, Target};

use crate::program::{COUNTER, GIB, Zoo, apply, poke};

const LOOPS: [&str; 8] = [
    "zoo_loop_through_slot",
    "zoo_loop_to_entry",
    "zoo_loop_to_branded_entry",
    "zoo_loop_to_entry_plus_two",
    "zoo_atomic_loop",
    "zoo_carry_loop",
    "zoo_red_zone_loop",
    "zoo_calling_loop",
];

fn plan(zoo: &mut Zoo, name: &str, target: Target) -> Result<Detour, Skip> {
    let tick = zoo.tick(77);
    zoo.space.plan_tick(&zoo.module.image(), &zoo.module.analyse(name)?, target, tick)
}

/// Checks the fast and the slow path, and gives the number of ticks in one call.
fn ticks_in_call(zoo: &Zoo, name: &str, detour: &Detour, count: u64) -> u64 {
    let function = zoo.module.address(name);
    let bare = zoo.run(function, count);
    apply(&detour.setup);
    assert_eq!(zoo.run(function, count), bare, "{name} while off");
    poke(detour.switch, &[detour.on]);
    COUNTER.set(1000);
    assert_eq!(zoo.run(function, count), bare, "{name} on the fast path");
    let ticks = 1000 - COUNTER.replace(1);
    assert_eq!(zoo.take_events(), []);
    assert_eq!(zoo.run(function, count), bare, "{name} on the slow path");
    assert_eq!(Vec::from_iter(zoo.take_events().iter().map(|event| event.word)), vec![77; ticks as usize], "{name}");
    poke(detour.switch, &[detour.off]);
    ticks as u64
}

#[test]
fn loops_tick_once_per_pass_and_keep_all_state() {
    for name in LOOPS {
        let mut zoo = Zoo::load();
        let detour = plan(&mut zoo, name, Target::Loop(0)).expect(name);
        for count in [1, 2, 9] {
            assert_eq!(ticks_in_call(&zoo, name, &detour, count), count, "{name}");
        }
    }
}

#[test]
fn entries_tick_once_per_call_and_keep_all_state() {
    for name in Zoo::load().module.names("zoo_") {
        let mut zoo = Zoo::load();
        let detour = plan(&mut zoo, name, Target::Entry).expect(name);
        for count in 1..=4 {
            let calls = if name == "zoo_recursive" { count } else { 1 };
            assert_eq!(ticks_in_call(&zoo, name, &detour, count), calls, "{name}");
        }
    }
}

/// Scarce zones force the less favoured tactics, and repeated planning the less favoured sites.
#[test]
fn every_tactic_is_harmless() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..12 {
        let mut zoo = Zoo::load();
        zoo.space = Space::new();
        for stripe in (1..255).filter(|&stripe| !(128..144).contains(&stripe) && random.u8(..8) == 0) {
            let start = zoo.module.bias - 2 * GIB + (stripe << 24);
            zoo.space.add_zone(start..start + (1 << 24));
        }
        for name in LOOPS {
            while let Ok(detour) = plan(&mut zoo, name, Target::Loop(0)) {
                assert!((4..=5).contains(&ticks_in_call(&zoo, name, &detour, 5)), "{name}");
            }
        }
    }
}

#[test]
fn a_tight_loop_needs_only_the_stripes_of_a_fixed_executable() {
    let mut zoo = Zoo::load();
    zoo.space = Space::new();
    zoo.space.add_zone(zoo.module.bias + 0x4100_0000..zoo.module.bias + 0x5000_0000);
    zoo.space.add_zone(zoo.module.bias + 0x7000_0000..zoo.module.bias + 0x7f00_0000);
    let detour = plan(&mut zoo, "zoo_atomic_loop", Target::Loop(0)).unwrap();
    assert_eq!(ticks_in_call(&zoo, "zoo_atomic_loop", &detour, 6), 6);
}

#[test]
fn eight_threads_run_while_the_switches_flip() {
    let mut zoo = Zoo::load();
    let names = ["zoo_carry_loop", "zoo_red_zone_loop", "zoo_calling_loop"];
    let detours = names.map(|name| plan(&mut zoo, name, Target::Loop(0)).unwrap());
    let cases = names.map(|name| zoo.module.address(name)).map(|function| (function, zoo.run(function, 200)));
    detours.iter().for_each(|detour| apply(&detour.setup));
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    COUNTER.set(300);
                    cases.iter().for_each(|&(function, bare)| assert_eq!(zoo.run(function, 200), bare));
                }
            });
        }
        for flip in 0.. {
            detours
                .iter()
                .for_each(|detour| poke(detour.switch, &[if flip % 2 == 0 { detour.on } else { detour.off }]));
            if flip >= 20_000 && zoo.event_count() > 0 {
                break;
            }
        }
        done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn trampolines_lead_back_to_their_loop_until_it_is_forgotten() {
    let mut zoo = Zoo::load();
    let detour = plan(&mut zoo, "zoo_atomic_loop", Target::Loop(0)).unwrap();
    let function = zoo.module.analyse("zoo_atomic_loop").unwrap();
    for address in detour.setup.iter().flat_map(|write| write.address..write.address + write.bytes.len() as u64) {
        assert_eq!(function.loop_at(zoo.space.origin(address).unwrap()), Some(0));
    }
    assert_eq!(zoo.space.origin(detour.switch), None);
    zoo.space.forget(zoo.module.bias..zoo.module.address("last"));
    assert_eq!(zoo.space.origin(detour.setup[0].address), None);
    assert_eq!(plan(&mut zoo, "zoo_atomic_loop", Target::Loop(0)), Ok(detour));
}

#[test]
fn doubtful_code_is_refused() {
    let mut zoo = Zoo::load();
    assert_eq!(plan(&mut zoo, "unsafe_data_inside", Target::Entry), Err(Skip::Undecodable));
    assert_eq!(plan(&mut zoo, "unsafe_overlap", Target::Entry), Err(Skip::Overlapping));
    assert_eq!(plan(&mut zoo, "unsafe_restartable", Target::Entry), Err(Skip::RestartableSequence));
    assert_eq!(plan(&mut zoo, "zoo_leaf", Target::Loop(0)), Err(Skip::NoSuchLoop));
    assert_eq!(Function::analyse(&Image::default(), 16..32, 32, &[]).err(), Some(Skip::NoCode));
    zoo.space = Space::new();
    assert_eq!(plan(&mut zoo, "zoo_leaf", Target::Entry), Err(Skip::NoSite));
}
