//! Tells apart the threads that have had the same id, since the kernel's ids come round again in a long run.

use contend_trace::{Class, Event, Soloist, Tid, What, kernel};
use rustc_hash::FxHashMap;

/// The kernel's ids fit in this many bits, and those above count the reuses.
const ID_BITS: u32 = 22;

pub fn kernel_id(tid: Tid) -> u32 {
    tid.0 % (1 << ID_BITS)
}

#[derive(Default)]
pub struct Identities {
    /// Only for ids that have been reused.
    current: FxHashMap<Tid, Tid>,
}

impl Identities {
    /// Gives every thread that the event names an id of its own.
    #[inline]
    pub fn rename(&mut self, event: &mut Event, has_ended: impl FnOnce(Tid) -> bool) {
        let current = |all: &FxHashMap<Tid, Tid>, tid: Tid| all.get(&tid).copied().unwrap_or(tid);
        if matches!(event.what, What::Start { .. }) && has_ended(current(&self.current, event.tid)) {
            self.current.insert(event.tid, Tid(current(&self.current, event.tid).0.wrapping_add(1 << ID_BITS)));
        }
        if self.current.is_empty() {
            return;
        }
        let rename = |tid: &mut Tid| *tid = current(&self.current, *tid);
        rename(&mut event.tid);
        match &mut event.what {
            What::Start { parent: Some(parent), .. } => rename(parent),
            What::Kernel(kernel::Event::Woken { by: kernel::Waker::Thread(waker), .. }) => rename(waker),
            What::Wait(wait) if wait.class == Class::Join => {
                wait.object = current(&self.current, Tid(wait.object as u32)).0.into()
            }
            What::Experiment(experiment) => {
                experiment.soloists.iter_mut().for_each(|soloist| {
                    if let Some(Soloist::Thread(tid)) = soloist {
                        rename(tid)
                    }
                });
            }
            _ => {}
        }
    }
}
