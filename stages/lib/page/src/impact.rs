//! `impact.html`, and the drawing of a defect's reach that the report has too.

use std::collections::{BTreeMap, VecDeque};

use maud::{Markup, html};
use whybroke_schemas::impact::{Defect, Direction, Impact, Interaction, Verdict};
use whybroke_wording::impact::{defect_name, harm, interaction, summary};
use whybroke_wording::{count, printable};

use crate::{Choice, chooser, warnings};

const DEFECTS: usize = 30;
/// A larger network is drawn as a tree of the affected nodes that are nearest to the defect.
const WHOLE_NODES: usize = 16;
const WHOLE_EDGES: usize = 30;
const TREE_NODES: usize = 36;
/// The drawing's measures. All are in pixels, except the number of boxes in a row and of characters
/// in a box.
const WIDTH: usize = 680;
const ROW: usize = 5;
const ROW_HEIGHT: usize = 64;
const BOX: (usize, usize) = (124, 26);
const CHARACTERS: usize = 17;

pub fn document(impact: &Impact, sound: Option<&Verdict>) -> String {
    let (nodes, edges) = (impact.network.nodes.len(), impact.network.edges.len());
    let lead = html! {
        h1 { "What a defect can reach" }
        p.faint { "It spreads " (way(impact)) "." }
        @if let Some(sound) = sound {
            p { "With no defect, " (summary(sound)) "." }
            (trails(impact, sound))
            h2 { "Places for a defect " span { "the most harmful first" } }
        }
    };
    let choice = |it: &Defect| Choice {
        label: html! { (printable(defect_name(impact, it))) small { (harm(impact, &it.verdict)) } },
        panel: html! { h2 { "A defect in " (printable(defect_name(impact, it))) } (reach(impact, it)) },
    };
    let body = html! {
        (chooser(lead, impact.defects.iter().take(DEFECTS).map(choice).collect()))
        @if impact.defects.len() > DEFECTS { p.faint { "impact.json has all " (impact.defects.len()) "." } }
        (warnings(&impact.warnings))
    };
    crate::document(
        "impact",
        &format!("{} and {}", count(nodes, "node"), count(edges, "edge")),
        body,
    )
}

pub fn way(impact: &Impact) -> &'static str {
    if impact.direction == Direction::Calls {
        "from a node to those that it calls"
    } else {
        "from a node to those that call it"
    }
}

pub fn reach(impact: &Impact, defect: &Defect) -> Markup {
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
    let (levels, edges) = levels(impact, defect);
    let mut rows: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    levels.iter().for_each(|&(node, level)| rows.entry(level).or_default().push(node));
    let rows = Vec::from_iter(rows.values().flat_map(|it| it.chunks(ROW)));
    let centres: BTreeMap<usize, (usize, usize)> = (rows.iter().enumerate())
        .flat_map(|(row, nodes)| {
            let x = move |column: usize| WIDTH * (2 * column + 1) / (2 * nodes.len());
            nodes
                .iter()
                .enumerate()
                .map(move |(column, &node)| (node, (x(column), BOX.1 + row * ROW_HEIGHT)))
        })
        .collect();
    let hidden = affected.iter().filter(|it| !centres.contains_key(it)).count();
    let colour = |node: usize| match (must.binary_search(&node), affected.binary_search(&node)) {
        _ if node == defect.node && defect.edge.is_none() => "accent",
        (Ok(_), _) => "bad",
        (_, Ok(_)) => "amber",
        _ => "faint",
    };
    html! {
        svg.network viewBox=(format!("0 0 {WIDTH} {}", rows.len() * ROW_HEIGHT - 12)) role="img" aria-label="The network" {
            @for edge in edges {
                @let (from, to) = impact.ends(edge);
                @let is_on_trail = trail.iter().any(|it| it.edge == edge && it.is_defect);
                g class=(if is_on_trail { "bad taken" } else { "faint" }) { (arrow(centres[&from], centres[&to], impact.network.edges[edge].mandatory)) }
            }
            @for (&node, &(x, y)) in &centres {
                g class={ "node " (colour(node)) } {
                    title { (printable(impact.name(node))) }
                    rect x=(x - BOX.0 / 2) y=(y - BOX.1 / 2) width=(BOX.0) height=(BOX.1) rx="6" {}
                    text x=(x) y=(y + 4) text-anchor="middle" { (short(impact.name(node))) }
                }
            }
        }
        p.legend {
            span.accent { "■ the defect" } " " span.bad { "■ must be affected" } " " span.amber { "■ may be" } " "
            span.faint { "■ not affected" } " " span { "┅ possible call" } " " span.bad { "━ the run below" }
            @if hidden > 0 { " " span { (count(hidden, "more affected node")) " not drawn" } }
        }
    }
}

