//! `record -e`: a slice ends with each of the recorder's rounds, and goes into the recording.

use std::ffi::{OsStr, OsString};
use std::process::Child;

use contend_trace::{Definition, Nanos, Pid, Tid, What};

use super::Options;
use super::bank::Bank;
use super::launcher::{Launcher, aside};
use crate::launch::{Invitation, launch};
use crate::pmu::{Catalog, Linux};
use crate::sink::Sink;
use crate::{Error, attach};

/// Rounds can come far more often than this, and a slice has its cost.
const SHORTEST_SLICE: Nanos = Nanos::millis(4);

/// Does nothing if no event was asked for.
#[derive(Default)]
pub struct Counters {
    bank: Option<Bank>,
    last_turn: Nanos,
}

impl Counters {
    /// Starts a program, and counts it. Keep the launcher until that has ended.
    pub fn launch(
        options: &Options,
        sink: &mut Sink,
        program: &OsStr,
        arguments: &[OsString],
        invitation: Option<Invitation>,
    ) -> Result<(Child, Counters, Option<Launcher>), Error> {
        let (program, arguments) = (program.to_owned(), arguments.to_vec());
        let start = move || launch(&program, &arguments, invitation.as_ref());
        if options.groups.is_empty() {
            return Ok((start()?, Counters::default(), None));
        }
        let options = options.clone();
        let (child, bank, launcher) = aside(move || {
            let bank = Bank::open(Linux, &Catalog::host(), &options, None)?;
            Ok((start()?, bank))
        })?;
        Ok((child, Counters::new(bank, sink), Some(launcher)))
    }

    pub fn attach(options: &Options, sink: &mut Sink, pid: Pid) -> Result<Counters, Error> {
        if options.groups.is_empty() {
            return Ok(Counters::default());
        }
        Ok(Counters::new(Bank::open(Linux, &Catalog::host(), options, Some(&attach::tids(pid)?))?, sink))
    }

    fn new(bank: Bank, sink: &mut Sink) -> Counters {
        for fact in bank.facts() {
            if let Some(reason) = &fact.unsupported {
                sink.missing(format!("The event {}: {reason}", fact.name));
            }
            sink.define(Definition::Counters(fact));
        }
        Counters { bank: Some(bank), last_turn: Nanos::ZERO }
    }

    pub fn turn(&mut self, now: Nanos, is_last: bool, sink: &mut Sink) {
        let Some(bank) = self.bank.as_mut().filter(|_| is_last || now >= self.last_turn + SHORTEST_SLICE) else {
            return;
        };
        self.last_turn = now;
        if let Some(slice) = bank.turn(now) {
            sink.event(now, Tid(0), What::Counters(Box::new(slice)));
        }
    }
}
