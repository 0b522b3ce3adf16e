//! Copies one function, with its probes.

use std::ops::Range;

use iced_x86::{
    Code as Opcode, Decoder, DecoderOptions, Encoder, FlowControl, Instruction, OpKind, Register,
};
use whybroke_dependences::FlowProbe;
use whybroke_schemas::plan::{Module, Routine};

use super::emit::{Code, RAX};
use super::runtime;

const JUMP: &[u8] = &[0xe9];
const LEA_RAX: &[u8] = &[0x48, 0x8d, 0x05];

/// An instruction of the original, and the start of its probes in the copy.
#[derive(Clone, Copy)]
pub(super) struct Move {
    pub original: u32,
    pub copy: u32,
}

pub(super) struct Translator<'t> {
    pub module: &'t Module,
    /// The number of the module's first probe.
    pub first_probe: u32,
    /// Its flow probes, and the number of the first.
    pub flow: (&'t [FlowProbe], u32),
    /// The module's code, from the address `start` on.
    pub text: &'t [u8],
    pub start: u64,
    pub code: Code,
    pub moves: Vec<Move>,
}

impl Translator<'_> {
    /// Copies a function, and returns the addresses at which control can enter it from outside.
    /// Returns `None` if the function cannot be moved.
    pub(super) fn translate(&mut self, routine: &Routine) -> Option<Vec<u64>> {
        let (code, moves) = (self.code.len(), self.moves.len());
        let entries = self.try_translate(routine);
        if entries.is_none() {
            self.code.bytes.truncate(code);
            self.moves.truncate(moves);
        }
        entries
    }

    fn try_translate(&mut self, routine: &Routine) -> Option<Vec<u64>> {
        let is_own = |address: u64| routine.ranges.iter().any(|it| it.contains(&address));
        let mut ranges = routine.ranges.clone();
        ranges.sort_by_key(|range| range.start);
        let first_move = self.moves.len();
        let mut entries = routine.landing_pads.clone();
        entries.push(routine.ranges[0].start);
        // The ends of the instructions that point to a place in the function, or to its tables.
        let (mut jumps, mut switches) = (Vec::new(), Vec::new());
        for range in &ranges {
            let bytes =
                &self.text[(range.start - self.start) as usize..(range.end - self.start) as usize];
            let mut decoder = Decoder::with_ip(64, bytes, range.start, DecoderOptions::NONE);
            let mut probes = self.module.probes_in(range.clone());
            let mut flow = self.flow.0.partition_point(|it| it.address < range.start);
            let mut instruction = Instruction::default();
            while decoder.can_decode() {
                let at = decoder.position();
                decoder.decode_out(&mut instruction);
                self.moves
                    .push(Move { original: instruction.ip() as u32, copy: self.code.len() as u32 });
                self.probes(instruction.ip(), &mut probes, &mut flow);
                let target = instruction.near_branch_target();
                match instruction.flow_control() {
                    _ if instruction.is_invalid()
                        || instruction.segment_prefix() == Register::GS =>
                    {
                        return None;
                    }
                    FlowControl::Next | FlowControl::Return | FlowControl::Exception => {
                        self.code.add(&bytes[at..decoder.position()]);
                        if instruction.is_ip_rel_memory_operand() {
                            let after = instruction.len()
                                - decoder.get_constant_offsets(&instruction).displacement_offset()
                                - 4;
                            let target = self.code.original(instruction.ip_rel_memory_address());
                            self.code.aim(self.code.len() - after, target - after as i64);
                        }
                    }
                    FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                        let conditional =
                            [0x0f, 0x80 | (instruction.condition_code() as u8).wrapping_sub(1)];
                        let opcode = match instruction.is_jcc_short_or_near() {
                            true => &conditional[..],
                            false => instruction.is_jmp_short_or_near().then_some(JUMP)?,
                        };
                        self.code.relative(opcode, self.code.original(target));
                        jumps.extend(is_own(target).then_some((self.code.len(), target)));
                    }
                    // A call into the middle of the same function is not copied. It is a trick with
                    // the return address, which would break in a copy.
                    FlowControl::Call
                        if instruction.is_call_near()
                            && (!is_own(target) || target == routine.ranges[0].start) =>
                    {
                        self.code.save(RAX, runtime::SAVED);
                        self.push_return(&instruction);
                        self.code.relative(JUMP, self.code.original(target));
                        entries.push(instruction.next_ip());
                    }
                    FlowControl::IndirectCall if instruction.is_call_near_indirect() => {
                        self.fetch_target(&instruction)?;
                        self.push_return(&instruction);
                        self.code.on_field(&[0xff], 4, runtime::TARGET); // jmp
                        entries.push(instruction.next_ip());
                    }
                    FlowControl::IndirectBranch if instruction.is_jmp_near_indirect() => {
                        self.fetch_target(&instruction)?;
                        self.code.restore(RAX, runtime::SAVED);
                        self.code.enter();
                        self.code.relative(LEA_RAX, 0);
                        switches.push(self.code.len());
                        self.code.call(runtime::RuntimeRoutine::Redirect);
                        self.code.leave();
                        self.code.on_field(&[0xff], 4, runtime::TARGET); // jmp
                    }
                    // A system call cannot be moved, because the kernel restarts it by its address.
                    _ => return None,
                }
            }
            probes.is_empty().then_some(())?;
            self.code.relative(JUMP, self.code.original(range.end));
        }
        let moves = &self.moves[first_move..];
        let copy_of = |address: u64| {
            let index = moves.binary_search_by_key(&address, |it| it.original.into()).ok()?;
            Some(i64::from(moves[index].copy))
        };
        entries.retain(|&entry| is_own(entry));
        entries.iter().try_for_each(|&entry| copy_of(entry).map(drop))?;
        for (end, target) in jumps {
            self.code.aim(end, copy_of(target)?);
        }
        if !switches.is_empty() {
            switches.iter().for_each(|&end| self.code.aim(end, self.code.len() as i64));
            tables(&mut self.code, &ranges, moves);
        }
        Some(entries)
    }

    fn probes(&mut self, address: u64, probes: &mut Range<usize>, flow: &mut usize) {
        let here = self.module.probes[probes.clone()].iter().take_while(|it| it.address == address);
        let count = here.clone().count();
        let flowing = self.flow.0[*flow..].iter().take_while(|it| it.address == address);
        if count + flowing.clone().count() > 0 {
            self.code.enter();
            for probe in flowing {
                self.code.flow_probe(self.flow.1 + *flow as u32, &probe.reading);
                *flow += 1;
            }
            for (index, probe) in probes.take(count).zip(here) {
                self.code.probe(self.first_probe + index as u32, self.module.capture(probe));
            }
            self.code.leave();
        }
    }

    /// Saves rax, and works out where an indirect call or jump goes.
    fn fetch_target(&mut self, branch: &Instruction) -> Option<()> {
        self.code.save(RAX, runtime::SAVED);
        if branch.is_ip_rel_memory_operand() {
            let slot = self.code.original(branch.ip_rel_memory_address());
            self.code.relative(&[0x48, 0x8b, 0x05], slot); // mov rax,
        } else {
            let mut load = *branch;
            load.set_code(Opcode::Mov_r64_rm64);
            load.set_op1_kind(branch.op0_kind());
            load.set_op1_register(branch.op0_register());
            load.set_op0_kind(OpKind::Register);
            load.set_op0_register(Register::RAX);
            load.set_has_repne_prefix(false);
            let mut encoder = Encoder::new(64);
            encoder.encode(&load, 0).ok()?;
            self.code.add(&encoder.take_buffer());
        }
        self.code.save(RAX, runtime::TARGET);
        Some(())
    }

    /// Pushes the return address that the original call would push, and restores rax.
    fn push_return(&mut self, call: &Instruction) {
        self.code.relative(LEA_RAX, self.code.original(call.next_ip()));
        self.code.save(RAX, runtime::RETURN);
        self.code.restore(RAX, runtime::SAVED);
        self.code.on_field(&[0xff], 6, runtime::RETURN); // push
    }
}

/// Emits the tables that [`runtime::RuntimeRoutine::Redirect`] reads.
fn tables(code: &mut Code, ranges: &[Range<u64>], moves: &[Move]) {
    for range in ranges {
        let table = code.len() as i64;
        let mut words = vec![0; (range.end - range.start) as usize + 2];
        words[0] = (code.original(range.start) - table) as i32;
        words[1] = (range.end - range.start) as i32;
        for it in moves.iter().filter(|it| range.contains(&it.original.into())) {
            words[(u64::from(it.original) - range.start) as usize + 2] =
                (i64::from(it.copy) - table) as i32;
        }
        words.iter().for_each(|word| code.add(&word.to_le_bytes()));
    }
    code.add(&[0; 8]);
}
