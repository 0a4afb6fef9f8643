//! Runs a program under the translator, replays its threads on emulated caches, and writes down the results.

mod code;
mod fields;
mod host;
mod replay;
mod results;
mod schedule;
mod spaces;
mod spin;
mod validation;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use contend_cache::{Emulator, Machine};
use contend_trace::{Definition, Nanos, Pid, Summary};

pub use host::host_machine;

use crate::output::Output;
use crate::signals::Signals;
use crate::sink::Sink;
use crate::subject::{Subject, sleep};
use crate::translation::{self, Features, Translation};
use crate::{Error, Outcome};
use replay::Replay;

/// How often the program is asked whether it has ended.
const ROLL_CALL: Duration = Duration::from_millis(2);

pub struct Options {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub output: PathBuf,
    /// At least one, all with the same number of cores. The first keeps the time, and so decides the threads' order.
    pub machines: Vec<Machine>,
    pub features: Features,
    /// Whether to run the program once more, by itself, under hardware counters.
    pub validates: bool,
}

/// `progress` is told the number of accesses so far, every few milliseconds.
pub fn emulate(options: &Options, progress: &mut dyn FnMut(u64)) -> Result<Outcome, Error> {
    let emulators = options.machines.iter().map(Emulator::new).collect::<Result<Vec<_>, _>>();
    let emulators = emulators.map_err(|error| Error::Setup(error.to_string()))?;
    let output_error = |cause| Error::Output { path: options.output.clone(), cause };
    let (output, file) = Output::create(&options.output).map_err(output_error)?;
    let mut sink = Sink::new(file).map_err(output_error)?;
    let cores = options.machines[0].cores;
    let mut translation = Translation::new(&translation::Options { cores, features: options.features, heap: true })?;
    let doorbell = translation.doorbell();
    let mut signals = Signals::catch(&doorbell, false);
    signals.post_witness();
    let (child, started) = (translation.launch(&options.program, &options.arguments)?, Instant::now());
    let mut subject = Subject { root: Pid(child.id()), child: Some(child), status: None };
    let committed = output.commit();
    sink.define(Definition::Program(options.program.to_string_lossy().into_owned()));
    sink.flush();

    // Whatever goes wrong in here, the program must run on, and its ending must be passed on.
    let replayed = catch_unwind(AssertUnwindSafe(|| {
        let mut replay = Replay::new(translation, emulators, &options.machines, sink);
        while !subject.has_ended(&mut signals)? {
            replay.run_until(Instant::now() + ROLL_CALL);
            progress(replay.accesses());
        }
        replay.finish()
    }));
    while !subject.has_ended(&mut signals)? {
        sleep(&doorbell, Nanos::millis(1000));
    }
    let wall = Nanos(started.elapsed().as_nanos() as u64);
    let written = match replayed {
        Ok(replayed) => {
            let (mut sink, totals) = results::write(replayed?, &options.machines, wall);
            if options.validates {
                validation::validate(options, &totals, &mut signals, &doorbell, &mut sink)?;
            }
            sink.define(Definition::Summary(Summary { wall, ..Summary::default() }));
            sink.finish()
        }
        Err(_) => Err(std::io::Error::other("Contend met a fault of its own")),
    };
    Ok(Outcome { status: subject.status, write_failure: committed.and(written).err() })
}
