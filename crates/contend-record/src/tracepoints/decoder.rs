//! Turns one topic's records into events: pairs each start with its end, and keeps only what concerns the program.

use contend_trace::kernel::{Event, Fact, NameId, Operation, Waker};
use contend_trace::{Cpu, Definition, Nanos, Pid, RuntimeAddr, Tid, What};
use rustc_hash::FxHashMap;

use super::format::Field;
use super::hooks::Hook;
use crate::host::read_setting;
use crate::perf::record::Sample;
use crate::scene::Scene;
use crate::sink::Sink;

const MOST_NAMES: usize = 1 << 14;
const SECTOR_BYTES: u64 = 512;
/// The kernel's `TRACE_FLAG_HARDIRQ` and `TRACE_FLAG_SOFTIRQ`.
const IN_INTERRUPT: u64 = 0x08 | 0x10;
/// In `prev_state`. None of the sleeping bits is set for a thread that could have run on.
const SLEEPING: u64 = 0xff;
const UNINTERRUPTIBLE: u64 = 2;
const SOFT_INTERRUPTS: [&str; 10] = [
    "softirq HI",
    "softirq TIMER",
    "softirq NET_TX",
    "softirq NET_RX",
    "softirq BLOCK",
    "softirq IRQ_POLL",
    "softirq TASKLET",
    "softirq SCHED",
    "softirq HRTIMER",
    "softirq RCU",
];

#[derive(Default)]
pub struct Names(FxHashMap<Box<[u8]>, NameId>);

impl Names {
    fn id(&mut self, name: impl AsRef<[u8]>, sink: &mut Sink) -> NameId {
        if let Some(&id) = self.0.get(name.as_ref()) {
            return id;
        }
        let name = if self.0.len() < MOST_NAMES { name.as_ref() } else { b"(too many names)" };
        let id = NameId(self.0.len() as u32);
        *self.0.entry(name.into()).or_insert_with(|| {
            sink.define(Definition::Kernel(Fact::Name(id, String::from_utf8_lossy(name).into_owned())));
            id
        })
    }
}

/// One hit of a hook, in whichever thread had the CPU.
pub struct Hit<'a> {
    pub time: Nanos,
    pub cpu: Cpu,
    pub pid: Pid,
    pub tid: Tid,
    pub sample: Sample<'a>,
}

struct Member {
    tid: Tid,
    is_recorder: bool,
    /// A wake-up from one of the program's threads to another is reported to both.
    is_woken: bool,
}

#[derive(Default)]
pub struct Decoder {
    /// When each thread began a fault, a call or an interrupt, with its address or name. The flag marks a soft interrupt.
    begun: FxHashMap<(Tid, bool), (Nanos, u64)>,
    /// Tracepoints name threads by their ids in the first PID namespace, which may not be ours.
    members: FxHashMap<u64, Member>,
    is_nested: Option<bool>,
    outsiders: FxHashMap<Tid, NameId>,
}

impl Decoder {
    /// After records were missed, no start may be paired with a later end.
    pub fn lose_track(&mut self) {
        self.begun.clear();
        self.members.values_mut().for_each(|member| member.is_woken = false);
    }

    /// Forgets the threads that have ended.
    pub fn tidy(&mut self, scene: &Scene) {
        let (live, most) = (&scene.threads.live, scene.threads.live.len() * 2 + 64);
        if self.begun.len() + self.members.len() + self.outsiders.len() > most {
            self.begun.retain(|(tid, _), _| live.contains_key(tid));
            self.members.retain(|_, member| member.is_recorder || live.contains_key(&member.tid));
            self.outsiders.clear();
        }
    }

    fn member(&mut self, id: u64, scene: &Scene) -> Option<&mut Member> {
        let tid = Tid(id as u32);
        if self.is_nested == Some(false) && scene.threads.live.contains_key(&tid) {
            self.members.entry(id).or_insert(Member { tid, is_recorder: false, is_woken: false });
        }
        self.members.get_mut(&id)
    }

