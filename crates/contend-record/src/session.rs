//! Sets a recording up around a program, and sees the program to its end.

use std::io::{self, PipeReader};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU32;

use contend_trace::{Definition, Nanos, Pid, Writer};

use crate::agent::library::Library;
use crate::agent::segment::Segment;
use crate::counting::Counters;
use crate::host::clock::{self, Clock};
use crate::host::scheduling::{ManyDescriptors, Punctual};
use crate::launch::Invitation;
use crate::output::Output;
use crate::perf::{Kernel, Scope};
use crate::retention::FlightRecorder;
use crate::sampling::Plan;
use crate::signals::Signals;
use crate::sink::{Outlets, Sink};
use crate::tracepoints::{self, Tracepoints};
use crate::{Error, Options, Outcome, Target, attach, program};

use crate::recorder::Recorder;
use crate::subject::{Subject, sleep};

pub fn record(options: &Options) -> Result<Outcome, Error> {
    crate::host::processor::require_back_end()?;
    let output_error = |cause| Error::Output { path: options.output.clone(), cause };
    let mut plan = Plan::new(&options.sampling)?;
    let (output, outlets, heard) = open_outlets(options).map_err(output_error)?;
    let is_launch = matches!(options.target, Target::Command { .. });
    let agent = is_launch.then(|| Ok::<_, String>((Library::install()?, Segment::create(!options.probes.is_empty())?)));
    let (own_doorbell, ready) = (AtomicU32::new(0), agent.as_ref().and_then(|agent| agent.as_ref().ok()));
    let doorbell = ready.map_or(&own_doorbell, |(_, segment)| &segment.session().header().doorbell);
    let mut signals = Signals::catch(doorbell, options.retention.window.is_some());
    let mut sink = Sink::with(outlets, !options.probes.is_empty() || options.tracepoints == tracepoints::Options::All);
    if let Some(Err(line)) = &agent {
        sink.missing(line);
    }
    // A running process makes records as soon as its events are open.
    let attached_at = (!is_launch).then(|| Clock::start(false));
    let leaves_room = options.sampling.event.is_some();
    let kernel = match options.target {
        Target::Command { .. } => {
            signals.post_witness();
            ManyDescriptors::during(|| Kernel::open(Scope::Children, leaves_room))
        }
        Target::Process(pid) => Ok(ManyDescriptors::during(|| attach::open(Pid(pid), leaves_room))?),
    };
    plan.open(options, &kernel)?;
    let open_level = |kernel: &Kernel| Tracepoints::open(options.tracepoints, kernel.scope(), &mut sink);
    let level = ManyDescriptors::during(|| kernel.as_ref().map(open_level).unwrap_or_default());
    let clock = attached_at.unwrap_or_else(|| Clock::start(clock::cycle_counter_is_steady()));
    // The launcher is the program's parent thread, and so must live as long.
    let (child, root, counters, _launcher) = match &options.target {
        Target::Command { program, arguments } => {
            let invitation = ready.and_then(|(library, segment)| {
                let vdso = (!clock.uses_cycles()).then(program::vdso).flatten();
                let session = segment.open(options, &clock, vdso.as_ref())?;
                Some(Invitation { preload: library.preload.clone(), session })
            });
            let (child, counters, launcher) =
                Counters::launch(&options.counting, &mut sink, program, arguments, invitation)?;
            sink.define(Definition::Program(program.to_string_lossy().into_owned()));
            let root = Pid(child.id());
            (Some(child), root, counters, launcher)
        }
        &Target::Process(pid) => (None, Pid(pid), Counters::attach(&options.counting, &mut sink, Pid(pid))?, None),
    };
    let committed = output.map_or(Ok(()), Output::commit);
    // Started now, the thread is observed like the recorder's own, and so is not mistaken for another process.
    let listening = options.retention.listener.clone().zip(heard);
    let listening = listening.map(|(listen, pipe)| std::thread::Builder::new().spawn(move || listen(pipe))).transpose();
    let (_punctual, _descriptors) = (Punctual::new(), ManyDescriptors::new());
    let session = ready.map(|(_, segment)| segment.session());
    let mut program = Subject { child, root, status: None };
    let release = || ready.iter().for_each(|(_, segment)| segment.close());
    // Whatever goes wrong in here, the program must run on, and its ending must be passed on.
    let recorded = catch_unwind(AssertUnwindSafe(|| {
        let mut recorder = Recorder::new(options, root, sink, clock, kernel, session, plan);
        (recorder.tracepoints, recorder.counters) = (level, counters);
        recorder.run(
            &mut program,
            &mut signals,
            doorbell,
            options.duration.map(|duration| Nanos(duration.as_nanos() as u64)),
        )?;
        Ok(recorder.finish(program.status.is_some(), release))
    }));
    release();
    let written = recorded.unwrap_or_else(|_| Ok(Err(io::Error::other("Contend met a fault of its own"))))?;
    let listened = listening.map(|thread| thread.into_iter().for_each(|thread| _ = thread.join()));
    // Only the recording has a set length. The program goes on to its own end.
    while program.child.is_some() && !program.has_ended(&mut signals)? {
        sleep(doorbell, Nanos::millis(1000));
    }
    Ok(Outcome { status: program.status, write_failure: committed.and(written).and(listened).err() })
}

/// Also returns the file that still has to be given its name, and the listener's end of its pipe.
fn open_outlets(options: &Options) -> io::Result<(Option<Output>, Outlets, Option<PipeReader>)> {
    let (retention, mut outlets) = (&options.retention, Outlets::default());
    let (heard, told) = retention.listener.as_ref().map(|_| io::pipe()).transpose()?.unzip();
    outlets.listener = told.map(Writer::new).transpose()?;
    if heard.is_some() && retention.window.is_none() {
        return Ok((None, outlets, heard));
    }
    let (output, file) = Output::create(&options.output)?;
    match retention.window {
        Some(window) => outlets.recent = Some((FlightRecorder::new(window, &options.output), file)),
        None => outlets.whole = Some(Writer::new(file)?),
    }
    Ok((Some(output), outlets, heard))
}
