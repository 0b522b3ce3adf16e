//! Where libc++ keeps the contents of its strings, containers and smart pointers.
//!
//! Its members change their names from one release to the next, and clang describes none of a
//! string's. The layout of its stable ABI does not change, so that is written out here.

use whybroke_schemas::expr::{Expr, Operator};

use crate::containers::{Contents, Element, FIRST_ELEMENTS, LIST_LINKS, elements, find};
use crate::debug::types::{RecordType, Types};

/// `name` is that of the record, without its namespaces.
pub(crate) fn contents(
    types: &Types,
    record: &RecordType,
    name: &str,
    address: &Expr,
) -> Option<Contents> {
    let (template, arguments) = name.split_once('<')?;
    let word = |index: i64| address.clone().plus(8 * index).load(8);
    let member = |name| find(types, record, name, 0).map(|it| (address.clone().plus(it.0), it.1));
    let sized = |size| Some(Contents::Elements { size, first: Vec::new() });
    let (element, of_char) = (record.first_argument, arguments.starts_with("char,"));
    // An allocator or a comparison with a state of its own moves the members, and adds to the size.
    match (template, record.size) {
        ("basic_string", None | Some(24)) if of_char => Some(string(address)),
        ("basic_string_view", _) if of_char => {
            Some(Contents::Text { data: word(0), length: word(1) })
        }
        ("vector", Some(24)) if !arguments.starts_with("bool,") => {
            let bytes = word(1).with(Operator::Subtract, word(0));
            Some(Contents::Elements {
                size: bytes.with(Operator::Divide, Expr::Constant(types.size(element)?)),
                first: elements(types, &word(0), element?, FIRST_ELEMENTS),
            })
        }
        ("list", Some(24)) => {
            let (name, address) = (("", ".front()".to_owned()), word(1).plus(LIST_LINKS));
            let first = vec![Element { name, address, type_of: element? }];
            Some(Contents::Elements { size: word(2), first })
        }
        ("deque", Some(48)) => sized(word(5)),
        ("set" | "multiset" | "map" | "multimap", Some(24)) => sized(word(2)),
        (_, Some(40)) if template.starts_with("unordered_") => sized(word(3)),
        ("array", _) => member("__elems_").map(|it| Contents::Inner(it.0, it.1)),
        ("stack" | "queue" | "priority_queue", _) => {
            member("c").map(|it| Contents::Inner(it.0, it.1))
        }
        ("unique_ptr", Some(8)) | ("shared_ptr" | "weak_ptr", Some(16)) => {
            Some(Contents::Pointer(address.clone(), element))
        }
        ("optional", _) => Some(Contents::Optional {
            engaged: member("__engaged_")?.0.load(1),
            value: address.clone(),
            type_of: element?,
        }),
        _ => None,
    }
}

/// The lowest bit marks a long string, which holds its capacity, its length and a pointer. A short
/// one holds twice its length in the first byte, and then its characters.
fn string(address: &Expr) -> Contents {
    let first = address.clone().load(1);
    let is_long = first.clone().with(Operator::And, Expr::Constant(1));
    let either = |long: i64, short: Expr| {
        let difference = address.clone().plus(long).load(8).with(Operator::Subtract, short.clone());
        short.with(Operator::Add, difference.with(Operator::Multiply, is_long.clone()))
    };
    Contents::Text {
        data: either(16, address.clone().plus(1)),
        length: either(8, first.with(Operator::ShiftRight, Expr::Constant(1))),
    }
}
