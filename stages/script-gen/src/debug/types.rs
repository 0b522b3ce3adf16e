//! DWARF types, reduced to what decides how a value is named and read.

use std::sync::Arc;

use anyhow::Result;
use gimli::AttributeValue;
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::plan::Layout;
use whybroke_schemas::points::{Enumerators, TEXT_LIMIT, ValueKind};

pub(crate) use super::unit::TypeId;
use super::unit::{CompilationUnit, Die};

/// Bounds chains of typedefs and of nested types, which damaged input could make endless.
pub(crate) const NESTING_LIMIT: usize = 32;

pub(crate) enum DwarfType {
    Number(Scalar),
    /// Plain `char`, whose pointers and arrays are strings.
    Character(Scalar),
    /// The underlying type, and the enumerators.
    Enum(Option<TypeId>, Arc<Enumerators>),
    Alias(Option<TypeId>),
    Pointer(Option<TypeId>),
    Reference(Option<TypeId>),
    /// Holds the type of its result.
    Function(Option<TypeId>),
    Array(TypeId, Option<u64>),
    Record(RecordType),
    Unknown,
}

/// A struct, class or union.
pub(crate) struct RecordType {
    /// The qualified name, with its template arguments.
    pub name: Option<String>,
    /// `None` when the unit only declares it.
    pub size: Option<u64>,
    pub is_union: bool,
    pub fields: Vec<Field>,
    pub first_argument: Option<TypeId>,
}

pub(crate) struct Field {
    /// `None` for a base class or an anonymous member, whose fields count as the record's own.
    pub name: Option<String>,
    pub type_of: TypeId,
    /// The offset from the start of the record, in bits.
    pub offset: u64,
    /// The width of a bit field.
    pub bits: Option<u8>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Scalar {
    pub bytes: u8,
    pub layout: Layout,
    /// The index of an enum is assigned when the plan is put together.
    pub kind: ValueKind,
    pub enumerators: Option<Arc<Enumerators>>,
    /// Whether it is a plain `char`.
    pub is_character: bool,
}

impl Scalar {
    pub(crate) const POINTER: Scalar = Scalar::new(8, Layout::Pointer, ValueKind::Pointer);
    pub(crate) const SIZE: Scalar = Scalar::integer(8, false, ValueKind::Integer);
    pub(crate) const BOOLEAN: Scalar = Scalar::integer(1, false, ValueKind::Boolean);

    pub(crate) const fn new(bytes: u8, layout: Layout, kind: ValueKind) -> Scalar {
        Scalar { bytes, layout, kind, enumerators: None, is_character: false }
    }

    pub(crate) const fn integer(bytes: u8, signed: bool, kind: ValueKind) -> Scalar {
        Scalar::new(bytes, Layout::Integer { bits: 8 * bytes, signed }, kind)
    }

    pub(crate) fn untyped(bytes: u8) -> Scalar {
        match bytes {
            8 => Scalar::new(8, Layout::Word, ValueKind::Untyped),
            _ => Scalar::integer(bytes, bytes == 4, ValueKind::Untyped),
        }
    }

    /// The scalar that reads a string of at most `length` characters through a pointer.
    pub(crate) fn text(length: Option<u64>) -> Scalar {
        let limit = length.unwrap_or(u64::MAX).min(TEXT_LIMIT as u64) as u8;
        Scalar::new(8, Layout::Text { limit }, ValueKind::Text)
    }

    /// Turns the scalar into a bit field of this width.
    pub(crate) fn narrowed(mut self, width: u8) -> Scalar {
        if let Layout::Integer { bits, .. } = &mut self.layout {
            *bits = width;
        }
        self
    }
}

pub(crate) struct Types {
    all: FxHashMap<TypeId, DwarfType>,
    /// One definition of each named record.
    defined: FxHashMap<String, TypeId>,
    /// The named records that have a field of each name.
    owners: FxHashMap<String, Vec<TypeId>>,
    /// A type `int`, if the program has one.
    pub int: Option<TypeId>,
}

impl Types {
    pub(super) fn new(types: Vec<(TypeId, DwarfType)>) -> Types {
        let (mut defined, mut owners) = (FxHashMap::default(), FxHashMap::default());
        for (id, it) in &types {
            let DwarfType::Record(RecordType { name, size: Some(_), fields, .. }) = it else {
                continue;
            };
            if name.as_ref().is_none_or(|name| *defined.entry(name.clone()).or_insert(*id) == *id) {
                for name in fields.iter().filter_map(|field| field.name.clone()) {
                    owners.entry(name).or_insert_with(Vec::new).push(*id);
                }
            }
        }
        let wanted = Scalar::integer(4, true, ValueKind::Integer);
        let int = types.iter().find(|it| matches!(&it.1, DwarfType::Number(it) if *it == wanted));
        Types { int: int.map(|it| it.0), all: types.into_iter().collect(), defined, owners }
    }

