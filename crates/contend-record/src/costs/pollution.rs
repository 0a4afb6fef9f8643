//! How samples pollute the cache, by rate and buffer size: measured, and as the cache emulator predicts it.
//!
//! With counters, the work fills the last level and its misses are counted. Without, it fills the second level, and
//! its misses follow from how much more a sample costs it than it costs work that needs no cache.

use std::io;
use std::time::Duration;

use contend_cache::machine::Level;
use contend_cache::{Access, Block, Emulator, Kind, Machine, Objects, Runner};
use contend_trace::sampling::Observation;
use perf_event_open_sys::bindings as sys;
use serde::Serialize;

use super::fit::{self, Fit, Trial};
use super::rig::{NEVER, Rig, on_own_thread, open_here};
use super::workloads::Chase;
use crate::emulation::host_machine;
use crate::perf::{self, Event, Refusal, Request};
use crate::sampling::setup;

/// Samples per second. Multi-record PEBS is cheap enough for far more.
const RATES: [f64; 3] = [2e3, 6e3, 18e3];
const BUFFERED_RATE_FACTOR: f64 = 20.0;
const BUFFERS: [usize; 3] = [32 << 10, 256 << 10, 4 << 20];
const SWEEP: Duration = Duration::from_millis(700);
/// Work between loads, so that the records have time to crowd lines out before those are used again.
const PAUSE: u32 = 24;
/// The buffer is freed after each stretch of this many steps.
const STRETCH: usize = 512;
const STRETCHES: u32 = 320;
const LINE: usize = 64;
const TINY: usize = 4 << 10;

#[derive(Serialize)]
pub struct Pollution {
    pub sampler: Observation,
    pub record_bytes: usize,
    /// Of the cache, from 1.
    pub level: usize,
    pub cache_bytes: u64,
    /// Otherwise the misses are worked out from timing.
    pub is_counted: bool,
    pub cells: Vec<Cell>,
}

#[derive(Serialize)]
pub struct Cell {
    /// Samples per second, as asked for.
    pub rate: f64,
    pub buffer_bytes: usize,
    pub cost_ns: f64,
    /// The work's extra misses for each sample, and their 95% interval.
    pub misses: f64,
    pub misses_low: f64,
    pub misses_high: f64,
    pub emulated_misses: f64,
    /// The extra traffic beyond the cache: those misses, and the records themselves.
    pub bytes_per_second: f64,
    pub emulated_bytes_per_second: f64,
}

/// Fails with the reason.
pub fn measure() -> Result<Pollution, String> {
    on_own_thread(|| {
        let counter =
            open_here(&perf::attributes(sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_CACHE_MISSES.into()), None).ok();
        let precise =
            [Observation::BufferedSample, Observation::PreciseSample].into_iter().filter(|_| counter.is_some());
        let found = precise.chain([Observation::ClockSample]).find_map(|kind| Some((kind, setup::example(kind).ok()?)));
        let (sampler, request) = found.ok_or("there is no sampler here.")?;
        let levels = host_machine().0.levels;
        let level = if counter.is_some() { levels.len().max(1) } else { 2 };
        let cache = *levels.get(level - 1).ok_or("the kernel does not list this machine's caches.")?;
        let work = Chase::new(cache.size as usize / 16 * 15, PAUSE);
        Bench { request, counter, cache, work, record_bytes: 0 }
            .run(sampler, level)
            .map_err(|error| Refusal(error).reason())?
            .ok_or("too few samples arrived.".into())
    })
}

struct Bench {
    request: Request,
    counter: Option<Event>,
    cache: Level,
    work: Chase,
    record_bytes: usize,
}

/// In nanoseconds.
fn step_time(work: &mut Chase) -> f64 {
    const STEPS: usize = 1 << 15;
    fit::median((0..41).map(|_| fit::time(|| work.run(STEPS)) / STEPS as f64)).unwrap_or_default()
}

/// The time for each sample; or with a counter, its count.
fn slope(rig: &mut Rig, work: &mut Chase, counter: Option<&Event>) -> Option<Fit> {
    let read = || counter.and_then(|counter| super::rig::count(counter).ok()).unwrap_or(0) as f64;
    let sweep = fit::sweep(SWEEP, |level| {
        let (observed, before) = ((level * f64::from(STRETCHES)) as u32, read());
        let sampled = rig.observe_freeing(observed, || work.run(STRETCH));
        let rest = fit::time(|| work.run(STRETCH * (STRETCHES - observed) as usize));
        Some(Trial { nanoseconds: counter.map_or(sampled.nanoseconds + rest, |_| read() - before), ..sampled })
    });
    sweep.map(|sweep| sweep.fit)
}

