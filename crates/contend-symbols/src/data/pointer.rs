//! Pointers, smart pointers and vectors: what they point at, and how a path through them is written.

use gimli::constants as dw;

use super::path::{Step, spell};
use super::types::Type;
use crate::x86_64::WORD;

/// The reference counts that `Arc::new` and `std::make_shared` put before the value.
const COUNTS_SIZE: u64 = 2 * WORD;
const MAX_LAYERS: usize = 8;

pub(super) struct Pointer<'a> {
    pub target: Type<'a>,
    pub holds: Holds,
    /// Fields are reached with `->`.
    has_arrow: bool,
}

/// What the allocation behind a pointer contains.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holds {
    OneOrMany,
    One,
    Many,
    /// One value, after reference counts if it was made together with them.
    Shared,
    /// Reference counts, then any number of values.
    SharedMany,
}

impl<'a> Pointer<'a> {
    pub fn new(of_type: &Type<'a>) -> Option<Pointer<'a>> {
        let mut current = of_type.clone();
        for _ in 0..MAX_LAYERS {
            match current.base_name() {
                "Option" if current.is_from_library() => current = current.some()?.of_type,
                "Pin" | "ManuallyDrop" | "atomic" if current.is_from_library() => {
                    current = current.arguments().next()?
                }
                _ => return Pointer::unwrapped(&current),
            }
        }
        None
    }

    fn unwrapped(of_type: &Type<'a>) -> Option<Pointer<'a>> {
        if of_type.is_pointer() {
            // Only Rust names its pointer types, and of those only the raw ones are indexed.
            let is_rust = of_type.entry.has(dw::DW_AT_name);
            let is_single = of_type.is_reference() || (is_rust && !of_type.name.starts_with('*'));
            let holds = if is_single { Holds::One } else { Holds::OneOrMany };
            return Some(Pointer { target: Type::of(&of_type.entry)?, holds, has_arrow: !is_rust && !is_single });
        }
        if !of_type.is_record() {
            return None;
        }
        if let Some(data) = of_type.members().next().filter(|member| member.name.as_deref() == Some("data_ptr"))
            && of_type.name.contains('[')
        {
            return Some(Pointer { target: Type::of(&data.of_type.entry)?, holds: Holds::Many, has_arrow: false });
        }
        let (holds, has_arrow) = match of_type.base_name() {
            "vector" | "span" | "Vec" => (Holds::Many, false),
            "unique_ptr" => (Holds::OneOrMany, true),
            "shared_ptr" => (Holds::Shared, true),
            "Arc" | "Rc" if of_type.name.contains("c<[") && !of_type.arguments().next()?.is_array() => {
                (Holds::SharedMany, false)
            }
            "Arc" | "Rc" => (Holds::Shared, false),
            "NonNull" | "AtomicPtr" => (Holds::OneOrMany, false),
            _ => return None,
        };
        let target = of_type.arguments().next().filter(|_| of_type.is_from_library())?;
        // `unique_ptr<T[]>` names the array as its argument.
        if target.is_array() && target.size().is_none() {
            return Some(Pointer { target: Type::of(&target.entry)?, holds: Holds::Many, has_arrow: false });
        }
        Some(Pointer { target, holds, has_arrow })
    }

    /// The bytes between the start of a shared allocation and its value.
    pub fn counts_size(&self) -> u64 {
        COUNTS_SIZE.max(self.target.entry.number(dw::DW_AT_alignment).unwrap_or(0))
    }

    /// The path from the pointer `name`, through element `index` if there are several.
    pub fn spell(&self, name: &str, index: Option<u64>, steps: &[Step]) -> String {
        match (index, steps) {
            (Some(index), _) => spell(&format!("{name}[{index}]"), steps),
            _ if !self.has_arrow => spell(name, steps),
            (None, []) => format!("*{name}"),
            (None, [Step::Field(field), rest @ ..]) => spell(&format!("{name}->{field}"), rest),
            (None, _) => spell(&format!("(*{name})"), steps),
        }
    }
}
