//! Senseless steps of threads and tasks, among so few ids that they keep running into each other.

use contend_trace::*;

pub fn items(seed: u64, count: usize) -> Vec<Item> {
    let (mut random, mut time) = (fastrand::Rng::with_seed(seed), Nanos::ZERO);
    let label = |(id, name): (u32, &str)| {
        let arguments = vec![("real".into(), ArgumentType::Float), ("\"text".into(), ArgumentType::Text)];
        Item::Definition(Definition::Label(LabelId(id), Label { name: name.into(), arguments, ..Label::default() }))
    };
    let mut items: Vec<_> = (0..).zip(["", "a \"b\"\n%c, #d\0", "a 'b'\t%c, #d\0", "running"]).map(label).collect();
    for _ in 0..count {
        time += Nanos([0, 1, 1000, 3_000_000][random.usize(..4)]);
        let (cpu, other, label) = (Cpu(random.u32(..2)), Tid(random.u32(..4)), LabelId(random.u32(..5)));
        let (length, flag) = (Nanos(random.u64(..5_000_000)), random.bool());
        let task = TaskKey { scheduler: [Scheduler::Fiber, Scheduler::Tokio][random.usize(..2)], id: random.u64(..3) };
        let steps = [
            TaskStep::Create(label),
            TaskStep::Wake,
            TaskStep::Run(None),
            TaskStep::Run(Some(label)),
            TaskStep::Suspend,
            TaskStep::End,
        ];
        let what = match random.u8(..40) {
            0..3 => What::Start { pid: Pid(random.u32(1..3)), parent: flag.then_some(other) },
            3 => What::End,
            4..8 => What::SwitchIn { cpu },
            8..12 => What::SwitchOut { cpu, still_runnable: flag },
            12 => What::Switches { on: flag },
            13 => What::Lost { source: if flag { Source::Calls } else { Source::Switches }, count: 1 },
            14 => What::Experiment(Box::new(Experiment {
                window: length,
                soloists: vec![None; 2],
                blocks: Vec::new(),
                covered: Vec::new(),
            })),
            15 => What::Hold { length },
            16 => What::Kernel(kernel::Event::Woken { by: kernel::Waker::Thread(other), cpu }),
            17 => What::Kernel(kernel::Event::Interrupt { name: kernel::NameId(0), length }),
            18..21 => What::Call(CallStep::Enter(BlockId(random.u32(..3)))),
            21..24 => What::Call(CallStep::Exit),
            24 => What::Mark(Mark::Instant { label, arguments: [random.u64(..), random.u64(..5), 0, 0] }),
            25 => What::Mark(Mark::Counter { label, value: random.u64(..) }),
            26 => What::Mark(if flag { Mark::Start } else { Mark::Stop }),
            27 => What::Name(["", "two words"][usize::from(flag)].into()),
            28 => What::Observer { cpu, length },
            29 if flag => {
                items.push(Item::Gap);
                continue;
            }
            _ => What::Mark(Mark::Task { task, step: steps[random.usize(..steps.len())] }),
        };
        items.push(Item::Event(Event { time, tid: Tid(random.u32(..4)), what }));
    }
    items
}
