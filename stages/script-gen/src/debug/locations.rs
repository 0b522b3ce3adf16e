//! Turns DWARF locations into expressions that a tracer can follow without DWARF.

use std::ops::Range;

use anyhow::Result;
use gimli::{DwAt, Expression, Operation};
use whybroke_schemas::expr::{Expr, Operator, register};

use super::unit::{CompilationUnit, Die};
use crate::binary::Slice;

/// Stands for the canonical frame address, whose rule changes from one instruction to the next.
const FRAME: Expr = Expr::Register(u16::MAX);
const EVERYWHERE: Range<u64> = 0..u64::MAX;

#[derive(Clone)]
pub(crate) enum Storage {
    /// Holds the value's address.
    Memory(Expr),
    /// Holds the value itself.
    Word(Expr),
}

/// Where a variable is stored, for each range of code addresses. At all other addresses it is
/// optimised out.
pub(crate) struct Location(Vec<(Range<u64>, Storage)>);

impl Location {
    pub(super) fn read<'a>(
        unit: &CompilationUnit<'_, 'a>,
        entry: &Die<'_, 'a>,
        attribute: DwAt,
        frame_base: Option<&Expr>,
    ) -> Result<Location> {
        let mut places = Vec::new();
        let mut add = |range, expression| {
            places.extend(translate(unit, expression, frame_base).map(|place| (range, place)));
        };
        match entry.attr_value(attribute)? {
            Some(value) => match (value.exprloc_value(), unit.dwarf.attr_locations(value)?) {
                (Some(expression), _) => add(EVERYWHERE, expression),
                (None, Some(mut list)) => {
                    while let Some(entry) = list.next()? {
                        add(entry.range.begin..entry.range.end, entry.data);
                    }
                }
                (None, None) => {}
            },
            None => places.extend(
                unit.constant(entry)
                    .map(|value| (EVERYWHERE, Storage::Word(Expr::Constant(value)))),
            ),
        }
        Ok(Location(places))
    }

    /// The variable's storage, if it is the same at every address.
    pub(super) fn fixed(&self) -> Option<&Storage> {
        self.0.first().filter(|first| first.0 == EVERYWHERE).map(|first| &first.1)
    }

    /// Whether the variable keeps one home in memory, as all do in unoptimised code.
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self.fixed(), Some(Storage::Memory(_)))
    }

    pub(super) fn moves(&self) -> bool {
        self.0.len() > 1
    }

    /// `frame` is the canonical frame address at `address`.
    pub(crate) fn at(&self, address: u64, frame: &Expr) -> Option<Storage> {
        Some(match &self.0.iter().find(|it| it.0.contains(&address))?.1 {
            Storage::Memory(expr) => Storage::Memory(with_frame(expr, frame)),
            Storage::Word(expr) => Storage::Word(with_frame(expr, frame)),
        })
    }

    /// The register and the offset at which the variable lies in memory. It allocates nothing.
    pub(crate) fn slot(&self, address: u64, frame: (u16, i64)) -> Option<(u16, i64)> {
        let Storage::Memory(expr) = &self.0.iter().find(|it| it.0.contains(&address))?.1 else {
            return None;
        };
        let (register, offset) = expr.as_register_offset()?;
        Some(if Expr::Register(register) == FRAME {
            (frame.0, frame.1 + offset)
        } else {
            (register, offset)
        })
    }
}

/// The offset of a thread-local variable in its module's block.
pub(super) fn thread_offset<'a>(
    unit: &CompilationUnit<'_, 'a>,
    entry: &Die<'_, 'a>,
) -> Option<u64> {
    let expression = entry.attr_value(gimli::DW_AT_location).ok()??.exprloc_value()?;
    let mut operations = expression.operations(unit.dwarf.encoding());
    match (operations.next().ok()??, operations.next().ok()??) {
        (Operation::UnsignedConstant { value }, Operation::TLS) => Some(value),
        _ => None,
    }
}

fn with_frame(expr: &Expr, frame: &Expr) -> Expr {
    match expr {
        Expr::Load(address, bytes) => with_frame(address, frame).load(*bytes),
        Expr::Binary(operator, left, right) => {
            with_frame(left, frame).with(*operator, with_frame(right, frame))
        }
        _ if *expr == FRAME => frame.clone(),
        _ => expr.clone(),
    }
}

/// `None` for a value in pieces, in thread-local storage, or known only to the caller.
fn translate<'a>(
    unit: &CompilationUnit<'_, 'a>,
    expression: Expression<Slice<'a>>,
    frame_base: Option<&Expr>,
) -> Option<Storage> {
    let module = |address| Expr::Module(unit.binary.offset(address));
    let known = |gimli::Register(number)| {
        (number < 16 || (register::XMM0..register::XMM0 + 16).contains(&number))
            .then_some(Expr::Register(number))
    };
    let mut operations = expression.operations(unit.dwarf.encoding());
    let mut stack: Vec<Expr> = Vec::new();
    let mut is_word = false;
    while let Some(operation) = operations.next().ok()? {
        let mut binary = |operator| {
            let right = stack.pop()?;
            Some(stack.pop()?.with(operator, right))
        };
        is_word = matches!(operation, Operation::Register { .. } | Operation::StackValue);
        let top = match operation {
            Operation::Plus => binary(Operator::Add)?,
            Operation::Minus => binary(Operator::Subtract)?,
            Operation::Mul => binary(Operator::Multiply)?,
            Operation::And => binary(Operator::And)?,
            Operation::Or => binary(Operator::Or)?,
            Operation::Xor => binary(Operator::Xor)?,
            Operation::Register { register } => known(register)?,
            Operation::RegisterOffset { register, offset, base_type } if base_type.0 == 0 => {
                known(register)?.plus(offset)
            }
            Operation::CallFrameCFA => FRAME,
            Operation::FrameOffset { offset } => frame_base?.clone().plus(offset),
            Operation::Address { address } => module(address),
            Operation::AddressIndex { index } => module(unit.dwarf.address(index).ok()?),
            Operation::UnsignedConstant { value } => Expr::Constant(value as i64),
            Operation::SignedConstant { value } => Expr::Constant(value),
            Operation::PlusConstant { value } => stack.pop()?.plus(value as i64),
            Operation::Deref { size: size @ (1 | 2 | 4 | 8), .. } => stack.pop()?.load(size),
            Operation::StackValue => stack.pop()?,
            _ => return None,
        };
        stack.push(top);
    }
    stack.pop().map(if is_word { Storage::Word } else { Storage::Memory })
}
