//! The fields and indices that lead from the start of an object to one of its bytes.

use std::fmt::Write;

use super::library;
use super::types::{Member, Type};

const MAX_DEPTH: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Field(String),
    Index(u64),
}

/// Where a descent through a type ended.
pub(super) struct Place<'a> {
    pub steps: Vec<Step>,
    pub of_type: Type<'a>,
    /// What is left of the offset, within `of_type`.
    pub offset: u64,
}

/// Descends to the byte at `offset`. Stops at locks, at library types, in padding and at unions, whose live member
/// is unknown. `stop` sees each type on the way, and can end the descent there.
pub(super) fn descend<'a>(root: Type<'a>, offset: u64, mut stop: impl FnMut(&Type<'a>) -> bool) -> Place<'a> {
    let mut place = Place { steps: Vec::new(), of_type: root, offset };
    for _ in 0..MAX_DEPTH {
        if stop(&place.of_type) || place.of_type.is_lock {
            break;
        }
        let stepped = if place.of_type.is_array() { place.enter_element() } else { place.enter_member() };
        if stepped.is_none() {
            break;
        }
    }
    place
}

impl Place<'_> {
    fn enter_element(&mut self) -> Option<()> {
        let element = Type::of(&self.of_type.entry)?;
        let size = element.size()?;
        let mut index = self.offset.checked_div(size)?;
        let mut indices = Vec::new();
        for length in self.of_type.dimensions().into_iter().skip(1).rev() {
            indices.push(index.checked_rem(length?)?);
            index /= length?;
        }
        self.steps.extend(std::iter::once(index).chain(indices.into_iter().rev()).map(Step::Index));
        (self.of_type, self.offset) = (element, self.offset % size);
        Some(())
    }

    fn enter_member(&mut self) -> Option<()> {
        let owner = &self.of_type;
        if !owner.is_record() {
            return None;
        }
        let member = if owner.is_from_library() && !library::has_public_fields(owner.base_name()) {
            Member { name: None, ..wrapped_value(owner).filter(|member| member.contains(self.offset))? }
        } else {
            let member = member_at(owner, self.offset)?;
            Member { name: member.name.and_then(|name| written_name(owner, name)), ..member }
        };
        self.steps.extend(member.name.map(Step::Field));
        (self.of_type, self.offset) = (member.of_type, self.offset - member.offset);
        Some(())
    }
}

impl Member<'_> {
    fn contains(&self, offset: u64) -> bool {
        let Some(within) = offset.checked_sub(self.offset) else { return false };
        match self.of_type.size() {
            Some(0) if self.of_type.is_array() => true,
            Some(size) => within < size,
            None => true,
        }
    }

    fn is_padding(&self) -> bool {
        let is_bytes = || Type::of(&self.of_type.entry).is_some_and(|element| element.size() == Some(1));
        self.of_type.is_array() && is_bytes()
    }
}

fn wrapped_value<'a>(owner: &Type<'a>) -> Option<Member<'a>> {
    if owner.base_name() == "Option" {
        return owner.some();
    }
    owner
        .members()
        .find(|member| member.name.as_ref().is_some_and(|name| library::is_wrapped_value(owner.base_name(), name)))
}

fn member_at<'a>(owner: &Type<'a>, offset: u64) -> Option<Member<'a>> {
    if owner.is_union() {
        // The one union whose live member is known: a value padded out to a cache line.
        let mut values = owner.members().filter(|member| !member.is_padding());
        return values.next().filter(|value| values.next().is_none() && value.contains(offset));
    }
    // Members of unknown size end where the next begins. Empty members and bases share an offset with a real one.
    let members: Vec<_> = owner.members().filter(|member| member.offset <= offset).collect();
    let is_empty = |member: &Member<'_>| {
        member.of_type.is_record()
            && member.of_type.size().is_some_and(|size| size <= 1)
            && member.of_type.members().next().is_none()
    };
    let last = members
        .into_iter()
        .filter(|member| !is_empty(member))
        .max_by_key(|member| (member.offset, member.of_type.size() != Some(0)))?;
    // Bit fields share their bytes, so a byte does not identify one.
    Some(last).filter(|member| member.contains(offset) && !member.is_bit_field)
}

/// A field as source code spells it. `None` for the field of a newtype.
fn written_name(owner: &Type<'_>, name: String) -> Option<String> {
    match name.strip_prefix("__").filter(|position| position.parse::<u32>().is_ok()) {
        Some(_) if owner.members().count() == 1 => None,
        Some(position) => Some(position.to_owned()),
        None => Some(name),
    }
}

/// `root` followed by `steps`.
pub(super) fn spell(root: &str, steps: &[Step]) -> String {
    let mut text = root.to_owned();
    for step in steps {
        let _ = match step {
            Step::Field(name) => write!(text, ".{name}"),
            Step::Index(index) => write!(text, "[{index}]"),
        };
    }
    text
}
