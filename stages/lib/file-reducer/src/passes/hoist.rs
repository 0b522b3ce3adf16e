//! Replaces nodes with something smaller: a descendant, or a constant.

use std::cmp::Reverse;

use anyhow::Result;

use crate::draft::Edit;
use crate::search::EditSearch;
use crate::tree::{NodeRole, SyntaxTree};

/// How many levels below a node to look for its replacement.
const REACH: usize = 3;
/// How many of the nodes found there are tried.
const CHOICES: usize = 4;

/// Fewer levels than this are left to [`lift_descendants`].
const SHORTEST_STRETCH: usize = 16;

/// Cuts stretches of halving length out of the path to the largest leaf, so that deep nesting
/// does not cost a trial a level.
pub fn shorten_deep_path(search: &mut EditSearch) -> Result<()> {
    let tree = &search.tree();
    let largest_child =
        |&node: &usize| tree.children(node).into_iter().max_by_key(|&n| tree.range(n).len());
    let path: &[usize] = &std::iter::successors(tree.root(), largest_child).collect::<Vec<_>>();
    let mut stretch = path.len() / 2;
    while stretch >= SHORTEST_STRETCH {
        search.offer_each((0..path.len() - stretch).step_by(stretch).filter_map(|top| {
            let mut below = path[top + stretch..].iter().take(SHORTEST_STRETCH);
            let inner = below.find(|&&node| tree.kind(node) == tree.kind(path[top]))?;
            Some(Edit::lift(tree.range(*inner), tree.range(path[top])))
        }))?;
        stretch /= 2;
    }
    Ok(())
}

pub fn lift_descendants(search: &mut EditSearch) -> Result<()> {
    let tree = &search.tree();
    search.offer_each((0..tree.len()).rev().flat_map(|node| {
        let lift = move |inner| Edit::lift(tree.range(inner), tree.range(node));
        replacements(tree, node).into_iter().map(lift)
    }))
}

/// The descendants that could replace a node. Those of its own kind come first, and then the
/// largest, since what has survived pruning is probably needed.
fn replacements(tree: &SyntaxTree, node: usize) -> Vec<usize> {
    let mut level = vec![node];
    let mut found = Vec::new();
    for _ in 0..REACH {
        level = level.into_iter().flat_map(|node| tree.children(node)).collect();
        found.extend(level.iter().filter(|&&inner| {
            tree.role(inner) == NodeRole::Liftable && tree.range(inner) != tree.range(node)
        }));
    }
    found.sort_by_key(|&n| (tree.kind(n) != tree.kind(node), Reverse(tree.range(n).len())));
    found.truncate(CHOICES);
    found
}

/// Replaces each node with `0`, so that later passes can delete whatever the node referred to.
pub fn stub_nodes(search: &mut EditSearch) -> Result<()> {
    let tree = &search.tree();
    let nodes = (0..tree.len()).rev().filter(|&node| tree.role(node) == NodeRole::Liftable);
    search.offer_each(nodes.map(|node| Edit::replace(tree.range(node), b"0")))
}
