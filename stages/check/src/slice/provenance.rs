//! Follows a pointer back to the allocation that it comes from.

use rustc_hash::FxHashSet;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Resource, Usage};
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::{Dependence, NONE, Node, NodeId, Operation};
use whybroke_schemas::trace::effects::{Misuse, Tenure};

use super::misuses::{Story, story};
use crate::runs::{Handle, Runs};

/// The most nodes that are searched for the pointer of a suspected misuse, and of any other read.
const FAR: usize = 1_000_000;
const NEAR: usize = 1000;

impl Runs<'_> {
    /// Whether the pointer of a misuse comes from its block's allocation.
    pub(super) fn is_meant(&self, side: Side, misuse: &Misuse) -> bool {
        let Some((node, tenure)) = self.node(Handle { side, id: misuse.node }).zip(misuse.tenure)
        else {
            return false;
        };
        self.blocks_of(side, &node, tenure.acquisition, FAR)
            .any(|it| it.is_some_and(|it| it.acquisition == tenure.acquisition))
    }

    /// If only the failing run reads this value from a block that it has freed. The memory may have
    /// been handed out again, so that the read itself looks sound.
    pub(super) fn dangling_story(&self, read: Handle) -> Option<Story> {
        let freed = |handle: Handle| {
            let node = self.node(handle).filter(|it| {
                self.variable(handle.side, it).is_some_and(|it| it.role == Role::Read)
            })?;
            let blocks: Vec<Tenure> =
                self.blocks_of(handle.side, &node, NONE, NEAR).collect::<Option<_>>()?;
            // A block that `realloc` has released may have stayed in its place.
            let is_freed = |it: &Tenure| {
                (1..handle.id).contains(&it.release)
                    && self.block_at(handle.side, it.release).is_none()
            };
            blocks.first().copied().filter(|_| blocks.iter().all(is_freed))
        };
        let tenure = freed(read).filter(|_| read.side == Side::Bad)?;
        let is_shared = self.partner(Side::Bad, &self.node(read)?).and_then(freed).is_some();
        (!is_shared).then(|| story(read.id, Usage::UsesFreed { is_write: false }, tenure))
    }

    /// The blocks that an access's address is made from, by nodes from `floor` on. `None` says that
    /// the search has come to its limit.
    fn blocks_of(
        &self,
        side: Side,
        access: &Node,
        floor: NodeId,
        limit: usize,
    ) -> impl Iterator<Item = Option<Tenure>> {
        let inputs = |node: &Node, kind| {
            Vec::from_iter(node.inputs.iter().filter(|it| it.0 == kind).map(|it| it.1))
        };
        let (mut open, mut seen) = (inputs(access, Dependence::Address), FxHashSet::default());
        std::iter::from_fn(move || {
            while let Some(id) = open.pop() {
                if seen.len() == limit {
                    open.clear();
                    return Some(None);
                }
                let Some(node) =
                    self.node(Handle { side, id }).filter(|_| id >= floor && seen.insert(id))
                else {
                    continue;
                };
                // The node of a block's size comes just before that of its pointer.
                let block = || self.block_at(side, id).or(self.block_at(side, id - 1));
                match node.operation {
                    Operation::Summary { .. } if block().is_some() => return Some(block()),
                    // What a library returns may be memory that it has allocated since.
                    Operation::Opaque => {}
                    _ => open.extend(inputs(&node, Dependence::Data)),
                }
            }
            None
        })
    }

    fn block_at(&self, side: Side, acquisition: NodeId) -> Option<Tenure> {
        let all = &self.effects[side].tenures;
        let own = all[all.binary_search_by_key(&acquisition, |it| it.acquisition).ok()?];
        matches!(own.resource, Resource::Block(_)).then_some(own)
    }
}
