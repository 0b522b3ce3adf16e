//! `impact.html`.

use std::collections::VecDeque;

use maud::{Markup, html};
use whybroke_schemas::impact::{Defect, Direction, Impact, Interaction, Verdict};
use whybroke_wording::impact::{defect_name, harm, interaction, summary};
use whybroke_wording::{count, printable};

use crate::network::{Layout, Rectangle};
use crate::{Choice, chooser, warnings};

const DEFECTS: usize = 30;
/// A larger network is drawn as a tree of the affected nodes that are nearest to the defect.
const WHOLE_NODES: usize = 16;
const WHOLE_EDGES: usize = 30;
const TREE_NODES: usize = 36;
const CHARACTERS: usize = 23;

/// `unresolved` is how many calls lead to no known node, of how many.
pub fn document(
    impact: &Impact,
    sound: Option<&Verdict>,
    (unresolved, calls): (usize, usize),
) -> String {
    let (nodes, edges) = (impact.network.nodes.len(), impact.network.edges.len());
    let lead = html! {
        h1 { "What a defect can reach" }
        p.faint { "It spreads " (way(impact)) "." }
        @if unresolved > 0 {
            p.amber { (unresolved) " of " (count(calls, "call")) " could not be resolved, so a defect may reach more. impact.json lists them." }
        }
        @if let Some(sound) = sound {
            p { "With no defect, " (summary(sound)) "." }
            (trails(impact, sound))
            h2 { "Places for a defect " span { "the most harmful first" } }
        }
    };
    let choice = |it: &Defect| Choice {
        label: html! { (printable(defect_name(impact, it))) small { (harm(impact, &it.verdict)) } },
        panel: html! { h2 { "A defect in " (printable(defect_name(impact, it))) } (reach(impact, it)) },
        ..Choice::default()
    };
    let body = html! {
        (chooser("defect", lead, impact.defects.iter().take(DEFECTS).map(choice).collect()))
        @if impact.defects.len() > DEFECTS { p.faint { "impact.json has all " (impact.defects.len()) "." } }
        (warnings(&impact.warnings))
    };
    crate::document(
        "impact",
        &format!("{} and {}", count(nodes, "node"), count(edges, "edge")),
        body,
    )
}

fn way(impact: &Impact) -> &'static str {
    if impact.direction == Direction::Calls {
        "from a node to those that it calls"
    } else {
        "from a node to those that call it"
    }
}

fn reach(impact: &Impact, defect: &Defect) -> Markup {
    html! {
        p { "It " (harm(impact, &defect.verdict)) ". By SPIN, " (summary(&defect.verdict)) "." }
        (drawing(impact, defect))
        (trails(impact, &defect.verdict))
    }
}

fn trails(impact: &Impact, verdict: &Verdict) -> Markup {
    let list = |title: &str, trail: &[Interaction]| {
        html! {
            @if !trail.is_empty() {
                h3 { (title) }
                ol.trail { @for &it in trail { li.bad[it.is_defect] { (printable(interaction(impact, it))) } } }
            }
        }
    };
    html! {
        (list("A run that stalls", &verdict.trail))
        @if let Some(property) = &verdict.property { (list("A run that violates the property", &property.trail)) }
    }
}

fn drawing(impact: &Impact, defect: &Defect) -> Markup {
    let Verdict { affected, must, trail, .. } = &defect.verdict;
    let (nodes, edges) = part_to_draw(impact, defect);
    let labels = Vec::from_iter(nodes.iter().map(|&it| short(impact.name(it))));
    let place =
        |node: usize| nodes.iter().position(|&it| it == node).expect("an edge's ends are drawn");
    let ends = Vec::from_iter(
        edges.iter().map(|&it| impact.ends(it)).map(|(from, to)| (place(from), place(to))),
    );
    let Layout { size: (width, height), boxes, routes } = Layout::of(&labels, &ends);
    let hidden = affected.iter().filter(|it| !nodes.contains(it)).count();
    let colour = |node: usize| match (must.binary_search(&node), affected.binary_search(&node)) {
        _ if node == defect.node && defect.edge.is_none() => "accent",
        (Ok(_), _) => "bad",
        (_, Ok(_)) => "amber",
        _ => "faint",
    };
    html! {
        .drawing tabindex="0" role="group" aria-label="The network" { svg.network viewBox={ "0 0 " (width) " " (height) } style={ "--width: " (width) "px" } {
            defs { marker #head viewBox="0 0 8 8" refX="8" refY="4" markerWidth="9" markerHeight="9" markerUnits="userSpaceOnUse" orient="auto" { path.faint d="M0 0L8 4L0 8" {} } }
            @for (&edge, route) in edges.iter().zip(routes) {
                @let is_on_trail = trail.iter().any(|it| it.edge == edge && it.is_defect);
                @let points = Vec::from_iter(route.iter().map(|(x, y)| format!("{x},{y}"))).join(" ");
                g class=(if is_on_trail { "bad taken" } else { "faint" }) {
                    polyline.dashed[!impact.network.edges[edge].mandatory] points=(points) marker-end="url(#head)" {}
                }
            }
            @for ((&node, label), Rectangle { x, y, width, height }) in nodes.iter().zip(&labels).zip(boxes) {
                g class={ "node " (colour(node)) } {
                    title { (printable(impact.name(node))) }
                    rect x=(x - width / 2.0) y=(y - height / 2.0) width=(width) height=(height) rx="6" {}
                    text x=(x) y=(y + 4.0) text-anchor="middle" { (label) }
                }
            }
        } }
        p.legend {
            span.accent { "■ the defect" } " " span.bad { "■ must be affected" } " " span.amber { "■ may be" } " "
            span.faint { "■ not affected" } " " span { "┅ possible call" } " " span.bad { "━ the run below" }
            @if hidden > 0 { " " span { (count(hidden, "more affected node")) " not drawn" } }
        }
    }
}

/// The nodes to draw, and the edges between them.
fn part_to_draw(impact: &Impact, defect: &Defect) -> (Vec<usize>, Vec<usize>) {
    let (nodes, edges) = (impact.network.nodes.len(), impact.network.edges.len());
    if nodes <= WHOLE_NODES && edges <= WHOLE_EDGES {
        return ((0..nodes).collect(), (0..edges).collect());
    }
    let mut outputs = vec![Vec::new(); nodes];
    (0..edges).for_each(|it| outputs[impact.ends(it).0].push(it));
    let (mut drawn, mut tree) = (vec![defect.node], Vec::new());
    let trail = defect.verdict.trail.iter().filter(|it| it.is_defect).map(|it| it.edge);
    let mut pending = VecDeque::from_iter(trail.chain(outputs[defect.node].iter().copied()));
    while let Some(edge) = pending.pop_front().filter(|_| drawn.len() < TREE_NODES) {
        let (from, to) = impact.ends(edge);
        if defect.verdict.affected.binary_search(&to).is_ok()
            && drawn.contains(&from)
            && !drawn.contains(&to)
        {
            drawn.push(to);
            tree.push(edge);
            pending.extend(&outputs[to]);
        }
    }
    (drawn, tree)
}

/// Shortens a name from the front, since its end is the most specific part.
fn short(name: &str) -> String {
    let characters = Vec::from_iter(printable(name).chars());
    match characters.len().checked_sub(CHARACTERS + 1) {
        Some(cut) => String::from_iter(['…'].iter().chain(&characters[cut + 2..])),
        None => String::from_iter(characters),
    }
}
