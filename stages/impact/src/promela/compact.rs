//! The encoding for large networks: the tables that `compact.pml` works on.

use super::label;
use crate::graph::SpreadGraph;

/// About how many steps the search may spend on choices, over all scenarios.
const CHOICE_STEPS: usize = 200_000_000;

pub(super) fn model(graph: &SpreadGraph, sources: &[usize]) -> String {
    let (nodes, scenarios) = (graph.nodes.len(), sources.len().max(1));
    // The tables store each node's edges side by side, so an edge's slot in them differs from its
    // index.
    let slots = graph.outputs.concat();
    let (mut first_slots, mut choices) = (vec![0], Vec::new());
    for node in 0..nodes {
        let mut slot = first_slots[node];
        for part in graph.parts(node) {
            choices
                .extend(graph.edges[part[0]].choice.map(|_| [node, slot, slot + part.len() - 1]));
            slot += part.len();
        }
        first_slots.push(slot);
    }
    let each_node = |value: &dyn Fn(usize) -> usize| Vec::from_iter((0..nodes).map(value));
    let each_slot =
        |value: &dyn Fn(usize) -> usize| Vec::from_iter(slots.iter().copied().map(value));
    let each_choice = |column: usize| Vec::from_iter(choices.iter().map(|it| it[column]));
    let tables = [
        ("source", "The defective node of each scenario.", sources.to_vec()),
        (
            "first",
            "A node's edges are in the slots from here to the next node's first.",
            first_slots,
        ),
        (
            "spare",
            "How many inputs a node must lose before a defect is sure to affect it.",
            each_node(&|it| if graph.nodes[it].needs_all { 0 } else { graph.inputs[it].len() }),
        ),
        (
            "is_end",
            "The end is reached if none of these nodes is affected.",
            each_node(&|it| graph.ends.binary_search(&it).is_ok().into()),
        ),
        ("target", "The node that a slot's edge leads to.", each_slot(&|it| graph.edges[it].to)),
        (
            "is_mandatory",
            "Whether that edge is always taken.",
            each_slot(&|it| graph.edges[it].mandatory.into()),
        ),
        ("edge", "Its number in the report.", slots.clone()),
        (
            "chooser",
            "For each choice: the node that takes at least one of its edges,",
            each_choice(0),
        ),
        ("choice_first", "the first slot of those,", each_choice(1)),
        ("choice_last", "and the last.", each_choice(2)),
    ];
    let tables = tables.map(|(name, meaning, mut values)| {
        // Promela has no empty array.
        values.resize(values.len().max(1), 0);
        let rows = values
            .chunks(20)
            .map(|row| Vec::from_iter(row.iter().map(usize::to_string)).join(", "));
        format!(
            "/* {meaning} */\nhidden int net_{name}[{}] = {{\n    {} }};\n",
            values.len(),
            Vec::from_iter(rows).join(",\n    ")
        )
    });
    let names = String::from_iter((0..nodes).map(|it| format!(" * {it}: {}\n", label(graph, it))));
    let network = format!(
        "/* The nodes.\n{names} */\n#define NODES {nodes}\n#define CHOICES {}\n#define SCENARIOS {scenarios}\n\
         #define HAS_DEFECT {}\n#define CHOICE_LIMIT {}\n\n{}",
        choices.len(),
        !sources.is_empty(),
        (CHOICE_STEPS / scenarios / (nodes + choices.len()) / 10).max(16),
        tables.concat()
    );
    include_str!("compact.pml").replace("/* NETWORK */\n", &network)
}
