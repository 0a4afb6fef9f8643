//! Requests that move between threads and tasks, requests that are calls, and traces that make no sense.

use contend_analysis::query::Pattern;
use contend_analysis::requests::{Options, Part::*};
use contend_trace::RequestStep::*;
use contend_trace::*;

use crate::{GET, OTHER, SERVER, Script, wait};

fn task(id: u64, step: TaskStep) -> What {
    What::Mark(Mark::Task { task: TaskKey { id, ..TaskKey::default() }, step })
}

fn with_spans(names: &[&str], of: Option<&str>) -> Script {
    let mut script = Script::new(Options { of: of.map(Pattern::new), ..Options::default() });
    for (name, id) in names.iter().zip(1..) {
        script.define(Definition::Label(LabelId(id), Label { name: (*name).into(), ..Label::default() }));
        script.define(Definition::Span(BlockId(id), LabelId(id)));
    }
    script
}

#[test]
fn between_two_threads_a_request_queues() {
    let mut script = Script::begun();
    script.step(10, SERVER, 99, Pause).off(5, SERVER, 0, true).step(1995, OTHER, 99, Resume).on(10, SERVER, 0);
    let document = script.step(70, OTHER, 99, Pause).step(0, SERVER, 99, Resume).expect(
        10,
        Some(Queueing),
        None,
        &[(Work, 100), (Queueing, 2000)],
    );
    let threads: Vec<_> = document.shown[0].timeline.iter().map(|step| step.thread.as_deref()).collect();
    assert_eq!(threads, [Some("server (10)"), None, Some("compactor (11)"), Some("server (10)")]);
}

#[test]
fn a_thread_that_sleeps_until_another_takes_over_had_handed_it_on() {
    let mut script = Script::begun();
    script.off(10, SERVER, 0, false).step(2000, OTHER, 99, Resume).on(90, SERVER, 0);
    script.expect(0, Some(Queueing), None, &[(Work, 100), (Queueing, 2000)]);
}

#[test]
fn a_request_follows_its_task() {
    let mut script = Script::new(Options { show: Some(99), ..Options::default() });
    (0..20).for_each(|id| script.request(id, 100));
    script.after(0, OTHER, task(1, TaskStep::Run(None))).step(0, OTHER, 99, Begin).after(
        40,
        OTHER,
        task(1, TaskStep::Suspend),
    );
    // What its first thread does from here on is no concern of the request.
    script.after(500, SERVER, task(1, TaskStep::Wake)).after(100, OTHER, wait(Class::Mutex, 8, 500));
    script.after(2900, SERVER, task(1, TaskStep::Run(None)));
    script.expect(60, Some(Queueing), None, &[(Work, 100), (Queueing, 3000), (Sleep, 500)]);
}

#[test]
fn each_outermost_call_that_returns_is_a_request() {
    use CallStep::*;
    let (mut script, [handle, parse]) =
        (with_spans(&["app::handle", "parse"], Some("handle")), [1, 2].map(|id| Enter(BlockId(id))));
    for step in [Exit, handle, parse, handle, Exit, Exit, Exit, handle, Abandon, parse, handle, Exit, Exit] {
        script.after(10, SERVER, What::Call(step));
    }
    let document = script.finish();
    assert_eq!(
        document.requests.iter().map(|row| (row.id, row.duration_ns)).collect::<Vec<_>>(),
        [(1, 50_000), (3, 10_000)]
    );
    assert_eq!(
        (&*document.worst[0].functions[0].function, document.worst[0].functions[0].total_ns),
        ("parse", Some(30_000))
    );
    assert_eq!((document.recording.incomplete, &document.recording.candidates[..]), (1, &["parse".to_owned()][..]));
}

#[test]
fn a_marker_inside_a_function_of_its_name_is_one_request() {
    let mut script = with_spans(&["get"], Some("get"));
    for id in [7, 8] {
        script.after(1, SERVER, What::Call(CallStep::Enter(BlockId(1)))).request(id, 100);
        script.after(1, SERVER, What::Call(CallStep::Exit));
    }
    assert_eq!(script.finish().requests.iter().map(|row| row.id).collect::<Vec<_>>(), [7, 8]);
}

#[test]
fn no_request_spans_a_gap_and_none_is_made_of_half() {
    let mut script = Script::begun();
    script.requests.take(Item::Gap);
    let document = script.step(5000, SERVER, 99, End).step(1, SERVER, 100, Begin).finish();
    assert_eq!((document.kinds[0].count, document.kinds[0].slow), (20, 0));
    assert!(document.recording.incomplete >= 2);
}

#[test]
fn whatever_the_events_the_parts_and_the_timeline_add_up() {
    let mut requests = 0;
    for seed in 0..300 {
        let (mut script, mut random) =
            (with_spans(&["get", "inner"], (seed % 2 == 0).then_some("*")), fastrand::Rng::with_seed(seed));
        for _ in 0..400 {
            let (cpu, length, id) = (Cpu(random.u32(..2)), Nanos(random.u64(..) >> random.u32(..64)), random.u64(..3));
            let steps = [TaskStep::Run(None), TaskStep::Wake, TaskStep::Suspend, TaskStep::End];
            let what = match random.u8(..40) {
                0..12 => What::Mark(Mark::Request {
                    label: GET,
                    id,
                    step: random.choice([Begin, Pause, Resume, End]).unwrap(),
                }),
                12..20 => What::Call(
                    random.choice([CallStep::Enter(BlockId(id as u32)), CallStep::Exit, CallStep::Abandon]).unwrap(),
                ),
                20..25 => task(id, random.choice(steps).unwrap()),
                25..28 => What::SwitchIn { cpu },
                28..31 => What::SwitchOut { cpu, still_runnable: random.bool() },
                31 => wait(random.choice([Class::Mutex, Class::Sync]).unwrap(), id, random.u64(..500)),
                32 => What::Hold { length },
                33 => What::Observer { cpu, length },
                34 => What::Kernel(kernel::Event::Fault {
                    address: RuntimeAddr(0),
                    is_major: false,
                    is_agents: false,
                    length,
                }),
                35 => What::Kernel(kernel::Event::Faults { count: random.u32(..) }),
                36 => What::Switches { on: random.bool() },
                37 => What::Start { pid: Pid(10), parent: None },
                38 => What::End,
                _ => What::Kernel(kernel::Event::Woken { by: kernel::Waker::Thread(OTHER), cpu }),
            };
            script.after(random.u64(..50), random.choice([SERVER, OTHER]).unwrap(), what);
        }
        let document = script.finish();
        assert!(document.requests.iter().all(|row| row.parts.total().0 == row.duration_ns), "seed {seed}");
        assert!(document.requests.iter().is_sorted_by_key(|row| row.start_ns));
        for detail in &document.worst {
            assert_eq!(
                detail.timeline.iter().map(|step| step.duration_ns).sum::<u64>(),
                detail.row.duration_ns,
                "seed {seed}"
            );
        }
        requests += document.requests.iter().count();
    }
    assert!(requests > 1000, "{requests}");
}
