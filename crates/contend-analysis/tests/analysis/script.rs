//! Builds the trace of one imagined process. Times are in microseconds, and events may be given in any order.

use std::ops::Range;

use contend_analysis::{Analysis, Report};
use contend_trace::*;
use rustc_hash::FxHashMap;

pub const MS: u64 = 1000;
pub const SECOND: u64 = 1000 * MS;
/// The main thread, and so also the process.
pub const MAIN: u32 = 1;
const FUNCTION_BYTES: u64 = 0x100;

#[derive(Default)]
pub struct Script {
    definitions: Vec<Definition>,
    timed: Vec<(u64, Item)>,
    locations: FxHashMap<String, LocationId>,
    stacks: FxHashMap<String, StackId>,
    pub is_cut_short: bool,
    /// For the samples that follow.
    pub is_roaming: bool,
}

/// Consecutive spans of `length` that fill `whole`.
pub fn rounds(whole: Range<u64>, length: u64) -> impl Iterator<Item = (u32, Range<u64>)> {
    (0..).zip(whole.step_by(length as usize).map(move |start| start..start + length))
}

impl Script {
    pub fn on_cpus(count: u32) -> Script {
        Script::on_machine((0..count).map(|cpu| (cpu, 0)), None)
    }

    /// Each CPU is given as its core and its node.
    pub fn on_machine(cpus: impl IntoIterator<Item = (u32, u32)>, cpu_quota: Option<f64>) -> Script {
        let processor = |(cpu, (core, node))| Processor { cpu: Cpu(cpu), core: Cpu(core), node };
        let mut script = Script::default();
        script.define(Definition::Machine(Machine { processors: (0..).zip(cpus).map(processor).collect(), cpu_quota }));
        script.define(Definition::Module { id: ModuleId(0), path: "/bin/app".into(), is_program: true });
        script.event(0, MAIN, What::Start { pid: Pid(MAIN), parent: None });
        script
    }

    pub fn define(&mut self, definition: Definition) {
        self.definitions.push(definition);
    }

    pub fn event(&mut self, time: u64, tid: u32, what: What) {
        self.timed.push((time, Item::Event(Event { time: Nanos::micros(time), tid: Tid(tid), what })));
    }

    pub fn gap(&mut self, time: u64) {
        self.timed.push((time, Item::Gap));
    }

    /// Each function has one location, and is a block with the same number.
    pub fn location(&mut self, function: &str) -> LocationId {
        if let Some(&id) = self.locations.get(function) {
            return id;
        }
        let id = LocationId(self.locations.len() as u32);
        let offset = u64::from(id.0) * FUNCTION_BYTES;
        let frame = SourceFrame { function: Some(function.into()), file: Some("app.c".into()), line: Some(7) };
        let module = ModuleId(function.starts_with("GOMP_").into());
        if module.0 > 0 {
            self.define(Definition::Module { id: module, path: "/lib/libgomp.so.1".into(), is_program: false });
        }
        let ranges = std::iter::once(offset..offset + FUNCTION_BYTES).collect();
        self.definitions.extend([
            Definition::Location(id, Location { module: Some(module), offset, function_offset: Some(offset) }),
            Definition::Symbol(id, vec![frame]),
            Definition::Block(BlockId(id.0), Block { kind: BlockKind::Function, location: id, ranges }),
        ]);
        self.locations.insert(function.into(), id);
        id
    }

    pub fn block(&mut self, function: &str) -> BlockId {
        BlockId(self.location(function).0)
    }

    /// From functions written as `inner < outer`.
    pub fn stack(&mut self, functions: &str) -> StackId {
        if let Some(&id) = self.stacks.get(functions) {
            return id;
        }
        let id = StackId(self.stacks.len() as u32);
        let locations = functions.split(" < ").map(|function| self.location(function)).collect();
        self.define(Definition::Stack { id, locations, is_complete: true });
        self.stacks.insert(functions.into(), id);
        id
    }

    /// Names an address as `path`, in the global that the path begins with.
    pub fn global(&mut self, address: u64, path: &str) {
        let name = path.split(['.', '[']).next().unwrap().into();
        let object = Some(Object { start: RuntimeAddr(address & !63), kind: ObjectKind::Global { name } });
        let (address, path) = (RuntimeAddr(address), Some(path.into()));
        self.define(Definition::Datum(Datum { pid: Pid(MAIN), address, object, path, node: None }));
    }