    /// Looks through aliases, and finds a declared record's definition in another unit.
    pub(crate) fn get(&self, id: impl Into<Option<TypeId>>) -> &DwarfType {
        let mut id = id.into();
        for _ in 0..NESTING_LIMIT {
            match id.and_then(|id| self.all.get(&id)) {
                Some(DwarfType::Alias(target)) => id = *target,
                Some(DwarfType::Record(RecordType { name: Some(name), size: None, .. }))
                    if self.defined.contains_key(name) =>
                {
                    id = Some(self.defined[name]);
                }
                other => return other.unwrap_or(&DwarfType::Unknown),
            }
        }
        &DwarfType::Unknown
    }

    pub(crate) fn owners_of(&self, field: &str) -> &[TypeId] {
        self.owners.get(field).map_or(&[], Vec::as_slice)
    }

    /// How many different records have a field of each name.
    pub(crate) fn field_counts(&self) -> impl Iterator<Item = (&str, usize)> {
        // Each unit has its own copy of a record without a name.
        let identity = |id: &TypeId| match self.get(*id) {
            DwarfType::Record(RecordType { name, size, fields, .. }) => Some((
                name,
                size,
                fields.first().map(|it| &it.name),
                fields.last().map(|it| &it.name),
            )),
            _ => None,
        };
        let count = move |ids: &[TypeId]| FxHashSet::from_iter(ids.iter().map(identity)).len();
        self.owners.iter().map(move |(name, ids)| (&name[..], count(ids)))
    }

    /// The value of each enumerator, or `None` for a name that has two.
    pub(crate) fn enumerators(&self) -> FxHashMap<&str, Option<i64>> {
        let mut all = FxHashMap::default();
        for it in self.all.values() {
            let DwarfType::Enum(_, enumerators) = it else { continue };
            for (value, name) in enumerators.iter() {
                all.entry(&name[..]).or_insert(Some(*value)).take_if(|known| known != value);
            }
        }
        all
    }

    pub(crate) fn is_character(&self, id: impl Into<Option<TypeId>>) -> bool {
        matches!(self.get(id), DwarfType::Character(_))
    }

    pub(crate) fn scalar(&self, id: impl Into<Option<TypeId>>) -> Option<Scalar> {
        match self.get(id) {
            DwarfType::Number(scalar) | DwarfType::Character(scalar) => Some(scalar.clone()),
            DwarfType::Enum(underlying, enumerators) => match self.get(*underlying) {
                DwarfType::Number(scalar) | DwarfType::Character(scalar) => Some(Scalar {
                    kind: ValueKind::Enum(0),
                    enumerators: Some(enumerators.clone()),
                    ..scalar.clone()
                }),
                _ => None,
            },
            DwarfType::Pointer(target) if self.is_character(*target) => Some(Scalar::text(None)),
            DwarfType::Pointer(_) | DwarfType::Reference(_) => Some(Scalar::POINTER),
            _ => None,
        }
    }

    pub(crate) fn size(&self, id: impl Into<Option<TypeId>>) -> Option<i64> {
        let (mut id, mut copies) = (id.into(), 1u64);
        for _ in 0..NESTING_LIMIT {
            let size = match self.get(id) {
                DwarfType::Array(element, count) => {
                    (id, copies) = (Some(*element), copies.checked_mul((*count)?)?);
                    continue;
                }
                DwarfType::Record(record) => record.size?,
                DwarfType::Number(scalar) | DwarfType::Character(scalar) => scalar.bytes.into(),
                DwarfType::Pointer(_) => 8,
                _ => self.scalar(id)?.bytes.into(),
            };
            return size.checked_mul(copies)?.try_into().ok().filter(|&size| size > 0);
        }
        None
    }
}

/// The types that an entry defines, unless it is a record.
pub(super) fn read<'a>(
    unit: &CompilationUnit<'_, 'a>,
    entry: &Die<'_, 'a>,
) -> Result<Vec<(TypeId, DwarfType)>> {
    let target = || unit.type_of(entry);
    let found = match entry.tag() {
        gimli::DW_TAG_typedef
        | gimli::DW_TAG_const_type
        | gimli::DW_TAG_volatile_type
        | gimli::DW_TAG_restrict_type
        | gimli::DW_TAG_atomic_type => DwarfType::Alias(target()),
        gimli::DW_TAG_base_type => basic(unit, entry).unwrap_or(DwarfType::Unknown),
        gimli::DW_TAG_pointer_type => DwarfType::Pointer(target()),
        gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
            DwarfType::Reference(target())
        }
        gimli::DW_TAG_subroutine_type => DwarfType::Function(target()),
        gimli::DW_TAG_enumeration_type => {
            let children = unit.children(entry.offset())?;
            let named = children.iter().filter_map(|it| unit.constant(it).zip(unit.name(it)));
            DwarfType::Enum(target(), Arc::new(named.collect()))
        }
        gimli::DW_TAG_array_type => return array(unit, entry),
        _ => return Ok(Vec::new()),
    };
    Ok(vec![(unit.id(entry.offset()), found)])
}

