//! Finds the requests in the super-trace, as markers or as calls, and follows each to its end.

use contend_trace::sampling::{self, Observation};
use contend_trace::{BlockId, CallStep, Event, LabelId, Mark, Nanos, RequestStep, Source, TaskStep, Tid, What, kernel};
use rustc_hash::FxHashMap;

use super::desk::{Desk, Slot};
use super::open::Place;
use super::part::Code;
use crate::catalog::Catalog;
use crate::query::Pattern;
use crate::site::Sites;
use crate::timeline::{Change, TaskId, Timeline};

/// With so many in progress, their ends must be going unmarked, and the older half is given up.
const MOST_OPEN: usize = 1 << 18;
const MOST_DEPTH: usize = 1 << 20;
/// Further names share the last kind.
const MOST_KINDS: usize = 1000;

/// One sample can cost a virtual machine this many times its mean more. Over many, that evens out.
const SAMPLE_DOUBT: u64 = 3;

/// What calls nest in: a task, or else a thread.
type Carrier = Result<TaskId, Tid>;

struct Frame {
    block: BlockId,
    start: Nanos,
    request: Option<Slot>,
}

/// What one event of each kind adds to the request that it falls in.
#[derive(Default)]
struct Costs {
    sample: Nanos,
    call: Nanos,
    marker: Nanos,
    hook: Nanos,
    kernel: Nanos,
}

#[derive(Default)]
pub struct Follower {
    pub of: Option<Pattern>,
    pub desk: Desk,
    /// By kind.
    pub names: Vec<String>,
    /// Requests of which only the beginning or only the end was seen.
    pub incomplete: u64,
    /// The kind, if calls of it are requests, and the count of its calls.
    pub blocks: FxHashMap<BlockId, (Option<u32>, u64)>,
    pub labels: FxHashMap<LabelId, Option<u32>>,
    marked: FxHashMap<(u32, u64), Slot>,
    frames: FxHashMap<Carrier, Vec<Frame>>,
    calls_begun: u64,
    costs: Costs,
}

fn kind_named(names: &mut Vec<String>, name: String) -> u32 {
    names.iter().position(|known| *known == name).unwrap_or_else(|| {
        match names.len() + 1 {
            ..MOST_KINDS => names.push(name),
            MOST_KINDS => names.push("(all others)".into()),
            _ => {}
        }
        names.len() - 1
    }) as u32
}

impl Follower {
    pub fn learn(&mut self, &sampling::Cost { observation, nanoseconds, .. }: &sampling::Cost) {
        *match observation {
            Observation::ClockSample => &mut self.costs.sample,
            Observation::CallEvent => &mut self.costs.call,
            Observation::Marker => &mut self.costs.marker,
            Observation::HookRecord => &mut self.costs.hook,
            Observation::KernelRecord => &mut self.costs.kernel,
            _ => return,
        } = Nanos(nanoseconds as u64);
    }

