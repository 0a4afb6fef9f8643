//! A known schedule gives exact times at every level, and what was not seen stays unknown.

use contend_analysis::query::{Filter, Pattern, Selector, ThreadUse, Usage};
use contend_analysis::timeline::{Change, Timeline};
use contend_trace::{
    CallStep, Class, Cpu, Experiment, Item, Mark, Nanos, Scheduler, TaskKey, TaskStep, Tid, What, kernel,
};

use crate::ask::{between, events, micros, named, usage};
use crate::script::{MS, SECOND, Script, rounds};

fn thread(usage: &Usage, tid: u32) -> &ThreadUse {
    usage.threads.iter().find(|thread| thread.tid == tid).expect("the thread is listed")
}

/// The task `get` is preempted on thread 2, waits, and ends on thread 3 and another CPU, all inside `serve`.
fn migration() -> Vec<Item> {
    let mut script = Script::on_cpus(2);
    script.team(&[1000, 1000]);
    script.event(1, 3, What::Name("helper".into()));
    script.on_cpu(2, 0, 0..200, true);
    script.on_cpu(2, 0, 300..500, false);
    script.on_cpu(3, 1, 600..1000, false);
    script.create(50, 2, 7, "get");
    script.create(60, 2, 8, "put");
    script.run(2, 7, 100..400);
    script.enter(150, 2, "serve");
    script.run(2, 8, 410..440);
    script.step(450, 2, 7, TaskStep::Wake);
    script.step(700, 3, 7, TaskStep::Run(None));
    script.event(800, 3, What::Call(CallStep::Exit));
    script.step(900, 3, 7, TaskStep::End);
    script.items()
}

#[test]
fn a_task_runs_only_while_its_thread_is_on_a_cpu() {
    let usage = usage(&migration(), &Filter::default());
    let (get, spent) = (&usage.tasks[0], &usage.tasks[0].spent);
    let times = [spent.running_ns, spent.runnable_ns, spent.blocked_ns, Some(get.ready_ns), Some(get.suspended_ns)];
    assert_eq!(micros(times), [400, 100, 0, 250, 100]);
    assert_eq!((spent.slices, spent.migrations, get.runs), (Some(3), Some(1), 2));
    assert_eq!(
        (get.name.as_deref(), get.key, &get.threads[..], &get.cpus[..]),
        (Some("get"), 7, &[2, 3][..], &[0, 1][..])
    );
    let spent = &thread(&usage, 2).spent;
    assert_eq!(
        (micros([spent.running_ns, spent.runnable_ns, spent.blocked_ns]), spent.slices),
        ([400, 100, 500], Some(2))
    );
    assert_eq!(micros([usage.cpus[1].running_ns, usage.cpus[1].idle_ns]), [400, 600]);
}

#[test]
fn each_filter_leaves_its_own_part_of_the_time() {
    let all = Filter::default;
    let running = |filter: Filter| {
        let usage = usage(&migration(), &filter);
        let threads = usage.threads.iter().filter_map(|thread| thread.spent.running_ns).sum();
        micros([Some(threads), Some(usage.tasks.iter().filter_map(|task| task.spent.running_ns).sum())])
    };
    assert_eq!(running(all()), [800, 430]);
    assert_eq!(running(Filter { cpus: vec![1..=1], ..all() }), [400, 200]);
    assert_eq!(running(Filter { threads: named("help*"), ..all() }), [400, 200]);
    assert_eq!(running(Filter { threads: vec![Selector::Id(2)], ..all() }), [400, 230]);
    assert_eq!(running(Filter { processes: vec![Selector::Id(9)], ..all() }), [0, 0]);
    assert_eq!(running(Filter { tasks: named("put"), ..all() }), [30, 30]);
    assert_eq!(running(Filter { tasks: vec![Selector::Key(7)], ..all() }), [400, 400]);
    assert_eq!(running(Filter { functions: vec![Pattern::new("serve")], ..all() }), [250, 250]);
    assert_eq!(running(Filter { events: vec![Pattern::new("task-end")], ..all() }), [400, 400]);
    assert_eq!(running(between(350..650)), [200, 80]);
}

#[test]
fn events_are_chosen_by_where_they_happened() {
    let chosen = |filter: Filter| events(&migration(), &filter);
    let calls = Filter { events: vec![Pattern::new("call")], ..Filter::default() };
    assert_eq!(chosen(calls.clone()), ["150 enter serve", "800 exit serve"]);
    assert_eq!(chosen(Filter { cpus: vec![1..=3], ..calls }), ["800 exit serve"]);
    let put = Filter { tasks: vec![Selector::Id(2)], ..Filter::default() };
    assert_eq!(chosen(put), ["60 task-create put", "410 task-run put", "440 task-suspend put"]);
    let serve = Filter { functions: vec![Pattern::new("ser*")], ..between(0..350) };
    assert_eq!(chosen(serve), ["150 enter serve", "200 switch-out", "300 switch-in"]);
}

fn one_thread() -> Script {
    let mut script = Script::on_cpus(1);
    script.team(&[1000]);
    script
}

