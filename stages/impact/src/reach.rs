//! How far a defect spreads to callers. A caller needs all that it calls, so there is no choice for
//! a model checker to explore: this is plain reachability.

use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Walker};
use whybroke_schemas::impact::{Edge, Network, Verdict};

/// It has no trail, and says nothing of the end nodes.
pub(crate) fn to_callers(network: &Network, node: usize) -> Verdict {
    let callers = |is_taken: fn(&&Edge) -> bool| {
        let edges = network.edges.iter().filter(is_taken).map(|it| (it.to, it.from));
        let graph = DiGraphMap::<usize, ()>::from_edges(edges);
        let mut reached = Vec::from_iter(Dfs::new(&graph, node).iter(&graph).skip(1));
        reached.sort_unstable();
        reached
    };
    let (affected, must) = (callers(|_| true), callers(|it| it.mandatory));
    Verdict { stalls: !affected.is_empty(), affected, must, complete: true, ..Verdict::default() }
}

#[test]
fn a_caller_must_be_affected_only_through_calls_that_are_certain() {
    let edge = |(from, to, mandatory)| Edge { from, to, mandatory, ..Edge::default() };
    let edges = [(1, 0, true), (2, 1, false), (3, 2, true), (0, 1, true), (0, 4, true)].map(edge);
    let verdict = to_callers(&Network { nodes: Vec::new(), edges: edges.into() }, 0);
    assert_eq!((verdict.affected, verdict.must), (vec![1, 2, 3], vec![1]));
}