    pub fn take(&mut self, hook: Hook, hit: &Hit<'_>, own: Pid, names: &mut Names, scene: &mut Scene) -> Option<()> {
        let (&Hit { time, tid, pid, .. }, raw) = (hit, hit.sample.raw);
        let is_programs = pid != own && scene.program.id_at(pid, time).is_some();
        let mut begin = |is_soft, what| self.begun.insert((tid, is_soft), (time, what)).map(drop);
        let mut name = |text: &[u8]| u64::from(names.id(text, &mut scene.sink).0);
        let event = match hook {
            Hook::Waking { woken } => return self.wake(woken.number(raw)?, hit, is_programs, names, scene),
            Hook::Switch { state, next, next_name } => {
                let (id, is_recorder) = (Field::CURRENT.number(raw)?, !is_programs);
                self.is_nested = Some(id != u64::from(tid.0));
                self.members.insert(id, Member { tid, is_recorder, is_woken: false });
                match state.number(raw).filter(|_| is_programs)? & SLEEPING {
                    UNINTERRUPTIBLE => Event::Uninterruptible,
                    0 if self.member(next.number(raw)?, scene).is_none() => {
                        // Zero is the idle loop, which follows a thread that was moved or throttled.
                        next.number(raw).filter(|next| *next != 0)?;
                        Event::Displaced { by: names.id(next_name.text(raw)?, &mut scene.sink) }
                    }
                    _ => return None,
                }
            }
            _ if !is_programs => return None,
            Hook::FaultStart => return begin(false, hit.sample.address?),
            Hook::HandlerStart { name: field } => return begin(false, name(field.text(raw)?)),
            Hook::VectorStart(text) => return begin(false, name(text.as_bytes())),
            Hook::SoftStart { vector } => {
                return begin(true, name(SOFT_INTERRUPTS.get(vector.number(raw)? as usize)?.as_bytes()));
            }
            Hook::CallStart { number } => {
                let number = number.number(raw)?;
                // A 32-bit program has other numbers.
                let program = scene.program.images.get(&scene.program.id_at(pid, time)?)?.program.as_ref();
                let is_native =
                    program.and_then(|program| program.binary.as_ref()).is_none_or(|binary| binary.is_native_machine());
                return match syscalls::Sysno::new(number as usize).filter(|_| is_native) {
                    Some(call) => begin(false, name(call.name().as_bytes())),
                    None => begin(false, name(format!("system call {number}").as_bytes())),
                };
            }
            Hook::FaultEnd { is_major } => {
                let (start, address) = self.begun.remove(&(tid, false))?;
                let (image, ip) = (scene.program.images.get(&scene.program.id_at(pid, time)?)?, hit.sample.ip?);
                let is_agents = image.patches.is_ours(ip) || image.mapping(ip).is_some_and(|code| code.module.is_agent);
                Event::Fault { address: RuntimeAddr(address), is_major, is_agents, length: time - start }
            }
            Hook::HardEnd | Hook::SoftEnd => {
                let (start, name) = self.begun.remove(&(tid, matches!(hook, Hook::SoftEnd)))?;
                Event::Interrupt { name: NameId(name as u32), length: time - start }
            }
            Hook::CallEnd { result } => {
                let (start, name) = self.begun.remove(&(tid, false))?;
                Event::SystemCall {
                    name: NameId(name as u32),
                    result: result.number(raw)? as i64,
                    length: time - start,
                }
            }
            Hook::Transfer { device, sector, sectors, letters } => {
                const MINOR_BITS: u32 = 20;
                let (device, bytes) = (device.number(raw)? as u32, sectors.number(raw)? * SECTOR_BYTES);
                let (device, operation) =
                    ((device >> MINOR_BITS, device % (1 << MINOR_BITS)), operation(letters.text(raw)?, bytes));
                Event::BlockIo { device, operation, sector: sector.number(raw)?, bytes }
            }
        };
        scene.sink.event(time, tid, What::Kernel(event));
        Some(())
    }

    fn wake(
        &mut self,
        woken: u64,
        hit: &Hit<'_>,
        is_programs: bool,
        names: &mut Names,
        scene: &mut Scene,
    ) -> Option<()> {
        let woken = self.member(woken, scene).filter(|member| !member.is_recorder && !member.is_woken)?;
        woken.is_woken = true;
        let woken = woken.tid;
        let by = match Field::CONTEXT.number(hit.sample.raw)? & IN_INTERRUPT {
            0 if is_programs => Waker::Thread(hit.tid),
            0 => Waker::Outsider(*self.outsiders.entry(hit.tid).or_insert_with(|| {
                let name = read_setting(format!("/proc/{}/comm", hit.tid.0));
                names.id(name.as_deref().unwrap_or("another process"), &mut scene.sink)
            })),
            _ => Waker::Interrupt,
        };
        scene.sink.event(hit.time, woken, What::Kernel(Event::Woken { by, cpu: hit.cpu }));
        Some(())
    }
}

/// From blktrace's letters, in which a leading F asks for a flush before the transfer.
fn operation(letters: &[u8], bytes: u64) -> Operation {
    match letters {
        [b'F', ..] if bytes == 0 => Operation::Flush,
        [b'R', ..] => Operation::Read,
        [b'W', ..] | [b'F', b'W', ..] => Operation::Write,
        _ => Operation::Other,
    }
}
