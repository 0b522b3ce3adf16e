//! What each instruction reads, writes, tests and calls, in the names of the source.
//!
//! Source text cannot see through macros, and DWARF says only where variables are. So the
//! instructions are executed symbolically: a load of `p`, and then one from 8 bytes past it, is a
//! read of `p->next`. A value is recorded only where the program itself touches it. So no
//! uninitialised value or dead member of a union is recorded, unless the program really reads it.

mod accesses;
mod arithmetic;
mod calls;
mod conditions;
mod paths;
mod terms;

use iced_x86::{Instruction, InstructionInfoFactory, OpKind, Register};
use rustc_hash::FxHashMap;
use whybroke_schemas::expr::{Expr, register};

pub(crate) use self::calls::CallTarget;
use self::terms::{LinearSum, SourceExpr, TermKind};
use crate::code::{self, Jumps};
use crate::context::FunctionContext;
use crate::debug::functions::covers;
use crate::debug::locations::Storage;
use crate::debug::types::Types;
use crate::value_probe::ValueProbe;

/// The symbolic value of each register, by its DWARF number. `None` is a value that has no name in
/// the source.
type Registers = Vec<Option<LinearSum>>;
const REGISTERS: usize = register::XMM0 as usize + 16;

pub(crate) struct SymbolicState<'t> {
    context: &'t FunctionContext<'t>,
    types: &'t Types,
    registers: Registers,
    /// The registers as they were at the jumps to each later address.
    ahead: FxHashMap<u64, Registers>,
    /// The values that the compiler has spilled to the frame, by register and offset.
    spills: FxHashMap<(u16, i64), Option<LinearSum>>,
    /// What the flags compare.
    compared: Option<(LinearSum, LinearSum)>,
    /// Their size, unless they are floats.
    compared_bytes: Option<usize>,
    /// Counts stores and calls, after which a name may mean another value.
    pub epoch: u32,
    info: InstructionInfoFactory,
}

impl<'t> SymbolicState<'t> {
    pub(crate) fn new(context: &'t FunctionContext<'t>) -> SymbolicState<'t> {
        let (ahead, spills, compared, compared_bytes, epoch) = Default::default();
        let (types, registers) = (&context.program.types, vec![None; REGISTERS]);
        let info = InstructionInfoFactory::new();
        SymbolicState {
            context,
            types,
            registers,
            ahead,
            spills,
            compared,
            compared_bytes,
            epoch,
            info,
        }
    }

    /// Updates the state for control arriving at `address`. It must be called for each instruction
    /// in order, before any other work on it. `before` is the instruction that falls through to it.
    pub(crate) fn arrive(&mut self, address: u64, before: Option<&Instruction>, jumps: &Jumps) {
        let sources = jumps.to(address);
        if before.is_none() || !sources.is_empty() {
            (self.compared, self.epoch) = (None, self.epoch + 1);
            match self.ahead.remove(&address) {
                Some(_) if sources.iter().any(|&from| from >= address) => self.registers.fill(None),
                // What a call has overwritten is dead, unless the call never returns.
                Some(jumped) if before.is_some_and(Instruction::is_call_near) => {
                    let results = [register::RAX, register::XMM0].map(usize::from);
                    let own = std::mem::replace(&mut self.registers, jumped);
                    results
                        .iter()
                        .filter(|&&it| own[it].is_some())
                        .for_each(|&it| self.registers[it] = None);
                }
                Some(jumped) if before.is_some() => keep_common(&mut self.registers, &jumped),
                Some(jumped) => self.registers = jumped,
                None => self.registers.fill(None),
            }
        }
        let FunctionContext { roaming, frames, function, sources, .. } = self.context;
        let held = roaming.iter().filter(|it| covers(&it.scope, address)).filter_map(|it| match it
            .location
            .at(address, &frames.frame(address))?
        {
            Storage::Word(Expr::Register(number)) => Some((usize::from(number), it)),
            _ => None,
        });
        let held = Vec::from_iter(held);
        let words = std::cell::LazyCell::new(|| {
            let (_, file, line) = function.place(address);
            sources.statement(file, line)
        });
        for &(number, variable) in &held {
            // Without optimisation, `register` variables that take turns all claim their register throughout.
            let mut rivals = held
                .iter()
                .filter(|it| it.0 == number && it.1.name != variable.name && !function.optimised)
                .peekable();
            let is_mentioned = |name: &str| words.all.contains(name);
            if rivals.peek().is_none()
                || is_mentioned(&variable.name) && !rivals.any(|it| is_mentioned(&it.1.name))
            {
                let sort = TermKind::of(self.types, variable.type_of);
                self.registers[number] =
                    LinearSum::term(SourceExpr::new(&variable.name, None), sort, None);
            }
        }
    }

    /// Executes an instruction other than a call, and returns the values to record before it runs.
    pub(crate) fn step(&mut self, instruction: &Instruction) -> Vec<ValueProbe> {
        let (mut value_probes, loaded) = self.access(instruction);
        value_probes.extend(self.test(instruction));
        self.compute(instruction, loaded);
        if let Some(target) = code::jump_target(instruction).filter(|&it| it > instruction.ip()) {
            let ahead = self.ahead.entry(target).or_insert_with(|| self.registers.clone());
            keep_common(ahead, &self.registers);
        }
        value_probes
    }

    fn register(&self, register: Register, at: u64) -> Option<LinearSum> {
        let number = code::number(register)?;
        if number == register::RSP || number == self.context.frames.rule(at).0 {
            return LinearSum::base(TermKind::Stack(number), Expr::Register(number));
        }
        let held = self.registers[usize::from(number)].clone()?;
        match code::is_second_byte(register) {
            true => self.infix(&held, ">>", &LinearSum::constant(8)),
            false => Some(held),
        }
    }

    /// `loaded` is what the instruction's memory operand holds.
    fn operand(
        &self,
        instruction: &Instruction,
        index: u32,
        loaded: &Option<LinearSum>,
    ) -> Option<LinearSum> {
        match instruction.try_op_kind(index).ok().filter(|_| index < instruction.op_count())? {
            OpKind::Register => self.register(instruction.op_register(index), instruction.ip()),
            OpKind::Memory => loaded.clone(),
            _ => code::immediate(instruction, index).map(LinearSum::constant),
        }
    }

    /// Splits the address of the memory operand into its symbolic part and its displacement.
    fn address(&self, instruction: &Instruction) -> Option<(LinearSum, i64)> {
        if instruction.is_ip_rel_memory_operand() {
            let offset = self.context.binary.offset(instruction.ip_rel_memory_address());
            return Some((LinearSum::base(TermKind::Module, Expr::Module(0))?, offset as i64));
        }
        let part = |register| match register {
            Register::None => Some(LinearSum::default()),
            _ => self.register(register, instruction.ip()),
        };
        let index =
            part(instruction.memory_index())?.times(instruction.memory_index_scale().into());
        let segment = match instruction.memory_segment() {
            Register::FS => LinearSum::term(SourceExpr::new("", None), TermKind::Thread, None)?,
            _ => LinearSum::default(),
        };
        let address = part(instruction.memory_base())?.plus(index).plus(segment);
        Some((address, code::displacement(instruction)))
    }
}

fn keep_common(registers: &mut Registers, others: &Registers) {
    registers
        .iter_mut()
        .zip(others)
        .filter(|(own, other)| own != other)
        .for_each(|it| *it.0 = None);
}
