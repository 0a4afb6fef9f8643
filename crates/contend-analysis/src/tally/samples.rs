//! Keeps the samples, in order of time. A long run keeps only some of its moments, each whole, so that what threads
//! were doing at the same time can still be told.

use contend_trace::sampling::{DataSource, Event, Fact};
use contend_trace::{Access, Cpu, Nanos, Pid, Spin, StackId, Tid};
use rustc_hash::FxHashMap;

use super::schedule::Schedule;
use crate::catalog::Catalog;
use crate::sampling::Profiles;
use crate::statistics::{Sums, ratio};

const CAPACITY: usize = 100_000;
const MOST_ACCESSES: usize = 8;
const RECENT: usize = 4;
/// For a recording that does not give its processor's speed.
const CYCLES_PER_NANOSECOND: f64 = 3.0;

pub struct Sample {
    pub time: Nanos,
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Option<Cpu>,
    pub stack: StackId,
    pub weight: f64,
    pub has_company: bool,
    pub spin: Option<Spin>,
    pub is_roaming: bool,
    pub accesses: Vec<Access>,
}

/// One access, as the hardware reported it. The sample's weight is the latency of all the accesses that it stands for.
pub struct Precise {
    pub sample: Sample,
    pub source: DataSource,
    pub latency: Option<u64>,
}

#[derive(Default)]
pub struct Samples {
    pub count: u64,
    pub profiles: Profiles,
    pub precise: Vec<Precise>,
    /// One precise sample in 2 to this power is kept.
    precise_thinning: u32,
    precise_seen: u64,
    pub kept: Vec<Sample>,
    /// One moment in 2 to this power is kept.
    thinning: u32,
    recent: FxHashMap<Tid, [(Nanos, StackId); RECENT]>,
    pub touches: Vec<(Nanos, Tid, StackId, Access)>,
    pub faults: Sums<(Tid, StackId)>,
    /// The first of them.
    pub timed_faults: Vec<Fault>,
}

#[derive(Clone, Copy)]
pub struct Fault {
    pub time: Nanos,
    pub tid: Tid,
    pub stack: StackId,
    /// How many it stands for.
    pub count: u32,
    pub had_page: Option<bool>,
}

/// Whether the 16 ms around `time` are among those kept.
fn is_kept(time: Nanos, thinning: u32) -> bool {
    ((time.0 >> 24).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)).leading_zeros() >= thinning
}

impl Samples {
    pub fn add(&mut self, time: Nanos, tid: Tid, mut sample: contend_trace::Sample, schedule: &mut Schedule) {
        self.count += 1;
        let recent = self.recent.entry(tid).or_default();
        recent.rotate_right(1);
        recent[0] = (time, sample.stack);
        while self.kept.len() >= CAPACITY {
            self.thinning += 1;
            self.kept.retain(|sample| is_kept(sample.time, self.thinning));
            self.kept.iter_mut().for_each(|sample| sample.weight *= 2.0);
        }
        if is_kept(time, self.thinning) {
            sample.accesses.truncate(MOST_ACCESSES);
            sample.accesses.shrink_to_fit();
            let (has_company, thread) = (schedule.has_company(tid), schedule.thread(tid));
            let (pid, cpu, weight) =
                (thread.pid, thread.last_cpu, sample.period.as_f64() * f64::from(self.thinning).exp2());
            self.kept.push(Sample {
                time,
                pid,
                tid,
                cpu,
                stack: sample.stack,
                weight,
                has_company,
                spin: sample.spin,
                is_roaming: sample.is_roaming,
                accesses: sample.accesses,
            });
        }
    }

    pub fn add_chosen(&mut self, time: Nanos, tid: Tid, event: Event, catalog: &Catalog, schedule: &mut Schedule) {
        let Event::Sample(chosen) = event;
        self.profiles.add(&chosen);
        let (stack, latency) = (chosen.sample.stack, chosen.latency);
        let location = catalog.stack(stack).first().copied();
        if let (Some(source), Some(address), Some(location)) = (chosen.source, chosen.address, location)
            && self.makes_room_for_precise()
        {
            // The hardware does not say how wide the access was.
            let (atomic, stalled) = (source.is_locked(), source.is_slow());
            let accesses =
                vec![Access { location, address, size: 1, writes: source.is_store() || atomic, atomic, stalled }];
            let weight = chosen.count as f64 * latency.unwrap_or(0) as f64 * f64::from(self.precise_thinning).exp2();
            let (has_company, pid) = (schedule.has_company(tid), schedule.thread(tid).pid);
            let (cpu, spin, is_roaming) = (chosen.cpu, None, false);
            let sample = Sample { time, pid, tid, cpu, stack, weight, has_company, spin, is_roaming, accesses };
            self.precise.push(Precise { sample, source, latency });
        }
        match chosen.sample.period {
            Nanos::ZERO => self.count += 1,
            _ => self.add(time, tid, chosen.sample, schedule),
        }
    }

