//! Which classes and files call each other, and how far a defect in one can spread.

use serde::{Deserialize, Serialize};

use crate::{Artifact, Kind};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Impact {
    pub network: Network,
    pub direction: Direction,
    pub defects: Vec<Defect>,
    pub warnings: Vec<String>,
}

impl Artifact for Impact {
    const KIND: Kind = Kind::Impact;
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

impl Verdict {
    /// When the end is reached.
    pub fn end(&self) -> &'static str {
        match (self.must_end, self.may_end) {
            (true, _) => "always",
            _ if !self.complete => "unknown",
            (_, true) => "sometimes",
            _ => "never",
        }
    }

    /// Says whether the model stalls, ends, and has the user's property.
    pub fn summary(&self) -> String {
        let stalls = match (self.stalls, self.complete) {
            (true, _) => "can stall",
            (_, true) => "never stalls",
            _ => "may or may not stall, as the search is incomplete",
        };
        let property = match self.property.as_ref().map(|it| it.holds) {
            None => "",
            Some(Some(true)) => "; the LTL property holds",
            Some(Some(false)) => "; the LTL property is violated",
            Some(None) => "; the search for the LTL property is incomplete",
        };
        format!("the model {stalls}; end reached: {}{property}", self.end())
    }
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

    pub fn title(&self, defect: &Defect) -> String {
        match defect.edge.map(|it| &self.network.edges[it]) {
            Some(edge) => format!("{}->{}", self.name(edge.from), self.name(edge.to)),
            None => self.name(defect.node).to_owned(),
        }
    }

    pub fn describe(&self, Interaction { edge, is_defect }: Interaction) -> String {
        let (from, to) = self.ends(edge);
        let site = self.network.edges[edge].site.as_ref();
        let site = site.map(|it| format!(" ({} at {}:{})", it.callee, it.file, it.line));
        let message = if is_defect { "defect" } else { "ok" };
        format!("{} -> {}: {message}{}", self.name(from), self.name(to), site.unwrap_or_default())
    }

    /// Completes "a defect in X ...".
    pub fn harm(&self, Verdict { affected, must, complete, .. }: &Verdict) -> String {
        let (all, others) = (affected.len(), self.network.nodes.len() - 1);
        let others =
            if others == 1 { "1 other node".to_owned() } else { format!("{others} other nodes") };
        match (all, complete) {
            (0, true) => "reaches nothing else".to_owned(),
            (_, true) => match must.len() {
                0 => format!("may reach {all} of {others}"),
                sure if sure == all => format!("must reach {all} of {others}"),
                sure => {
                    format!("must reach {sure}, and may reach {all}, of {others}")
                }
            },
            (_, false) => format!("may reach at least {all} of {others}; the search is incomplete"),
        }
    }
}
