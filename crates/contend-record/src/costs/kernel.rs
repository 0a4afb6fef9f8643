//! Measures what the kernel's observation costs, with a recording's own events, on a thread made for the purpose.

use std::io::{self, Read, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use contend_trace::sampling::Observation;

use super::fit::{self, Sweep};
use super::rig::{NEVER, Rig, on_own_thread, open_here};
use super::workloads::{self, Chase, Mixed};
use crate::perf::{Event, Kind, Refusal, Request, Ring};
use crate::sampling::setup;

pub const KERNEL_OBSERVATIONS: [Observation; 10] = [
    Observation::ClockSample,
    Observation::SoftwareSample,
    Observation::CounterSample,
    Observation::PreciseSample,
    Observation::BufferedSample,
    Observation::Switch,
    Observation::SwitchRecord,
    Observation::SwitchWhileSampling,
    Observation::WatchpointHit,
    Observation::KernelRecord,
];
const RING_PAGES: usize = 64;
const ROUND_TRIPS: u32 = 60;

/// Sweeps for about `length`. Fails with the reason.
pub fn measure(observation: Observation, length: Duration) -> Result<Sweep, String> {
    on_own_thread(|| {
        let fit = match observation {
            Observation::Switch => switches(length, None, &[Kind::Tracker, Kind::Faults]),
            Observation::SwitchRecord => switches(length, Some(Kind::Tracker), &[Kind::Switches]),
            Observation::SwitchWhileSampling => switches(length, Some(Kind::Tracker), &[Kind::Samples]),
            Observation::WatchpointHit => watchpoint(length),
            _ => samples(length, observation, &setup::example(observation)?),
        };
        fit.map_err(|error| Refusal(error).reason())?
            .ok_or_else(|| "the sweep gave too few events to fit a line.".into())
    })
}

fn samples(length: Duration, observation: Observation, request: &Request) -> io::Result<Option<Sweep>> {
    const FAULTS: usize = 120;
    let (mixed, mut chase) = (Mixed::new(), None);
    // As many samples as the ring holds, or as leave the work most of the time.
    let (most, mut work): (f64, Box<dyn FnMut()>) = match observation {
        Observation::SoftwareSample | Observation::KernelRecord => {
            (FAULTS as f64, Box::new(|| workloads::fault(FAULTS)))
        }
        Observation::ClockSample | Observation::CounterSample => (12.0, Box::new(|| mixed.run())),
        _ => (
            if observation == Observation::BufferedSample { 1000.0 } else { 24.0 },
            Box::new(|| chase.get_or_insert_with(|| Chase::new(8 << 20, 0)).run(1 << 16)),
        ),
    };
    work();
    let mut idle = Rig::new(request, NEVER, 1)?;
    idle.observe_freeing(1, &mut work);
    let events = idle.count()? as f64;
    Ok(fit::sweep(length, |level| {
        let period = if level > 0.0 { (events / (most * level)).ceil() as u64 } else { NEVER };
        Some(Rig::new(request, period, RING_PAGES).ok()?.observe(&mut work))
    }))
}

/// Opens events of a recording, switched on. One that has no ring would write nothing, and so cost less.
fn open_all(kinds: &[Kind]) -> io::Result<Vec<(Event, Ring)>> {
    let open = |kind: &Kind| {
        let event = open_here(&kind.attributes(), None)?;
        event.switch(true);
        Ring::map(&event, 8).map(|ring| (event, ring))
    };
    kinds.iter().map(open).collect()
}

/// Passes a byte to an unobserved thread on the same CPU and back: one switch out, and one in.
fn switches(length: Duration, always: Option<Kind>, varied: &[Kind]) -> io::Result<Option<Sweep>> {
    let ((mut far_in, mut out), (mut back, mut far_out)) = (io::pipe()?, io::pipe()?);
    let echo = std::thread::Builder::new()
        .spawn(move || while far_in.read_exact(&mut [0]).and_then(|()| far_out.write_all(&[0])).is_ok() {})?;
    let _always = open_all(always.as_slice())?;
    open_all(varied)?;
    let fit = fit::sweep_steps(length, (ROUND_TRIPS, 2.0), |trips, is_observed| {
        let _events = open_all(if is_observed { varied } else { &[] }).ok()?;
        let mut trip = || _ = out.write_all(&[0]).and_then(|()| back.read_exact(&mut [0]));
        trip();
        Some(fit::time(|| (0..trips).for_each(|_| trip())))
    });
    drop(out);
    _ = echo.join();
    Ok(fit)
}

fn watchpoint(length: Duration) -> io::Result<Option<Sweep>> {
    let words = [AtomicU64::new(0), AtomicU64::new(0)];
    let mut rig = Rig::new(&Kind::Watch(words[1].as_ptr() as u64).attributes().into(), 1, RING_PAGES)?;
    Ok(fit::sweep_steps(length, (32, 1.0), |writes, is_observed| {
        let word = std::hint::black_box(&words[usize::from(is_observed)]);
        Some(rig.observe(|| (0..writes).for_each(|_| _ = word.fetch_add(1, Relaxed))).nanoseconds)
    }))
}
