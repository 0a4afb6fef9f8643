//! Decides when the kernel retires a tracepoint, which it does as the last event on it is closed.
//!
//! That takes tens of milliseconds, under a lock that every new thread needs for its copies of the other events. So each
//! tracepoint has one more event, which no thread inherits, and which is closed when nobody is likely to be kept waiting.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use contend_trace::kernel::Topic;
use contend_trace::{Nanos, Tid};

use super::hooks::Hook;
use crate::perf::{Attributes, Event};

/// A program that has started no thread for this long is taken to have those that it wants.
const LULL: Nanos = Nanos::millis(100);

#[derive(Default)]
pub struct Anchors {
    events: Vec<(Topic, Event)>,
    last_start: Nanos,
}

impl Anchors {
    pub fn add(&mut self, topic: Topic, hooks: &[(Hook, Attributes)]) {
        for &(_, mut attributes) in hooks.iter().filter(|_| topic != Topic::Faults) {
            attributes.set_disabled(1);
            self.events.extend(Event::open(&attributes, Some(Tid(0)), None, None).map(|event| (topic, event)));
        }
    }

    /// Retires the closed topics that slow the kernel down by merely being there. The others can wait for the end.
    pub fn tend(&mut self, now: Nanos, has_new_threads: bool, is_open: impl Fn(Topic) -> bool) {
        if has_new_threads {
            self.last_start = now;
        }
        let is_due = |topic| now > self.last_start + LULL && matches!(topic, Topic::SystemCalls | Topic::WakeUps);
        let due: Vec<_> = self.events.extract_if(.., |(topic, _)| is_due(*topic) && !is_open(*topic)).collect();
        if !due.is_empty() {
            _ = std::thread::Builder::new().spawn(move || drop(due));
        }
    }
}

impl Drop for Anchors {
    /// The rest go to a process that holds them for a second, so that neither this run nor the next is delayed.
    fn drop(&mut self) {
        let inheritable: Vec<_> =
            self.events.drain(..).filter_map(|(_, event)| rustix::io::dup(&event.0).ok()).collect();
        if !inheritable.is_empty() {
            let mut keeper = Command::new("/bin/sleep");
            keeper.arg("1").env_clear().current_dir("/").process_group(0);
            _ = keeper.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        }
    }
}
