//! Each part of a request's time, and the overlaps between them.

use contend_analysis::requests::Part::*;
use contend_trace::kernel::{self, NameId};
use contend_trace::*;

use crate::{OTHER, SERVER, Script, wait};

fn named(name: &str) -> (Script, NameId) {
    let mut script = Script::begun();
    script.define(Definition::Kernel(kernel::Fact::Name(NameId(0), name.into())));
    (script, NameId(0))
}

#[test]
fn more_to_do_is_work() {
    Script::begun().expect(900, Some(Work), None, &[(Work, 900)]);
}

#[test]
fn the_cause_is_what_exceeds_the_typical_and_not_what_is_largest() {
    let mut script = Script::new(contend_analysis::requests::Options { show: Some(99), ..Default::default() });
    (0..20).for_each(|id| script.request(id, 10_000));
    script.step(10, SERVER, 99, RequestStep::Begin).off(10_000, SERVER, 0, false).on(6000, SERVER, 0);
    script.expect(0, Some(Sleep), None, &[(Work, 10_000), (Sleep, 6000)]);
}

#[test]
fn preemption_names_the_thread_that_had_the_cpu() {
    let mut script = Script::begun();
    script.off(0, OTHER, 1, false).off(50, SERVER, 0, true).on(0, OTHER, 0).off(3000, OTHER, 0, false).on(0, SERVER, 0);
    script.expect(50, Some(Preemption), Some("compactor (11)"), &[(Work, 100), (Preemption, 3000)]);
}

#[test]
fn with_privilege_preemption_names_an_outsider() {
    let (mut script, by) = named("backup");
    script.after(50, SERVER, What::Kernel(kernel::Event::Displaced { by })).off(0, SERVER, 0, true).on(3000, SERVER, 0);
    script.expect(50, Some(Preemption), Some("backup"), &[(Work, 100), (Preemption, 3000)]);
}

#[test]
fn the_recorders_slices_make_no_request_slow() {
    let slice = |micros| What::Observer { cpu: Cpu(0), length: Nanos::micros(micros) };
    let mut script = Script::begun();
    script.off(50, SERVER, 0, true).after(995, Tid(0), slice(990)).on(5, SERVER, 0);
    script.expect(50, None, None, &[(Work, 100), (Observer, 1000)]);
    // Here the thread goes on elsewhere, and the request ends, before the recorder's slice is known.
    let mut script = Script::begun();
    script.off(0, OTHER, 1, false).off(50, SERVER, 0, true).on(600, SERVER, 1).step(50, SERVER, 99, RequestStep::End);
    assert_eq!(script.after(300, Tid(0), slice(948)).finish().kinds[0].slow, 0);
}

#[test]
fn a_lock_wait_ends_where_the_wait_for_a_cpu_begins() {
    let mut script = Script::begun();
    let woken = What::Kernel(kernel::Event::Woken { by: kernel::Waker::Thread(OTHER), cpu: Cpu(1) });
    script.off(60, SERVER, 0, false).after(2000, SERVER, woken).on(300, SERVER, 0).after(
        10,
        SERVER,
        wait(Class::Mutex, 64, 2320),
    );
    let parts = [(Work, 100), (Lock, 2020), (Preemption, 300)];
    script.expect(50, Some(Lock), Some("0x40, released by compactor (11)"), &parts);
}

#[test]
fn a_transfer_is_disk_or_network_by_its_file() {
    for (kind, part) in [(FileKind::Disk { device: 1 }, Disk), (FileKind::Socket, Network)] {
        let mut script = Script::begun();
        script.define(Definition::File(FileId(1), File { name: "it".into(), kind }));
        script.off(100, SERVER, 0, false).on(900, SERVER, 0).after(50, SERVER, wait(Class::Write, 1, 1000));
        script.expect(50, Some(part), Some("it"), &[(Work, 100), (part, 1000)]);
    }
}

#[test]
fn a_system_call_explains_a_sleep_that_no_hook_saw() {
    for (call, part) in [("futex", Lock), ("wait4", Sleep)] {
        let (mut script, name) = named(call);
        let call_event = What::Kernel(kernel::Event::SystemCall { name, result: 0, length: Nanos::micros(1000) });
        script.off(50, SERVER, 0, false).on(1000, SERVER, 0).after(0, SERVER, call_event);
        script.expect(50, Some(part), Some(call), &[(Work, 100), (part, 1000)]);
    }
}

#[test]
fn an_interrupt_inside_a_fault_is_counted_once() {
    let (mut script, name) = named("eth0");
    let fault = kernel::Event::Fault {
        address: RuntimeAddr(0),
        is_major: false,
        is_agents: false,
        length: Nanos::micros(1000),
    };
    script.after(900, SERVER, What::Kernel(kernel::Event::Interrupt { name, length: Nanos::micros(700) }));
    script.after(150, SERVER, What::Kernel(fault));
    script.expect(50, Some(Interrupt), Some("eth0"), &[(Work, 100), (Paging, 300), (Interrupt, 700)]);
}

#[test]
fn faults_that_were_only_counted_get_their_usual_length() {
    let mut script = Script::begun();
    (0..20).for_each(|_| _ = script.after(40, SERVER, What::Kernel(kernel::Event::Faults { count: 31 })));
    script.expect(0, Some(Paging), Some("page faults"), &[(Work, 180), (Paging, 620)]);
}

#[test]
fn time_without_switch_records_is_unknown_and_not_work() {
    let mut script = Script::begun();
    script.after(50, Tid(0), What::Switches { on: false }).after(900, Tid(0), What::Switches { on: true });
    let document = script.step(50, SERVER, 99, RequestStep::End).finish();
    assert_eq!(document.worst[0].row.cause, Some(Unknown));
}

#[test]
fn a_sample_makes_no_request_slow() {
    use sampling::{Cost, Fact, Observation::ClockSample};
    let mut script = Script::begun();
    script.define(Definition::Sampling(Fact::Cost(Cost {
        observation: ClockSample,
        nanoseconds: 1e5,
        is_measured: true,
    })));
    let sample =
        Sample { stack: StackId(0), period: Nanos::millis(1), spin: None, is_roaming: false, accesses: Vec::new() };
    script.after(300, SERVER, What::Sample(Box::new(sample))).expect(150, None, None, &[(Work, 350), (Observer, 100)]);
}

#[test]
fn a_request_that_met_a_hold_stays_out_of_the_percentiles() {
    let mut script = Script::begun();
    script.after(350, SERVER, What::Hold { length: Nanos::micros(200) });
    let kind = &script.expect(0, None, None, &[(Work, 150), (Observer, 200)]).kinds[0];
    assert_eq!((kind.count, kind.held, kind.max_ns), (21, 1, Some(100_000)));
}