    /// The timeline has taken the event already.
    #[inline]
    pub fn event(&mut self, event: &Event, timeline: &Timeline, catalog: &Catalog) {
        let &Event { time, tid, ref what } = event;
        match *what {
            What::Mark(Mark::Request { label, id, step }) => self.request_step(label, id, step, tid, timeline, catalog),
            What::Call(step) => self.call_step(step, tid, timeline, catalog),
            What::Mark(Mark::Task { step, .. }) => self.task_changes(matches!(step, TaskStep::Run(_)), tid, timeline),
            What::Mark(Mark::Stop) | What::Lost { source: Source::Calls, .. } => self.lose_track(timeline),
            What::Mark(_) => self.charge(tid, self.costs.marker),
            What::End => {
                self.task_changes(false, tid, timeline);
                self.abandon_calls(Err(tid), timeline);
                while let Some(slot) = self.desk.find(tid, |_| true) {
                    self.desk.set_down(slot, tid, timeline);
                }
                self.desk.workers.remove(&tid);
            }
            What::Switches { on: true } | What::Lost { source: Source::Switches, .. } => {
                let busy = self.desk.workers.values_mut().filter(|worker| !worker.requests.is_empty());
                busy.for_each(|worker| worker.log.lose_track(time));
            }
            What::Observer { cpu, length } => self.desk.acquit_others(cpu, length, time),
            What::Hold { length } => {
                self.desk.last_hold = (time, length);
                self.desk.for_each_on(tid, |open| open.header.met_hold = true);
            }
            What::Wait(_) => self.charge(tid, self.costs.hook),
            What::Kernel(kernel::Event::SystemCall { .. } | kernel::Event::Fault { .. }) => {
                self.charge(tid, self.costs.kernel.times(2))
            }
            _ => what.running_sample().into_iter().for_each(|sample| {
                self.desk.for_each_on(tid, |open| {
                    open.header.overhead += self.costs.sample;
                    open.header.doubt = u32::try_from(self.costs.sample.times(SAMPLE_DOUBT).0).unwrap_or(u32::MAX);
                    open.samples =
                        (open.samples.0.saturating_add(1), open.samples.1.saturating_add(sample.spin.is_some().into()));
                    open.glimpse(Code::Sampled(sample.stack), sample.period);
                })
            }),
        }
        if matches!(what, What::Mark(_) | What::Call(_)) {
            return;
        }
        self.desk.witness.note(event, timeline);
        if let Some(worker) = self.desk.workers.get_mut(&tid).filter(|worker| !worker.requests.is_empty()) {
            self.desk.witness.testify(event, &mut worker.log, timeline, catalog);
            if timeline.cpu_of(tid).is_some() || !timeline.is_tracking() {
                self.desk.relieve(tid, timeline);
            }
        }
    }

    fn charge(&mut self, tid: Tid, cost: Nanos) {
        self.desk.for_each_on(tid, |open| open.header.overhead += cost);
    }

    fn request_step(
        &mut self,
        label: LabelId,
        id: u64,
        step: RequestStep,
        tid: Tid,
        timeline: &Timeline,
        catalog: &Catalog,
    ) {
        self.charge(tid, self.costs.marker);
        let known = self.labels.get(&label).copied();
        let Some(kind) = known.unwrap_or_else(|| self.meet_label(label, timeline, catalog)) else { return };
        let slot = match step {
            RequestStep::Begin => {
                self.make_room(timeline);
                let slot = self.desk.begin(kind, id, timeline.now());
                if let Some(unended) = self.marked.insert((kind, id), slot) {
                    self.give_up(unended, timeline);
                }
                slot
            }
            RequestStep::End => {
                return match self.marked.remove(&(kind, id)) {
                    Some(slot) => self.desk.end(slot, tid, timeline),
                    None => self.incomplete += 1,
                };
            }
            RequestStep::Pause | RequestStep::Resume => match self.marked.get(&(kind, id)) {
                Some(&slot) if step == RequestStep::Resume => slot,
                // The next thread may have taken it up before the last said that it had let go.
                Some(&slot) if self.desk.open[slot].place == Place::On(tid) => {
                    return self.desk.set_down(slot, tid, timeline);
                }
                _ => return,
            },
        };
        // Requests of different kinds nest. One of the same kind takes the other's place.
        let task = timeline.task_on(tid).map(|task| task.id);
        if let Some(rival) = self.desk.find(tid, |open| open.header.kind == kind && open.task == task) {
            self.desk.set_down(rival, tid, timeline);
        }
        self.desk.take_up(slot, tid, task, timeline);
        self.desk.open[slot].depth = self.frames.get(&task.ok_or(tid)).map_or(0, Vec::len);
    }

    /// Where a function and a request marker have one name, the marker says what a request is.
    #[cold]
    fn meet_label(&mut self, label: LabelId, timeline: &Timeline, catalog: &Catalog) -> Option<u32> {
        let name = catalog.labels.get(&label).map_or("request", |label| &label.name);
        let kind = self.of.as_ref().is_none_or(|of| of.matches(name)).then(|| kind_named(&mut self.names, name.into()));
        self.labels.insert(label, kind);
        self.blocks.values_mut().for_each(|(own, _)| _ = own.take_if(|own| Some(*own) == kind));
        for frame in self.frames.values_mut().flatten() {
            let call = frame.request.take_if(|slot| Some(self.desk.open[*slot].header.kind) == kind);
            call.into_iter().for_each(|slot| self.desk.discard(slot, Tid(0), timeline));
        }
        kind
    }

