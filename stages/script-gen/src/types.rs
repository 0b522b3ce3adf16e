//! DWARF types, reduced to what decides how a value is read.

use std::sync::Arc;

use anyhow::Result;
use gimli::{AttributeValue, UnitOffset};
use whybroke_schemas::plan::Layout;
use whybroke_schemas::points::{Enumerators, ValueKind};

use crate::unit::{Entry, Unit};

/// Bounds chains of typedefs and qualifiers, which damaged input could make endless.
const ALIAS_LIMIT: usize = 64;

pub(crate) enum Type {
    Scalar(Scalar),
    /// Holds the type that it points to.
    Pointer(Option<UnitOffset>),
    Reference(Option<UnitOffset>),
    /// A struct or class.
    Record(UnitOffset),
    /// Unions are among these: nothing tells which member is live.
    Unsupported,
}

#[derive(Clone)]
pub(crate) struct Scalar {
    pub layout: Layout,
    /// The index of an enum is assigned when the plan is put together.
    pub kind: ValueKind,
    pub enumerators: Option<Arc<Enumerators>>,
}

impl Scalar {
    pub(crate) const POINTER: Scalar = Scalar::new(Layout::Pointer, ValueKind::Pointer);

    const fn new(layout: Layout, kind: ValueKind) -> Scalar {
        Scalar { layout, kind, enumerators: None }
    }
}

pub(crate) struct Field {
    /// `None` for a base class or an anonymous member, whose fields count as the record's own.
    pub name: Option<String>,
    pub type_of: Option<UnitOffset>,
    /// In bits.
    pub offset: u64,
    /// The width of a bit field.
    pub bits: Option<u8>,
}

pub(crate) fn resolve(unit: &Unit, offset: Option<UnitOffset>) -> Result<Type> {
    let Some(entry) = unaliased(unit, offset)? else { return Ok(Type::Unsupported) };
    let target = unit.type_of(&entry);
    let is_char = || -> Result<bool> {
        Ok(unaliased(unit, target)?.is_some_and(|it| unit.name(&it).as_deref() == Some("char")))
    };
    let text = |layout| Type::Scalar(Scalar::new(layout, ValueKind::Text));
    Ok(match entry.tag() {
        gimli::DW_TAG_base_type => basic(unit, &entry).map_or(Type::Unsupported, Type::Scalar),
        gimli::DW_TAG_enumeration_type => enumeration(unit, &entry)?,
        gimli::DW_TAG_pointer_type if is_char()? => text(Layout::Text),
        gimli::DW_TAG_pointer_type => Type::Pointer(target),
        gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
            Type::Reference(target)
        }
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => Type::Record(entry.offset()),
        gimli::DW_TAG_array_type if is_char()? => match &unit.children(entry.offset())?[..] {
            [range] => (unit.number(range, gimli::DW_AT_count))
                .or_else(|| unit.number(range, gimli::DW_AT_upper_bound)?.checked_add(1))
                .and_then(|length| u32::try_from(length).ok())
                .map_or(Type::Unsupported, |length| text(Layout::Characters { length })),
            _ => Type::Unsupported,
        },
        _ => Type::Unsupported,
    })
}

pub(crate) fn size(unit: &Unit, offset: Option<UnitOffset>) -> Result<Option<u64>> {
    Ok(unaliased(unit, offset)?.and_then(|entry| unit.number(&entry, gimli::DW_AT_byte_size)))
}

pub(crate) fn fields<'a>(unit: &Unit<'_, 'a>, record: UnitOffset) -> Result<Vec<Field>> {
    let field = |entry: &Entry<'_, 'a>| {
        let number = |name| unit.number(entry, name);
        let bits = number(gimli::DW_AT_bit_size);
        let offset = match (number(gimli::DW_AT_data_bit_offset), number(gimli::DW_AT_bit_offset)) {
            (Some(offset), _) => offset,
            // The older attribute counts from the top bit of the field's storage unit.
            (None, Some(from_top)) => {
                let end =
                    number(gimli::DW_AT_data_member_location)? + number(gimli::DW_AT_byte_size)?;
                (8 * end).checked_sub(from_top + bits?)?
            }
            (None, None) => 8 * number(gimli::DW_AT_data_member_location)?,
        };
        let bits = bits.map(|bits| bits as u8);
        Some(Field { name: unit.name(entry), type_of: unit.type_of(entry), offset, bits })
    };
    let mut members = unit.children(record)?;
    members.retain(|it| matches!(it.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance));
    // A field hides one of its name in a base class.
    members.sort_by_key(|it| it.tag() == gimli::DW_TAG_inheritance);
    Ok(members.iter().filter_map(field).collect())
}

fn unaliased<'u, 'a>(
    unit: &Unit<'u, 'a>,
    mut offset: Option<UnitOffset>,
) -> Result<Option<Entry<'u, 'a>>> {
    for _ in 0..ALIAS_LIMIT {
        let Some(entry) = offset.map(|offset| unit.entry(offset)).transpose()? else { break };
        match entry.tag() {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => offset = unit.type_of(&entry),
            _ => return Ok(Some(entry)),
        }
    }
    Ok(None)
}

fn basic<'a>(unit: &Unit<'_, 'a>, entry: &Entry<'_, 'a>) -> Option<Scalar> {
    let bytes =
        unit.number(entry, gimli::DW_AT_byte_size).filter(|&bytes| (1..=8).contains(&bytes))? as u8;
    let integer =
        |signed, kind| Scalar::new(Layout::Integer { shift: 0, bits: 8 * bytes, signed }, kind);
    let AttributeValue::Encoding(encoding) = unit.attribute(entry, gimli::DW_AT_encoding)? else {
        return None;
    };
    Some(match encoding {
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => integer(true, ValueKind::Integer),
        gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF => {
            integer(false, ValueKind::Integer)
        }
        gimli::DW_ATE_boolean => integer(false, ValueKind::Boolean),
        gimli::DW_ATE_float if bytes >= 4 => Scalar::new(Layout::Float { bytes }, ValueKind::Float),
        _ => return None,
    })
}

fn enumeration<'a>(unit: &Unit<'_, 'a>, entry: &Entry<'_, 'a>) -> Result<Type> {
    let Some(underlying) = unaliased(unit, unit.type_of(entry))?.and_then(|it| basic(unit, &it))
    else {
        return Ok(Type::Unsupported);
    };
    let enumerator = |entry: &Entry<'_, 'a>| {
        let value = match unit.attribute(entry, gimli::DW_AT_const_value)? {
            AttributeValue::Sdata(value) => value,
            other => other.udata_value()? as i64,
        };
        Some((value, unit.name(entry)?))
    };
    let enumerators =
        Arc::new(unit.children(entry.offset())?.iter().filter_map(enumerator).collect());
    Ok(Type::Scalar(Scalar {
        kind: ValueKind::Enum(0),
        enumerators: Some(enumerators),
        ..underlying
    }))
}
