//! Code that does the work of an instruction which a breakpoint has overwritten.
//!
//! With it, a breakpoint never has to be lifted to step past it, so no other thread can slip by,
//! and a hit costs one stop in place of two.

use iced_x86::{
    Code, Decoder, DecoderOptions, Encoder, FlowControl, IcedError, Instruction, MemoryOperand,
    Register,
};

pub(super) const SIZE: usize = 32;
/// Where in a detour the return address of a call is kept.
const RETURN_ADDRESS: usize = SIZE - 8;

/// The detour, to be placed at `at`, for the instruction that `code` starts with at `address`.
pub(super) fn detour(code: &[u8], address: u64, at: u64) -> Result<[u8; SIZE], IcedError> {
    let mut moved = Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
    let next = moved.next_ip();
    let jump = |target| Instruction::with_branch(Code::Jmp_rel32_64, target);
    // A call must leave its true return address, or exceptions could not unwind through it.
    let stored = MemoryOperand::with_base_displ(Register::RIP, (at + RETURN_ADDRESS as u64) as i64);
    let push_return = Instruction::with1(Code::Push_rm64, stored)?;
    let instructions = match moved.flow_control() {
        FlowControl::Call if moved.is_call_near() => {
            [push_return, jump(moved.near_branch_target())?]
        }
        FlowControl::IndirectCall => {
            moved.set_code(Code::Jmp_rm64);
            if moved.memory_base() == Register::RSP {
                moved.set_memory_displacement64(moved.memory_displacement64().wrapping_add(8));
                moved.set_memory_displ_size(8);
            }
            [push_return, moved]
        }
        _ => {
            moved.as_near_branch();
            [moved, jump(next)?]
        }
    };
    let mut encoder = Encoder::new(64);
    let mut length = 0;
    for instruction in &instructions {
        length += encoder.encode(instruction, at + length as u64)?;
    }
    let mut detour = [0; SIZE];
    detour[..length].copy_from_slice(&encoder.take_buffer());
    detour[RETURN_ADDRESS..].copy_from_slice(&next.to_le_bytes());
    Ok(detour)
}
