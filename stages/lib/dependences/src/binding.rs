//! How a value of the plan belongs to the instruction at its probe.

use whybroke_schemas::expr::{Expr, register};
use whybroke_schemas::plan::{Layout, Module, Plan, Probe};
use whybroke_schemas::points::{PointKind, Role, ValueKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binding {
    /// The memory operand. A value that is not whole, such as a bit field, shares it with others.
    /// One that has no type gets no node, so that each of its bytes keeps its own tag.
    Memory {
        is_written: bool,
        is_whole: bool,
        is_typed: bool,
    },
    /// The condition.
    Test,
    /// An argument or a result, by its register's number or by its offset from the frame pointer.
    Register {
        number: u8,
        size: u8,
    },
    Frame {
        offset: i32,
        size: u8,
    },
    /// The program does not touch it here.
    View,
}

impl Binding {
    pub fn of(plan: &Plan, module: &Module, probe: &Probe) -> Binding {
        let (point, capture) = (&plan.points.points[probe.point as usize], module.capture(probe));
        let (Some(index), Some(word)) = (probe.purpose.variable(), &capture.word) else {
            return Binding::View;
        };
        let variable = &point.variables[index];
        let bits = match capture.layout {
            Layout::Integer { bits, .. } => bits,
            Layout::Float { bytes } => 8 * bytes,
            _ => 64,
        };
        if let (Some((_, size)), Role::Read | Role::Write) = (&capture.memory, variable.role) {
            let is_alike = |other: &&Probe| {
                let variable_of =
                    |it: usize| &plan.points.points[other.point as usize].variables[it];
                module.capture(other).memory.is_some()
                    && other
                        .purpose
                        .variable()
                        .map(variable_of)
                        .is_some_and(|it| it.role == variable.role)
            };
            let here = &module.probes[module.probes_in(probe.address..probe.address + 1)];
            return Binding::Memory {
                is_written: variable.role == Role::Write,
                is_whole: u32::from(bits) >= 8 * u32::from(*size)
                    && here.iter().filter(is_alike).count() == 1,
                is_typed: variable.kind != ValueKind::Untyped,
            };
        }
        let is_passed = variable.role == Role::Result
            || matches!(point.kind, PointKind::Entry | PointKind::Exit);
        match word {
            _ if variable.role == Role::Test => Binding::Test,
            // A thread's own variable is recorded from the register that it was loaded to.
            Expr::Register(number) if is_passed || variable.role == Role::Read => {
                Binding::Register { number: *number as u8, size: bits.div_ceil(8) }
            }
            Expr::Load(address, size) if point.kind == PointKind::Entry => {
                match address.as_register_offset() {
                    Some((register::RBP, offset)) => {
                        Binding::Frame { offset: offset as i32, size: *size }
                    }
                    _ => Binding::View,
                }
            }
            _ => Binding::View,
        }
    }
}
