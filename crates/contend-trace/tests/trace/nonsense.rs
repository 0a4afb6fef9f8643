//! Turns any bytes into items of every kind, for the property tests and the fuzzer.
//!
//! Ids come from small sets, so that items meet, and now and then from the extremes. Time never runs back, which is
//! all that the reader promises.

#[path = "any_value.rs"]
mod any_value;

use contend_trace::*;

const MOST_ITEMS: usize = 3000;
const MODULES: [&str; 5] = ["/bin/app", "/bin/app", "/lib/libc.so.6", "/lib/libgomp.so.1", ""];
const SOCKETS: [&str; 4] = ["socket a:1 -> b:2", "socket b:2 -> a:1", "/data/log", " -> "];
const NAMES: [&str; 16] = [
    "main",
    "work",
    "pthread_mutex_lock",
    "barrier_wait",
    "malloc",
    "fputs",
    "parking_lot::lock_slow",
    "GOMP_parallel",
    "GOMP_critical_start",
    "spin_lock",
    "my_alloc",
    "_M_run",
    "app+0x10",
    "<é::ü<::>",
    "\u{1b}[2J\0",
    "",
];

pub fn items(bytes: &[u8]) -> Vec<Item> {
    let (mut dice, mut items, mut now) = (Dice(bytes), Vec::new(), Nanos::ZERO);
    if dice.below(4) > 0 {
        items.extend(dice.catalog().into_iter().map(Item::Definition));
    }
    while !dice.0.is_empty() && items.len() < MOST_ITEMS {
        match dice.byte() {
            255 => items.push(Item::Gap),
            // Most verdicts need many like events.
            247.. => {
                let (recent, step) = (items[items.len().saturating_sub(dice.below(12))..].to_vec(), dice.step());
                for mut item in std::iter::repeat_n(recent, dice.below(40)).flatten() {
                    if let Item::Event(event) = &mut item {
                        now += step;
                        event.time = now;
                    }
                    items.push(item);
                }
            }
            220.. => items.push(Item::Definition(dice.definition())),
            _ => {
                now += dice.step();
                items.push(Item::Event(Event { time: now, tid: Tid(dice.id()), what: dice.what(now) }));
            }
        }
    }
    items
}

/// Zeroes, once the bytes are used up.
struct Dice<'a>(&'a [u8]);

