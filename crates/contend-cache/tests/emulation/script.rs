//! A list of accesses, and what the real emulator makes of it.

use std::collections::{BTreeMap, HashMap};

use contend_cache::{Access, Accounts, Block, Counts, Emulator, Kind, Machine, Objects, Results, Runner};

const OBJECT_BYTES: u64 = 1008;
const OBJECTS: u64 = 40;
/// The most accesses of a block.
const BLOCK: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub core: u32,
    pub thread: u16,
    pub space: u16,
    pub site: u32,
    pub kind: Kind,
    pub address: u64,
    pub size: u16,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// One turn: all have the same core, thread and space.
    Run(Vec<Touch>),
    EndSpace(u16),
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub sites: BTreeMap<u32, Counts>,
    pub objects: BTreeMap<u32, Counts>,
    pub threads: BTreeMap<u32, Counts>,
    /// By writer and victim: true and false sharing.
    pub handoffs: BTreeMap<(u16, u16), [u64; 2]>,
    pub evictions: BTreeMap<(u8, u32, u32), u64>,
    pub loans: BTreeMap<(u8, u32, u32), u64>,
    pub write_backs: u64,
    pub prefetches: u64,
}

impl Outcome {
    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.sites.values().for_each(|counts| total.add(counts));
        total
    }
}

pub fn routine_of(site: u32) -> u32 {
    1 + site % 3
}

pub fn object_of(address: u64) -> u32 {
    if address < OBJECTS * OBJECT_BYTES { 2 + (address / OBJECT_BYTES) as u32 } else { Objects::UNKNOWN }
}

fn offset_of(site: u32) -> u64 {
    [0, 8, -300, 1i64 << 40][site as usize % 4] as u64
}

pub fn space_start(machine: &Machine, space: u16) -> u64 {
    u64::from(space) * (1u64 << 48).next_multiple_of(64 * u64::from(machine.levels.last().unwrap().line))
}

pub fn results(machine: &Machine, steps: &[Step]) -> Results {
    let (mut emulator, mut objects, mut blocks) = (Emulator::new(machine).unwrap(), Objects::default(), HashMap::new());
    for start in (0..OBJECTS).map(|index| index * OBJECT_BYTES) {
        let put = if start < 20_000 { Objects::allocate } else { Objects::assign };
        put(&mut objects, start..start + OBJECT_BYTES, object_of(start));
        emulator.add_object(object_of(start));
    }
    let mut now = 0;
    for step in steps {
        let touches = match step {
            Step::Run(touches) => touches,
            Step::EndSpace(space) => {
                emulator.end_space(*space);
                continue;
            }
        };
        let mut words = Vec::new();
        for record in touches.chunks(BLOCK) {
            let shape: Vec<_> = record.iter().map(|touch| (touch.site, touch.kind as u8, touch.size)).collect();
            let fresh = blocks.len() as u32;
            let number = *blocks.entry(shape).or_insert_with(|| {
                let access = |(word, &Touch { site, kind, size, .. }): (u8, &Touch)| Access {
                    word,
                    offset: offset_of(site),
                    size,
                    kind,
                    site,
                };
                let accesses = (1..).zip(record).map(access).collect();
                record.iter().for_each(|touch| emulator.add_site(touch.site, routine_of(touch.site)));
                emulator
                    .define(fresh, &Block { words: record.len() as u16 + 1, cycles: 10, may_spin: false, accesses });
                fresh
            });
            words.extend(
                [number.into()]
                    .into_iter()
                    .chain(record.iter().map(|touch| touch.address.wrapping_sub(offset_of(touch.site)))),
            );
        }
        let Touch { core, thread, space, .. } = touches[0];
        emulator.add_thread(thread);
        let progress = emulator.run(Runner { core, thread, space, objects: &objects }, &words, u64::MAX, false);
        assert_eq!(progress.words, words.len());
        now += progress.cycles + progress.stall;
        emulator.advance(now);
    }
    emulator.finish(now)
}

pub fn emulate(machine: &Machine, steps: &[Step]) -> Outcome {
    let (results, mut loans) = (results(machine, steps), BTreeMap::new());
    results
        .loans
        .iter()
        .for_each(|(loan, lines)| *loans.entry((loan.level, loan.fetcher, loan.user)).or_default() += lines);
    let [sites, objects, threads] =
        [&results.sites, &results.objects, &results.threads].map(Accounts::iter).map(Iterator::collect);
    let handoffs =
        results.thread_handoffs.iter().map(|(pair, verdicts)| (*pair, [verdicts.true_sharing, verdicts.false_sharing]));
    let (handoffs, evictions) =
        (handoffs.collect(), results.evictions.iter().map(|(pair, lines)| (*pair, *lines)).collect());
    Outcome {
        sites,
        objects,
        threads,
        handoffs,
        evictions,
        loans,
        write_backs: results.write_backs,
        prefetches: results.prefetches,
    }
}
