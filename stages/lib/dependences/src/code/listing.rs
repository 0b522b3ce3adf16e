//! One routine's instructions, where its jumps lead, and what it calls.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};
use rustc_hash::FxHashMap;
use whybroke_schemas::plan::Routine;

use super::{Callee, Program, slot};

const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
/// How far before its jump a `switch` checks its range, and how long a prologue is, in instructions.
const REACH: usize = 12;

pub(super) struct Listing<'l> {
    pub program: &'l Program<'l>,
    pub routine: &'l Routine,
    /// In order of address.
    pub code: Vec<Instruction>,
    /// The index of the entry.
    pub entry: usize,
    /// Whether a *run* starts at each instruction: a stretch that executes in order, with one
    /// value of rbp.
    pub starts_run: Vec<bool>,
    /// Where each jump through a table can lead.
    pub cases: FxHashMap<usize, Vec<usize>>,
    /// The index of the instruction that makes rbp the frame pointer.
    pub framing: Option<usize>,
}

impl<'l> Listing<'l> {
    pub(super) fn new(program: &'l Program<'l>, routine: &'l Routine) -> Listing<'l> {
        let mut code = Vec::new();
        for range in &routine.ranges {
            let bytes = program.bytes_from(range.start).get(..(range.end - range.start) as usize);
            code.extend(Decoder::with_ip(
                64,
                bytes.unwrap_or_default(),
                range.start,
                DecoderOptions::NONE,
            ));
        }
        code.sort_by_key(Instruction::ip);
        let entry = code.partition_point(|it| it.ip() < routine.ranges[0].start);
        let frames = |it: &Instruction| {
            it.mnemonic() == Mnemonic::Mov
                && [it.op0_register(), it.op1_register()] == [Register::RBP, Register::RSP]
        };
        let framing = code[entry..].iter().take(REACH).position(frames).map(|it| entry + it);
        let (starts_run, cases) = (vec![false; code.len() + 1], FxHashMap::default());
        let mut listing = Listing { program, routine, code, entry, starts_run, cases, framing };
        let mut starts =
            Vec::from_iter(routine.landing_pads.iter().filter_map(|&it| listing.index(it)));
        starts.extend([0, entry, listing.code.len()].into_iter().chain(framing.map(|it| it + 1)));
        for index in 0..listing.code.len() {
            match listing.code[index].flow_control() {
                FlowControl::Next => continue,
                FlowControl::IndirectBranch => {
                    let cases = listing.table(index).unwrap_or_default();
                    starts.extend(&cases);
                    listing.cases.insert(index, cases);
                }
                _ => starts.extend(listing.target(index)),
            }
            starts.push(index + 1);
        }
        // A jump through no table is a computed `goto`.
        if listing.cases.values().any(Vec::is_empty) {
            starts.extend(
                (0..listing.code.len()).filter(|&it| program.is_label(listing.code[it].ip())),
            );
        }
        starts.into_iter().for_each(|it| listing.starts_run[it] = true);
        listing
    }

    pub(super) fn index(&self, address: u64) -> Option<usize> {
        self.code.binary_search_by_key(&address, Instruction::ip).ok()
    }

    /// Of a direct jump within the routine.
    pub(super) fn target(&self, index: usize) -> Option<usize> {
        let jump = &self.code[index];
        let jumps = matches!(
            jump.flow_control(),
            FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
        );
        jumps.then(|| self.index(jump.near_branch_target()))?
    }

    /// The bytes of stack that the prologue pushes and reserves.
    pub(super) fn reserved(&self) -> u64 {
        let size = |it: &Instruction| match it.mnemonic() {
            Mnemonic::Push => 8,
            Mnemonic::Sub | Mnemonic::Add if it.op0_register() == Register::RSP => {
                let change = it.try_immediate(1).unwrap_or(0) as i32;
                u64::try_from(if it.mnemonic() == Mnemonic::Sub { change } else { -change })
                    .unwrap_or(0)
            }
            _ => 0,
        };
        let prologue = self.code[self.entry..].iter().take(REACH);
        prologue.take_while(|it| it.flow_control() == FlowControl::Next).map(size).sum()
    }

    /// Reads the table of a `switch`: of offsets from its own start, or of addresses.
    fn table(&self, jump: usize) -> Option<Vec<usize>> {
        let before = || self.code[..=jump].iter().rev().take(REACH);
        let (table, width) = before().find_map(|it| match it.mnemonic() {
            Mnemonic::Lea if it.is_ip_rel_memory_operand() => Some((it.ip_rel_memory_address(), 4)),
            Mnemonic::Mov | Mnemonic::Jmp
                if it.memory_index_scale() == 8 && it.memory_base() == Register::None =>
            {
                Some((it.memory_displacement64().checked_sub(self.program.base)?, 8))
            }
            _ => None,
        })?;
        let is_bound = |it: &&Instruction| matches!(it.mnemonic(), Mnemonic::Cmp | Mnemonic::Sub);
        let last =
            before().find(is_bound).and_then(|it| it.try_immediate(1).ok()).unwrap_or(u64::MAX);
        let case = |entry: &[u8]| match entry.try_into() {
            Ok(offset) => self.index(table.wrapping_add_signed(i32::from_le_bytes(offset).into())),
            Err(_) => self
                .index(u64::from_le_bytes(entry.try_into().ok()?).wrapping_sub(self.program.base)),
        };
        let entries = self
            .program
            .bytes_from(table)
            .chunks_exact(width)
            .take(last.saturating_add(1) as usize);
        let mut cases = Vec::from_iter(entries.map_while(case));
        cases.sort_unstable();
        cases.dedup();
        Some(cases)
    }

    /// `None` unless the instruction is a call.
    pub(super) fn callee(&self, index: usize) -> Option<Callee> {
        let call =
            Some(&self.code[index]).filter(|it| it.is_call_near() || it.is_call_near_indirect())?;
        let Some(summary) = self.program.summary(call) else { return Some(Callee::Routine) };
        let (arguments, floats) = self.arguments(index);
        let stacked =
            if usize::from(arguments) == ARGUMENTS.len() { self.stacked(index) } else { 0 };
        Some(Callee::Outside {
            summary,
            arguments: arguments.max(summary.arguments()),
            floats,
            stacked,
        })
    }

    /// GCC and Clang name the functions that they make of parallel regions.
    pub(super) fn is_parallel(&self) -> bool {
        let name = self.program.name_at(self.routine.ranges[0].start);
        name.is_some_and(|it| it.contains("._omp_fn") || it.contains(".omp_outlined"))
    }

    /// How many words the code before a call puts on the stack for it. GCC pushes them, and Clang
    /// stores them through rsp or a copy of it.
    fn stacked(&self, call: usize) -> u8 {
        let is_straight = |it: &&Instruction| it.flow_control() == FlowControl::Next;
        let first = call - self.code[..call].iter().rev().take_while(is_straight).count();
        let (mut words, mut stack) = (0, Register::RSP);
        for before in &self.code[first..call] {
            match (before.mnemonic(), before.op0_kind()) {
                (Mnemonic::Push, _) => words += 1,
                (Mnemonic::Sub, OpKind::Register) if before.op0_register() == Register::RSP => {
                    words = 0
                }
                (_, OpKind::Register) if before.op1_register() == Register::RSP => {
                    match before.op0_register() {
                        Register::RBP => words = 0,
                        copy => stack = copy,
                    }
                }
                (_, OpKind::Register) if before.op0_register().full_register() == stack => {
                    stack = Register::RSP
                }
                (_, OpKind::Memory)
                    if self.framing.is_some()
                        && [stack, Register::RSP].contains(&before.memory_base()) =>
                {
                    words = words.max(before.memory_displacement64() / 8 + 1)
                }
                _ => {}
            }
        }
        words.min(slot::STACKED_LIMIT as u64) as u8
    }

    /// Counts up to the last register that the code before a call sets, and does not itself use.
    fn arguments(&self, call: usize) -> (u8, u8) {
        let (mut factory, mut seen, mut counts) =
            (InstructionInfoFactory::new(), Vec::new(), (0, 0));
        if self.code[call].op0_kind() == OpKind::Register {
            seen.push(self.code[call].op0_register());
        }
        for before in
            self.code[..call].iter().rev().take_while(|it| it.flow_control() == FlowControl::Next)
        {
            let used = factory.info(before).used_registers();
            let writes = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead);
            for register in
                used.iter().filter(|it| writes(it.access())).map(|it| it.register().full_register())
            {
                match ARGUMENTS.iter().position(|&it| it == register) {
                    _ if seen.contains(&register) => {}
                    Some(index) => counts.0 = counts.0.max(index as u8 + 1),
                    None if register.is_zmm() && register.number() < 8 => {
                        counts.1 = counts.1.max(register.number() as u8 + 1)
                    }
                    None => {}
                }
            }
            seen.extend(used.iter().map(|it| it.register().full_register()));
        }
        counts
    }
}