#[test]
fn a_hold_is_no_running_time_even_across_a_switch() {
    let mut script = one_thread();
    let experiment =
        Experiment { window: Nanos::micros(500), soloists: vec![None; 2], blocks: Vec::new(), covered: Vec::new() };
    script.event(10, 0, What::Experiment(Box::new(experiment)));
    script.on_cpu(2, 0, 0..300, false);
    script.on_cpu(2, 0, 400..1000, false);
    script.run(2, 1, 100..900);
    script.event(450, 2, What::Hold { length: Nanos::micros(250) });
    let usage = usage(&script.items(), &Filter::default());
    for (spent, running) in [(&usage.tasks[0].spent, 550), (&thread(&usage, 2).spent, 750)] {
        assert_eq!(micros([spent.running_ns, spent.blocked_ns, Some(spent.held_ns)]), [running, 0, 250]);
    }
}

#[test]
fn a_key_that_is_used_again_is_another_task_and_only_the_inner_task_is_charged() {
    let mut script = one_thread();
    script.on_cpu(2, 0, 0..1000, false);
    script.step(5, 2, 9, TaskStep::End);
    script.step(100, 2, 1, TaskStep::Run(None));
    script.step(200, 2, 1, TaskStep::End);
    script.run(2, 1, 300..700);
    for (time, step) in [(400, TaskStep::Run(None)), (450, TaskStep::Suspend)] {
        script.event(time, 2, What::Mark(Mark::Task { task: TaskKey { scheduler: Scheduler::Tokio, id: 1 }, step }));
    }
    let tasks = usage(&script.items(), &Filter::default()).tasks;
    let running: Vec<_> = tasks.iter().map(|task| (task.id, micros([task.spent.running_ns])[0])).collect();
    assert_eq!(running, [(1, 100), (2, 350), (3, 50)]);
}

#[test]
fn without_switch_records_no_time_is_known() {
    let mut script = Script::on_cpus(1);
    script.thread(2, 0..1000);
    script.run(2, 1, 100..900);
    let usage = usage(&script.items(), &Filter::default());
    assert_eq!([usage.cpus[0].idle_ns, thread(&usage, 2).spent.running_ns, usage.tasks[0].spent.running_ns], [None; 3]);
    assert_eq!((usage.tasks[0].spent.slices, usage.missing.len()), (None, 1));
}

#[test]
fn a_gap_is_filled_from_the_kernels_totals_or_else_like_the_rest() {
    for (counted, expected) in [(Some(820), 820), (None, 100)] {
        let mut script = Script::on_cpus(1);
        script.team(&[SECOND]);
        script.event(1, 3, What::Start { pid: contend_trace::Pid(1), parent: Some(Tid(1)) });
        for (_, round) in rounds(0..100 * MS, MS).chain(rounds(900 * MS..SECOND, MS)) {
            script.on_cpu(3, 0, round.start + 2..round.start + 102, false);
        }
        script.event(100 * MS, 0, What::Switches { on: false });
        script.event(900 * MS, 0, What::Switches { on: true });
        if let Some(running) = counted.map(Nanos::millis) {
            script.event(SECOND, 3, What::Usage(Box::new(contend_trace::Usage { running, ..Default::default() })));
        }
        let usage = usage(&script.items(), &Filter::default());
        let spent = &thread(&usage, 3).spent;
        assert_eq!(
            [spent.running_ns.unwrap(), spent.estimated_ns].map(|time| (time + 500_000) / 1_000_000),
            [expected, 800]
        );
        assert_eq!(usage.cpus[0].running_ns.unwrap() / 2_000_000, spent.running_ns.unwrap() / 2_000_000);
    }
}

#[test]
fn wakeups_lead_from_the_waker_to_the_moment_that_the_woken_goes_on() {
    let mut script = Script::on_cpus(2);
    script.team(&[1000, 1000]);
    script.on_cpu(2, 0, 0..1000, false);
    script.on_cpu(3, 1, 0..100, false);
    script.wake(2, 201, Class::Condition, 0x10, "pthread_cond_signal");
    script.wait(3, 90..260, Class::Condition, 0x10, "pthread_cond_wait");
    script.on_cpu(3, 1, 250..400, false);
    script.step(300, 2, 1, TaskStep::Wake);
    script.run(3, 1, 350..360);
    script.event(450, 0, What::Kernel(kernel::Event::Coverage { topic: kernel::Topic::WakeUps, on: true }));
    script.event(500, 3, What::Kernel(kernel::Event::Woken { by: kernel::Waker::Thread(Tid(2)), cpu: Cpu(0) }));
    script.on_cpu(3, 1, 600..1000, false);
    let (items, mut timeline, mut edges) = (script.items(), Timeline::default(), Vec::new());
    for mut item in items.clone() {
        timeline.take(&mut item);
        edges.extend(timeline.changes().iter().filter_map(|change| match change {
            Change::Wakeup(edge) => Some([edge.from, edge.to].map(|end| (end.tid.0, end.time.0 / 1000))),
            _ => None,
        }));
    }
    assert_eq!(edges, [[(2, 200), (3, 260)], [(2, 300), (3, 350)], [(2, 500), (3, 600)]]);
    assert_eq!(micros([thread(&usage(&items, &Filter::default()), 3).spent.runnable_ns]), [100]);
}