impl Dice<'_> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn below(&mut self, bound: usize) -> usize {
        usize::from(self.byte()) % bound
    }

    fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.below(4) > 0).then(|| make(self))
    }

    fn list<T>(&mut self, make: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.below(6)).map(|_| make(self)).collect()
    }

    fn id(&mut self) -> u32 {
        match self.byte() {
            high @ 250.. => u32::MAX - u32::from(255 - high),
            rare @ 240.. => rare.into(),
            usual => u32::from(usual % 5),
        }
    }

    fn number(&mut self) -> u64 {
        match self.byte() {
            high @ 248.. => u64::MAX - u64::from(255 - high),
            232.. => 1 << self.below(64),
            usual => u64::from(usual % 8) << (usual / 8),
        }
    }

    /// For a field that may be either.
    fn key_or_number(&mut self) -> u64 {
        if self.flag() { self.id().into() } else { self.number() }
    }

    fn nanos(&mut self) -> Nanos {
        Nanos(self.number())
    }

    fn step(&mut self) -> Nanos {
        match self.byte() {
            255 => self.nanos(),
            usual => Nanos(u64::from(usual % 12) << (usual / 12)),
        }
    }

    fn address(&mut self) -> RuntimeAddr {
        RuntimeAddr(match self.byte() {
            240.. => self.number(),
            usual => self.one_of(&[0, 1, 2, 3, 8, 64]) << (usual / 200 * 6),
        })
    }

    fn name(&mut self) -> String {
        self.one_of(&NAMES).into()
    }

    fn share(&mut self) -> f64 {
        self.one_of(&[0.0, 0.02, 0.5, 2.0, -1.0, f64::MAX, f64::INFINITY, f64::NAN])
    }

    fn class(&mut self) -> Class {
        use Class::*;
        let locks = [Mutex, ReadLock, WriteLock, SpinLock];
        self.one_of(&[&locks[..], &[Condition, Barrier, Semaphore, Join, Futex, Read, Write, Sync, Map]].concat())
    }

    fn access(&mut self) -> Access {
        let (location, address, size) = (LocationId(self.id()), self.address(), self.one_of(&[0, 1, 8, 255]));
        Access { location, address, size, writes: self.flag(), atomic: self.flag(), stalled: self.flag() }
    }

    /// A definition for each of the usual ids.
    fn catalog(&mut self) -> Vec<Definition> {
        let mut all = vec![self.definition_of(1, 0)];
        for id in 0..5 {
            all.extend([2, 3, 4, 5, 6, 8, 9, 12].map(|kind| self.definition_of(kind, id)));
        }
        all
    }

    fn definition(&mut self) -> Definition {
        let (kind, id) = (self.below(20), self.id());
        self.definition_of(kind, id)
    }

    fn definition_of(&mut self, kind: usize, id: u32) -> Definition {
        match kind {
            0 => Definition::Program(self.name()),
            1 => Definition::Machine(Machine {
                processors: self.list(|dice| Processor { cpu: Cpu(dice.id()), core: Cpu(dice.id()), node: dice.id() }),
                cpu_quota: self.maybe(Dice::share),
            }),
            2 => Definition::Module { id: ModuleId(id), path: self.one_of(&MODULES).into(), is_program: self.flag() },
            3 => {
                let (module, function_offset) = (self.maybe(|dice| ModuleId(dice.id())), self.maybe(Dice::number));
                Definition::Location(LocationId(id), Location { module, offset: self.number(), function_offset })
            }
            4 => Definition::Symbol(
                LocationId(id),
                self.list(|dice| SourceFrame {
                    function: dice.maybe(Dice::name),
                    file: dice.maybe(Dice::name),
                    line: dice.maybe(Dice::id),
                }),
            ),
            5 => Definition::Stack {
                id: StackId(id),
                locations: self.list(|dice| LocationId(dice.id())),
                is_complete: self.flag(),
            },
            6 => {
                let (kind, location) =
                    (self.one_of(&[BlockKind::Function, BlockKind::Loop, BlockKind::Marker]), LocationId(self.id()));
                let ranges = self.list(|dice| dice.number()..dice.number());
                Definition::Block(BlockId(id), Block { kind, location, ranges })
            }
            7 => Definition::Skipped(BlockId(id), self.name()),
            8 => {
                let (disk, socket) = (FileKind::Disk { device: 1 }, FileKind::Socket);
                let kind = self.one_of(&[disk, socket, FileKind::Other]);
                Definition::File(FileId(id), File { name: self.one_of(&SOCKETS).into(), kind })
            }
            9 => Definition::Datum(Datum {
                pid: Pid(self.id()),
                address: self.address(),
                object: self.maybe(|dice| Object { start: dice.address(), kind: dice.object_kind() }),
                path: self.maybe(Dice::name),
                node: self.maybe(Dice::id),
            }),
            10 => Definition::Missing(self.name()),
            11 => Definition::Summary(Summary { wall: self.nanos(), predicted_overhead: self.share() }),
            12 => Definition::Label(LabelId(id), self.any()),
            13 => Definition::Cache(cache::Fact::Of(0, cache::Result::Machine(self.any()))),
            14..=15 => Definition::Cache(cache::Fact::Of(0, self.any())),
            _ => self.any(),
        }
    }

    fn object_kind(&mut self) -> ObjectKind {
        match self.below(3) {
            0 => ObjectKind::Global { name: self.name() },
            1 => ObjectKind::Heap { size: self.number(), allocated_at: self.maybe(|dice| StackId(dice.id())) },
            _ => ObjectKind::Stack { frame: self.maybe(|dice| LocationId(dice.id())) },
        }
    }

    fn blockage(&mut self) -> Blockage {
        let futex = Blockage::Futex { word: self.address(), expected: self.id() };
        let io = Blockage::Io { file: self.maybe(|dice| FileId(dice.id())) };
        self.one_of(&[futex, io, Blockage::Map, Blockage::Fault, Blockage::Poll, Blockage::Other])
    }

    fn calls(&mut self, now: Nanos) -> CallBatch {
        let mut time = now - self.nanos();
        let mut batch = CallBatchBuilder::new(time, 0);
        for _ in 0..self.below(12) {
            let enter = CallStep::Enter(BlockId(self.id()));
            time += self.step();
            batch.push(time, self.one_of(&[enter, enter, CallStep::Exit, CallStep::Exit, CallStep::Abandon]));
        }
        batch.finish().0
    }

    fn what(&mut self, now: Nanos) -> What {
        let (kind, id) = (self.below(48), self.id());
        let (cpu, stack) = (Cpu(id), StackId(id));
        match kind {
            0 => What::Start { pid: Pid(id), parent: self.maybe(|dice| Tid(dice.id())) },
            1 => What::Name(self.name()),
            2 => What::End,
            3..=4 => What::SwitchIn { cpu },
            5..=6 => What::SwitchOut { cpu, still_runnable: self.flag() },
            7..=9 => What::Sample(Box::new(Sample {
                stack,
                period: self.nanos(),
                spin: self.flag().then(|| Spin {
                    word: self.maybe(Dice::address),
                    acquires: self.flag(),
                    counts_in: self.flag(),
                    yields: self.flag(),
                }),
                accesses: self.list(Dice::access),
                is_roaming: self.flag(),
            })),
            10 => What::Fault { stack, count: self.id(), had_page: self.one_of(&[None, Some(false), Some(true)]) },
            11 => What::Look { stack, blockage: self.blockage() },
            12..=16 => What::Wait(Wait {
                class: self.class(),
                object: self.address().0,
                detail: self.address().0,
                stack,
                length: self.nanos(),
                weight: self.nanos(),
                count: self.id(),
            }),
            17..=18 => {
                let (class, object) = (self.class(), self.address().0);
                What::Wake(Wake { class, object, stack, cost: self.nanos(), everyone: self.flag() })
            }
            19 => What::Experiment(Box::new(Experiment {
                window: self.nanos(),
                soloists: self
                    .list(|dice| dice.one_of(&[None, Some(Soloist::Cpu(cpu)), Some(Soloist::Thread(Tid(id)))])),
                blocks: self.list(|dice| (dice.byte(), BlockId(dice.id()))),
                covered: self.any(),
            })),
            20..=22 => {
                let (passes, length, outside) = (self.id(), self.step(), self.step());
                What::Strip(Strip { block: BlockId(id), passes, length, outside, company: self.id() })
            }
            23 => What::Hold { length: self.nanos() },
            24 => What::Calls(Box::new(self.calls(now))),
            25 => What::Usage(Box::new(Usage {
                running: self.nanos(),
                runnable: self.nanos(),
                allowed_cpus: self.list(|dice| Cpu(dice.id())),
            })),
            26 => What::Observer { cpu, length: self.nanos() },
            27 => What::Throttled { total: self.nanos() },
            28 => {
                let source = self.one_of(&[Source::Agent, Source::Calls, Source::Switches, Source::Samples]);
                What::Lost { source, count: self.number() }
            }
            29 => What::Switches { on: self.flag() },
            30 => What::Touch { stack, access: self.access() },
            31 => What::Neighbour { name: self.name(), cpu, ran: self.nanos() },
            32..=33 => What::Call(self.any()),
            34..=35 => What::Mark(Mark::Request { label: LabelId(id), id: self.id().into(), step: self.any() }),
            36..=38 => What::Mark(Mark::Task { task: self.any(), step: self.any() }),
            39 => What::Mark(self.any()),
            40..=42 => What::Kernel(self.any()),
            43..=44 => What::Sampling(self.any()),
            45 => What::Counters(self.any()),
            // The reader would take a batch with marks apart.
            _ => Some(self.any()).filter(|what| !matches!(what, What::Calls(_))).unwrap_or(What::End),
        }
    }
}
