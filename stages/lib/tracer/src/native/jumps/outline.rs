//! What the copy of a function must know of its flow: where blocks and loops start, and where the
//! flags are still needed.

use iced_x86::{FlowControl, Instruction, RflagsBits};
use rustc_hash::FxHashSet;

const ARITHMETIC_FLAGS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::CF | RflagsBits::PF;
/// Past so many instructions, the flags are taken to be needed.
const REACH: usize = 64;

pub(super) struct Outline<'o> {
    /// In order of address.
    code: &'o [Instruction],
    targets: FxHashSet<u64>,
    loop_heads: FxHashSet<u64>,
    /// Whether it has a jump through a table or a pointer, which may lead to any line.
    has_dispatch: bool,
}

impl<'o> Outline<'o> {
    pub(super) fn new(code: &'o [Instruction]) -> Outline<'o> {
        let jumps =
            || code.iter().filter(|it| it.is_jcc_short_or_near() || it.is_jmp_short_or_near());
        let targets = FxHashSet::from_iter(jumps().map(Instruction::near_branch_target));
        let backward = jumps().filter(|it| it.near_branch_target() <= it.ip());
        let mut loop_heads = FxHashSet::from_iter(backward.map(Instruction::near_branch_target));
        // An interpreter may go round by a computed `goto` alone.
        let (mut block, mut has_dispatch) = (None, false);
        for instruction in code {
            block = targets.get(&instruction.ip()).or(block);
            if instruction.flow_control() == FlowControl::IndirectBranch {
                has_dispatch = true;
                loop_heads.extend(block);
            }
        }
        Outline { code, targets, loop_heads, has_dispatch }
    }

    /// Whether an instruction may run more or less often than the one before it.
    pub(super) fn starts_block(&self, index: usize) -> bool {
        let follows = |before: &Instruction| {
            before.flow_control() == FlowControl::Next && before.next_ip() == self.code[index].ip()
        };
        self.has_dispatch
            || self.targets.contains(&self.code[index].ip())
            || !self.code[..index].last().is_some_and(follows)
    }

    pub(super) fn ticks(&self, index: usize) -> bool {
        self.loop_heads.contains(&self.code[index].ip()) && !needs_flags(self.code, index)
    }
}

/// Whether the flags, as they are before an instruction, may still be read.
pub(super) fn needs_flags(code: &[Instruction], mut index: usize) -> bool {
    let mut kept = ARITHMETIC_FLAGS;
    for _ in 0..REACH {
        let Some(instruction) = code.get(index) else { return false };
        if instruction.rflags_read() & kept != 0 {
            return true;
        }
        kept &= !instruction.rflags_modified();
        index = match instruction.flow_control() {
            _ if kept == 0 => return false,
            FlowControl::Next => index + 1,
            FlowControl::UnconditionalBranch => {
                let target = instruction.near_branch_target();
                code.binary_search_by_key(&target, Instruction::ip).unwrap_or(usize::MAX)
            }
            flow => return flow == FlowControl::ConditionalBranch,
        };
    }
    true
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::*;

    #[test]
    fn a_loop_ticks_at_its_head_and_a_second_branch_keeps_the_flags() {
        // top: cmp eax, ebx; jp out; jne top; out: ret
        let bytes = [0x39, 0xd8, 0x7a, 0x02, 0x75, 0xfa, 0xc3];
        let code = Vec::from_iter(Decoder::with_ip(64, &bytes, 0x100, DecoderOptions::NONE));
        let outline = Outline::new(&code);
        assert_eq!([0, 1, 2, 3].map(|it| needs_flags(&code, it)), [false, true, true, false]);
        assert_eq!([0, 1, 2, 3].map(|it| outline.starts_block(it)), [true, false, true, true]);
        assert_eq!([0, 3].map(|it| outline.ticks(it)), [true, false]);
    }
}
