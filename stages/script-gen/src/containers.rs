//! Where libstdc++ keeps the contents of its strings, containers and smart pointers.

use whybroke_schemas::expr::{Expr, Operator};

use crate::debug::types::{DwarfType, NESTING_LIMIT, RecordType, TypeId, Types};

/// How many elements of an array or a vector are recorded.
pub(crate) const FIRST_ELEMENTS: i64 = 4;
/// The size of the links that precede the value in a list's node.
pub(crate) const LIST_LINKS: i64 = 16;
/// The same in a node of a map or a set.
const TREE_LINKS: i64 = 32;

pub(crate) enum Contents {
    Text {
        data: Expr,
        length: Expr,
    },
    Elements {
        size: Expr,
        first: Vec<Element>,
    },
    /// The address of the raw pointer, and the type that it points to.
    Pointer(Expr, Option<TypeId>),
    /// The object only wraps another one, which has this address and type.
    Inner(Expr, TypeId),
    Optional {
        engaged: Expr,
        value: Expr,
        type_of: TypeId,
    },
}

pub(crate) struct Element {
    /// The text to put before and after the container's name, to name the element.
    pub name: (&'static str, String),
    pub address: Expr,
    pub type_of: TypeId,
}

pub(crate) fn is_library(record: &RecordType) -> bool {
    record.name.as_ref().is_some_and(|it| it.starts_with("std::") || it.starts_with("__gnu_cxx::"))
}

/// The contents of the library object at `address`.
pub(crate) fn contents(types: &Types, record: &RecordType, address: &Expr) -> Option<Contents> {
    let name = record.name.as_ref()?.strip_prefix("std::")?;
    if let Some(name) = name.strip_prefix("__1::") {
        return crate::libcxx::contents(types, record, name, address);
    }
    let (template, arguments) = name.strip_prefix("__cxx11::").unwrap_or(name).split_once('<')?;
    let member = |name| {
        let (offset, type_of) = find(types, record, name, 0)?;
        Some((address.clone().plus(offset), type_of))
    };
    let word = |name| Some(member(name)?.0.load(8));
    let element = record.first_argument;
    let count = |from: Expr, to: Expr| {
        let size = Expr::Constant(types.size(element)?);
        Some(to.with(Operator::Subtract, from).with(Operator::Divide, size))
    };
    let only = |size, (before, after): (_, &str), address| {
        let first = Element { name: (before, after.to_owned()), address, type_of: element? };
        Some(Contents::Elements { size, first: vec![first] })
    };
    let of_char = arguments.starts_with("char,");
    match template {
        // Clang does not describe this class's members, and relies on the library's own debug
        // information. So the layout is written out here.
        "basic_string" if of_char && name.starts_with("__cxx11::") => Some(Contents::Text {
            data: address.clone().load(8),
            length: address.clone().plus(8).load(8),
        }),
        "basic_string_view" if of_char => {
            Some(Contents::Text { data: word("_M_str")?, length: word("_M_len")? })
        }
        "vector" if !arguments.starts_with("bool,") => Some(Contents::Elements {
            size: count(word("_M_start")?, word("_M_finish")?)?,
            first: elements(types, &word("_M_start")?, element?, FIRST_ELEMENTS),
        }),
        "deque" => {
            // An iterator holds its element, the start and end of its block, and its node.
            let [start, finish] = [member("_M_start")?.0, member("_M_finish")?.0];
            let field = |iterator: &Expr, index: i64| iterator.clone().plus(8 * index).load(8);
            let nodes = field(&finish, 3).with(Operator::Subtract, field(&start, 3));
            let whole = (nodes.with(Operator::Divide, Expr::Constant(8)))
                .with(Operator::Multiply, count(field(&start, 1), field(&start, 2))?);
            let size = (whole.with(Operator::Add, count(field(&finish, 1), field(&finish, 0))?))
                .with(Operator::Subtract, count(field(&start, 1), field(&start, 0))?);
            only(size, ("", "[0]"), field(&start, 0))
        }
        "list" => only(word("_M_size")?, ("", ".front()"), word("_M_next")?.plus(LIST_LINKS)),
        "set" | "multiset" | "map" | "multimap" => {
            let name = match template.ends_with("map") {
                true => ("", ".begin()->first"),
                false => ("*", ".begin()"),
            };
            only(word("_M_node_count")?, name, word("_M_left")?.plus(TREE_LINKS))
        }
        _ if template.starts_with("unordered_") => {
            Some(Contents::Elements { size: word("_M_element_count")?, first: Vec::new() })
        }
        "array" => member("_M_elems").map(|(address, inner)| Contents::Inner(address, inner)),
        "stack" | "queue" | "priority_queue" => {
            member("c").map(|(address, inner)| Contents::Inner(address, inner))
        }
        "unique_ptr" if record.size == Some(8) => Some(Contents::Pointer(address.clone(), element)),
        "shared_ptr" | "weak_ptr" => Some(Contents::Pointer(member("_M_ptr")?.0, element)),
        "optional" => Some(Contents::Optional {
            engaged: member("_M_engaged")?.0.load(1),
            value: address.clone(),
            type_of: element?,
        }),
        _ => None,
    }
}

/// The first `count` elements from `start` on.
pub(crate) fn elements(types: &Types, start: &Expr, type_of: TypeId, count: i64) -> Vec<Element> {
    let Some(size) = types.size(type_of) else { return Vec::new() };
    let element = |index| Element {
        name: ("", format!("[{index}]")),
        address: start.clone().plus(index * size),
        type_of,
    };
    (0..count).map(element).collect()
}

/// The offset and type of a member, however deep it lies in bases and other members.
pub(crate) fn find(
    types: &Types,
    record: &RecordType,
    name: &str,
    depth: usize,
) -> Option<(i64, TypeId)> {
    record.fields.iter().filter(|_| depth < NESTING_LIMIT).find_map(|field| {
        let (offset, type_of) = match types.get(field.type_of) {
            _ if field.name.as_deref() == Some(name) => (0, field.type_of),
            DwarfType::Record(inner) => find(types, inner, name, depth + 1)?,
            _ => return None,
        };
        Some((field.offset as i64 / 8 + offset, type_of))
    })
}
