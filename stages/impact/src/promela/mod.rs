//! Writes a network with its defects as Promela, in one of two encodings that mean the same.
//!
//! Both print `edge N ok` or `edge N defect` as they run. In the verifier, each run ends with the
//! line `outcome SCENARIO CUT EDGE...`, which lists the edges by which nodes were affected.

mod compact;
mod paper;

use anyhow::{Result, ensure};
use regex::Regex;
use whybroke_cli::wrong_call;
use whybroke_schemas::impact::Network;

use crate::graph::SpreadGraph;
use crate::names::find_node;

/// Past this size the paper's encoding has too many states, so the compact one is the default.
const SMALL_NODES: usize = 8;
const SMALL_EDGES: usize = 12;
/// SPIN allows at most 255 processes and 255 channels.
const PAPER_LIMIT: usize = 250;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Encoding {
    /// The paper's for a small network
    #[default]
    Auto,
    /// A process for each node and a channel for each edge
    Paper,
    /// One process, and the network as tables
    Compact,
}

/// Each of `sources` is the defect of one scenario. With none, there is one scenario with no defect.
pub(crate) fn model(
    graph: &SpreadGraph,
    sources: &[usize],
    encoding: Encoding,
    formula: Option<&str>,
) -> Result<String> {
    let (nodes, edges) = (graph.nodes.len(), graph.edges.len());
    let is_small = nodes <= SMALL_NODES && edges <= SMALL_EDGES;
    let model = if encoding == Encoding::Paper
        || encoding == Encoding::Auto && is_small && sources.len() < 2
    {
        ensure!(
            nodes.max(edges) <= PAPER_LIMIT,
            wrong_call!(
                "the paper's encoding takes at most {PAPER_LIMIT} nodes and edges; leave out --encoding"
            )
        );
        paper::model(graph, sources.first().copied())
    } else {
        compact::model(graph, sources)
    };
    Ok(model
        + &formula
            .map(|it| format!("\n#ifdef EVERY_RUN\nltl property {{ {it} }}\n#endif\n"))
            .unwrap_or_default())
}

/// Translates the user's LTL formula. It rejects anything but SPIN's operators and the model's own
/// atoms.
pub(crate) fn formula(network: &Network, text: &str) -> Result<String> {
    let token = Regex::new(concat!(
        r"^\s*(?:(affected|done)\s*\(([^()]*)\)|(<>|\[\]|<->|->|&&|\|\||[!()]|",
        r"(?:end_reached|true|false|always|eventually|until|implies|equivalent|[UVW])\b))",
    ))?;
    let (mut rest, mut words) = (text.trim(), Vec::new());
    while !rest.is_empty() || words.is_empty() {
        let found = token.captures(rest).ok_or_else(|| {
            wrong_call!("--ltl: cannot read `{}`; a formula is made of affected(NAME), done(NAME), end_reached, [] <> U ! && || -> and brackets", rest.trim())
        })?;
        words.push(match found.get(3) {
            Some(word) => word.as_str().to_owned(),
            None => format!("{}[{}]", &found[1], find_node(network, &found[2])?),
        });
        rest = &rest[found[0].len()..];
    }
    Ok(words.join(" "))
}

/// A node's name in a form that is safe inside a Promela comment.
fn label(graph: &SpreadGraph, node: usize) -> String {
    graph.nodes[node].name.replace(|it: char| it.is_control() || it == '*' || it == '\\', "_")
}
