//! A value to record at one instruction.

use whybroke_schemas::expr::{Expr, register};
use whybroke_schemas::plan::{Capture, Layout};
use whybroke_schemas::points::{POINTEE_BYTES, Role, ValueKind, Variable};

use crate::debug::types::Scalar;

pub(crate) struct ValueProbe {
    pub name: String,
    pub role: Role,
    pub scalar: Scalar,
    pub capture: Capture,
    /// Whether a debugger can find the value from its name.
    pub by_name: bool,
    /// Whether the value is only there once the instruction has run.
    pub is_after: bool,
}

impl ValueProbe {
    pub(crate) fn new(name: String, role: Role, scalar: Scalar, word: Expr) -> ValueProbe {
        let capture = Capture::new(word, scalar.layout.clone());
        ValueProbe { name, role, scalar, capture, by_name: false, is_after: false }
    }

    /// The bytes behind a pointer, which show where it leads.
    pub(crate) fn pointee(pointer: &str, word: Expr) -> ValueProbe {
        let scalar = Scalar::new(
            8,
            Layout::CountedText(Expr::Constant(POINTEE_BYTES.into())),
            ValueKind::Text,
        );
        ValueProbe::new(Variable::pointee_of(pointer), Role::Unmentioned, scalar, word)
    }

    /// A function's result, where the calling convention puts it.
    pub(crate) fn result(name: String, role: Role, scalar: Scalar) -> ValueProbe {
        let is_float = matches!(scalar.layout, Layout::Float { .. });
        let word = Expr::Register(if is_float { register::XMM0 } else { register::RAX });
        ValueProbe::new(name, role, scalar, word)
    }
}
