//! Random programs on random machines: every count must equal the reference's.

use contend_cache::machine::{ALL_CORES, Inclusion, Level, Machine, Protocol, Replacement};
use contend_cache::{Counts, Kind};
use fastrand::Rng;
use proptest::prelude::*;

use crate::reference::Reference;
use crate::script::{Step, Touch, emulate};

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// A plain one has what real machines mostly have, which the emulator has a quicker way for.
fn machine(random: &mut Rng, is_plain: bool) -> Machine {
    loop {
        let (mut line, mut shared_by) = (if is_plain { 64 } else { pick(random, &[16, 24, 32, 64, 64, 128]) }, 1);
        let level = |depth: usize| {
            line *= if is_plain || depth == 0 { 1 } else { pick(random, &[1, 1, 1, 2, 3]) };
            let growth = if is_plain && depth == 0 { 1 } else { pick(random, &[1, 1, 1, 2, 3, ALL_CORES]) };
            shared_by = u32::saturating_mul(shared_by, growth);
            let (ways, sets) = (pick(random, &[1, 2, 3, 4, 8, 12, 16, 20]), random.u64(1..=2 << depth));
            let inclusions = [Inclusion::Neither, Inclusion::Neither, Inclusion::Inclusive, Inclusion::Exclusive];
            Level {
                shared_by,
                inclusion: if depth == 0 { Inclusion::Neither } else { pick(random, &inclusions) },
                replacement: pick(
                    random,
                    &[Replacement::Lru, Replacement::Lru, Replacement::PseudoLru, Replacement::Random],
                ),
                ..Level::new(depth, sets * u64::from(ways * line), ways, line)
            }
        };
        let levels: Vec<_> = (0..4).map(level).collect();
        let levels = levels[..pick(random, &[1, 2, 3, 3, 4])].to_vec();
        let machine = Machine {
            instruction_cache: (!is_plain && random.bool()).then_some(Level::new(
                0,
                6 * u64::from(levels[0].line),
                2,
                levels[0].line,
            )),
            prefetcher: !is_plain && random.bool(),
            protocol: pick(random, &[Protocol::Mesi, Protocol::Moesi]),
            transfer_latency: random.u32(4..400),
            ..Machine::new("random", pick(random, &[1, 2, 3, 4, 7, 256]), levels)
        };
        if machine.check().is_ok() {
            return machine;
        }
    }
}

/// Turns of a few threads, each of which mixes a hot region, wider ones, one of its own, and strides.
fn program(random: &mut Rng, machine: &Machine, accesses: usize) -> Vec<Step> {
    let cores: Vec<_> = (0..random.usize(1..6)).map(|_| random.u32(..machine.cores)).collect();
    let (write_share, span, longest) =
        (pick(random, &[0.02, 0.3, 0.6]), pick(random, &[300, 3000, 30_000]), pick(random, &[3, 30, 900]));
    let (mut steps, mut made) = (Vec::new(), 0);
    while made < accesses {
        if random.usize(..accesses) < longest {
            steps.push(Step::EndSpace(random.u16(..2)));
        }
        let (thread, space) = (random.usize(..cores.len()), u16::from(random.u8(..8) == 0));
        let core = cores[if random.u8(..16) == 0 { 0 } else { thread }];
        let (stride, mut next) = (pick(random, &[8, 64, 200, -16, -64, 4096]), random.u64(..span));
        let length = random.usize(1..=longest);
        let touch = |_| {
            let (site, address) = match random.u32(..8) {
                0..3 => (1, random.u64(..200)),
                3 => (2, random.u64(..span)),
                4 => (3, 0x10000 * (thread as u64 + 1) + random.u64(..span)),
                _ => {
                    next = next.checked_add_signed(stride).unwrap_or(span) % (4 * span);
                    (4, next)
                }
            };
            let (kind, site) = match random.f64() {
                chance if chance > 0.9 && machine.instruction_cache.is_some() => (Kind::Fetch, site + 8),
                chance if chance < write_share => (Kind::Write, site),
                _ => (Kind::Read, site),
            };
            Touch {
                core,
                thread: thread as u16 + 1,
                space,
                site,
                kind,
                address,
                size: pick(random, &[1, 4, 8, 8, 8, 8, 64, 150]),
            }
        };
        steps.push(Step::Run((0..length).map(touch).collect()));
        made += length;
    }
    steps
}

fn check(seed: u64, is_plain: bool, accesses: usize) -> Result<(), TestCaseError> {
    let mut random = Rng::with_seed(seed);
    let machine = machine(&mut random, is_plain);
    let steps = program(&mut random, &machine, accesses);
    let (found, mut expected) = (emulate(&machine, &steps), Reference::run(&machine, &steps));
    expected.objects.retain(|_, counts| *counts != Counts::default());
    prop_assert_eq!(found.total(), expected.total(), "{:?}", machine);
    prop_assert_eq!(found, expected, "{:?}", machine);
    Ok(())
}

fn config(cases: u32) -> ProptestConfig {
    let scale = std::env::var("CONTEND_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig {
        cases: cases * scale,
        rng_seed,
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn usual_machines_count_as_the_reference_does(seed: u64) {
        check(seed, true, 1500)?;
    }

    #[test]
    fn every_option_counts_as_the_reference_does(seed: u64) {
        check(seed, false, 1500)?;
    }
}

proptest! {
    #![proptest_config(config(6))]

    /// Long enough for the stamps to run out, and for the ring of stamps to fill.
    #[test]
    fn long_runs_count_as_the_reference_does(seed: u64) {
        check(seed, seed % 3 != 0, 150_000)?;
    }
}
