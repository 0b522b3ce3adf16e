//! What x86-64 instructions say about their operands, calls, exits and jumps.

use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;
use whybroke_schemas::expr::{Expr, Operator, register};

use crate::binary::Binary;

/// The DWARF number of a general or SSE register.
pub(crate) fn number(register: Register) -> Option<u16> {
    use Register::*;
    const GENERAL: [Register; 16] =
        [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15];
    if register.is_vector_register() {
        return (register.number() < 16).then(|| register::XMM0 + register.number() as u16);
    }
    GENERAL.iter().position(|&it| it == register.full_register()).map(|it| it as u16)
}

pub(crate) fn is_second_byte(register: Register) -> bool {
    matches!(register, Register::AH | Register::BH | Register::CH | Register::DH)
}

/// The value of an immediate operand, as a signed number of the operation's width.
pub(crate) fn immediate(instruction: &Instruction, operand: u32) -> Option<i64> {
    let value = instruction.try_immediate(operand).ok()?;
    Some(match instruction.op_kind(operand) {
        OpKind::Immediate8 => (value as i8).into(),
        OpKind::Immediate16 | OpKind::Immediate8to16 => (value as i16).into(),
        OpKind::Immediate32 | OpKind::Immediate8to32 => (value as i32).into(),
        _ => value as i64,
    })
}

pub(crate) fn displacement(instruction: &Instruction) -> i64 {
    instruction.memory_displacement64() as i64
}

/// The value of a register or immediate operand.
pub(crate) fn word(instruction: &Instruction, operand: u32) -> Option<Expr> {
    if instruction.op_kind(operand) != OpKind::Register {
        return immediate(instruction, operand).map(Expr::Constant);
    }
    let register = instruction.op_register(operand);
    let shift = Expr::Constant(8 * i64::from(is_second_byte(register)));
    Some(Expr::Register(number(register)?).with(Operator::ShiftRight, shift))
}

/// The address of the memory operand.
pub(crate) fn address(binary: &Binary, instruction: &Instruction) -> Option<Expr> {
    if instruction.is_ip_rel_memory_operand() {
        return Some(Expr::Module(binary.offset(instruction.ip_rel_memory_address())));
    }
    let part = |register: Register| match register {
        Register::None => Some(Expr::Constant(0)),
        _ => number(register).filter(|_| register.is_gpr64()).map(Expr::Register),
    };
    let scale = Expr::Constant(instruction.memory_index_scale().into());
    let index = part(instruction.memory_index())?.with(Operator::Multiply, scale);
    Some(
        part(instruction.memory_base())?.with(Operator::Add, index).plus(displacement(instruction)),
    )
}

/// Whether the instruction copies its second operand to its first.
pub(crate) fn is_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    instruction.op_count() == 2
        && !instruction.is_string_instruction()
        && matches!(
            instruction.mnemonic(),
            Mov | Movd
                | Movq
                | Movss
                | Movsd
                | Movaps
                | Movapd
                | Movups
                | Movupd
                | Movdqa
                | Movdqu
                | Vmovd
                | Vmovq
                | Vmovss
                | Vmovsd
                | Vmovaps
                | Vmovapd
                | Vmovups
                | Vmovdqa
                | Vmovdqu
        )
}

/// The x86 condition code of a branch, a `setcc` or a `cmovcc`.
pub(crate) fn condition(instruction: &Instruction) -> Option<u8> {
    let code = instruction.condition_code();
    (code != ConditionCode::None && !instruction.is_loopcc())
        .then(|| code as u8 - ConditionCode::o as u8)
}

/// Whether it is a call, or a jump to another function.
pub(crate) fn is_call(
    binary: &Binary,
    instruction: &Instruction,
    own: impl Fn(u64) -> bool,
) -> bool {
    match instruction.flow_control() {
        FlowControl::Call => instruction.is_call_near(),
        FlowControl::IndirectCall => true,
        FlowControl::UnconditionalBranch => !own(instruction.near_branch_target()),
        FlowControl::IndirectBranch => callee(binary, instruction).is_some(),
        _ => false,
    }
}

/// The symbol that a call names.
pub(crate) fn callee<'a>(binary: &Binary<'a>, call: &Instruction) -> Option<&'a str> {
    match call.op0_kind() {
        OpKind::NearBranch64 => binary.callee(call.near_branch_target()),
        _ if call.is_ip_rel_memory_operand() => binary.import(call.ip_rel_memory_address()),
        _ => None,
    }
}

/// For each address, the addresses of the direct jumps that lead to it.
pub(crate) struct Jumps(FxHashMap<u64, Vec<u64>>);

impl Jumps {
    pub(crate) fn new(code: &[Instruction]) -> Jumps {
        let mut jumps: FxHashMap<u64, Vec<u64>> = FxHashMap::default();
        for (jump, target) in code.iter().filter_map(|it| Some((it, jump_target(it)?))) {
            jumps.entry(target).or_default().push(jump.ip());
        }
        Jumps(jumps)
    }

    pub(crate) fn to(&self, address: u64) -> &[u64] {
        self.0.get(&address).map_or(&[], Vec::as_slice)
    }
}

/// Whether the instruction at `index` starts an epilogue. An exit is probed there, because the
/// result is ready and the frame is still intact.
pub(crate) fn starts_epilogue(code: &[Instruction], index: usize, jumps: &Jumps) -> bool {
    let leads_on = |index: usize| {
        let tears_down = match code[index].mnemonic() {
            Mnemonic::Leave => true,
            Mnemonic::Pop => code[index].op0_register() != Register::RAX,
            _ => false,
        };
        tears_down && code.get(index + 1).is_some_and(|next| jumps.to(next.ip()).is_empty())
    };
    let last = (index..code.len()).find(|&index| !leads_on(index));
    last.is_some_and(|last| code[last].flow_control() == FlowControl::Return)
        && (index == 0 || !leads_on(index - 1))
}

pub(crate) fn jump_target(instruction: &Instruction) -> Option<u64> {
    let jumps = matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch
    );
    jumps.then(|| instruction.near_branch_target())
}

pub(crate) fn falls_through(instruction: &Instruction) -> bool {
    !matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch
            | FlowControl::IndirectBranch
            | FlowControl::Return
            | FlowControl::Exception
    )
}
