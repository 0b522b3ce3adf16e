//! The reads and writes of an instruction's memory operand.

use iced_x86::{Instruction, Mnemonic, OpAccess, OpKind, Register};
use whybroke_schemas::expr::{Expr, Operator};
use whybroke_schemas::points::{Role, ValueKind};

use super::SymbolicState;
use super::paths::{Fit, Goal, Path, PathResolver};
use super::terms::{LinearSum, SourceExpr, TermKind};
use crate::code;
use crate::context::FunctionContext;
use crate::debug::functions::{LocalVariable, covers};
use crate::debug::locations::Storage;
use crate::debug::types::{DwarfType, Scalar};
use crate::value_probe::ValueProbe;

impl SymbolicState<'_> {
    /// Returns the probes for an instruction's memory operand, and the symbolic value that the
    /// operand holds.
    pub(super) fn access(
        &mut self,
        instruction: &Instruction,
    ) -> (Vec<ValueProbe>, Option<LinearSum>) {
        let Some(operand) = instruction.op_kinds().position(|it| it == OpKind::Memory) else {
            return (Vec::new(), None);
        };
        let (reads, writes) = match self.info.info(instruction).op_access(operand as u32) {
            OpAccess::Read | OpAccess::CondRead => (true, false),
            OpAccess::Write => (false, true),
            OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
            _ => return (Vec::new(), None),
        };
        let found = self.touch(instruction, reads, writes);
        self.epoch += u32::from(writes);
        found.unwrap_or_default()
    }

    fn touch(
        &mut self,
        instruction: &Instruction,
        reads: bool,
        writes: bool,
    ) -> Option<(Vec<ValueProbe>, Option<LinearSum>)> {
        let size = instruction.memory_size().size();
        let segment = instruction.memory_segment();
        let (address, displacement) = self
            .address(instruction)
            .filter(|_| segment != Register::GS && size.is_power_of_two() && size <= 64)?;
        // The thread pointer points to itself.
        if segment == Register::FS && address.as_term().is_some() && displacement == 0 {
            return Some((Vec::new(), Some(address)));
        }
        let goal = Goal::Scalar(size as i64);
        let paths = PathResolver::new(self.context, instruction.ip(), self.epoch, goal)
            .resolve(&address, displacement);
        let source = self.operand(instruction, 1, &None);
        if paths.is_empty() {
            let stored = writes.then(|| source.filter(|_| code::is_move(instruction)));
            return Some((Vec::new(), self.unnamed(instruction, &address, displacement, stored)));
        }

        if segment == Register::FS {
            let probes = paths.iter().filter_map(|it| self.moved(instruction, it, writes));
            return Some((probes.collect(), self.loaded(&paths)));
        }

        let place = code::address(self.context.binary, instruction)?;
        let bytes = size.min(8) as u8;
        let is_copy = source
            .as_ref()
            .and_then(LinearSum::as_term)
            .is_some_and(|it| it.sort == TermKind::Bytes);
        let mut value_probes = Vec::new();
        for path in paths.iter().filter(|it| !it.name().is_internal && !self.is_reference(it)) {
            let name = path.name();
            let mut add = |role, scalar: Option<Scalar>, word: Expr| {
                let by_name =
                    role == Role::Read && scalar.is_some() && name.epoch == Some(self.epoch);
                let shift = Expr::Constant(path.bits.map_or(0, |it| it.0.into()));
                let word = word.with(Operator::ShiftRight, shift);
                let scalar = scalar.unwrap_or(Scalar::untyped(bytes));
                let mut value_probe = ValueProbe::new(name.text.clone(), role, scalar, word);
                value_probe.capture.memory = Some((place.clone(), size as u8));
                value_probe.by_name = by_name;
                value_probes.push(value_probe);
            };
            let scalar = self.scalar(path).filter(|_| !name.is_raw);
            if reads {
                let scalar = scalar.clone().filter(|_| path.fit == Fit::Named);
                // The code may load only the low bytes of a number, so the size comes from its
                // type.
                let whole = scalar.as_ref().filter(|_| path.bits.is_none()).map(|it| it.bytes);
                add(Role::Read, scalar, place.clone().load(whole.unwrap_or(bytes)));
            }
            let is_written = writes && self.may_be_written(&name.text, instruction.ip());
            if let Some(word) =
                stored(instruction, place.clone().load(bytes)).filter(|_| is_written)
            {
                let is_whole = |it: &Scalar| it.bytes == bytes || path.bits.is_some();
                let is_meant = path.fit == Fit::Named || !is_copy;
                let scalar = scalar.filter(|it| is_whole(it) && is_meant);
                let leads_to_bytes = scalar.is_some() && self.is_byte_pointer(path);
                add(Role::Write, scalar, word.clone());
                value_probes.extend(leads_to_bytes.then(|| ValueProbe::pointee(&name.text, word)));
            }
        }
        value_probes.retain(|it| it.name.len() <= 2 * super::terms::NAME_LIMIT);
        Some((value_probes, self.loaded(&paths)))
    }

    /// An optimiser lets variables take turns in one place, and the debug information names the new
    /// one only after it is written. So a write counts only if its statement has the name.
    fn may_be_written(&self, name: &str, address: u64) -> bool {
        let FunctionContext { function, sources, .. } = self.context;
        let mut words = name.split(|it: char| !it.is_alphanumeric() && it != '_');
        !function.is_optimised() || {
            let (_, file, line) = function.place(address);
            let first = words.find(|it| !["", "this"].contains(it));
            first.is_some_and(|it| sources.statement(file, line).all.contains(it))
        }
    }

    /// No [`Expr`] gives an address in the segment `fs`. So a thread-local variable that is reached
    /// that way is recorded from the register that it is moved to or from.
    fn moved(&self, instruction: &Instruction, path: &Path, writes: bool) -> Option<ValueProbe> {
        let extends =
            matches!(instruction.mnemonic(), Mnemonic::Movzx | Mnemonic::Movsx | Mnemonic::Movsxd);
        let (name, scalar) = (path.name(), self.scalar(path)?);
        let is_whole = usize::from(scalar.bytes) == instruction.memory_size().size();
        let is_plain = path.fit == Fit::Named && path.bits.is_none() && name.is_natural();
        if !((extends || code::is_move(instruction)) && is_whole && is_plain) {
            return None;
        }
        let (role, operand) = if writes { (Role::Write, 1) } else { (Role::Read, 0) };
        let probe = ValueProbe::new(name.text, role, scalar, code::word(instruction, operand)?);
        Some(ValueProbe { is_after: !writes, ..probe })
    }

    fn scalar(&self, path: &Path) -> Option<Scalar> {
        let scalar = self.types.scalar(path.type_of)?;
        Some(path.bits.map_or(scalar.clone(), |(_, width)| scalar.narrowed(width)))
    }

    /// A pointer to plain characters is recorded as a string.
    fn is_byte_pointer(&self, path: &Path) -> bool {
        let DwarfType::Pointer(target) = self.types.get(path.type_of) else { return false };
        matches!(self.types.get(*target), DwarfType::Number(scalar) if scalar.bytes == 1 && scalar.kind == ValueKind::Integer)
    }

    /// Whether the path names a reference. Its name stands for the object that it refers to, which
    /// is recorded where the program touches it.
    fn is_reference(&self, path: &Path) -> bool {
        matches!(self.types.get(path.type_of), DwarfType::Reference(_))
    }

    fn loaded(&self, paths: &[Path]) -> Option<LinearSum> {
        let [path] = paths else { return None };
        let sort = match (path.type_of, path.fit) {
            _ if path.bits.is_some() => TermKind::BitField,
            (Some(type_of), Fit::Named) => TermKind::of(self.types, type_of),
            _ => TermKind::Bytes,
        };
        LinearSum::term(path.name(), sort, path.address.clone().map(|address| address.load(8)))
    }

    /// Handles memory that belongs to no variable. It may hold the address of one, or a value that
    /// the compiler has spilled.
    fn unnamed(
        &mut self,
        instruction: &Instruction,
        address: &LinearSum,
        displacement: i64,
        stored: Option<Option<LinearSum>>,
    ) -> Option<LinearSum> {
        let [(base, 1)] = &address.parts[..] else { return None };
        let offset = address.constant.wrapping_add(displacement);
        let held = base.recipe.clone()?.plus(offset).load(8);
        let at = instruction.ip();
        let epoch = self.context.is_plain().then_some(self.epoch);
        let object = |name: &str, type_of| {
            LinearSum::term(
                SourceExpr::new(name, epoch),
                TermKind::Address(type_of),
                Some(held.clone()),
            )
        };
        match (base.sort, stored) {
            (TermKind::Module, None) => {
                let global = self.context.program.statics.get(&(offset as u64))?;
                object(&global.name, global.type_of).filter(|_| global.address == held)
            }
            (TermKind::Stack(register), Some(value)) => {
                // A spill slot that is written twice merges the arms of a conditional, so its value
                // has no single name.
                self.spills.entry((register, offset)).and_modify(|it| *it = None).or_insert(value);
                None
            }
            (TermKind::Stack(register), None) => {
                let frame = self.context.frames.frame(at);
                let lies_there = |it: &&LocalVariable| {
                    covers(&it.scope, at)
                        && matches!(it.location.at(at, &frame), Some(Storage::Memory(it)) if it == held)
                };
                let spilled = self.spills.get(&(register, offset)).cloned().flatten();
                spilled.or_else(|| {
                    let variable = self.context.function.variables.iter().find(lies_there)?;
                    object(&variable.name, variable.type_of)
                })
            }
            _ => None,
        }
    }
}

