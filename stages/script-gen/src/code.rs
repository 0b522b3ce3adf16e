//! What a function's x86-64 instructions say about its calls, exits and jumps.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use whybroke_schemas::plan::Origin;

use crate::binary::Binary;
use crate::locations::Place;

/// The general registers in the order of their DWARF numbers.
const REGISTERS: [Register; 16] = {
    use Register::*;
    [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15]
};
pub(crate) const RAX: u16 = 0;
pub(crate) const RBP: u16 = 6;
pub(crate) const XMM0: u16 = 17;

pub(crate) enum Callee {
    Named(String),
    /// Where the pointer is, and the same as an expression for GDB.
    Pointer(Place, String),
}

pub(crate) fn callee(binary: &Binary, call: &Instruction) -> Option<Callee> {
    let register = |register: Register| {
        let number = REGISTERS.iter().position(|&it| it == register)?;
        Some((Origin::Register(number as u16, 0), format!("${register:?}").to_lowercase()))
    };
    match call.flow_control() {
        FlowControl::Call if call.op0_kind() == OpKind::NearBranch64 => {
            binary.callee(call.near_branch_target()).map(Callee::Named)
        }
        FlowControl::IndirectCall if call.op0_kind() == OpKind::Register => {
            let (origin, name) = register(call.op0_register())?;
            Some(Callee::Pointer(Place::word(origin), format!("(void *) {name}")))
        }
        FlowControl::IndirectCall if call.is_ip_rel_memory_operand() => {
            let slot = call.ip_rel_memory_address();
            Some(binary.import(slot).map(Callee::Named).unwrap_or_else(|| {
                let expression =
                    format!("*(void **) ((long) $pc + {})", slot.wrapping_sub(call.ip()) as i64);
                Callee::Pointer(Place::memory(Origin::Module(binary.offset(slot)), 0), expression)
            }))
        }
        FlowControl::IndirectCall if call.memory_index() == Register::None => {
            let (origin, name) = register(call.memory_base())?;
            let offset = call.memory_displacement64() as i64;
            Some(Callee::Pointer(
                Place::memory(origin, offset),
                format!("*(void **) ((long) {name} + {offset})"),
            ))
        }
        _ => None,
    }
}

/// Where each epilogue starts: the result is ready there, and the frame is still whole.
pub(crate) fn exits(code: &[Instruction], jump_targets: impl Fn(u64) -> bool) -> Vec<u64> {
    let tears_down = |instruction: &Instruction| match instruction.mnemonic() {
        Mnemonic::Leave => true,
        Mnemonic::Pop => instruction.op0_register() != Register::RAX,
        _ => false,
    };
    let returns =
        (0..code.len()).filter(|&index| code[index].flow_control() == FlowControl::Return);
    let start = |mut index: usize| {
        while index > 0 && tears_down(&code[index - 1]) && !jump_targets(code[index].ip()) {
            index -= 1;
        }
        code[index].ip()
    };
    returns.map(start).collect()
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
