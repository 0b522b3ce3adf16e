//! What an instruction leaves in the registers and the flags.

use iced_x86::{Instruction, Mnemonic, OpAccess, OpKind, Register};
use whybroke_schemas::expr::register;

use super::SymbolicState;
use super::terms::{LinearSum, SourceExpr, TermKind};
use crate::code;

/// A larger factor comes from a compiler that divides by multiplying, and would only confuse the
/// reader.
const FACTOR_LIMIT: u64 = 1 << 24;

impl SymbolicState<'_> {
    /// `loaded` is what the instruction's memory operand holds.
    pub(super) fn compute(&mut self, instruction: &Instruction, loaded: Option<LinearSum>) {
        use Mnemonic::*;
        let [first, second, third] = [0, 1, 2].map(|it| self.operand(instruction, it, &loaded));
        let accumulator = self.registers[usize::from(register::RAX)].clone();
        let both = first.clone().zip(second.clone());
        let is_twice = instruction.op_count() == 2
            && instruction.op_kinds().all(|it| it == OpKind::Register)
            && instruction.op0_register() == instruction.op1_register();
        let infix = |operator| self.infix(first.as_ref()?, operator, second.as_ref()?);
        let sign_bit = 8 * instruction.op0_register().size() as i64 - 1;
        let result = match instruction.mnemonic() {
            Cbw | Cwde | Cdqe | Cdq | Cqo => {
                return self.forget(instruction, Some(register::RAX));
            }
            Div | Idiv => {
                let both = accumulator.zip(first);
                let results =
                    ["/", "%"].map(|it| self.infix(&both.as_ref()?.0, it, &both.as_ref()?.1));
                self.compared = None;
                return self.registers[..2].clone_from_slice(&results);
            }
            Movzx | Movsx if instruction.op1_kind() == OpKind::Register => second.map(inexact),
            Movzx | Movsx | Movsxd => second,
            _ if code::is_move(instruction) => second,
            Cvtsi2sd | Cvtsi2ss | Cvtss2sd | Cvtsd2ss => second.map(inexact),
            Cvttsd2si | Cvttss2si => second.and_then(|it| {
                LinearSum::term(
                    it.name(self.types)?.prefixed("(long)").inexact(),
                    TermKind::Computed,
                    None,
                )
            }),
            Lea => self.address(instruction).map(|(sum, more)| sum.plus(LinearSum::constant(more))),
            Xor | Pxor | Xorps | Xorpd if is_twice => Some(LinearSum::constant(0)),
            Test if is_twice => first.clone(),
            Add => both.clone().map(|(a, b)| a.plus(b)),
            Sub => both.clone().map(|(a, b)| a.plus(b.times(-1))),
            Inc => first.clone().map(|it| it.plus(LinearSum::constant(1))),
            Dec => first.clone().map(|it| it.plus(LinearSum::constant(-1))),
            Neg => first.clone().map(|it| it.times(-1)),
            Not => first.as_ref().and_then(|it| {
                LinearSum::term(
                    it.name(self.types)?.prefixed("~").inexact(),
                    TermKind::Computed,
                    None,
                )
            }),
            Imul if instruction.op_count() == 3 => self.product(second.zip(third)),
            Imul => self.product(both.clone()),
            Shl => match second.as_ref().and_then(LinearSum::as_constant) {
                Some(count @ 0..12) if !is_bit_field(&first) => {
                    first.clone().map(|it| it.times(1 << count))
                }
                _ => infix("<<"),
            },
            Shr if second.as_ref().and_then(LinearSum::as_constant) == Some(sign_bit)
                && !is_bit_field(&first) =>
            {
                let negative =
                    |it: &LinearSum| Some(it.name(self.types)?.infix("<", &SourceExpr::number(0)));
                first.as_ref().and_then(|it| LinearSum::term(negative(it)?, TermKind::Truth, None))
            }
            Sar => self.distance(both.as_ref()).or_else(|| infix(">>")),
            Shr => infix(">>"),
            And | Test => infix("&"),
            Or => infix("|"),
            Xor => infix("^"),
            Addsd | Addss => infix("+"),
            Subsd | Subss => infix("-"),
            Mulsd | Mulss => infix("*"),
            Divsd | Divss => infix("/"),
            _ => code::condition(instruction)
                .filter(|_| instruction.op_count() == 1)
                .and_then(|it| LinearSum::term(self.comparison(it, &[])?, TermKind::Truth, None)),
        };
        if instruction.rflags_modified() != 0 {
            self.compared_bytes = match instruction.op0_kind() {
                OpKind::Memory => Some(instruction.memory_size().size()),
                _ => Some(instruction.op0_register()).filter(|it| it.is_gpr()).map(Register::size),
            };
            self.compared = match instruction.mnemonic() {
                Cmp | Sub | Comisd | Comiss | Ucomisd | Ucomiss => both,
                _ => result.clone().zip(Some(LinearSum::constant(0))),
            };
        }
        self.forget(instruction, None);
        let target = instruction.op0_register();
        if is_written(self.info.info(instruction).op0_access())
            && !code::is_second_byte(target)
            && let Some(number) = code::number(target)
        {
            self.registers[usize::from(number)] = result;
        }
    }

    /// Clears the registers that an instruction writes, but for one that keeps its meaning.
    fn forget(&mut self, instruction: &Instruction, kept: Option<u16>) {
        for used in self.info.info(instruction).used_registers() {
            let number = code::number(used.register()).filter(|_| is_written(used.access()));
            if let Some(number) = number.filter(|&it| Some(it) != kept) {
                self.registers[usize::from(number)] = None;
            }
            if used.register() == Register::RSP && number.is_some() {
                let moved = TermKind::Stack(register::RSP);
                let is_stale = |sum: &mut LinearSum| sum.parts.iter().any(|it| it.0.sort == moved);
                self.registers.iter_mut().for_each(|it| _ = it.take_if(is_stale));
                self.spills.retain(|slot, _| slot.0 != register::RSP);
            }
        }
    }

    /// The shift by which a difference of pointers comes to count elements.
    fn distance(&self, shift: Option<&(LinearSum, LinearSum)>) -> Option<LinearSum> {
        let (bytes, count) = shift?;
        let size = 1i64.checked_shl(count.as_constant()?.try_into().ok()?)?;
        LinearSum::term(bytes.name_of_distance(self.types, size)?, TermKind::Computed, None)
    }

    fn product(&self, factors: Option<(LinearSum, LinearSum)>) -> Option<LinearSum> {
        let (left, right) = factors?;
        match right.as_constant() {
            Some(factor) => (factor.unsigned_abs() < FACTOR_LIMIT).then(|| left.times(factor)),
            None => self.infix(&left, "*", &right),
        }
    }

    pub(super) fn infix(
        &self,
        left: &LinearSum,
        operator: &str,
        right: &LinearSum,
    ) -> Option<LinearSum> {
        let term = left.as_term();
        match (operator, right.as_constant()) {
            ("&" | "<<" | ">>", Some(_))
                if term.is_some_and(|it| it.sort == TermKind::BitField) =>
            {
                Some(inexact(left.clone()))
            }
            ("&", Some(1)) if self.is_truth(left) => Some(left.clone()),
            ("^", Some(1 | -1)) if self.is_truth(left) => {
                LinearSum::term(term?.name.prefixed("!").inexact(), TermKind::Truth, None)
            }
            _ => {
                let name = left.name(self.types)?.infix(operator, &right.name(self.types)?);
                LinearSum::term(name, TermKind::Computed, None)
            }
        }
    }
}

fn is_written(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

fn is_bit_field(sum: &Option<LinearSum>) -> bool {
    sum.as_ref().and_then(LinearSum::as_term).is_some_and(|it| it.sort == TermKind::BitField)
}

/// After a conversion, the name no longer gives exactly the value.
fn inexact(sum: LinearSum) -> LinearSum {
    let converted =
        sum.as_term().and_then(|it| LinearSum::term(it.name.clone().inexact(), it.sort, None));
    converted.unwrap_or(sum)
}
