//! Which classes and files call each other, and how far a defect in one can spread.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Impact {
    pub network: Network,
    pub direction: Direction,
    pub defects: Vec<Defect>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Network {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    /// If not, any one sound input may be enough for it.
    pub needs_all: bool,
}

/// The ends are indexes into [`Network::nodes`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub mandatory: bool,
    /// Of a node's edges that share this number, at least one is taken.
    pub choice: Option<usize>,
    /// Whether `to` only overrides a method that `from` calls.
    pub is_dispatch: bool,
    /// One of its calls.
    pub site: Option<Site>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub file: String,
    pub line: u32,
    pub callee: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    Calls,
    Callers,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Defect {
    pub node: usize,
    /// Present if only this edge, which leaves the node, is defective.
    pub edge: Option<usize>,
    pub verdict: Verdict,
}

/// What SPIN has found in one model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verdict {
    /// The nodes that are affected in some run, and in every run.
    pub affected: Vec<usize>,
    pub must: Vec<usize>,
    pub stalls: bool,
    /// Whether all the last nodes complete: in some run, and in every run.
    pub may_end: bool,
    pub must_end: bool,
    /// If not, the lists may lack nodes, and a flag that is false may be true.
    pub complete: bool,
    /// A run that stalls.
    pub trail: Vec<Interaction>,
    pub property: Option<Property>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Property {
    /// Absent if the search was incomplete.
    pub holds: Option<bool>,
    pub trail: Vec<Interaction>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Interaction {
    pub edge: usize,
    pub is_defect: bool,
}

impl Impact {
    /// The ends of an edge in the order in which a defect passes them.
    pub fn ends(&self, edge: usize) -> (usize, usize) {
        let Edge { from, to, .. } = self.network.edges[edge];
        if self.direction == Direction::Calls { (from, to) } else { (to, from) }
    }

    pub fn name(&self, node: usize) -> &str {
        &self.network.nodes[node].name
    }

    pub fn names(&self, nodes: &[usize]) -> Vec<&str> {
        nodes.iter().map(|&it| self.name(it)).collect()
    }
}
