//! The network prepared for one search: its edges point the way in which a defect spreads, and a
//! defective edge has become a node.

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use whybroke_schemas::impact::{Direction, Edge, Impact, Network, Node};

/// Edges have the same indexes here as in the network.
pub(crate) struct SpreadGraph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// The edges into each node.
    pub inputs: Vec<Vec<usize>>,
    /// The edges out of each node, with those of one choice side by side.
    pub outputs: Vec<Vec<usize>>,
    /// The nodes that must complete for a run to end: those that lead nowhere, or only round a
    /// cycle.
    pub ends: Vec<usize>,
    /// For each node, the number of its strongly connected component.
    components: Vec<usize>,
}

impl SpreadGraph {
    /// A defective edge is given a source node of its own, which comes last.
    pub(crate) fn new(impact: &Impact, defective_edge: Option<usize>) -> SpreadGraph {
        let Network { mut nodes, mut edges } = impact.network.clone();
        // Choices do not apply in this direction: a caller depends on every callee, even on one of
        // several alternatives.
        if impact.direction == Direction::Callers {
            nodes.iter_mut().for_each(|it| it.needs_all = true);
            edges.iter_mut().for_each(|it| (it.from, it.to, it.choice) = (it.to, it.from, None));
        }
        let whole = DiGraphMap::<usize, ()>::from_edges(edges.iter().map(|it| (it.from, it.to)));
        let mut components = Vec::from_iter(0..=nodes.len());
        for members in kosaraju_scc(&whole) {
            members.iter().for_each(|&it| components[it] = members[0]);
        }
        let mut leads_on = vec![false; nodes.len()];
        edges.iter().for_each(|it| {
            leads_on[components[it.from]] |= components[it.from] != components[it.to]
        });
        let ends = (0..nodes.len()).filter(|&it| !leads_on[components[it]]).collect();

        if let Some(index) = defective_edge {
            let Edge { from, choice, .. } = edges[index];
            edges
                .iter_mut()
                .filter(|it| (it.from, it.choice) == (from, choice))
                .for_each(|it| it.choice = None);
            (edges[index].from, edges[index].mandatory) = (nodes.len(), true);
            nodes.push(Node { name: format!("defective {}", nodes[from].name), needs_all: true });
        }
        let (mut inputs, mut outputs) =
            (vec![Vec::new(); nodes.len()], vec![Vec::new(); nodes.len()]);
        for (index, edge) in edges.iter().enumerate() {
            inputs[edge.to].push(index);
            outputs[edge.from].push(index);
        }
        outputs.iter_mut().for_each(|it| it.sort_by_key(|&it| edges[it].choice));
        SpreadGraph { nodes, edges, inputs, outputs, ends, components }
    }

    /// A node's outputs: each choice as one part, and each other edge as a part of its own.
    pub(crate) fn parts(&self, node: usize) -> impl Iterator<Item = &[usize]> {
        self.outputs[node].chunk_by(|&a, &b| {
            self.edges[a].choice.is_some() && self.edges[a].choice == self.edges[b].choice
        })
    }

    pub(crate) fn is_in_cycle(&self, edge: usize) -> bool {
        self.components[self.edges[edge].from] == self.components[self.edges[edge].to]
    }
}
