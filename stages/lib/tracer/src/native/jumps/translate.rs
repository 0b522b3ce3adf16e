//! Copies one function, with its probes or its hooks.

use std::ops::Range;

use iced_x86::{
    Code as Opcode, Decoder, DecoderOptions, Encoder, FlowControl, Instruction, OpKind, Register,
};
use whybroke_dependences::FlowProbe;
use whybroke_schemas::plan::{Module, Routine};

use super::emit::{Code, RAX};
use super::outline::needs_flags;
use super::runtime;

pub(super) const JUMP: &[u8] = &[0xe9];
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
}

/// One copy of a function, while it is being made.
#[derive(Default)]
pub(super) struct Copy {
    pub moves: Vec<Move>,
    /// The ends of the instructions that point to a place in the function, or to its tables.
    jumps: Vec<(usize, u64)>,
    switches: Vec<usize>,
}

/// What the copies of functions add to an image.
#[derive(Default)]
pub(super) struct Translation {
    /// Those of the copies that have probes, and those of the copies that have only hooks.
    pub probed: Vec<Move>,
    pub hooked: Vec<Move>,
    /// Where control can come from outside, and where it then goes on.
    pub doors: Vec<Move>,
    /// The calls that are still made by the original, so that the processor can predict their returns.
    pub kept: Vec<Range<u64>>,
    /// Each point, with a field that counts visits to it.
    pub counters: Vec<(u32, u32)>,
    /// Where a thread stands after a gate has trapped.
    pub gates: Vec<Move>,
}

impl Copy {
    pub(super) fn of(&self, address: u64) -> Option<u32> {
        let index = self.moves.binary_search_by_key(&address, |it| it.original.into()).ok()?;
        Some(self.moves[index].copy)
    }
}

