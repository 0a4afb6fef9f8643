//! DWARF types, seen through their typedefs and qualifiers.

use gimli::{DwTag, constants as dw};

use super::library;
use crate::dwarf::Entry;

const MAX_ALIASES: usize = 32;
const MAX_ARRAY_NESTING: usize = 8;

#[derive(Clone)]
pub(super) struct Type<'a> {
    pub entry: Entry<'a>,
    /// Without namespaces. An unnamed struct takes the name of its typedef.
    pub name: String,
    /// It or one of its typedefs names a lock.
    pub is_lock: bool,
}

pub(super) struct Member<'a> {
    /// `None` for base classes and anonymous structs and unions, whose members are written as the owner's.
    pub name: Option<String>,
    pub offset: u64,
    pub is_bit_field: bool,
    pub of_type: Type<'a>,
}

impl<'a> Type<'a> {
    /// The type of a variable or member, or the target of a pointer or array type. `None` for `void`.
    pub fn of(entry: &Entry<'a>) -> Option<Type<'a>> {
        let mut entry = entry.origins().find_map(|origin| origin.follow(dw::DW_AT_type))?;
        let (mut name, mut is_lock) = (String::new(), false);
        for _ in 0..MAX_ALIASES {
            if let Some(own_name) = entry.name() {
                is_lock |= library::is_lock(&own_name, &entry);
                name = own_name;
            }
            if !is_alias(entry.tag()) {
                return Some(Type { entry: entry.definition().unwrap_or(entry), name, is_lock });
            }
            entry = entry.follow(dw::DW_AT_type)?;
        }
        None
    }

    /// The name without generic arguments.
    pub fn base_name(&self) -> &str {
        library::base_name(&self.name)
    }

    pub fn is_pointer(&self) -> bool {
        self.entry.tag() == dw::DW_TAG_pointer_type || self.is_reference()
    }

    pub fn is_reference(&self) -> bool {
        matches!(self.entry.tag(), dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type)
    }

    pub fn is_array(&self) -> bool {
        self.entry.tag() == dw::DW_TAG_array_type
    }

    pub fn is_union(&self) -> bool {
        self.entry.tag() == dw::DW_TAG_union_type
    }

    pub fn is_record(&self) -> bool {
        matches!(self.entry.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type) || self.is_union()
    }

    /// `None` for an incomplete type.
    pub fn size(&self) -> Option<u64> {
        let (mut current, mut count) = (self.clone(), 1u64);
        for _ in 0..MAX_ARRAY_NESTING {
            if let Some(size) = current.entry.number(dw::DW_AT_byte_size) {
                return count.checked_mul(size);
            }
            if current.is_pointer() {
                return count.checked_mul(crate::x86_64::WORD);
            }
            if !current.is_array() {
                return None;
            }
            count = current.dimensions().into_iter().try_fold(count, |count, length| count.checked_mul(length?))?;
            current = Type::of(&current.entry)?;
        }
        None
    }

    /// An array's lengths, outermost first. A flexible array has none, or 0 in the GNU spelling.
    pub fn dimensions(&self) -> Vec<Option<u64>> {
        let length = |range: Entry<'_>| {
            range.number(dw::DW_AT_count).or_else(|| range.number(dw::DW_AT_upper_bound)?.checked_add(1))
        };
        self.entry.children().filter(|child| child.tag() == dw::DW_TAG_subrange_type).map(length).collect()
    }

    /// True for a struct that ends in an array of unstated length.
    pub fn has_flexible_array(&self) -> bool {
        let last = self.members().last().map(|member| member.of_type);
        last.is_some_and(|last| last.is_array() && matches!(last.dimensions().first(), Some(None | Some(0))))
    }

    /// The data members and non-virtual base classes.
    pub fn members(&self) -> impl Iterator<Item = Member<'a>> + use<'a> {
        self.entry.children().filter_map(member)
    }

    /// The types of a generic type's arguments.
    pub fn arguments(&self) -> impl Iterator<Item = Type<'a>> + use<'a> {
        let parameters = self.entry.children().filter(|child| child.tag() == dw::DW_TAG_template_type_parameter);
        parameters.filter_map(|parameter| Type::of(&parameter))
    }

    /// The payload of a Rust `Option`.
    pub fn some(&self) -> Option<Member<'a>> {
        let variants = self.entry.children().find(|child| child.tag() == dw::DW_TAG_variant_part)?;
        let mut members = variants.children().flat_map(|variant| variant.children()).filter_map(member);
        members.find(|member| member.name.as_deref() == Some("Some"))?.of_type.members().next()
    }

    /// True for the types of a standard or well-known library, whose private fields mean nothing to its users.
    pub fn is_from_library(&self) -> bool {
        library::owns(&self.entry)
    }
}

fn member(entry: Entry<'_>) -> Option<Member<'_>> {
    let is_static = entry.has(dw::DW_AT_declaration) || entry.has(dw::DW_AT_external);
    if is_static || !matches!(entry.tag(), dw::DW_TAG_member | dw::DW_TAG_inheritance) {
        return None;
    }
    Some(Member {
        name: entry.name(),
        offset: entry.member_offset()?,
        is_bit_field: entry.has(dw::DW_AT_bit_size),
        of_type: Type::of(&entry)?,
    })
}

fn is_alias(tag: DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_typedef
            | dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type
            | dw::DW_TAG_atomic_type
    )
}
