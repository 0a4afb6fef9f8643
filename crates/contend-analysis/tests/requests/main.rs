//! Requests in made-up traces, where every part's true length is known.

mod causes;
mod following;
mod statistics;

use contend_analysis::requests::{Document, Interval, Options, Part, Requests};
use contend_trace::*;

const SERVER: Tid = Tid(10);
const OTHER: Tid = Tid(11);
const GET: LabelId = LabelId(0);

/// Times are in microseconds, and each step comes so many after the one before.
struct Script {
    requests: Requests,
    intervals: Vec<Interval>,
    now: u64,
}

impl Script {
    fn new(options: Options) -> Script {
        let mut script = Script { requests: Requests::new(options), intervals: Vec::new(), now: 0 };
        script.define(Definition::Label(GET, Label { name: "get".into(), ..Label::default() }));
        for (tid, name, cpu) in [(SERVER, "server", Cpu(0)), (OTHER, "compactor", Cpu(1))] {
            script.after(0, tid, What::Start { pid: Pid(10), parent: None });
            script.after(0, tid, What::Name(name.into())).after(0, tid, What::SwitchIn { cpu });
        }
        script
    }

    /// With twenty requests of 100 us, and then request 99 just begun.
    fn begun() -> Script {
        let mut script = Script::new(Options { show: Some(99), ..Options::default() });
        (0..20).for_each(|id| script.request(id, 100));
        script.step(10, SERVER, 99, RequestStep::Begin);
        script
    }

    fn define(&mut self, definition: Definition) {
        self.requests.take(Item::Definition(definition));
    }

    fn after(&mut self, micros: u64, tid: Tid, what: What) -> &mut Script {
        self.now += micros;
        self.intervals.extend(self.requests.take(Item::Event(Event { time: Nanos::micros(self.now), tid, what })));
        self
    }

    fn step(&mut self, micros: u64, tid: Tid, id: u64, step: RequestStep) -> &mut Script {
        self.after(micros, tid, What::Mark(Mark::Request { label: GET, id, step }))
    }

    fn request(&mut self, id: u64, micros: u64) {
        self.step(10, SERVER, id, RequestStep::Begin).step(micros, SERVER, id, RequestStep::End);
    }

    fn off(&mut self, micros: u64, tid: Tid, cpu: u32, still_runnable: bool) -> &mut Script {
        self.after(micros, tid, What::SwitchOut { cpu: Cpu(cpu), still_runnable })
    }

    fn on(&mut self, micros: u64, tid: Tid, cpu: u32) -> &mut Script {
        self.after(micros, tid, What::SwitchIn { cpu: Cpu(cpu) })
    }

    fn finish(&mut self) -> Document {
        std::mem::take(&mut self.requests).finish(Damage::default())
    }

    /// Ends request 99, and checks its cause, its culprit and its parts.
    #[track_caller]
    fn expect(&mut self, micros: u64, cause: Option<Part>, culprit: Option<&str>, parts: &[(Part, u64)]) -> Document {
        let document = self.step(micros, SERVER, 99, RequestStep::End).finish();
        let row = document.requests.iter().find(|row| row.id == 99).unwrap();
        assert_eq!(row.parts.nonzero().map(|(part, time)| (part, time.0 / 1000)).collect::<Vec<_>>(), parts);
        assert_eq!((row.cause, document.shown[0].culprit.as_deref()), (cause, culprit));
        document
    }
}

fn wait(class: Class, object: u64, micros: u64) -> What {
    let length = Nanos::micros(micros);
    What::Wait(Wait { class, object, detail: 0, stack: StackId(0), length, weight: length, count: 1 })
}