/// What an instruction is about to store in place of `old`.
fn stored(instruction: &Instruction, old: Expr) -> Option<Expr> {
    let source = || code::word(instruction, 1);
    let operator = match instruction.mnemonic() {
        _ if code::is_move(instruction) || instruction.mnemonic() == Mnemonic::Xchg => {
            return source();
        }
        Mnemonic::Inc => return Some(old.plus(1)),
        Mnemonic::Dec => return Some(old.plus(-1)),
        Mnemonic::Neg => return Some(old.with(Operator::Multiply, Expr::Constant(-1))),
        Mnemonic::Not => return Some(old.with(Operator::Xor, Expr::Constant(-1))),
        Mnemonic::Sar => {
            let sign = Expr::Constant(1 << (8 * instruction.memory_size().size() - 1));
            let shift = |word: Expr| Some(word.with(Operator::ShiftRight, source()?));
            let biased = shift(old.with(Operator::Xor, sign.clone()))?;
            return Some(biased.with(Operator::Subtract, shift(sign)?));
        }
        Mnemonic::Add | Mnemonic::Xadd => Operator::Add,
        Mnemonic::Sub => Operator::Subtract,
        Mnemonic::And => Operator::And,
        Mnemonic::Or => Operator::Or,
        Mnemonic::Xor => Operator::Xor,
        Mnemonic::Shl => Operator::ShiftLeft,
        Mnemonic::Shr => Operator::ShiftRight,
        _ => return code::condition(instruction).map(Expr::Condition),
    };
    Some(old.with(operator, source()?))
}
