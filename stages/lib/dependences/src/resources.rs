//! The blocks, descriptors and locks that a run holds, and how it misuses them.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;
use whybroke_schemas::facts::{Resource, Usage};
use whybroke_schemas::trace::dependences::Dependence::{Address, Data};
use whybroke_schemas::trace::dependences::{NONE, NodeId, Operation};
use whybroke_schemas::trace::effects::{Misuse, Tenure};
use whybroke_schemas::trace::objects::Object;
use whybroke_schemas::trace::watches::Inherited;

use crate::machine::Machine;
use crate::races::Races;

/// How far outside a block an access is taken for its overrun.
const OVERRUN_REACH: u64 = 256;
/// So many of the first misuses are kept, and as many of the last.
const MISUSE_LIMIT: usize = 512;

#[derive(Default)]
pub(crate) struct Resources {
    pub tenures: Vec<Tenure>,
    pub misuses: VecDeque<Misuse>,
    /// The instructions that have misused a block, each with its tenure.
    pub sites: FxHashSet<(u64, u32)>,
    pub synchronisations: Vec<NodeId>,
    pub races: Races,
    pub objects: Vec<Object>,
    pub inherited: Vec<Inherited>,
}

#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub size: u64,
    /// Whether a library may have grown it in place, so that its end is unknown.
    pub may_have_grown: bool,
    pub allocation: NodeId,
    pub is_zeroed: bool,
    pub tenure: u32,
    /// `NONE` while it lives. A fork's copy of a block has a life of its own.
    pub release: NodeId,
}

/// A read or a write through a pointer.
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub address: u64,
    pub size: u64,
    pub is_write: bool,
}

impl Resources {
    /// Returns the index of the tenure.
    pub(crate) fn acquire(&mut self, resource: Resource, acquisition: NodeId) -> u32 {
        self.tenures.push(Tenure { resource, acquisition, release: NONE });
        self.tenures.len() as u32 - 1
    }

    pub(crate) fn release(&mut self, tenure: u32, release: NodeId) {
        self.tenures[tenure as usize].release = release;
    }

    pub(crate) fn add(&mut self, misuse: Misuse) {
        if self.misuses.len() == 2 * MISUSE_LIMIT {
            self.misuses.remove(MISUSE_LIMIT);
        }
        self.misuses.push_back(misuse);
    }
}

impl Machine<'_, '_> {
    /// `acquisition` is the node of the size, and `allocation` that of the pointer.
    pub(crate) fn allocate(
        &mut self,
        address: u64,
        size: u64,
        [acquisition, allocation]: [NodeId; 2],
        is_zeroed: bool,
    ) {
        if address == 0 {
            return;
        }
        let blocks = &mut self.space.blocks;
        let below = blocks.range(..address).next_back().filter(|it| address - it.0 < it.1.size);
        let start = below.map_or(address, |it| *it.0);
        blocks.extract_if(start..address.saturating_add(size), |_, _| true).for_each(drop);
        let tenure = self.resources.acquire(Resource::Block(size), acquisition);
        blocks.insert(
            address,
            Block { size, may_have_grown: false, allocation, is_zeroed, tenure, release: NONE },
        );
        self.space.handed.remove(&address);
        self.note_object(address, size, None);
        // No block follows within the allocator's header, whose bytes must have no tags.
        self.space.shadow.fill(address, size.saturating_add(8), NONE, None);
    }

    /// Its bytes lose their tags, since only an access to such bytes is checked.
    pub(crate) fn free(&mut self, address: u64, release: NodeId) {
        if let Some(block) = self.space.blocks.get_mut(&address).filter(|it| it.release == NONE) {
            block.release = release;
            self.resources.release(block.tenure, release);
            self.space.shadow.fill(address, block.size, NONE, None);
        }
    }

    /// Notes an access that lies in no live block, as a misuse of each block that it may be meant for.
    /// `operands` adds the inputs of the access.
    pub(crate) fn check(
        &mut self,
        Touch { address, size, is_write }: Touch,
        operands: impl Fn(&mut Self),
    ) {
        let below = self.space.blocks.range(..=address).next_back();
        if size == 0
            || below.is_some_and(|(start, it)| {
                it.release == NONE && (address - start).saturating_add(size) <= it.size
            })
        {
            return;
        }
        let above = self
            .space
            .blocks
            .range(address.saturating_add(1)..)
            .next()
            .filter(|it| it.0 - address <= OVERRUN_REACH);
        let below =
            below.filter(|(start, it)| address - *start < it.size.saturating_add(OVERRUN_REACH));
        for (start, block) in
            [below, above].map(|it| it.map(|it| (*it.0, *it.1))).into_iter().flatten()
        {
            let offset = address.wrapping_sub(start) as i64;
            let usage = match block.release {
                NONE if block.may_have_grown && offset >= 0 => continue,
                NONE => Usage::Overruns { is_write, offset, size, block: block.size },
                _ if (offset as u64) < block.size => Usage::UsesFreed { is_write },
                _ => continue,
            };
            self.misuse(usage, block, &operands);
        }
    }

    pub(crate) fn misuse(&mut self, usage: Usage, block: Block, operands: impl Fn(&mut Self)) {
        let site = self
            .thread
            .run
            .map_or(0, |it| it.function.ops[(it.next as usize).saturating_sub(1)].address);
        if self.resources.sites.insert((site, block.tenure)) {
            let tenure =
                Tenure { release: block.release, ..self.resources.tenures[block.tenure as usize] };
            let pending = std::mem::take(&mut self.thread.inputs);
            operands(self);
            self.thread.depend(
                Data,
                if block.release == NONE { tenure.acquisition } else { block.release },
            );
            let node = self.add(Operation::Temporary);
            self.thread.inputs = pending;
            self.resources.add(Misuse { usage, node, tenure: Some(tenure) });
        }
    }

    /// The kernel has refused the thread another descriptor.
    pub fn run_out_of_descriptors(&mut self) {
        let node = self.cause();
        if self.process.is_own && node != NONE {
            self.resources.add(Misuse { usage: Usage::Exhausts, node, tenure: None });
        }
    }

    /// The node of where the thread stands, if it waits there for a lock, and the lock's address.
    pub(crate) fn awaited_lock(&mut self) -> Option<(NodeId, u64)> {
        let (lock, tag) = self.library_call()?.awaited_lock()?;
        self.thread.depend(Address, tag);
        Some((self.add(Operation::Temporary), lock))
    }
}
