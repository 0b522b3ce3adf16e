//! Which bytes of a stack frame are certain to be written by the time that an instruction runs.
//!
//! A variable before its first assignment holds whatever an earlier call left there, and must never
//! become a finding. DWARF does not say when that assignment is, so the instructions have to.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};

use crate::code::{falls_through, jump_target};

/// For each watched offset, whether it is written.
type Written = Vec<bool>;

pub(crate) struct Assigned {
    offsets: Vec<i64>,
    /// For each instruction, the indexes of the offsets that it writes.
    writes: Vec<Vec<Range<usize>>>,
    addresses: Vec<u64>,
    /// The first instruction of each basic block, and what is written on every path to it.
    blocks: Vec<(usize, Option<Written>)>,
}

impl Assigned {
    /// `offsets` and `variables` are relative to the frame pointer. `code` starts at the entry.
    pub(crate) fn analyse(
        code: &[Instruction],
        offsets: BTreeSet<i64>,
        variables: &[Range<i64>],
    ) -> Assigned {
        let offsets: Vec<i64> = offsets.into_iter().collect();
        let addresses: Vec<u64> = code.iter().map(Instruction::ip).collect();
        let index_of: HashMap<u64, usize> = addresses.iter().copied().zip(0..).collect();
        let target = |index: usize| index_of.get(&jump_target(&code[index])?).copied();
        let mut starts: BTreeSet<usize> = (0..code.len()).filter_map(target).chain([0]).collect();
        starts.extend(
            (1..code.len()).filter(|&i| !falls_through(&code[i - 1]) || target(i - 1).is_some()),
        );
        let writes = writes(code, &offsets, variables, &starts);
        let blocks = starts.iter().map(|&start| (start, None)).collect();
        let mut assigned = Assigned { offsets, writes, addresses, blocks };

        let starts: Vec<usize> = starts.into_iter().collect();
        let end = |block: usize| starts.get(block + 1).copied().unwrap_or(code.len());
        let direct = |block: usize| {
            let last = end(block) - 1;
            let next = (falls_through(&code[last]) && last + 1 < code.len()).then_some(block + 1);
            next.into_iter().chain(target(last).and_then(|index| starts.binary_search(&index).ok()))
        };
        // A switch reaches the blocks that nothing else does.
        let reached: BTreeSet<usize> = (0..starts.len()).flat_map(direct).collect();
        let cases: Vec<usize> =
            (1..starts.len()).filter(|block| !reached.contains(block)).collect();

        assigned.blocks[0].1 = Some(vec![false; assigned.offsets.len()]);
        let mut queue = BTreeSet::from([0]);
        while let Some(block) = queue.pop_first() {
            let Some(after) = assigned.before(block, end(block)) else { continue };
            let switches = code[end(block) - 1].flow_control() == FlowControl::IndirectBranch;
            for next in direct(block).chain(cases.iter().copied().filter(|_| switches)) {
                let state = &mut assigned.blocks[next].1;
                let met = match state {
                    Some(old) => old.iter().zip(&after).map(|(a, b)| a & b).collect(),
                    None => after.clone(),
                };
                if state.as_ref() != Some(&met) {
                    *state = Some(met);
                    queue.insert(next);
                }
            }
        }
        assigned
    }

    /// Tells of each offset whether it is written. In code that only an exception reaches, none is
    /// known to be.
    pub(crate) fn at(&self, address: u64) -> impl Fn(i64) -> bool {
        let index = self.addresses.iter().position(|&it| it == address).unwrap_or(0);
        let written = self.before(self.blocks.partition_point(|block| block.0 <= index) - 1, index);
        move |offset| {
            written
                .as_ref()
                .zip(self.offsets.binary_search(&offset).ok())
                .is_some_and(|(all, i)| all[i])
        }
    }

    fn before(&self, block: usize, instruction: usize) -> Option<Written> {
        let (start, written) = &self.blocks[block];
        let mut written = written.clone()?;
        for range in self.writes[*start..instruction].iter().flatten() {
            written[range.clone()].fill(true);
        }
        Some(written)
    }
}

/// A variable whose address is handed to a call, or to a string instruction, counts as written by it.
fn writes(
    code: &[Instruction],
    offsets: &[i64],
    variables: &[Range<i64>],
    starts: &BTreeSet<usize>,
) -> Vec<Vec<Range<usize>>> {
    let covered = |bytes: Range<i64>| {
        offsets.partition_point(|&it| it < bytes.start)
            ..offsets.partition_point(|&it| it < bytes.end)
    };
    let mut factory = InstructionInfoFactory::new();
    let mut handed = Vec::new();
    let writes_of = |(index, instruction): (usize, &Instruction)| {
        if starts.contains(&index) {
            handed.clear();
        }
        let calls =
            matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
        if calls || instruction.is_string_instruction() {
            return std::mem::take(&mut handed);
        }
        if instruction.memory_base() != Register::RBP
            || instruction.memory_index() != Register::None
        {
            return Vec::new();
        }
        let start = instruction.memory_displacement64() as i64;
        if instruction.mnemonic() == Mnemonic::Lea {
            handed.extend(
                variables.iter().filter(|it| it.contains(&start)).map(|it| covered(start..it.end)),
            );
            return Vec::new();
        }
        let stores = factory.info(instruction).used_memory().iter().filter(|it| {
            it.base() == Register::RBP
                && matches!(it.access(), OpAccess::Write | OpAccess::ReadWrite)
        });
        stores.map(|store| covered(start..start + store.memory_size().size() as i64)).collect()
    };
    code.iter().enumerate().map(writes_of).collect()
}
