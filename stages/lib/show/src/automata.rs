//! Prints automata, as text or for Graphviz.

use whybroke_schemas::automata::Automata;
use whybroke_wording::{count, transition};

pub(crate) fn text(models: &Automata) -> Vec<String> {
    let mut lines = Vec::new();
    for model in &models.functions {
        let (function, sequences) =
            (&model.function, count(model.sequences.len(), "distinct sequence"));
        lines.push(format!(
            "{}:{} {}, from {sequences}",
            function.file, function.line, function.name
        ));
        let Some(automaton) = &model.automaton else { continue };
        lines.push(format!("  starts in {}", automaton.start));
        for (from, state) in automaton.states.iter().enumerate() {
            lines.extend(state.edges.iter().map(|&(step, to)| {
                format!("  {from} -> {to} on {}", transition(&model.steps[step as usize]))
            }));
            lines.extend(state.empty_moves.iter().map(|to| format!("  {from} -> {to}")));
            lines.extend(state.accepting.then(|| format!("  {from} accepts")));
        }
    }
    lines
}

/// One graph, with a cluster for each function.
pub(crate) fn dot(models: &Automata) -> Vec<String> {
    let mut lines = vec!["digraph automata {".to_owned(), "  node [shape=circle];".to_owned()];
    for (number, model) in models.functions.iter().enumerate() {
        let Some(automaton) = &model.automaton else { continue };
        let (function, node) = (&model.function, |state: u32| format!("f{number}_{state}"));
        let title = format!("{} at {}:{}", function.name, function.file, function.line);
        lines.push(format!("  subgraph cluster_{number} {{\n    label={};", quoted(&title)));
        lines.push(format!(
            "    f{number} [shape=point];\n    f{number} -> {};",
            node(automaton.start)
        ));
        for (from, state) in (0..).zip(&automaton.states) {
            let shape = if state.accepting { ", shape=doublecircle" } else { "" };
            lines.push(format!("    {} [label={from}{shape}];", node(from)));
            for &(step, to) in &state.edges {
                let label = quoted(&transition(&model.steps[step as usize]));
                lines.push(format!("    {} -> {} [label={label}];", node(from), node(to)));
            }
            let empty = |&to: &u32| format!("    {} -> {} [style=dashed];", node(from), node(to));
            lines.extend(state.empty_moves.iter().map(empty));
        }
        lines.push("  }".to_owned());
    }
    lines.push("}".to_owned());
    lines
}

/// Graphviz also reads escapes and HTML entities in a label.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}
