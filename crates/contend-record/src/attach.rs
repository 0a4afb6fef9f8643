//! `-p PID`: observes a running process at the kernel's level. Nothing in the process is changed.

use contend_trace::{Definition, Nanos, Pid, Tid, What};
use procfs::process::{Process, Stat};

use crate::Error;
use crate::perf::{Kernel, Scope};
use crate::scene::Scene;
use crate::threads::State;

fn threads(pid: Pid) -> Vec<Stat> {
    let tasks = Process::new(pid.0 as i32).and_then(|process| process.tasks()).into_iter().flatten().flatten();
    tasks.filter_map(|task| task.stat().ok()).collect()
}

pub fn tids(pid: Pid) -> Result<Vec<Tid>, Error> {
    let refuse = |reason: String| Error::Attach { pid: pid.0, reason };
    match Process::new(pid.0 as i32).and_then(|process| process.status()) {
        Ok(status) if status.tgid as u32 != pid.0 => {
            return Err(refuse(format!("it is a thread of process {}", status.tgid)));
        }
        Ok(_) if !has_ended(pid) => {}
        _ => return Err(refuse("no such process".into())),
    }
    Ok(threads(pid).iter().map(|stat| Tid(stat.pid as u32)).collect())
}

pub fn open(pid: Pid, leaves_room: bool) -> Result<Kernel, Error> {
    Kernel::open(Scope::Threads(&tids(pid)?), leaves_room)
        .map_err(|refusal| Error::Attach { pid: pid.0, reason: refusal.reason() })
}

/// Records what the process already has, of which the kernel will say nothing.
pub fn survey(pid: Pid, scene: &mut Scene) {
    let Scene { program, sink, .. } = scene;
    let (id, found) = (program.begin(pid, Nanos::ZERO, None), threads(pid));
    program.read_maps(id, sink);
    program.images.entry(id).and_modify(|image| image.is_threaded = found.len() > 1);
    sink.define(Definition::Program(format!("{} (process {})", found.first().map_or("", |stat| &stat.comm), pid.0)));
    sink.missing("Lock hooks and solo windows: a running process cannot load the agent. Start it with contend run.");
    for stat in found {
        let (tid, cpu) = (Tid(stat.pid as u32), contend_trace::Cpu(stat.processor.unwrap_or(0) as u32));
        scene.threads.start(Nanos::ZERO, pid, tid, None, sink);
        scene.threads.name(Nanos::ZERO, tid, stat.comm, sink);
        let (state, what) = match stat.state {
            'R' => (State::Running(cpu), What::SwitchIn { cpu }),
            _ => (State::Blocked, What::SwitchOut { cpu, still_runnable: false }),
        };
        scene.threads.switch(Nanos::ZERO, tid, cpu, state);
        sink.event(Nanos::ZERO, tid, what);
    }
}

pub fn has_ended(pid: Pid) -> bool {
    !Process::new(pid.0 as i32)
        .and_then(|process| process.stat())
        .is_ok_and(|stat| stat.state != 'Z' || stat.num_threads > 1)
}