    /// Whether the next precise sample is among those kept.
    fn makes_room_for_precise(&mut self) -> bool {
        if self.precise.len() >= CAPACITY {
            self.precise_thinning += 1;
            self.precise = std::mem::take(&mut self.precise).into_iter().step_by(2).collect();
            self.precise.iter_mut().for_each(|precise| precise.sample.weight *= 2.0);
        }
        self.precise_seen += 1;
        self.precise_seen.trailing_zeros() >= self.precise_thinning
    }

    /// Turns the precise samples' cycles into time. Misses overlap, so a thread's are scaled down to fit its run.
    pub fn weigh_precise(&mut self, catalog: &Catalog, schedule: &Schedule) {
        let speed = catalog.sampling.iter().find_map(|fact| match fact {
            Fact::CyclesPerNanosecond(speed @ 0.1..100.0) => Some(*speed),
            _ => None,
        });
        let cycles: Sums<_> = self.precise.iter().map(|precise| (precise.sample.tid, precise.sample.weight)).collect();
        for Precise { sample, .. } in &mut self.precise {
            let time = schedule.threads.get(&sample.tid).map_or(0.0, |thread| match thread.times.running {
                ..=0.0 => thread.lifetime(),
                running => running,
            });
            sample.weight *= ratio(time, cycles.get(&sample.tid)).min(1.0 / speed.unwrap_or(CYCLES_PER_NANOSECOND));
        }
    }

    /// Fits each thread's weights to its running time. A thread that is short of samples by much was in the kernel:
    /// for its yields, if it has any.
    pub fn finish(&mut self, schedule: &Schedule) {
        let sampled: Sums<_> = self.kept.iter().map(|sample| (sample.tid, sample.weight)).collect();
        let yields = |sample: &Sample| sample.spin.is_some_and(|spin| spin.yields);
        let yielding: Sums<_> =
            self.kept.iter().filter(|sample| yields(sample)).map(|sample| (sample.tid, sample.weight)).collect();
        for sample in &mut self.kept {
            let running =
                schedule.threads.get(&sample.tid).map_or(0.0, |thread| thread.times.running - thread.held.as_f64());
            let factor = ratio(running, sampled.get(&sample.tid));
            sample.weight *= match factor {
                ..=0.0 => 1.0,
                1.0.. if yields(sample) => 1.0 + ratio(running - sampled.get(&sample.tid), yielding.get(&sample.tid)),
                ..1.25 if factor < 1.0 || yielding.get(&sample.tid) == 0.0 => factor,
                _ => 1.0,
            };
        }
    }

    pub fn fault(&mut self, fault: Fault) {
        const MOST_TIMED: usize = 1 << 17;
        self.faults.add((fault.tid, fault.stack), fault.count.into());
        if self.timed_faults.len() < MOST_TIMED {
            self.timed_faults.push(fault);
        }
    }

    pub fn touch(&mut self, time: Nanos, tid: Tid, stack: StackId, access: Access) {
        if self.touches.len() < CAPACITY {
            self.touches.push((time, tid, stack, access));
        }
    }

    /// Where a thread was seen running since `time`, of its latest few samples.
    pub fn stacks_since(&self, tid: Tid, time: Nanos) -> impl Iterator<Item = StackId> {
        self.recent.get(&tid).into_iter().flatten().filter(move |(seen, _)| *seen > time).map(|(_, stack)| *stack)
    }

    /// The other threads' samples within about a sampling period of this one.
    pub fn beside(&self, sample: &Sample) -> impl Iterator<Item = &Sample> + use<'_> {
        let (tid, bounds) = (sample.tid, [sample.time - Nanos::micros(500), sample.time + Nanos::micros(500)]);
        let [first, end] = bounds.map(|bound| self.kept.partition_point(|sample| sample.time < bound));
        self.kept[first..end.min(first + 64)].iter().filter(move |other| other.tid != tid)
    }
}
