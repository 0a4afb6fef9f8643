//! Puts sums and single requests into the user's own names.

use contend_trace::{Nanos, Tid};

use super::book::Story;
use super::contrast::{Contrast, chief};
use super::document::{self, Cause, Detail, Function, Inside, Kind, Row, Step};
use super::part::{Code, Culprit, Part, coarsen};
use super::rhythm;
use crate::catalog::Catalog;
use crate::site::Sites;
use crate::statistics::{Sums, ratio};
use crate::timeline::{Timeline, kernel_id};

const MOST_LISTED: usize = 10;
/// A timeline shows no step shorter than this part of its request.
const FINEST_STEP: u64 = 50;

pub struct Describer<'a> {
    pub catalog: &'a Catalog,
    pub sites: Sites<'a>,
    pub timeline: &'a Timeline,
    /// How long other processes were seen to run, by CPU and name.
    pub neighbours: &'a Sums<(u32, String)>,
}

impl Describer<'_> {
    fn thread(&self, tid: Tid) -> Option<String> {
        let name = self.timeline.thread(tid).filter(|_| tid.0 != 0)?.name.as_deref();
        Some(format!("{} ({})", name.unwrap_or("thread"), kernel_id(tid)))
    }

    fn culprit(&self, culprit: Culprit) -> Option<String> {
        match culprit {
            Culprit::Nobody => None,
            Culprit::Thread(tid) => self.thread(tid),
            Culprit::Kernel(name) => self.catalog.kernel_name(name).map(String::from),
            Culprit::Others(cpu) => {
                let here: Sums<_> = self.neighbours.iter().filter(|((own, _), _)| *own == cpu.0).collect();
                Some(
                    here.top()
                        .map_or("another process".into(), |(_, name)| format!("another process, probably {name}")),
                )
            }
            Culprit::Lock { pid, address, holder } => {
                let holder = self.thread(holder).map_or(String::new(), |holder| format!(", released by {holder}"));
                Some(self.sites.describe(pid, address) + &holder)
            }
            Culprit::File(id) => Some(self.catalog.files.get(&id)?.name.clone()),
            Culprit::Code(stack) => {
                Some(&self.sites.of(stack).place).filter(|place| place.function.is_some()).map(ToString::to_string)
            }
            Culprit::Faults => Some("page faults".into()),
            Culprit::Await => Some("an await".into()),
        }
    }

    /// Sums by the function's name, and by whether it was probed.
    fn by_function(&self, sums: impl Iterator<Item = (Code, f64)>) -> Sums<(String, bool)> {
        let name = |code| match code {
            Code::Sampled(stack) => Some((self.sites.of(stack).place.function.clone()?, false)),
            Code::Called(block) => Some((self.sites.block(block)?, true)),
        };
        sums.filter_map(|(code, amount)| Some((name(code)?, amount))).collect()
    }

    pub fn kind(&self, name: &str, contrast: &Contrast, limit: Option<Nanos>) -> Kind {
        let Contrast { latencies, typical, slow, .. } = contrast;
        let percentile = |rank| latencies.percentile(rank).map(|time| time.min(contrast.longest.0));
        let mut causes: Vec<_> = contrast.excess.nonzero().map(|(part, _)| self.cause(part, contrast)).collect();
        causes.sort_by(|a, b| b.share.total_cmp(&a.share));
        Kind {
            name: name.into(),
            count: latencies.count() + contrast.held,
            held: contrast.held,
            p50_ns: percentile(0.5),
            p90_ns: percentile(0.9),
            p99_ns: percentile(0.99),
            p999_ns: percentile(0.999),
            max_ns: (latencies.count() > 0).then_some(contrast.longest.0),
            slow: slow.count,
            slow_above_ns: limit.map(|limit| limit.0),
            typical_parts: typical.parts.per(typical.count),
            slow_parts: slow.parts.per(slow.count),
            causes,
            functions: self.functions(contrast),
        }
    }

    fn cause(&self, cause: Part, contrast: &Contrast) -> Cause {
        let excess = contrast.excess[cause].as_f64();
        let blames = contrast.blames.iter().filter(|((part, _), _)| *part == cause);
        let named: Vec<_> =
            blames.filter_map(|((_, culprit), time)| Some((culprit, self.culprit(culprit)?, time))).collect();
        let ranked = named.iter().map(|(_, name, time)| (name, *time)).collect::<Sums<_>>().ranked();
        // One culprit's rhythm is easier to see without the others of its cause.
        let is_first = |name: &String| ranked.first().is_some_and(|(first, _)| *first == name);
        let first: Sums<_> =
            named.iter().filter(|(_, name, _)| is_first(name)).map(|(culprit, ..)| (*culprit, 1.0)).collect();
        let period = |only_first: bool| {
            let hits = contrast
                .hits
                .iter()
                .filter(|((part, culprit), _)| *part == cause && (!only_first || first.get(culprit) > 0.0));
            rhythm::period(hits.map(|(_, end)| *end).collect())
        };
        let culprit = |(name, time): &(&String, f64)| document::Culprit {
            name: (*name).clone(),
            share: ratio(*time, excess).min(1.0),
        };
        Cause {
            cause,
            share: ratio(excess, contrast.excess.total().as_f64()),
            requests: contrast.causes[cause as usize],
            culprits: ranked.iter().take(MOST_LISTED).map(culprit).collect(),
            period_ns: period(true).or_else(|| period(false)).map(|period| period.0),
        }
    }

    fn functions(&self, Contrast { typical, slow, .. }: &Contrast) -> Vec<Function> {
        let [in_typical, in_slow] = [typical, slow].map(|group| {
            self.by_function(group.code_time.iter().map(|(code, time)| (code, ratio(time, group.count as f64))))
        });
        let counts = self.by_function(slow.code_count.iter());
        let sign = if slow.count > 0 { -1.0 } else { 1.0 };
        let excess: Sums<_> = in_slow.iter().chain(in_typical.iter().map(|(key, time)| (key, sign * time))).collect();
        let function = |(key, _): ((String, bool), f64)| Function {
            typical_ns: (typical.count > 0).then_some(in_typical.get(&key) as u64),
            slow_ns: (slow.count > 0).then_some(in_slow.get(&key) as u64),
            samples: (!key.1).then_some(counts.get(&key) as u64),
            function: key.0,
        };
        excess.ranked().into_iter().take(MOST_LISTED).map(function).collect()
    }

    pub fn detail(&self, story: &Story, name: &str, cause: Option<Part>) -> Detail {
        let mut request = story.request();
        request.header.cause = cause;
        let counts = self.by_function(request.glimpses.iter().map(|glimpse| (glimpse.code, glimpse.count.into())));
        let times = self.by_function(request.glimpses.iter().map(|glimpse| (glimpse.code, glimpse.time.as_f64())));
        let inside = |(key, time): ((String, bool), f64)| Inside {
            samples: (!key.1).then_some(counts.get(&key) as u64),
            calls: key.1.then_some(counts.get(&key) as u64),
            total_ns: key.1.then_some(time as u64),
            function: key.0,
        };
        let steps =
            coarsen(&story.pieces, Nanos(request.header.duration.0 / FINEST_STEP)).into_iter().map(|piece| Step {
                start_ns: piece.span.start.0,
                duration_ns: piece.length().0,
                part: piece.blame.0,
                mixed: piece.is_mixed,
                culprit: self.culprit(piece.blame.1),
                thread: self.thread(piece.tid),
            });
        Detail {
            row: Row::new(&request, name.into()),
            culprit: cause.and_then(|cause| self.culprit(chief(&request, cause).0.1)),
            functions: times.ranked().into_iter().take(MOST_LISTED).map(inside).collect(),
            timeline: steps.collect(),
        }
    }
}
