//! The paper's encoding: a process for each node, and a channel for each edge.
//!
//! The paper's channels are rendezvous, so two nodes that pick different orders deadlock with no
//! defect at all. Here they are buffered, and a call that is not made is a message too.

use std::collections::HashSet;

use super::label;
use crate::graph::SpreadGraph;
use crate::names::file_stem;

const HEAD: &str = "\
/* A process for each node, and a channel for each edge. A node that takes a defect passes it on,
 * and then blocks. `nothing` is what it sends on an edge that it does not take.
 *
 *     spin model.pml        simulates
 *     spin -run model.pml   verifies: a stall is an invalid end state
 */

mtype = { ok, defect, nothing };
";

const INLINES: &str = "
/* `lost` counts the inputs that are affected. `cause` is an edge that has brought a defect, plus 1. */
inline receive(channel, edge) {
    atomic {
        if
        :: channel?ok -> printf(\"edge %d ok\\n\", edge)
        :: channel?defect -> printf(\"edge %d defect\\n\", edge); lost++; cause = edge + 1
        :: channel?nothing -> lost++
        fi
    }
}
";

struct PromelaWriter<'g> {
    graph: &'g SpreadGraph,
    names: Vec<String>,
    /// The nodes that a cycle leads to. A defect may come to them after they have done their work.
    is_late: Vec<bool>,
}

pub(super) fn model(graph: &SpreadGraph, source: Option<usize>) -> String {
    let (nodes, writer) = (graph.nodes.len(), PromelaWriter::new(graph));
    let channels = (0..graph.edges.len())
        .map(|it| format!("chan {} = [2] of {{ mtype }};\n", writer.channel(it)));
    let processes = (0..nodes).map(|it| writer.process(it, source == Some(it)));
    let ends = Vec::from_iter(graph.ends.iter().map(|it| format!("done[{it}]"))).join(" && ");
    format!(
        "{HEAD}\n{}\nbool done[{nodes}], affected[{nodes}], end_reached;\nbyte causes[{nodes}];\n{INLINES}{}\n\
         active proctype observer() {{\n    timeout -> end_reached = {ends};\n    c_code {{\n        \
         printf(\"outcome 0 0\");\n        \
         for (int node = 0; node < {nodes}; node++) if (now.causes[node]) printf(\" %d\", now.causes[node] - 1);\n        \
         printf(\"\\n\");\n    }}\n}}\n",
        String::from_iter(channels),
        String::from_iter(processes),
    )
}

impl PromelaWriter<'_> {
    fn new(graph: &SpreadGraph) -> PromelaWriter<'_> {
        // A name of two words joined by `_` cannot be a keyword of Promela or C. A number is added
        // to keep names distinct.
        let mut taken = HashSet::new();
        let name = |(index, name): (usize, &String)| {
            let stem = file_stem(name).unwrap_or(name);
            let last = stem.rsplit(['.', ':', '/']).next().unwrap_or_default();
            let plain =
                String::from_iter(last.chars().filter(char::is_ascii_alphanumeric).take(40));
            let is_usable = plain.starts_with(char::is_alphabetic) && taken.insert(plain.clone());
            if is_usable { plain } else { format!("n{index}_{plain}") }
        };
        let names = graph.nodes.iter().map(|it| &it.name).enumerate().map(name).collect();
        let mut is_late = vec![false; graph.nodes.len()];
        let mut pending =
            Vec::from_iter((0..graph.edges.len()).filter(|&it| graph.is_in_cycle(it)));
        while let Some(node) = pending.pop().map(|it| graph.edges[it].to) {
            if !std::mem::replace(&mut is_late[node], true) {
                pending.extend(&graph.outputs[node]);
            }
        }
        PromelaWriter { graph, names, is_late }
    }

    fn channel(&self, edge: usize) -> String {
        let edge = &self.graph.edges[edge];
        format!("{}_to_{}", self.names[edge.from], self.names[edge.to])
    }

    fn process(&self, node: usize, is_source: bool) -> String {
        let (graph, inputs) = (self.graph, &self.graph.inputs[node]);
        let receive = |&edge: &usize| format!("receive({}, {edge});", self.channel(edge));
        let sound = Vec::from_iter(
            graph.outputs[node].iter().map(|&it| format!("{}!ok;", self.channel(it))),
        );
        let (needs, spared) = match graph.nodes[node].needs_all {
            true => ("all", "!cause".to_owned()),
            false => ("any", format!("!cause || lost < {}", inputs.len())),
        };
        let decide = format!("if :: cause -> goto stricken :: {spared} fi;");
        let mut lines = Vec::new();
        if is_source {
            lines.push("/* The defect is here. */".to_owned());
            lines.extend(self.spreading(node, format!("done[{node}] = true;")));
        } else if inputs.is_empty() {
            lines.push(format!("atomic {{ {} done[{node}] = true }}", sound.join(" ")));
        } else {
            lines.extend([
                "byte lost, cause;".to_owned(),
                format!("/* It needs {needs} of its inputs. */"),
            ]);
            // To wait for a call from within its own cycle would be a deadlock.
            lines.extend(inputs.iter().filter(|&&it| !graph.is_in_cycle(it)).map(receive));
            lines.extend([
                decide.clone(),
                format!("atomic {{ {} done[{node}] = true }};", sound.join(" ")),
            ]);
            if self.is_late[node] {
                lines.push("end: do".to_owned());
                lines.extend(inputs.iter().map(|it| format!(":: {} {decide}", receive(it))));
                lines.push("od;".to_owned());
            } else {
                lines.push("goto finished;".to_owned());
            }
            lines.push("stricken:".to_owned());
            lines.extend(self.spreading(
                node,
                format!("affected[{node}] = true; done[{node}] = false; causes[{node}] = cause;"),
            ));
            lines.extend(["false;".to_owned(), "finished: skip".to_owned()]);
        }
        format!(
            "\n/* {node}: {} */\nactive proctype node_{}() {{\n    {}\n}}\n",
            label(graph, node),
            self.names[node],
            lines.join("\n    ")
        )
    }

    fn spreading(&self, node: usize, first: String) -> Vec<String> {
        let send = |edge: usize, is_certain: bool| match is_certain {
            true => format!("{}!defect;", self.channel(edge)),
            false => format!("if :: {0}!defect :: {0}!nothing fi;", self.channel(edge)),
        };
        let mut lines = vec![first];
        for part in self.graph.parts(node) {
            match *part {
                [edge] => lines.push(send(
                    edge,
                    self.graph.edges[edge].mandatory || self.graph.edges[edge].choice.is_some(),
                )),
                _ => {
                    let way = |&chosen: &usize| {
                        Vec::from_iter(part.iter().map(|&it| send(it, it == chosen))).join(" ")
                    };
                    lines.push("if /* At least one of these. */".to_owned());
                    lines.extend(
                        part.iter().map(|it| format!(":: {}", way(it))).chain(["fi;".to_owned()]),
                    );
                }
            }
        }
        let inner = lines.into_iter().map(|it| format!("    {it}"));
        ["atomic {".to_owned()].into_iter().chain(inner).chain(["};".to_owned()]).collect()
    }
}
