//! Places in a program, and the values seen there. Nothing here holds an address.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Bytes;

/// The points of one plan. Events refer to them by index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Points {
    pub functions: Vec<Function>,
    pub points: Vec<Point>,
    pub enums: Vec<Enumerators>,
}

/// The value and name of each enumerator of one type.
pub type Enumerators = Vec<(i64, String)>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Function {
    pub file: String,
    /// Tells overloads apart.
    pub line: u32,
    /// Demangled and qualified, without parameters or template arguments.
    pub name: String,
    /// Whether the other version lacks it.
    pub one_sided: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Point {
    /// An index into [`Points::functions`].
    pub function: u32,
    pub line: u32,
    pub kind: PointKind,
    pub variables: Vec<Variable>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum PointKind {
    Entry,
    /// Just before the line runs.
    Line,
    Call(String),
    /// A call through a pointer, which is the point's only variable.
    IndirectCall,
    Exit,
}

impl fmt::Display for PointKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            PointKind::Entry => f.write_str("entry"),
            PointKind::Line => f.write_str("line"),
            PointKind::Call(name) => write!(f, "call {name}"),
            PointKind::IndirectCall => f.write_str("call"),
            PointKind::Exit => f.write_str("exit"),
        }
    }
}

/// The name of the variable that holds a function's result.
pub const RETURN: &str = "return";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Variable {
    /// An expression in the program's own names, such as `list->count`.
    pub name: String,
    pub kind: ValueKind,
    /// Whether the function's source names it.
    pub mentioned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ValueKind {
    Integer,
    Boolean,
    /// An index into [`Points::enums`].
    Enum(u32),
    Float,
    Pointer,
    Text,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Value {
    Unreadable,
    OptimizedOut,
    /// Wide enough for signed and unsigned 64-bit numbers alike. Also booleans and enums.
    Integer(i128),
    /// The bits of an `f64`.
    Float(u64),
    Null,
    /// A pointer to a function or a global.
    Symbol(Box<str>),
    /// Any other pointer, numbered in order of first sight in its stream.
    Address(u64),
    /// A C string, cut at [`TEXT_LIMIT`] bytes.
    Text(Bytes),
}

pub const TEXT_LIMIT: usize = 64;

impl Value {
    pub fn is_known(&self) -> bool {
        !matches!(self, Value::Unreadable | Value::OptimizedOut)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Unreadable => f.write_str("unreadable"),
            Value::OptimizedOut => f.write_str("optimised out"),
            Value::Integer(number) => write!(f, "{number}"),
            Value::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Value::Null => f.write_str("null"),
            Value::Symbol(name) => write!(f, "&{name}"),
            Value::Address(number) => write!(f, "pointer #{number}"),
            Value::Text(text) => {
                let more = if text.len() == TEXT_LIMIT { "..." } else { "" };
                match std::str::from_utf8(text) {
                    Ok(text) => write!(f, "{text:?}{more}"),
                    Err(_) => write!(f, "\"{}\"{more}", text.escape_ascii()),
                }
            }
        }
    }
}

impl Points {
    pub fn function_of(&self, point: &Point) -> &Function {
        &self.functions[point.function as usize]
    }

    /// Writes a value as the program's source would: booleans and enumerators by name.
    pub fn describe(&self, kind: ValueKind, value: &Value) -> String {
        let name = match (kind, value) {
            (ValueKind::Boolean, Value::Integer(0)) => Some("false"),
            (ValueKind::Boolean, Value::Integer(1)) => Some("true"),
            (ValueKind::Enum(index), Value::Integer(number)) => self.enums[index as usize]
                .iter()
                .find(|(value, _)| i128::from(*value) == *number)
                .map(|(_, name)| name.as_str()),
            _ => None,
        };
        name.map_or_else(|| value.to_string(), str::to_owned)
    }
}