    pub fn thread(&mut self, tid: u32, life: Range<u64>) {
        self.event(life.start, tid, What::Start { pid: Pid(MAIN), parent: Some(Tid(MAIN)) });
        self.event(life.start, tid, What::Name("worker".into()));
        self.event(life.end, tid, What::End);
    }

    /// Starts threads 2 and up at once, with the given ends. The main thread sleeps until it has joined each in turn.
    pub fn team(&mut self, ends: &[u64]) {
        self.event(0, MAIN, What::SwitchOut { cpu: Cpu(0), still_runnable: false });
        let mut now = 0;
        for (tid, &end) in (2..).zip(ends) {
            self.thread(tid, 0..end);
            self.wait(MAIN, now..end.max(now), Class::Join, tid.into(), "pthread_join < main");
            now = end.max(now);
        }
    }

    pub fn on_cpu(&mut self, tid: u32, cpu: u32, span: Range<u64>, still_runnable: bool) {
        self.event(span.start, tid, What::SwitchIn { cpu: Cpu(cpu) });
        self.event(span.end, tid, What::SwitchOut { cpu: Cpu(cpu), still_runnable });
    }

    /// One sample for each whole millisecond.
    pub fn samples(&mut self, tid: u32, span: Range<u64>, stack: &str, spin: Option<Spin>, accesses: &[Access]) {
        let sample = Sample {
            stack: self.stack(stack),
            period: Nanos::millis(1),
            spin,
            accesses: accesses.into(),
            is_roaming: self.is_roaming,
        };
        for millisecond in 0..(span.end - span.start) / MS {
            self.event(span.start + millisecond * MS + MS * 3 / 4, tid, What::Sample(Box::new(sample.clone())));
        }
    }

    /// Runs, and then sleeps.
    pub fn work(&mut self, tid: u32, cpu: u32, span: Range<u64>, stack: &str) {
        self.on_cpu(tid, cpu, span.clone(), false);
        self.samples(tid, span, stack, None, &[]);
    }

    pub fn work_until_preempted(&mut self, tid: u32, cpu: u32, span: Range<u64>, stack: &str) {
        self.on_cpu(tid, cpu, span.clone(), true);
        self.samples(tid, span, stack, None, &[]);
    }

    pub fn wait(&mut self, tid: u32, span: Range<u64>, class: Class, object: u64, stack: &str) {
        let (stack, length) = (self.stack(stack), Nanos::micros(span.end - span.start));
        let wait = Wait { class, object, detail: 0, stack, length, weight: length, count: 1 };
        self.event(span.end, tid, What::Wait(wait));
    }

    /// Ends the waits that end at `time`.
    pub fn wake(&mut self, tid: u32, time: u64, class: Class, object: u64, stack: &str) {
        let wake = Wake { class, object, stack: self.stack(stack), cost: Nanos::ZERO, everyone: false };
        self.event(time - 1, tid, What::Wake(wake));
    }

    pub fn calls(&mut self, tid: u32, steps: &[(u64, CallStep)]) {
        let mut batch = CallBatchBuilder::new(Nanos::micros(steps[0].0), steps.len());
        steps.iter().for_each(|&(time, step)| batch.push(Nanos::micros(time), step));
        self.event(steps[steps.len() - 1].0, tid, What::Calls(Box::new(batch.finish().0)));
    }

    pub fn items(mut self) -> Vec<Item> {
        let order = |item: &Item| match item {
            Item::Event(Event { what: What::Start { .. }, .. }) => 0,
            Item::Event(Event { what: What::SwitchOut { .. }, .. }) => 1,
            Item::Event(Event { what: What::SwitchIn { .. }, .. }) => 2,
            Item::Event(Event { what: What::End, .. }) => 4,
            _ => 3,
        };
        self.timed.sort_by_key(|(time, item)| (*time, order(item)));
        let wall = Nanos::micros(self.timed.last().map_or(0, |(time, _)| *time));
        let summary = (!self.is_cut_short).then_some(Definition::Summary(Summary { wall, predicted_overhead: 0.01 }));
        let definitions = self.definitions.into_iter().map(Item::Definition);
        definitions.chain(self.timed.into_iter().map(|(_, item)| item)).chain(summary.map(Item::Definition)).collect()
    }

    pub fn report(self) -> Report {
        let report = analyse(self.items(), Damage::default());
        assert_eq!(crate::soundness::faults(&report), []);
        report
    }
}

pub fn analyse(items: Vec<Item>, damage: Damage) -> Report {
    let mut analysis = Analysis::default();
    items.into_iter().for_each(|item| analysis.take(item));
    analysis.finish(damage)
}
