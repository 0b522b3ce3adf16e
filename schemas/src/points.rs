//! Places in a program, and the values seen there. Nothing here holds an address.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Bytes;
use crate::spellings::Spelling;

/// The points of one plan. Events refer to them by index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Points {
    pub functions: Vec<Function>,
    pub points: Vec<Point>,
    pub enums: Vec<Enumerators>,
    /// For each function, the integer constants that the source declares and the function names.
    pub constants: Vec<Enumerators>,
    /// By point and variable, in order.
    pub spellings: Vec<((u32, u16), Spelling)>,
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
    /// The file of a line that its function includes as text.
    pub included: Option<Box<str>>,
    pub line: u32,
    /// A hash of the line's tokens, by which another version finds the line.
    pub text: u32,
    /// How many of the function's points precede it on its line.
    pub part: u32,
    /// How many calls the compiler has inlined to bring the code here.
    pub inlined: u8,
    pub kind: PointKind,
    /// In the order in which the program comes to them.
    pub variables: Vec<Variable>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum PointKind {
    Entry,
    /// A line, up to its first branch or call.
    Line,
    /// A later stretch of a line.
    Rest,
    Call(String),
    /// A call out of the project, which the automata leave out.
    LibraryCall(String),
    /// A call through a pointer, which is the point's only variable.
    IndirectCall,
    /// Just after a call: its result, and the strings and containers that it was handed.
    Returned,
    Exit,
}

impl PointKind {
    pub fn is_call(&self) -> bool {
        matches!(self, PointKind::Call(_) | PointKind::LibraryCall(_) | PointKind::IndirectCall)
    }
}

impl fmt::Display for PointKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            PointKind::Entry => f.write_str("entry"),
            PointKind::Line => f.write_str("line"),
            PointKind::Rest => f.write_str("rest"),
            PointKind::Call(name) | PointKind::LibraryCall(name) => write!(f, "call {name}"),
            PointKind::IndirectCall => f.write_str("call"),
            PointKind::Returned => f.write_str("returned"),
            PointKind::Exit => f.write_str("exit"),
        }
    }
}

/// The name of the variable that holds a function's result.
pub const RETURN: &str = "return";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Variable {
    /// An expression in the program's own names, such as `list->count` or `i < n`.
    pub name: String,
    pub kind: ValueKind,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Role {
    /// Part of the state at this point.
    State,
    /// Part of the state that the function's source never names.
    Unmentioned,
    Read,
    Write,
    /// The condition of a branch.
    Test,
    /// What a call returns.
    Result,
}

/// How many bytes are recorded behind a pointer to bytes that is written.
pub const POINTEE_BYTES: u8 = 16;

impl Variable {
    /// The name of the variable that holds the bytes behind a pointer, as GDB writes it.
    pub fn pointee_of(pointer: &str) -> String {
        format!("*({pointer})@{POINTEE_BYTES}")
    }

    /// Unique within a point: a value that is written has a prime, as `x'`.
    pub fn key(&self) -> String {
        format!("{}{}", self.name, if self.role == Role::Write { "'" } else { "" })
    }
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
    /// Bytes of no one type, such as a whole union. They may be padding, or half a pointer.
    Untyped,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Value {
    /// The line did not get so far, or the container is not so long.
    Absent,
    Unreadable,
    OptimizedOut,
    /// Wide enough for signed and unsigned 64-bit numbers alike. Also booleans and enums.
    Integer(i128),
    /// The bits of an `f64`.
    Float(u64),
    Null,
    /// A pointer to a function or a global.
    Symbol(Arc<str>),
    /// Any other pointer, numbered in order of first sight in its stream. With dependences, the
    /// number is the address itself.
    Address(u64),
    /// A string, cut at [`TEXT_LIMIT`] bytes.
    Text(Bytes),
    /// The elements of an array. Only models have these; a trace records elements one by one.
    Sequence(Box<[Value]>),
}

pub const TEXT_LIMIT: usize = 64;

impl Value {
    #[inline]
    pub fn is_known(&self) -> bool {
        !matches!(self, Value::Absent | Value::Unreadable | Value::OptimizedOut)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Absent => f.write_str("absent"),
            Value::Unreadable => f.write_str("unreadable"),
            Value::OptimizedOut => f.write_str("optimised out"),
            Value::Integer(number) => write!(f, "{number}"),
            Value::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Value::Null => f.write_str("null"),
            Value::Symbol(name) => write!(f, "&{name}"),
            Value::Address(number) => write!(f, "pointer #{number}"),
            Value::Sequence(elements) => {
                write!(f, "[{}]", Vec::from_iter(elements.iter().map(Value::to_string)).join(", "))
            }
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

    pub fn file_of<'a>(&'a self, point: &'a Point) -> &'a str {
        point.included.as_deref().unwrap_or(&self.function_of(point).file)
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