/// Reads an array type. DWARF has no entry for an inner dimension's type, so that takes the offset
/// of its subrange entry as its id.
fn array<'a>(
    unit: &CompilationUnit<'_, 'a>,
    entry: &Die<'_, 'a>,
) -> Result<Vec<(TypeId, DwarfType)>> {
    let Some(mut element) = unit.type_of(entry) else { return Ok(Vec::new()) };
    let mut types = Vec::new();
    for (index, range) in unit.children(entry.offset())?.iter().enumerate().rev() {
        let count = (unit.number(range, gimli::DW_AT_count))
            .or_else(|| unit.number(range, gimli::DW_AT_upper_bound)?.checked_add(1));
        let id = unit.id(if index == 0 { entry.offset() } else { range.offset() });
        types.push((id, DwarfType::Array(element, count)));
        element = id;
    }
    Ok(types)
}

pub(super) fn record<'a>(
    unit: &CompilationUnit<'_, 'a>,
    entry: &Die<'_, 'a>,
    name: Option<String>,
) -> Result<Option<(TypeId, DwarfType)>> {
    if entry.tag() == gimli::DW_TAG_namespace {
        return Ok(None);
    }
    let field = |entry: &Die<'_, 'a>| {
        let number = |name| unit.number(entry, name);
        let bits = number(gimli::DW_AT_bit_size);
        let byte = match unit.has(entry, gimli::DW_AT_data_member_location) {
            true => number(gimli::DW_AT_data_member_location)?,
            false => 0,
        };
        let offset = match (number(gimli::DW_AT_data_bit_offset), number(gimli::DW_AT_bit_offset)) {
            (Some(offset), _) => offset,
            // The older attribute counts from the top bit of the field's storage unit.
            (None, Some(from_top)) => {
                (8 * (byte + number(gimli::DW_AT_byte_size)?)).checked_sub(from_top + bits?)?
            }
            (None, None) => 8 * byte,
        };
        if bits.is_some_and(|it| !(1..=64).contains(&it)) {
            return None;
        }
        let bits = bits.map(|bits| bits as u8);
        Some(Field { name: unit.name(entry), type_of: unit.type_of(entry)?, offset, bits })
    };
    let mut members = unit.children(entry.offset())?;
    let argument = members.iter().find(|it| it.tag() == gimli::DW_TAG_template_type_parameter);
    let first_argument = argument.and_then(|it| unit.type_of(it));
    members.retain(|it| {
        matches!(it.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance)
            && !unit.is_declaration(it)
    });
    // A field hides a base class's field of the same name, so the own fields come first.
    members.sort_by_key(|it| it.tag() == gimli::DW_TAG_inheritance);
    let record = RecordType {
        name,
        size: unit.number(entry, gimli::DW_AT_byte_size).filter(|_| !unit.is_declaration(entry)),
        is_union: entry.tag() == gimli::DW_TAG_union_type,
        fields: members.iter().filter_map(field).collect(),
        first_argument,
    };
    Ok(Some((unit.id(entry.offset()), DwarfType::Record(record))))
}

fn basic<'a>(unit: &CompilationUnit<'_, 'a>, entry: &Die<'_, 'a>) -> Option<DwarfType> {
    let bytes =
        unit.number(entry, gimli::DW_AT_byte_size).filter(|it| [1, 2, 4, 8].contains(it))? as u8;
    let AttributeValue::Encoding(encoding) = unit.attribute(entry, gimli::DW_AT_encoding)? else {
        return None;
    };
    let scalar = match encoding {
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => {
            Scalar::integer(bytes, true, ValueKind::Integer)
        }
        gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF => {
            Scalar::integer(bytes, false, ValueKind::Integer)
        }
        gimli::DW_ATE_boolean => Scalar::integer(bytes, false, ValueKind::Boolean),
        gimli::DW_ATE_float if bytes >= 4 => {
            Scalar::new(bytes, Layout::Float { bytes }, ValueKind::Float)
        }
        _ => return None,
    };
    let is_character = unit.name(entry).as_deref() == Some("char");
    let scalar = Scalar { is_character, ..scalar };
    Some(if is_character { DwarfType::Character(scalar) } else { DwarfType::Number(scalar) })
}