impl Bench {
    fn run(mut self, sampler: Observation, level: usize) -> io::Result<Option<Pollution>> {
        let mut tiny = Chase::new(TINY, PAUSE);
        let step = step_time(&mut self.work);
        // Of the loads over four times the cache, three in four miss it.
        let penalty = self.counter.is_none().then(|| {
            (step_time(&mut Chase::new(4 * self.cache.size as usize, PAUSE))
                - step_time(&mut Chase::new(self.cache.size as usize / 4, PAUSE)))
                / 0.75
        });
        let mut idle = Rig::new(&self.request, NEVER, 1)?;
        let seconds = idle.observe_freeing(STRETCHES, || self.work.run(STRETCH)).nanoseconds / 1e9;
        let events_per_second = idle.count()? as f64 / seconds;
        let factor = if sampler == Observation::BufferedSample { BUFFERED_RATE_FACTOR } else { 1.0 };
        let mut cells = Vec::new();
        for (rate, buffer_bytes) in RATES.into_iter().flat_map(|rate| BUFFERS.map(|buffer| (rate * factor, buffer))) {
            let pages = (buffer_bytes / rustix::param::page_size()).max(1);
            let mut rig = Rig::new(&self.request, (events_per_second / rate) as u64, pages)?;
            self.record_bytes = rig.record_bytes(|| self.work.run(STRETCH * STRETCHES as usize));
            if self.record_bytes > buffer_bytes {
                return Ok(None);
            }
            let cost = slope(&mut rig, &mut self.work, None);
            let other =
                slope(&mut rig, if self.counter.is_some() { &mut self.work } else { &mut tiny }, self.counter.as_ref());
            let (Some(cost), Some(other)) = (cost, other) else { return Ok(None) };
            let margin = |fit: Fit| fit.high_ns - fit.cost_ns;
            let (misses, margin) = penalty.map_or((other.cost_ns, margin(other)), |penalty| {
                ((cost.cost_ns - other.cost_ns) / penalty, margin(cost).hypot(margin(other)) / penalty.abs())
            });
            let [emulated_misses, record_misses] =
                emulate(&self.cache, &mut self.work, (1e9 / rate / step) as usize, self.record_bytes, buffer_bytes)
                    .unwrap_or([f64::NAN; 2]);
            let record_lines =
                if buffer_bytes as u64 > self.cache.size / 16 { (self.record_bytes / LINE) as f64 } else { 0.0 };
            cells.push(Cell {
                rate,
                buffer_bytes,
                cost_ns: cost.cost_ns,
                misses,
                misses_low: misses - margin,
                misses_high: misses + margin,
                emulated_misses,
                bytes_per_second: (misses.max(0.0) + record_lines) * LINE as f64 * rate,
                emulated_bytes_per_second: (emulated_misses + record_misses) * LINE as f64 * rate,
            });
        }
        let Bench { counter, cache, record_bytes, .. } = self;
        Ok(Some(Pollution {
            sampler,
            record_bytes,
            level,
            cache_bytes: cache.size,
            is_counted: counter.is_some(),
            cells,
        }))
    }
}

/// The misses of the work and of the records, for each sample. The work fits the cache, so alone it has none.
fn emulate(
    cache: &Level,
    work: &mut Chase,
    steps_per_sample: usize,
    record_bytes: usize,
    buffer_bytes: usize,
) -> Option<[f64; 2]> {
    const BUFFER: u64 = 1 << 40;
    const STEPS: usize = 1 << 21;
    const WARMING: u64 = 1;
    const WORK: u64 = 2;
    const RECORDS: u64 = 3;
    let machine = Machine::new("pollution", 1, vec![Level::new(0, cache.size, cache.ways, cache.line)]);
    let (mut emulator, objects) = (Emulator::new(&machine).ok()?, Objects::default());
    let runner = Runner { core: 0, thread: 0, space: 0, objects: &objects };
    emulator.add_thread(0);
    for site in [WARMING, WORK, RECORDS].map(|site| site as u32) {
        let access = Access { word: 1, offset: 0, size: 8, kind: Kind::Read, site };
        emulator.add_site(site, 0);
        emulator.define(site, &Block { words: 2, cycles: 1, may_spin: false, accesses: vec![access] });
    }
    let mut buffer = (0..buffer_bytes as u64).step_by(LINE).map(|offset| BUFFER + offset).cycle();
    emulator.scatter(runner, WARMING, (0..work.bytes() as u64).step_by(LINE));
    let samples = (STEPS / steps_per_sample.max(1)).max(1);
    for [work_site, record_site] in [[WARMING; 2], [WORK, RECORDS]] {
        for _ in 0..samples {
            emulator.scatter(runner, record_site, buffer.by_ref().take(record_bytes.div_ceil(LINE)));
            emulator.scatter(runner, work_site, (0..steps_per_sample).map(|_| (work.next_line() * LINE) as u64));
        }
    }
    let sites = emulator.finish(0).sites;
    let misses = |site| {
        sites.iter().filter(|(own, _)| u64::from(*own) == site).flat_map(|(_, counts)| counts.misses[0]).sum::<u64>()
    };
    Some([WORK, RECORDS].map(|site| misses(site) as f64 / samples as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_buffer_that_does_not_fit_beside_the_work_pollutes() {
        let (cache, mut work) = (Level::new(1, 256 << 10, 16, 64), Chase::new(240 << 10, 0));
        let mut misses = |steps, buffer| emulate(&cache, &mut work, steps, 8192, buffer).unwrap();
        assert_eq!(misses(2000, 16 << 10), [0.0, 0.0]);
        let ([often, records], [rarely, _]) = (misses(2000, 4 << 20), misses(100_000, 4 << 20));
        assert!(often > 50.0 && rarely < often / 10.0 && records == 128.0, "{often} {rarely} {records}");
    }
}
