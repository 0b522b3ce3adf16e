//! Changes of a running program that act as an edit of its source would, at every visit.

use whybroke_schemas::expr::{Expr, register};
use whybroke_schemas::plan::{Capture, Layout};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edit {
    /// A variable of a point.
    pub point: u32,
    pub variable: u16,
    pub formula: Formula,
    /// If given, the edit is an assignment to that variable, inserted before this other point.
    pub before: Option<u32>,
    /// If given, that assignment writes this other variable, to which the formula is applied.
    pub operand: Option<(u32, u16)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Formula {
    Constant(i8),
    Plus(i8),
    Times(f64),
    Magnitude,
    Reciprocal,
    /// For a write: what the memory held before, plus this multiple of what is written.
    Accumulate(i8),
    /// For a write: the amount by which it changes the memory.
    Increment,
}

impl Formula {
    /// The words are bits in this layout. `old` is what a write replaces.
    pub(crate) fn apply(self, layout: &Layout, own: u64, old: Option<u64>) -> Option<u64> {
        let number = |word: u64| match *layout {
            Layout::Float { bytes: 4 } => Some(f32::from_bits(word as u32).into()),
            Layout::Float { bytes: 8 } => Some(f64::from_bits(word)),
            Layout::Integer { bits, signed: true } => {
                Some(((word << (64 - bits)) as i64 >> (64 - bits)) as f64)
            }
            Layout::Integer { bits, .. } => Some((word << (64 - bits) >> (64 - bits)) as f64),
            _ => None,
        };
        let own = number(own)?;
        let result = match self {
            Formula::Constant(value) => value.into(),
            Formula::Plus(step) => own + f64::from(step),
            Formula::Times(factor) => own * factor,
            Formula::Magnitude => own.abs(),
            Formula::Reciprocal => own.recip(),
            Formula::Accumulate(factor) => number(old?)? + f64::from(factor) * own,
            Formula::Increment => own - number(old?)?,
        };
        Some(match layout {
            Layout::Float { bytes: 4 } => (result as f32).to_bits().into(),
            Layout::Float { .. } => result.to_bits(),
            _ => result as i64 as u64,
        })
    }
}

/// Where the variable that a capture reads can be assigned to, away from that instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Function,
    Module,
}

impl Scope {
    /// `None` if its address depends on more than the frame.
    pub fn of(capture: &Capture) -> Option<Scope> {
        fn of_address(address: &Expr) -> Option<Scope> {
            match address {
                Expr::Module(_) => Some(Scope::Module),
                Expr::Register(register::RBP) => Some(Scope::Function),
                Expr::Binary(_, base, offset) if matches!(**offset, Expr::Constant(_)) => {
                    of_address(base)
                }
                _ => None,
            }
        }
        match &capture.word {
            Some(Expr::Load(address, _)) => of_address(address),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_keeps_to_the_type_of_its_variable() {
        let (single, short) =
            (Layout::Float { bytes: 4 }, Layout::Integer { bits: 16, signed: true });
        let bits = |it: f32| u64::from(it.to_bits());
        assert_eq!(
            Formula::Accumulate(1).apply(&single, bits(0.5), Some(bits(2.0))),
            Some(bits(2.5))
        );
        assert_eq!(Formula::Magnitude.apply(&short, 0xfffe, None), Some(2));
        assert_eq!(Formula::Increment.apply(&short, 1, None), None);
        assert_eq!(Formula::Plus(1).apply(&Layout::Pointer, 8, None), None);
    }
}
