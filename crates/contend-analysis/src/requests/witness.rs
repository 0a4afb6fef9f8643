//! Reads what hooks, looks and the kernel say of a thread, as strokes over its time.

use std::collections::VecDeque;
use std::ops::Range;

use contend_trace::kernel::{self, Topic};
use contend_trace::{Blockage, Class, Cpu, Event, FileId, FileKind, Nanos, Pid, StackId, Tid, Wait, What};
use rustc_hash::FxHashMap;

use super::layers::{Layer, Stroke};
use super::part::{Blame, Culprit, OBSERVER, Part, UNKNOWN};
use crate::catalog::Catalog;
use crate::timeline::{Change, State, Timeline};

/// Switching to and from the recorder takes a little longer than its records show.
pub const HANDOVER: Nanos = Nanos::micros(20);
const REMEMBERED_SLICES: usize = 256;
/// Until a fault has been timed.
const USUAL_FAULT: Nanos = Nanos::micros(1);
const FAULTS: Blame = (Part::Paging, Culprit::Faults);

/// What is known of one thread since its oldest request came to it.
#[derive(Default)]
pub struct Log {
    pub strokes: Vec<Stroke>,
    /// The CPU that it lost, while it waits for one; and who took it, if that was an outsider.
    lost_cpu: Option<Cpu>,
    displacer: Option<Culprit>,
    /// What it is blocked for, if anything has said.
    blockage: Option<Blame>,
    last_transfer: Nanos,
    last_fault_count: Nanos,
    last_waker: (Nanos, Tid),
}

impl Log {
    pub fn add(&mut self, span: Range<Nanos>, layer: Layer, blame: Blame) {
        self.strokes.push(Stroke { span, layer, blame });
    }

    /// Switches before `time` may have been missed.
    pub fn lose_track(&mut self, time: Nanos) {
        match self.strokes.last_mut().filter(|last| last.layer == Layer::Untracked) {
            Some(last) => last.span.end = time,
            None => self.add(Nanos::ZERO..time, Layer::Untracked, UNKNOWN),
        }
    }

    /// The thread has no request left.
    pub fn clear(&mut self) {
        self.strokes.clear();
        (self.lost_cpu, self.displacer, self.blockage) = (None, None, None);
    }
}

/// What is known of the machine.
#[derive(Default)]
pub struct Witness {
    slices: FxHashMap<Cpu, VecDeque<(Range<Nanos>, Blame)>>,
    /// Since when every fault has been timed, if that is so now.
    faults_timed_since: Option<Nanos>,
    /// A running mean.
    fault_length: Option<Nanos>,
    calls: FxHashMap<kernel::NameId, Option<Part>>,
}

impl Witness {
    /// For every event, whether or not its thread has a request.
    #[inline]
    pub fn note(&mut self, &Event { time, tid, ref what }: &Event, timeline: &Timeline) {
        let (cpu, span, blame) = match *what {
            What::Observer { cpu, length } => (cpu, time - length..time, OBSERVER),
            What::SwitchOut { .. } | What::End => {
                let ran = timeline.stints().iter().find(|stint| stint.state == State::Running);
                let cpu = match *what {
                    What::SwitchOut { cpu, .. } => Some(cpu),
                    _ => timeline.changes().iter().rev().find_map(|change| match change {
                        Change::Interval(last) => last.cpu,
                        _ => None,
                    }),
                };
                let Some((ran, cpu)) = ran.zip(cpu) else { return };
                (cpu, ran.span.clone(), (Part::Preemption, Culprit::Thread(tid)))
            }
            What::Kernel(kernel::Event::Coverage { topic: Topic::Faults, on }) => {
                return self.faults_timed_since = on.then_some(time);
            }
            What::Kernel(kernel::Event::Fault { is_major: false, is_agents: false, length, .. }) => {
                return self.fault_length =
                    Some(Nanos((self.fault_length.unwrap_or(length).times(63) + length).0 / 64));
            }
            _ => return,
        };
        let slices = self.slices.entry(cpu).or_default();
        slices.push_back((span, blame));
        if slices.len() > REMEMBERED_SLICES {
            slices.pop_front();
        }
    }

