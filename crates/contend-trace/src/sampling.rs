//! Samples of a chosen event, and what observing costs.

use serde::{Deserialize, Serialize};

use crate::{Cpu, Nanos, RuntimeAddr, Sample, What};

/// A sampler's place among those of its recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SamplerId(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Sample(Chosen),
}

/// A sample of an event that the user named, to Contend or to `perf record`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chosen {
    pub sampler: SamplerId,
    /// Its period is zero unless the event measures running time.
    pub sample: Sample,
    pub ip: Option<RuntimeAddr>,
    pub cpu: Option<Cpu>,
    /// How many of the event it stands for.
    pub count: u64,
    /// The data that was accessed or faulted on.
    pub address: Option<RuntimeAddr>,
    /// In cycles.
    pub latency: Option<u64>,
    pub source: Option<DataSource>,
    /// The general registers in the order of their encodings, if they were asked for.
    pub registers: Vec<u64>,
}

impl What {
    /// The sample, if this is one that stands for running time, whichever sampler took it.
    pub fn running_sample(&self) -> Option<&Sample> {
        match self {
            What::Sample(sample) => Some(sample),
            What::Sampling(event) => {
                let Event::Sample(Chosen { sample, .. }) = &**event;
                Some(sample).filter(|sample| sample.period > Nanos::ZERO)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    Sampler(SamplerId, Sampler),
    /// So far. A later one replaces it.
    Shortfall(SamplerId, Shortfall),
    /// Written before any event, so that durations can be corrected as they stream by.
    Cost(Cost),
    /// One part of the predicted overhead: the time that it added to the run.
    Spent {
        observation: Observation,
        events: Option<u64>,
        delay: Nanos,
    },
    /// What the clock of an imported file read at the recording's time zero.
    Origin(u64),
    /// For turning latencies into time.
    CyclesPerNanosecond(f64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampler {
    /// As perf would write it.
    pub event: String,
    /// Which of the costs its samples have.
    pub mechanism: Observation,
    /// None where the kernel varies it to keep up a rate.
    pub period: Option<u64>,
}

/// The samples that a recording does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    /// For want of room in a buffer, or dropped by the hardware.
    pub lost: u64,
    /// How often the kernel stopped the event for firing too fast, and for how long in all.
    pub throttles: u64,
    pub throttled: Nanos,
    /// Due by the event's own count, and neither delivered nor reported as lost.
    pub undelivered: Option<u64>,
    /// How long the event was off, to keep within the budget.
    pub paused: Nanos,
}

/// A kind of observation with a cost of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Observation {
    ClockSample,
    /// Of an event that the kernel counts itself, such as page faults.
    SoftwareSample,
    CounterSample,
    /// PEBS or IBS, with an interrupt for each record.
    PreciseSample,
    /// PEBS, with many records to an interrupt.
    BufferedSample,
    /// What any perf event adds to a context switch of its thread.
    Switch,
    SwitchRecord,
    /// The sampling timer is stopped and started at every switch.
    SwitchWhileSampling,
    WatchpointHit,
    /// Of a tracepoint, or of a fault's start or end.
    KernelRecord,
    /// A lock and unlock that meet nobody.
    LockHook,
    /// A hooked call that is timed.
    HookRecord,
    /// The entry or the exit of a probed call.
    CallEvent,
    Marker,
    /// Loading the agent into a program that has just been started.
    ProgramStart,
    /// The recorder's own work, where the program wanted every CPU.
    Recorder,
    /// Live probes and solo windows.
    Experiment,
    /// Hooks that record nothing, as far as a chosen clock's samples fell in them.
    Hooks,
}

/// What one event of a kind costs the thread that it happens to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub observation: Observation,
    pub nanoseconds: f64,
    /// On this machine. Otherwise it is a typical figure.
    pub is_measured: bool,
}

/// The kernel's `perf_mem_data_src`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataSource(pub u64);

/// Where an access found its data, nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    L1,
    /// The line was already on its way.
    FillBuffer,
    L2,
    L3,
    /// Another core had the line, and had written to it.
    OtherCore,
    Memory,
    RemoteCache,
    RemoteMemory,
    /// A device, uncached memory, or a store's miss, whose source the hardware does not tell.
    Other,
}

impl DataSource {
    fn bits(self, shift: u32, width: u32) -> u64 {
        self.0 >> shift & ((1 << width) - 1)
    }

    pub fn is_load(self) -> bool {
        self.bits(1, 1) == 1
    }

    pub fn is_store(self) -> bool {
        self.bits(2, 1) == 1
    }

    pub fn is_locked(self) -> bool {
        self.bits(25, 1) == 1
    }

    /// The line came from a cache that had modified it: the mark of sharing.
    pub fn was_modified_elsewhere(self) -> bool {
        let (snoop_hit_modified, from_peer) = (self.bits(23, 1), self.bits(39, 1));
        snoop_hit_modified | from_peer == 1
    }

    /// The data was in none of the core's own caches.
    pub fn is_slow(self) -> bool {
        self.level().is_some_and(|level| level > Level::L2)
    }

    /// Newer kernels give the level as a number, older ones as flags, and some as both.
    pub fn level(self) -> Option<Level> {
        // From bit 8 on: L1, fill buffer, L2, L3, local memory, remote memory twice, remote cache twice, I/O, uncached.
        use Level::*;
        const FLAGS: [Level; 11] =
            [L1, FillBuffer, L2, L3, Memory, RemoteMemory, RemoteMemory, RemoteCache, RemoteCache, Other, Other];
        let (is_miss, is_remote) = (self.bits(6, 2) == 0b10, self.bits(37, 1) == 1);
        let level = match self.bits(33, 4) {
            1 | 7 => L1,
            2 => L2,
            3 | 4 | 6 | 11 => L3,
            5 | 12 => FillBuffer,
            9 | 13 | 14 => Memory,
            8 | 10 => Other,
            _ => *FLAGS.get(self.bits(8, 11).trailing_zeros() as usize)?,
        };
        Some(match level {
            L3 | Memory if is_remote => [RemoteCache, RemoteMemory][usize::from(level == Memory)],
            L2 | L3 if self.was_modified_elsewhere() => OtherCore,
            L3 if is_miss => Memory,
            L1 | L2 if is_miss => Other,
            level => level,
        })
    }
}
