//! The network as a defect sees it: turned in its direction, with the defect as a node.

use anyhow::Result;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use whybroke_cli::wrong_call;
use whybroke_schemas::impact::{Defect, Direction, Edge, Impact, Network, Node};

/// The edges keep their indexes.
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// Each node's edges. The outputs of one choice stand together.
    pub inputs: Vec<Vec<usize>>,
    pub outputs: Vec<Vec<usize>>,
    /// The nodes whose completion is the end: those that lead nowhere, or only round a cycle.
    pub ends: Vec<usize>,
    /// For each node, the number of its strongly connected component.
    pub components: Vec<usize>,
}

impl Graph {
    /// A defective edge comes from a node of its own, which is the last.
    pub(crate) fn new(impact: &Impact, defective_edge: Option<usize>) -> Graph {
        let Network { mut nodes, mut edges } = impact.network.clone();
        // A caller depends on each of its callees, whichever they are alternatives to.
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
        Graph { nodes, edges, inputs, outputs, ends, components }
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

/// `name` is that of a node, or two of those with `->` between them.
pub(crate) fn find_defect(impact: &Impact, name: &str) -> Result<Defect> {
    let Some((from, to)) = name.split_once("->") else {
        return Ok(Defect { node: find_node(&impact.network, name)?, ..Defect::default() });
    };
    let ends = (find_node(&impact.network, from)?, find_node(&impact.network, to)?);
    let edge = impact.network.edges.iter().position(|it| (it.from, it.to) == ends);
    let edge = edge.ok_or_else(|| {
        wrong_call!("{} does not call {}", impact.name(ends.0), impact.name(ends.1))
    })?;
    Ok(Defect { node: impact.ends(edge).0, edge: Some(edge), ..Defect::default() })
}

/// The package, namespace or folder may be left out, and a file's extension.
pub(crate) fn find_node(network: &Network, name: &str) -> Result<usize> {
    let (name, names) = (name.trim(), || network.nodes.iter().map(|it| &it.name[..]).enumerate());
    let ends_in = |own: &str| {
        own.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with(['.', ':', '/']))
    };
    let stem = |own: &str| {
        whybroke_syntax::Language::of(own).and(own.rsplit_once('.')).is_some_and(|it| ends_in(it.0))
    };
    let tests: [&dyn Fn(&str) -> bool; 3] = [&|it| it == name, &ends_in, &stem];
    let found = tests
        .iter()
        .map(|fits| Vec::from_iter(names().filter(|it| fits(it.1))))
        .find(|it| !it.is_empty());
    match found.as_deref() {
        Some([only]) => Ok(only.0),
        Some([first, second, ..]) => {
            Err(wrong_call!("{name} may mean {} or {}; give the whole name", first.1, second.1))
        }
        _ => {
            let likeness = |own: &str| {
                let parts = own.split(['.', ':', '/']).chain([own]);
                parts
                    .map(|it| {
                        (strsim::jaro_winkler(&it.to_lowercase(), &name.to_lowercase()) * 1000.0)
                            as u32
                    })
                    .max()
            };
            let nearest = names().map(|it| it.1).max_by_key(|it| likeness(it)).unwrap_or_default();
            Err(wrong_call!(
                "there is no class or file {name} in the network; the nearest name is {nearest}"
            ))
        }
    }
}