    /// For an event of a thread that has a request.
    pub fn testify(
        &mut self,
        &Event { time, tid, ref what }: &Event,
        log: &mut Log,
        timeline: &Timeline,
        catalog: &Catalog,
    ) {
        for change in timeline.changes() {
            if let Change::Wakeup(wakeup) = change {
                log.last_waker = (wakeup.from.time, wakeup.from.tid);
            }
        }
        let pid = || timeline.thread(tid).map(|thread| thread.pid).unwrap_or_default();
        match *what {
            What::SwitchOut { cpu, still_runnable } => log.lost_cpu = still_runnable.then_some(cpu),
            What::SwitchIn { .. } | What::Kernel(kernel::Event::Woken { .. }) => {
                for stint in timeline.stints() {
                    self.absence(stint.state, stint.span.clone(), log, timeline.cpu_of(tid), timeline);
                }
                if matches!(what, What::SwitchIn { .. }) {
                    (log.displacer, log.blockage) = (None, None);
                }
            }
            What::Look { stack, blockage } if timeline.cpu_of(tid).is_none() => {
                log.blockage = Some(looked_at(blockage, stack, pid(), catalog))
            }
            What::Wait(ref wait) => {
                let holder = if log.last_waker.0 + HANDOVER >= time - wait.length { log.last_waker.1 } else { Tid(0) };
                log.add(time - wait.length..time, Layer::Hook, hooked(wait, pid(), holder, catalog));
            }
            What::Hold { length } => log.add(time - length..time, Layer::Hold, OBSERVER),
            What::Kernel(event) => self.kernel_event(time, event, log, catalog),
            _ => {}
        }
    }

    /// `came_to` is the CPU on which the absence ended.
    pub fn absence(&self, state: State, span: Range<Nanos>, log: &mut Log, came_to: Option<Cpu>, timeline: &Timeline) {
        match state {
            State::Blocked => log.add(span, Layer::Blocked, log.blockage.unwrap_or((Part::Sleep, Culprit::Nobody))),
            State::Runnable => {
                let (mut unexplained, mut met_observer) = (span.end - span.start, false);
                let cpu = log.lost_cpu.or(came_to);
                let occupant = cpu.and_then(|cpu| timeline.core(cpu)?.occupant);
                let present = occupant.map(|(tid, since)| (since..span.end, (Part::Preemption, Culprit::Thread(tid))));
                let past = cpu.and_then(|cpu| self.slices.get(&cpu)).into_iter().flatten().rev().cloned();
                for (slice, blame) in present.into_iter().chain(past.take_while(|(slice, _)| slice.end > span.start)) {
                    let overlap = slice.start.max(span.start)..slice.end.min(span.end);
                    (unexplained, met_observer) =
                        (unexplained - (overlap.end - overlap.start), met_observer || blame == OBSERVER);
                    log.add(overlap, Layer::Rival, blame);
                }
                let rest = match log.displacer.or(log.lost_cpu.map(Culprit::Others)) {
                    _ if unexplained < HANDOVER && met_observer => OBSERVER,
                    Some(outsider) if unexplained >= HANDOVER || log.displacer.is_some() => {
                        (Part::Preemption, outsider)
                    }
                    _ => (Part::Preemption, Culprit::Nobody),
                };
                log.add(span, Layer::Runnable, rest);
            }
            _ => {}
        }
    }

