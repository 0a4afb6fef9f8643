//! User-level schedulers: finds them in a program, and turns what the agent sees of them into tasks' steps.

mod fibers;
pub mod hooks;
mod naming;
mod tokio;

use std::cell::RefCell;
use std::rc::Rc;

use contend_abi::{Kind, MAX_TEXTS};
use contend_trace::{LabelId, Nanos, Scheduler, TaskKey, TaskStep, Tid};
use rustc_hash::FxHashMap;

use crate::agent::labels::Labels;
use crate::agent::steps::{Steps, Suspended};
use crate::names::Names;
use crate::program::{ImageId, Modules};
use crate::scene::Scene;
use crate::sink::Sink;

/// A cell of a ring, taken apart.
pub struct Step {
    pub kind: Kind,
    pub is_exit: bool,
    pub index: u32,
    pub values: [u64; 3],
    pub time: Nanos,
}

/// Whether a step needs all earlier ones of other threads to have been taken.
#[inline(always)]
pub fn depends_on_other_threads(kind: Kind) -> bool {
    matches!(kind, Kind::TaskRun | Kind::FiberMake | Kind::FiberSwitch | Kind::Poll | Kind::ToolRun)
}

/// A poll or an OpenMP body that has not returned.
struct Frame {
    /// None if it is no task of the user's, or the same one again.
    task: Option<TaskKey>,
    ends: bool,
    is_waiting: bool,
    /// A task of tokio's blocking pool, by its probe's index.
    blocking: Option<u32>,
}

/// What is known of one thread.
pub struct Runner {
    pub image: ImageId,
    tid: Tid,
    process: Rc<RefCell<Process>>,
    /// Polls, and libgomp's bodies.
    frames: [Vec<Frame>; 2],
    place: fibers::Place,
}

const POLLS: usize = 0;
const BODIES: usize = 1;

impl Runner {
    pub fn lose_track(&mut self) {
        self.frames = Default::default();
        self.place.lose_track();
    }
}

#[derive(Default)]
struct Process {
    suspended: Suspended,
    stacks: fibers::Stacks,
    /// Of fibers' functions and OpenMP's constructs, by address.
    labels: FxHashMap<(u64, naming::Code), LabelId>,
}

#[derive(Default)]
pub struct Schedulers {
    pub labels: Labels,
    pub hooks: hooks::Hooks,
    /// Whether any task has run.
    pub has_tasks: bool,
    processes: FxHashMap<ImageId, Rc<RefCell<Process>>>,
    namer: naming::Namer,
    bodies: u64,
}

impl Schedulers {
    pub fn runner(&mut self, image: ImageId, tid: Tid) -> Runner {
        let process = self.processes.entry(image).or_default().clone();
        Runner { image, tid, process, frames: Default::default(), place: fibers::Place::default() }
    }

    pub fn forget_ended(&mut self, scene: &Scene) {
        self.processes.retain(|id, _| scene.program.images.contains_key(id));
    }