impl Translator<'_> {
    /// The copy with probes. `None` if the function cannot be moved.
    pub(super) fn probed(&mut self, routine: &Routine) -> Option<Translation> {
        let (code, mut copy) = (self.decode(routine)?, Copy::default());
        let mut cursor = self.cursor(&code);
        for (index, instruction) in code.iter().enumerate() {
            self.begin(instruction, &mut copy);
            self.probes(&code, index, &mut cursor);
            self.instruction(instruction, routine, &mut copy)?;
            self.fall_out(&code, index);
        }
        self.finish(routine, &copy)?;
        let door = |address: u64| Some(Move { original: address as u32, copy: copy.of(address)? });
        let doors = entries(routine, &code).into_iter().map(door).collect::<Option<_>>()?;
        Some(Translation { doors, probed: copy.moves, ..Translation::default() })
    }

    /// In order of address. `None` if a probe lies within an instruction.
    pub(super) fn decode(&self, routine: &Routine) -> Option<Vec<Instruction>> {
        let mut code = Vec::new();
        for range in &routine.ranges {
            code.extend(Decoder::with_ip(
                64,
                self.bytes(range.clone()),
                range.start,
                DecoderOptions::NONE,
            ));
        }
        code.sort_by_key(Instruction::ip);
        let mut probes = routine
            .ranges
            .iter()
            .flat_map(|it| &self.module.probes[self.module.probes_in(it.clone())]);
        let mut rest = &code[..];
        let fits = probes.all(|probe| {
            if rest.first().is_none_or(|it| it.ip() > probe.address) {
                rest = &code;
            }
            rest = &rest[rest.iter().take_while(|it| it.ip() < probe.address).count()..];
            rest.first().is_some_and(|it| it.ip() == probe.address)
        });
        fits.then_some(code)
    }

    fn bytes(&self, range: Range<u64>) -> &[u8] {
        &self.text[(range.start - self.start) as usize..(range.end - self.start) as usize]
    }

    /// The indexes of the first probe and of the first flow probe of a function.
    pub(super) fn cursor(&self, code: &[Instruction]) -> (usize, usize) {
        let first = code.first().map_or(0, Instruction::ip);
        (
            self.module.probes_in(first..first).start,
            self.flow.0.partition_point(|it| it.address < first),
        )
    }

    pub(super) fn begin(&mut self, instruction: &Instruction, copy: &mut Copy) {
        copy.moves.push(Move { original: instruction.ip() as u32, copy: self.code.len() as u32 });
    }

    pub(super) fn instruction(
        &mut self,
        instruction: &Instruction,
        routine: &Routine,
        copy: &mut Copy,
    ) -> Option<()> {
        let is_own = |address: u64| routine.ranges.iter().any(|it| it.contains(&address));
        let target = instruction.near_branch_target();
        match instruction.flow_control() {
            _ if instruction.is_invalid() || instruction.segment_prefix() == Register::GS => {
                return None;
            }
            FlowControl::Next | FlowControl::Return | FlowControl::Exception => {
                let offset = (instruction.ip() - self.start) as usize;
                let bytes = &self.text[offset..offset + instruction.len()];
                self.code.add(bytes);
                if instruction.is_ip_rel_memory_operand() {
                    let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
                    let decoded = decoder.decode();
                    let offset = decoder.get_constant_offsets(&decoded).displacement_offset();
                    let after = instruction.len() - offset - 4;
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
                copy.jumps.extend(is_own(target).then_some((self.code.len(), target)));
            }
            // A call into the middle of the same function is not copied. It is a trick with the
            // return address, which would break in a copy.
            FlowControl::Call
                if instruction.is_call_near()
                    && (!is_own(target) || target == routine.ranges[0].start) =>
            {
                self.code.save(RAX, runtime::SAVED);
                self.push_return(instruction);
                self.code.relative(JUMP, self.code.original(target));
            }
            FlowControl::IndirectCall if instruction.is_call_near_indirect() => {
                self.fetch_target(instruction)?;
                self.push_return(instruction);
                self.code.on_field(&[0xff], 4, runtime::TARGET); // jmp
            }
            FlowControl::IndirectBranch if instruction.is_jmp_near_indirect() => {
                self.fetch_target(instruction)?;
                self.code.restore(RAX, runtime::SAVED);
                self.code.enter(true);
                self.code.relative(LEA_RAX, 0);
                copy.switches.push(self.code.len());
                self.code.call(runtime::RuntimeRoutine::Redirect);
                self.code.leave(true);
                self.code.on_field(&[0xff], 4, runtime::TARGET); // jmp
            }
            // A system call cannot be moved, because the kernel restarts it by its address.
            _ => return None,
        }
        Some(())
    }

    /// At the end of a range, goes on in the original.
    pub(super) fn fall_out(&mut self, code: &[Instruction], index: usize) {
        let next = code[index].next_ip();
        if code.get(index + 1).is_none_or(|it| it.ip() != next) {
            self.code.relative(JUMP, self.code.original(next));
        }
    }

    pub(super) fn finish(&mut self, routine: &Routine, copy: &Copy) -> Option<()> {
        for &(end, target) in &copy.jumps {
            self.code.aim(end, copy.of(target)?.into());
        }
        if !copy.switches.is_empty() {
            copy.switches.iter().for_each(|&end| self.code.aim(end, self.code.len() as i64));
            tables(&mut self.code, &routine.ranges, &copy.moves);
        }
        Some(())
    }

    /// Emits those at an instruction, and moves the cursor past them.
    pub(super) fn probes(
        &mut self,
        code: &[Instruction],
        index: usize,
        (probe, flow): &mut (usize, usize),
    ) {
        let (module, flowing, address) = (self.module, self.flow.0, code[index].ip());
        // Another function may lie between two ranges of this one.
        if module.probes.get(*probe).is_some_and(|it| it.address < address) {
            *probe = module.probes_in(address..address).start;
        }
        if flowing.get(*flow).is_some_and(|it| it.address < address) {
            *flow = flowing.partition_point(|it| it.address < address);
        }
        let mut here =
            module.probes[*probe..].iter().take_while(|it| it.address == address).peekable();
        let mut flowing = flowing[*flow..].iter().take_while(|it| it.address == address).peekable();
        if here.peek().is_some() || flowing.peek().is_some() {
            // A probe reads the flags only at an instruction that does too.
            let keeps_flags = needs_flags(code, index);
            self.code.enter(keeps_flags);
            for own in flowing {
                self.code.flow_probe(self.flow.1 + *flow as u32, &own.reading);
                *flow += 1;
            }
            for own in here {
                self.code.probe(self.first_probe + *probe as u32, module.capture(own));
                *probe += 1;
            }
            self.code.leave(keeps_flags);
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

/// The addresses at which control can enter a function from outside, in order.
pub(super) fn entries(routine: &Routine, code: &[Instruction]) -> Vec<u64> {
    let returns = code.iter().filter(|it| is_call(it)).map(Instruction::next_ip);
    let mut all = Vec::from_iter(
        returns.chain([routine.ranges[0].start]).chain(routine.landing_pads.clone()),
    );
    all.retain(|entry| routine.ranges.iter().any(|it| it.contains(entry)));
    all.sort_unstable();
    all.dedup();
    all
}

pub(super) fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}