    fn kernel_event(&mut self, time: Nanos, event: kernel::Event, log: &mut Log, catalog: &Catalog) {
        /// A thread that sleeps this soon after it handed a transfer over is waiting for the disk.
        const SOON: Nanos = Nanos::millis(20);
        match event {
            kernel::Event::Displaced { by } => log.displacer = Some(Culprit::Kernel(by)),
            kernel::Event::BlockIo { .. } => log.last_transfer = time,
            kernel::Event::Uninterruptible => {
                let awaits_disk = log.last_transfer > time - SOON;
                log.blockage = Some((if awaits_disk { Part::Disk } else { Part::Unknown }, Culprit::Nobody));
            }
            kernel::Event::Fault { length, is_agents, .. } => {
                log.add(time - length..time, Layer::Fault, if is_agents { OBSERVER } else { FAULTS })
            }
            kernel::Event::Faults { count } => {
                let previous = std::mem::replace(&mut log.last_fault_count, time);
                let start = previous.max(time - self.fault_length.unwrap_or(USUAL_FAULT).times(count.into()));
                log.add(start..self.faults_timed_since.unwrap_or(time), Layer::Estimate, FAULTS);
            }
            kernel::Event::Interrupt { name, length } => {
                log.add(time - length..time, Layer::Interrupt, (Part::Interrupt, Culprit::Kernel(name)))
            }
            kernel::Event::SystemCall { name, length, .. } => {
                match *self.calls.entry(name).or_insert_with(|| purpose(catalog.kernel_name(name)?)) {
                    Some(part) => log.add(time - length..time, Layer::SystemCall, (part, Culprit::Kernel(name))),
                    // Any other call is work while it runs, and gives its name to the sleeps inside it.
                    None => {
                        let inside = log
                            .strokes
                            .iter_mut()
                            .rev()
                            .take(REMEMBERED_SLICES)
                            .take_while(|stroke| stroke.span.end > time - length);
                        let sleeps =
                            inside.filter(|stroke| stroke.layer == Layer::Blocked && stroke.blame.1 == Culprit::Nobody);
                        sleeps.for_each(|sleep| sleep.blame.1 = Culprit::Kernel(name));
                    }
                }
            }
            kernel::Event::Coverage { .. } | kernel::Event::Woken { .. } => {}
        }
    }
}

fn purpose(system_call: &str) -> Option<Part> {
    Some(match system_call {
        "futex" | "futex_wait" | "futex_waitv" | "flock" | "semop" | "semtimedop" => Part::Lock,
        "fsync" | "fdatasync" | "msync" | "sync" | "syncfs" | "sync_file_range" | "io_getevents" => Part::Disk,
        "mmap" | "munmap" | "mremap" | "mprotect" | "madvise" | "mlock" | "brk" => Part::Paging,
        "nanosleep" | "clock_nanosleep" => Part::Sleep,
        "connect" | "accept" | "accept4" | "sendfile" | "sendto" | "sendmsg" | "sendmmsg" | "recvfrom" | "recvmsg"
        | "recvmmsg" => Part::Network,
        "poll" | "ppoll" | "select" | "pselect6" | "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => Part::Network,
        _ => return None,
    })
}

/// The agent names an Internet socket at once. So a descriptor that was closed before it was named is most likely a file.
fn transfer(file: Option<FileId>, catalog: &Catalog) -> Blame {
    match file.and_then(|id| Some((id, catalog.files.get(&id)?.kind))) {
        Some((id, FileKind::Disk { .. })) => (Part::Disk, Culprit::File(id)),
        Some((id, FileKind::Socket | FileKind::Other)) => (Part::Network, Culprit::File(id)),
        None => (Part::Disk, Culprit::Nobody),
    }
}

fn hooked(wait: &Wait, pid: Pid, holder: Tid, catalog: &Catalog) -> Blame {
    match wait.class {
        Class::Read | Class::Write | Class::Sync => match transfer(Some(FileId(wait.object as u32)), catalog) {
            (part, Culprit::Nobody) => (part, Culprit::Code(wait.stack)),
            named => named,
        },
        Class::Map => (Part::Paging, Culprit::Code(wait.stack)),
        Class::Join => (Part::Lock, Culprit::Thread(Tid(wait.object as u32))),
        _ => (Part::Lock, Culprit::Lock { pid, address: wait.object, holder }),
    }
}

fn looked_at(blockage: Blockage, stack: StackId, pid: Pid, catalog: &Catalog) -> Blame {
    match blockage {
        Blockage::Futex { word, .. } => (Part::Lock, Culprit::Lock { pid, address: word.0, holder: Tid(0) }),
        Blockage::Io { file } => transfer(file, catalog),
        Blockage::Map | Blockage::Fault => (Part::Paging, Culprit::Code(stack)),
        Blockage::Poll => (Part::Network, Culprit::Code(stack)),
        Blockage::Other => (Part::Sleep, Culprit::Code(stack)),
    }
}