    fn call_step(&mut self, step: CallStep, tid: Tid, timeline: &Timeline, catalog: &Catalog) {
        let (task, now) = (timeline.task_on(tid).map(|task| task.id), timeline.now());
        self.charge(tid, self.costs.call);
        let frames = self.frames.entry(task.ok_or(tid)).or_default();
        let CallStep::Enter(block) = step else {
            let Some(frame) = frames.pop() else { return };
            let depth = frames.len();
            match frame.request {
                Some(slot) if step == CallStep::Exit => self.desk.end(slot, tid, timeline),
                Some(slot) => self.give_up(slot, timeline),
                None => {}
            }
            return self.desk.for_each_on(tid, |open| {
                if (open.task, open.depth, step) == (task, depth, CallStep::Exit) && frame.start >= open.header.start {
                    open.glimpse(Code::Called(frame.block), now - frame.start);
                }
            });
        };
        let (kind, calls) = self.blocks.entry(block).or_insert_with(|| {
            let name = self.of.as_ref().and_then(|of| Sites::new(catalog).block(block).filter(|name| of.matches(name)));
            let kind = name.map(|name| kind_named(&mut self.names, name));
            (kind.filter(|_| self.labels.values().all(|marked| *marked != kind)), 0)
        });
        *calls += 1;
        if frames.len() >= MOST_DEPTH {
            return self.lose_track(timeline);
        }
        // A recursive call is part of the outermost.
        let is_outermost =
            |kind: &u32| self.desk.find(tid, |open| open.header.kind == *kind && open.task == task).is_none();
        let request = kind.filter(is_outermost).map(|kind| {
            self.calls_begun += 1;
            let slot = self.desk.begin(kind, self.calls_begun, now);
            self.desk.take_up(slot, tid, task, timeline);
            self.desk.open[slot].depth = frames.len() + 1;
            slot
        });
        frames.push(Frame { block, start: now, request });
    }

    fn task_changes(&mut self, has_run: bool, tid: Tid, timeline: &Timeline) {
        let mut woken = Nanos::ZERO;
        for change in timeline.changes() {
            match change {
                Change::Run(run) => self.desk.park(run.task, run.tid, timeline),
                Change::Wakeup(wakeup) => woken = wakeup.from.time,
                Change::TaskEnded(task) => {
                    self.desk.end_task(task.id);
                    self.abandon_calls(Ok(task.id), timeline);
                }
                Change::Interval(_) => {}
            }
        }
        if let Some(task) = timeline.subject().filter(|_| has_run) {
            self.desk.unpark(task, tid, woken, timeline);
        }
    }

    fn give_up(&mut self, slot: Slot, timeline: &Timeline) {
        self.desk.discard(slot, Tid(0), timeline);
        self.incomplete += 1;
    }

    fn abandon_calls(&mut self, carrier: Carrier, timeline: &Timeline) {
        let frames = self.frames.remove(&carrier).into_iter().flatten();
        frames.filter_map(|frame| frame.request).for_each(|slot| self.give_up(slot, timeline));
    }

    fn make_room(&mut self, timeline: &Timeline) {
        if self.marked.len() >= MOST_OPEN {
            let mut marked: Vec<_> = self.marked.drain().collect();
            marked.sort_unstable_by_key(|(_, slot)| self.desk.open[*slot].header.start);
            self.marked.extend(marked.drain(MOST_OPEN / 2..));
            marked.into_iter().for_each(|(_, slot)| self.give_up(slot, timeline));
        }
    }

    /// Steps were missed, so no request in progress may be paired with a later end.
    pub fn lose_track(&mut self, timeline: &Timeline) {
        let calls = std::mem::take(&mut self.frames).into_values().flatten().filter_map(|frame| frame.request);
        calls.chain(std::mem::take(&mut self.marked).into_values()).for_each(|slot| self.give_up(slot, timeline));
    }
}
