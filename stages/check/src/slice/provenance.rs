//! Follows a pointer back to the allocation that it comes from.

use rustc_hash::FxHashSet;
use whybroke_schemas::facts::{Resource, Usage};
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::{Dependence, NONE, NodeId, Operation};
use whybroke_schemas::trace::effects::Tenure;

use super::misuses::Story;
use crate::graph::Vertex;

/// The most nodes that are searched for the pointer of a suspected misuse, and of any other read.
const FAR: usize = 1_000_000;
const NEAR: usize = 1000;

impl<'r> Vertex<'r> {
    /// Whether the pointer of this access comes from a block's allocation.
    pub(super) fn is_meant_for(self, block: Tenure) -> bool {
        self.blocks(block.acquisition, FAR)
            .flatten()
            .any(|own| own.acquisition == block.acquisition)
    }

    /// If only the failing run reads this value from a block that it has freed. The memory may have
    /// been handed out again, so that the read itself looks sound.
    pub(super) fn dangling_story(self) -> Option<Story<'r>> {
        let freed = |read: Vertex| {
            read.is(Role::Read).then_some(())?;
            let blocks: Vec<Tenure> = read.blocks(NONE, NEAR).collect::<Option<_>>()?;
            // A block that `realloc` has released may have stayed in its place.
            let is_freed = |block: &Tenure| {
                (1..read.id).contains(&block.release) && read.block_from(block.release).is_none()
            };
            blocks.first().copied().filter(|_| blocks.iter().all(is_freed))
        };
        let block = freed(self).filter(|_| self.partner().and_then(freed).is_none())?;
        Some(self.story(Usage::UsesFreed { is_write: false }, block))
    }

    /// The blocks that its address is made from, by nodes from `floor` on. `None` says that the search
    /// has come to its limit.
    fn blocks(self, floor: NodeId, limit: usize) -> impl Iterator<Item = Option<Tenure>> {
        let mut open = Vec::from_iter(self.inputs_of(Dependence::Address));
        let mut seen = FxHashSet::default();
        std::iter::from_fn(move || {
            while let Some(next) = open.pop() {
                // The node of a block's size comes just before that of its pointer.
                let block = || self.block_from(next.id).or(self.block_from(next.id - 1));
                match next.operation {
                    _ if seen.len() == limit => {
                        open.clear();
                        return Some(None);
                    }
                    _ if next.id < floor || !seen.insert(next.id) => {}
                    Operation::Summary { .. } if block().is_some() => return Some(block()),
                    // What a library returns may be memory that it has allocated since.
                    Operation::Opaque => {}
                    _ => open.extend(next.data()),
                }
            }
            None
        })
    }

    /// The block that a node of its run allocates.
    fn block_from(self, acquisition: NodeId) -> Option<Tenure> {
        let all = &self.runs.effects[self.side].tenures;
        let tenure = all[all.binary_search_by_key(&acquisition, |own| own.acquisition).ok()?];
        matches!(tenure.resource, Resource::Block(_)).then_some(tenure)
    }
}
