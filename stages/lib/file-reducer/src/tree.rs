//! The nested parts of a text. Nodes lie in one vector, so nothing here recurses.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeRole {
    /// It can be removed only together with the node around it.
    Punctuation,
    Removable,
    /// Removable, and may also take the place of a node around it.
    Liftable,
}

#[derive(Clone, Copy)]
struct TreeNode {
    start: u32,
    end: u32,
    /// The nodes from this index up to the node itself are its descendants.
    first: u32,
    kind: u16,
    role: NodeRole,
}

/// The nodes in post-order, so each comes after its descendants.
#[derive(Default)]
pub struct SyntaxTree(Vec<TreeNode>);

impl SyntaxTree {
    /// Adds a node around all nodes from the index `first` on.
    pub fn push(&mut self, range: Range<usize>, first: usize, kind: u16, role: NodeRole) {
        let (start, end) = (range.start as u32, range.end as u32);
        self.0.push(TreeNode { start, end, first: first as u32, kind, role });
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn root(&self) -> Option<usize> {
        self.len().checked_sub(1)
    }

    pub fn range(&self, node: usize) -> Range<usize> {
        self.0[node].start as usize..self.0[node].end as usize
    }

    pub fn kind(&self, node: usize) -> u16 {
        self.0[node].kind
    }

    pub fn role(&self, node: usize) -> NodeRole {
        self.0[node].role
    }

    /// The children that are not punctuation, in the order of the text.
    pub fn children(&self, node: usize) -> Vec<usize> {
        let mut children = Vec::new();
        let mut next = node;
        while next > self.0[node].first as usize {
            children.extend((self.role(next - 1) != NodeRole::Punctuation).then_some(next - 1));
            next = self.0[next - 1].first as usize;
        }
        children.reverse();
        children
    }
}