/// The nodes to draw, each with its level, and the edges between them.
fn levels(impact: &Impact, defect: &Defect) -> (Vec<(usize, usize)>, Vec<usize>) {
    let (nodes, edges) = (impact.network.nodes.len(), impact.network.edges.len());
    if nodes <= WHOLE_NODES && edges <= WHOLE_EDGES {
        // Each node goes below all that lead to it. In a cycle, the node with the fewest inputs starts.
        let mut levels: Vec<(usize, usize)> = Vec::new();
        for _ in 0..nodes {
            let level = |node: usize| levels.iter().find(|it| it.0 == node).map(|it| it.1);
            let inputs = |node: usize| {
                (0..edges)
                    .map(|it| impact.ends(it))
                    .filter(move |it| it.1 == node)
                    .map(|it| level(it.0))
            };
            let open = (0..nodes).filter(|&it| level(it).is_none());
            let next = open.min_by_key(|&it| inputs(it).filter(Option::is_none).count());
            let placed = next.map(|it| (it, inputs(it).flatten().max().map_or(0, |it| it + 1)));
            levels.extend(placed);
        }
        return (levels, (0..edges).collect());
    }
    let mut outputs = vec![Vec::new(); nodes];
    (0..edges).for_each(|it| outputs[impact.ends(it).0].push(it));
    let (mut levels, mut tree) = (vec![(defect.node, 0)], Vec::new());
    let trail = defect.verdict.trail.iter().filter(|it| it.is_defect).map(|it| it.edge);
    let mut pending = VecDeque::from_iter(trail.chain(outputs[defect.node].iter().copied()));
    while let Some(edge) = pending.pop_front().filter(|_| levels.len() < TREE_NODES) {
        let (from, to) = impact.ends(edge);
        let is_new = defect.verdict.affected.binary_search(&to).is_ok()
            && levels.iter().all(|it| it.0 != to);
        if let Some(&(_, level)) = levels.iter().find(|it| it.0 == from).filter(|_| is_new) {
            levels.push((to, level + 1));
            tree.push(edge);
            pending.extend(&outputs[to]);
        }
    }
    (levels, tree)
}

/// Draws an edge. One that does not lead to the next row curves to the side, to avoid the boxes in
/// between.
fn arrow((x1, y1): (usize, usize), (x2, y2): (usize, usize), is_mandatory: bool) -> Markup {
    let (start, end) = (y1 + BOX.1 / 2, y2 - BOX.1 / 2);
    let bow = if y2 == y1 + ROW_HEIGHT || x1.abs_diff(x2) > BOX.0 / 2 {
        0
    } else {
        120 + 20 * (y1.abs_diff(y2) / ROW_HEIGHT).min(6) as i64
    };
    let bow = if (y1 / ROW_HEIGHT).is_multiple_of(2) { bow } else { -bow };
    let (first, second) = (x1 as i64 + bow, x2 as i64 + bow);
    html! {
        path.dashed[!is_mandatory] d=(format!("M{x1} {start}C{first} {} {second} {} {x2} {}v6", start + 20, end as i64 - 26, end as i64 - 6)) {}
        path d=(format!("M{x2} {end}m-4 -6l4 6l4 -6")) {}
    }
}

/// Shortens a name from the front, since its end is the most specific part.
fn short(name: &str) -> String {
    let characters = Vec::from_iter(printable(name).chars());
    match characters.len().checked_sub(CHARACTERS + 1) {
        Some(cut) => String::from_iter(['…'].iter().chain(&characters[cut + 2..])),
        None => String::from_iter(characters),
    }
}
