//! Puts addresses into the user's words.

use contend_trace::{Datum, ObjectKind, Pid, RuntimeAddr, StackId};

use crate::site::Sites;

impl Sites<'_> {
    pub(crate) fn datum(&self, pid: Pid, address: u64) -> Option<&Datum> {
        self.catalog.data.get(&(pid, RuntimeAddr(address)))
    }

    /// The variable and field, or failing that the offset in the object.
    pub(crate) fn field(&self, pid: Pid, address: u64) -> Option<String> {
        let datum = self.datum(pid, address)?;
        let (object, offset) = datum.object.as_ref().map(|object| (object, address.wrapping_sub(object.start.0)))?;
        datum.path.clone().or_else(|| match &object.kind {
            ObjectKind::Global { name } if offset == 0 => Some(name.clone()),
            ObjectKind::Global { name } => Some(format!("{name}+{offset}")),
            ObjectKind::Heap { size, .. } => Some(format!("offset {offset} of {size} bytes")),
            ObjectKind::Stack { .. } => None,
        })
    }

    /// Where the object lives, if it is not a global.
    pub(crate) fn home(&self, pid: Pid, address: u64) -> Option<String> {
        match &self.datum(pid, address)?.object.as_ref()?.kind {
            ObjectKind::Global { .. } => None,
            ObjectKind::Heap { allocated_at: Some(stack), .. } => {
                Some(format!("allocated in {}", self.allocation_site(*stack)))
            }
            ObjectKind::Heap { .. } => Some("on the heap".into()),
            ObjectKind::Stack { frame } => {
                let function = frame.and_then(|frame| self.read(&[frame]).place.function);
                Some(format!("on the stack of {}", function.as_deref().unwrap_or("a thread")))
            }
        }
    }

    /// The user's own wrapper around `malloc` says little, so its caller is named too.
    pub(crate) fn allocation_site(&self, stack: StackId) -> String {
        let (site, locations) = (self.of(stack), self.catalog.stack(stack));
        let outer = locations
            .iter()
            .position(|location| Some(*location) == site.location)
            .map(|depth| self.read(&locations[depth + 1..]));
        let is_wrapper = site.place.function.as_ref().is_some_and(|name| name.to_ascii_lowercase().contains("alloc"));
        match outer.filter(|outer| is_wrapper && outer.library.is_none() && outer.place.function.is_some()) {
            Some(outer) => format!("{}, called from {}", site.place, outer.place),
            None => site.place.to_string(),
        }
    }

    pub(crate) fn describe(&self, pid: Pid, address: u64) -> String {
        match (self.field(pid, address), self.home(pid, address)) {
            (Some(field), Some(home)) => format!("{field}, {home}"),
            (Some(field), None) => field,
            (None, Some(home)) => format!("{address:#x}, {home}"),
            (None, None) => format!("{address:#x}"),
        }
    }

    /// The same for all elements of an array, and for all objects from one allocation site.
    pub(crate) fn family(&self, pid: Pid, address: u64) -> Option<String> {
        let datum = self.datum(pid, address)?;
        let owner = match &datum.object.as_ref()?.kind {
            ObjectKind::Global { name } => name.clone(),
            _ => self.home(pid, address)?,
        };
        let field = datum.path.as_deref().unwrap_or_default().split(['[', ']']).step_by(2).collect::<String>();
        Some(format!("{owner} {field}"))
    }
}
