//! Writes the condition of a branch as a programmer would.

use iced_x86::Instruction;
use whybroke_schemas::expr::Expr;
use whybroke_schemas::plan::Layout;
use whybroke_schemas::points::{Role, ValueKind};

use super::SymbolicState;
use super::terms::{LinearSum, SourceExpr, TermKind};
use crate::code;
use crate::debug::types::{DwarfType, Scalar};
use crate::value_probe::ValueProbe;

/// x86 condition codes. Each one's opposite differs in the lowest bit.
const EQUAL: u8 = 4;
const NOT_EQUAL: u8 = 5;
const PARITY: u8 = 10;
const UNSIGNED_ORDERS: [u8; 4] = [2, 3, 6, 7];

impl SymbolicState<'_> {
    /// Makes the probe that records a condition's outcome. It applies to branches, and to the
    /// instructions that turn a condition into a value.
    pub(super) fn test(&self, instruction: &Instruction) -> Option<ValueProbe> {
        // A branch on parity only filters out NaN before the real branch, so it is not a condition
        // of the source.
        let met = code::condition(instruction).filter(|it| it & !1 != PARITY)?;
        // The source's condition usually holds where the code falls through, or where it jumps back
        // to the top of a loop.
        let skips = code::jump_target(instruction).is_some_and(|it| it > instruction.ip());
        let mut holds = met ^ u8::from(skips);
        let (_, file, line) = self.context.function.place(instruction.ip());
        let written = self.context.sources.comparisons(file, line);
        let is_written = |condition| {
            self.operator(condition, &written).is_some_and(|it| written.contains(&it.0))
        };
        if self.tested_truth().is_some() && holds == EQUAL
            || !is_written(holds) && is_written(holds ^ 1)
        {
            holds ^= 1;
        }
        let name =
            self.comparison(holds, &written).filter(|it| it.is_readable() && it.is_natural());
        let name = name.map_or("the condition".to_owned(), |it| it.text);
        Some(ValueProbe::new(name, Role::Test, Scalar::BOOLEAN, Expr::Condition(holds)))
    }

    /// Writes the comparison that holds when the flags meet a condition code. `written` lists the
    /// operators on the source line.
    pub(super) fn comparison(&self, condition: u8, written: &[&str]) -> Option<SourceExpr> {
        let (left, right) = self.compared.as_ref()?;
        match (condition, self.tested_truth()) {
            (NOT_EQUAL, Some(truth)) => return Some(truth.clone()),
            (EQUAL, Some(truth)) => return Some(truth.prefixed("!")),
            _ => {}
        }
        let (operator, shift) = self.operator(condition, written)?;
        let right = right.clone().plus(LinearSum::constant(shift));
        let other = right.as_constant().and_then(|constant| self.literal(left, constant));
        let other = other.or_else(|| self.operand_name(&right, condition))?;
        Some(self.operand_name(left, condition)?.infix(operator, &other))
    }

    /// With the cast that makes C compare without signs where the machine does.
    fn operand_name(&self, operand: &LinearSum, condition: u8) -> Option<SourceExpr> {
        let name = operand.name(self.types)?;
        Some(match self.compared_bytes.filter(|_| UNSIGNED_ORDERS.contains(&condition)) {
            Some(bytes) if operand.may_be_negative(self.types, bytes) => {
                let kind = [" char", " short", "", " long"][bytes.ilog2().min(3) as usize];
                name.prefixed(&format!("(unsigned{kind})"))
            }
            _ => name,
        })
    }

    /// Chooses the operator, and a number to add to the right side. That undoes gcc's rewriting of
    /// `i < 10` as `i <= 9`.
    fn operator(&self, condition: u8, written: &[&str]) -> Option<(&'static str, i64)> {
        let constant = self.compared.as_ref()?.1.as_constant();
        let instead =
            |own, other| constant.is_some() && !written.contains(&own) && written.contains(&other);
        Some(match condition {
            EQUAL | NOT_EQUAL if self.tested_truth().is_some() => return None,
            EQUAL => ("==", 0),
            NOT_EQUAL => ("!=", 0),
            2 | 12 => ("<", 0),
            3 | 13 => (">=", 0),
            6 | 14 if instead("<=", "<") => ("<", 1),
            6 | 14 => ("<=", 0),
            7 | 15 if instead(">", ">=") => (">=", 1),
            7 | 15 => (">", 0),
            8 if constant == Some(0) => ("<", 0),
            9 if constant == Some(0) => (">=", 0),
            _ => return None,
        })
    }

    /// The boolean that the flags compare with 0.
    fn tested_truth(&self) -> Option<&SourceExpr> {
        let (left, right) = self.compared.as_ref()?;
        left.as_term()
            .map(|it| &it.name)
            .filter(|_| self.is_truth(left) && right.as_constant() == Some(0))
    }

    pub(super) fn is_truth(&self, sum: &LinearSum) -> bool {
        match sum.as_term().map(|term| term.sort) {
            Some(TermKind::Value(type_of)) => {
                self.types.scalar(type_of).is_some_and(|it| it.kind == ValueKind::Boolean)
            }
            sort => sort == Some(TermKind::Truth),
        }
    }

    /// Writes a constant in the form that suits the type of what it is compared with.
    fn literal(&self, other: &LinearSum, constant: i64) -> Option<SourceExpr> {
        let TermKind::Value(type_of) = other.as_term()?.sort else { return None };
        let constant = match self.types.scalar(type_of)?.layout {
            Layout::Integer { bits: bits @ ..64, signed: false } => constant & ((1 << bits) - 1),
            _ => constant,
        };
        let text = match (self.types.get(type_of), u8::try_from(constant)) {
            (DwarfType::Pointer(_), Ok(0)) => "NULL".to_owned(),
            (DwarfType::Character(_), Ok(byte @ (b'\t' | b'\n' | b'\r' | b' '..=b'~'))) => {
                format!("{:?}", char::from(byte))
            }
            (DwarfType::Enum(_, names), _) => names.iter().find(|it| it.0 == constant)?.1.clone(),
            _ => constant.to_string(),
        };
        Some(SourceExpr::new(text, None))
    }
}
