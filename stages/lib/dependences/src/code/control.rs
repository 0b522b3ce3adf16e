//! Which instructions each branch decides on, from the routine's flow graph.

use iced_x86::FlowControl;
use petgraph::algo::dominators::simple_fast;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::listing::Listing;
use super::{Action, Op, Place};

const EXIT: usize = usize::MAX;

#[derive(Clone, Copy, Default)]
pub(crate) struct Fork {
    /// The op at which its ways meet again: its immediate post-dominator.
    pub join: Option<u32>,
    /// The locals that only the other way would write, if it falls through and if it jumps.
    pub skips: [u128; 2],
}

/// Fills in the forks, and returns the frame offsets that their bits stand for.
pub(super) fn analyse(listing: &Listing, ops: &mut [Op]) -> Vec<i32> {
    let ends = Vec::from_iter((0..ops.len()).filter(|&it| ops[it].ends_run));
    let starts =
        Vec::from_iter([0].into_iter().chain(ends.iter().map(|it| it + 1)).take(ends.len()));
    let successors = successors(listing, &starts, &ends);
    let edges = successors.iter().flat_map(|(&from, all)| all.iter().map(move |&to| (to, from)));
    let mut backward = DiGraphMap::<usize, ()>::from_edges(edges);
    // A way that ends in `abort` or `exit` only counts where the routine never returns.
    if !backward.contains_node(EXIT) {
        backward.add_node(EXIT);
        backward.extend(successors.iter().filter(|it| it.1.is_empty()).map(|it| (EXIT, *it.0)));
    }
    let post_dominators = simple_fast(&backward, EXIT);

    let mut locals = Vec::new();
    let mut stores = FxHashMap::<usize, u128>::default();
    for (&start, &end) in starts.iter().zip(&ends) {
        for access in ops[start..=end].iter().filter_map(|it| it.access).filter(|it| it.writes) {
            let Place::Frame(offset) = access.place else { continue };
            let bit = locals.iter().position(|&it| it == offset).unwrap_or_else(|| {
                locals.push(offset);
                locals.len() - 1
            });
            *stores.entry(start).or_default() |= 1u128.checked_shl(bit as u32).unwrap_or(0);
        }
    }
    locals.truncate(u128::BITS as usize);

    for (&start, &end) in starts.iter().zip(&ends) {
        let Action::Branch(fork) = &mut ops[end].action else { continue };
        let join = post_dominators.immediate_dominator(start).filter(|&it| it != EXIT);
        let written_from = |first: usize| {
            let (mut seen, mut open, mut all) =
                (FxHashSet::from_iter(join.into_iter().chain([start, EXIT])), vec![first], 0);
            while let Some(run) = open.pop() {
                if seen.insert(run) {
                    all |= stores.get(&run).unwrap_or(&0);
                    open.extend(&successors[&run]);
                }
            }
            all
        };
        fork.join = join.map(|it| it as u32);
        if let ([onward, jumped], FlowControl::ConditionalBranch) =
            (&successors[&start][..], listing.code[end].flow_control())
        {
            let (onward, jumped) = (written_from(*onward), written_from(*jumped));
            fork.skips = [jumped & !onward, onward & !jumped];
        }
    }
    locals
}

/// By the first op of each run. The way on comes before the way of a jump.
fn successors(listing: &Listing, starts: &[usize], ends: &[usize]) -> FxHashMap<usize, Vec<usize>> {
    let of = |end: usize| {
        let instruction = &listing.code[end];
        let onward = listing.index(instruction.next_ip());
        let target = listing.target(end).unwrap_or(EXIT);
        match instruction.flow_control() {
            FlowControl::Return => vec![EXIT],
            FlowControl::Exception => Vec::new(),
            FlowControl::UnconditionalBranch => vec![target],
            FlowControl::ConditionalBranch => onward.into_iter().chain([target]).collect(),
            FlowControl::IndirectBranch => listing.cases[&end].clone(),
            _ => Vec::from_iter(onward),
        }
    };
    let mut all =
        FxHashMap::from_iter(starts.iter().zip(ends).map(|(&start, &end)| (start, of(end))));
    // A computed `goto` may lead to any run that nothing else leads to.
    let reached = FxHashSet::from_iter(all.values().flatten().copied().chain([listing.entry]));
    let is_pad = |run: usize| listing.routine.landing_pads.contains(&listing.code[run].ip());
    let unreached =
        Vec::from_iter(starts.iter().copied().filter(|it| !reached.contains(it) && !is_pad(*it)));
    for (start, end) in starts.iter().zip(ends) {
        if listing.cases.get(end).is_some_and(Vec::is_empty) {
            all.insert(*start, if unreached.is_empty() { vec![EXIT] } else { unreached.clone() });
        }
    }
    all
}