    #[inline(always)]
    pub fn take(&mut self, step: Step, runner: &mut Runner, steps: &mut Steps, scene: &mut Scene) {
        let Step { kind, is_exit, index, values: [id, second, third], time } = step;
        let Process { suspended, stacks, labels } = &mut *runner.process.borrow_mut();
        let [marked, tokio, openmp] =
            [Scheduler::Marked, Scheduler::Tokio, Scheduler::OpenMp].map(|scheduler| TaskKey { scheduler, id });
        let mut label = |address: u64, code: naming::Code| {
            *labels
                .entry((address, code))
                .or_insert_with(|| self.namer.label(runner.image, address, code, &mut self.labels, scene))
        };
        self.has_tasks = true;
        match kind {
            Kind::Poll if is_exit => leave(&mut runner.frames[POLLS], time, steps, suspended),
            Kind::Poll => {
                let frames = &mut runner.frames[POLLS];
                let (label, is_host) = self.hooks.polls.label(index, second != 0, &mut self.labels, &mut scene.sink);
                // A worker is itself a blocking task, which shows when it polls another.
                if let Some(host @ Frame { blocking: Some(_), .. }) =
                    frames.iter_mut().rfind(|frame| frame.task.is_some()).filter(|host| host.task != Some(tokio))
                {
                    host.blocking.inspect(|&index| self.hooks.polls.note_host(index));
                    host.task.take().inspect(|&host| steps.end(time, host, suspended));
                }
                // Without optimisation, both of the probed functions are on the way.
                let task = (!is_host && frames.last().is_none_or(|outer| outer.task != Some(tokio))).then_some(tokio);
                frames.push(Frame {
                    task,
                    ends: second != 0,
                    is_waiting: false,
                    blocking: (second != 0).then_some(index),
                });
                task.inspect(|&task| steps.run(time, task, label, suspended));
            }
            Kind::PollWake => steps.note(time, tokio, TaskStep::Wake),
            Kind::PollComplete => match runner.frames[POLLS].iter_mut().find(|frame| frame.task == Some(tokio)) {
                Some(frame) => frame.ends = true,
                None => steps.end(time, tokio, suspended),
            },
            Kind::Unreadable => {
                runner.frames[POLLS].extend((index != 0).then_some(Frame {
                    task: None,
                    ends: false,
                    is_waiting: false,
                    blocking: None,
                }));
                self.hooks.polls.is_unreadable = true;
            }
            Kind::TaskCreate => {
                steps.note(time, marked, TaskStep::Create(LabelId((second % u64::from(MAX_TEXTS)) as u32)))
            }
            Kind::TaskWake => steps.note(time, marked, TaskStep::Wake),
            Kind::TaskRun => steps.run(time, marked, None, suspended),
            Kind::TaskSuspend => steps.suspend(time, marked, suspended),
            Kind::TaskEnd => steps.end(time, marked, suspended),
            Kind::FiberMake => {
                stacks.make(id..id.saturating_add(second), label(third, naming::Code::Fiber), time, steps, suspended)
            }
            Kind::FiberSwitch => stacks.switch(&mut runner.place, [second, id], time, steps, suspended),
            Kind::Body if is_exit => leave(&mut runner.frames[BODIES], time, steps, suspended),
            Kind::Body => {
                let is_task = second != 0;
                self.bodies += 1;
                let own_id = if is_task { self.bodies } else { contend_abi::implicit_task(id, runner.tid.0.into()) };
                let task = TaskKey { id: own_id, ..openmp };
                runner.frames[BODIES].push(Frame {
                    task: Some(task),
                    ends: is_task,
                    is_waiting: false,
                    blocking: None,
                });
                steps.run(time, task, Some(label(id, naming::Code::Body { is_task })), suspended);
            }
            Kind::BodyWait => {
                if let Some(Frame { task: Some(task), is_waiting, .. }) = runner.frames[BODIES].last_mut() {
                    *is_waiting = !is_exit;
                    if is_exit {
                        steps.run(time, *task, None, suspended)
                    } else {
                        steps.suspend(time, *task, suspended)
                    }
                }
            }
            Kind::ToolCreate | Kind::ToolWake => {
                steps.note(time, openmp, TaskStep::Create(label(second, naming::Code::Construct { is_task: true })));
                if kind == Kind::ToolWake {
                    steps.note(time, openmp, TaskStep::Wake);
                }
            }
            Kind::ToolRun => {
                let label = (second != 0).then(|| label(second, naming::Code::Construct { is_task: false }));
                steps.run(time, openmp, label, suspended);
            }
            Kind::ToolSuspend => steps.suspend(time, openmp, suspended),
            Kind::ToolEnd => steps.end(time, openmp, suspended),
            _ => {}
        }
    }

    /// Debug information is read only now, and gives better names.
    pub fn finish(&mut self, modules: &Modules, names: &mut Names, sink: &mut Sink) {
        self.namer.add_lines(modules, names, sink);
        self.hooks.finish(modules, names, sink);
    }
}

/// The innermost frame returns, and the task that it ran inside goes on.
#[inline(always)]
fn leave(frames: &mut Vec<Frame>, time: Nanos, steps: &mut Steps, suspended: &mut Suspended) {
    let Some(Frame { task: Some(task), ends, .. }) = frames.pop() else { return };
    if ends {
        steps.end(time, task, suspended)
    } else {
        steps.suspend(time, task, suspended)
    }
    if let Some(Frame { task: Some(outer), is_waiting: false, .. }) = frames.iter().rfind(|frame| frame.task.is_some())
    {
        steps.run(time, *outer, None, suspended);
    }
}
