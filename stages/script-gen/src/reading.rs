//! A value to record at one instruction.

use whybroke_schemas::expr::{Expr, register};
use whybroke_schemas::plan::{Capture, Layout};
use whybroke_schemas::points::Role;

use crate::debug::types::Scalar;

pub(crate) struct Reading {
    pub name: String,
    pub role: Role,
    pub scalar: Scalar,
    pub capture: Capture,
    /// Whether a debugger can find the value from its name.
    pub by_name: bool,
}

impl Reading {
    pub(crate) fn new(name: String, role: Role, scalar: Scalar, word: Expr) -> Reading {
        let capture = Capture::new(word, scalar.layout.clone());
        Reading { name, role, scalar, capture, by_name: false }
    }

    /// A function's result, where the calling convention puts it.
    pub(crate) fn result(name: String, role: Role, scalar: Scalar) -> Reading {
        let is_float = matches!(scalar.layout, Layout::Float { .. });
        let word = Expr::Register(if is_float { register::XMM0 } else { register::RAX });
        Reading::new(name, role, scalar, word)
    }
}
