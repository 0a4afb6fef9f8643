//! Finds out whether an event can be counted here, by trying it on this thread.

use perf_event_open_sys::bindings as sys;

use crate::perf::{Attributes, Refusal};
use crate::pmu::{Counter, Event, HERE, Source};

const KERNEL_ONLY: &str = "it happens in the kernel. Run as root, or set kernel.perf_event_paranoid to 1.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    AsAsked,
    /// The kernel's part is not this user's to count.
    UserOnly,
}

impl Access {
    pub fn restrict(self, attributes: &mut Attributes) {
        if self == Access::UserOnly {
            attributes.set_exclude_kernel(1);
            attributes.set_exclude_hv(1);
        }
    }
}

/// Such an event opens at user level, and then reads zero for ever.
fn is_kernels_own(event: &Event) -> bool {
    event.encodings.iter().any(|encoding| match encoding.kind {
        sys::PERF_TYPE_TRACEPOINT => !event.name.starts_with("syscalls:"),
        _ => encoding.is_about_switches(),
    })
}

/// Keeps the kinds of core that have the event, or says why none does. `group` has the members before it.
///
/// The trial counter is returned because closing a tracepoint's last one takes the kernel tens of milliseconds.
pub fn try_out<S: Source + Copy>(
    source: S,
    event: &mut Event,
    group: &[&Counter<S>],
) -> Result<(Access, Counter<S>), String> {
    let open = |event: &Event, access: Access| {
        Counter::open(source, event, &[HERE], group, |attributes| access.restrict(attributes))
            .map(|counter| (access, counter))
    };
    let open = |event: &Event| match open(event, Access::AsAsked) {
        Err(error) if error.raw_os_error() == Some(libc::EACCES) && !event.modifiers.names_privilege() => {
            open(event, Access::UserOnly)
        }
        opened => opened,
    };
    if event.encodings.len() > 1 {
        let alone = |encoding: &_| Event { encodings: vec![Clone::clone(encoding)], ..event.clone() };
        let kept: Vec<_> = event.encodings.iter().filter(|encoding| open(&alone(encoding)).is_ok()).cloned().collect();
        if !kept.is_empty() {
            event.encodings = kept;
        }
    }
    let encoding = &event.encodings[0];
    match open(event) {
        Ok((Access::UserOnly, _)) if is_kernels_own(event) => Err(KERNEL_ONLY.into()),
        Ok(opened) => Ok(opened),
        Err(error) => Err(match error.raw_os_error().unwrap_or(0) {
            libc::EACCES if event.modifiers.names_privilege() => KERNEL_ONLY.into(),
            libc::EINVAL if !encoding.needs_counter && encoding.cpus.is_some() => {
                "it belongs to the whole machine, and cannot be counted for one program.".into()
            }
            libc::EINVAL if !group.is_empty() => "the processor cannot count it beside the rest of its group.".into(),
            libc::ENOENT if encoding.needs_counter && encoding.pmu.is_none() => {
                "this machine has no hardware counters, as is usual for a virtual one.".into()
            }
            libc::ENOENT | libc::EINVAL | libc::EOPNOTSUPP => {
                "this machine cannot count it, or not with these modifiers.".into()
            }
            _ => Refusal(error).reason(),
        }),
    }
}
