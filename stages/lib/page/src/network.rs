//! Lays a network out in columns, with `dagre`, so that no edge runs behind a box.

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};

/// In pixels.
const CHARACTER: f64 = 7.3;
const HEIGHT: f64 = 26.0;
const PADDING: f64 = 16.0;
const GAP: f64 = 44.0;
const MARGIN: f64 = 4.0;

pub(crate) struct Layout {
    pub size: (f64, f64),
    pub boxes: Vec<Rectangle>,
    /// For each edge, from its start to its end.
    pub routes: Vec<Vec<(f64, f64)>>,
}

/// With its centre.
pub(crate) struct Rectangle {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Layout {
    /// The ends of an edge are indexes into `labels`.
    pub(crate) fn of(labels: &[String], edges: &[(usize, usize)]) -> Layout {
        let mut graph =
            Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
        let width = (labels.iter().map(|it| it.chars().count()).max().unwrap_or(0) as f64
            * CHARACTER
            + PADDING)
            .round();
        for number in 0..labels.len() {
            graph.set_node(
                number.to_string(),
                Some(NodeLabel { width, height: HEIGHT, ..NodeLabel::default() }),
            );
        }
        for (from, to) in edges {
            graph.set_edge(from.to_string(), to.to_string(), Some(EdgeLabel::default()), None);
        }
        let options = LayoutOptions {
            rankdir: RankDir::LR,
            nodesep: PADDING / 2.0,
            edgesep: 10.0,
            ranksep: GAP,
            marginx: MARGIN,
            marginy: MARGIN,
            ..LayoutOptions::default()
        };
        dagre::layout(&mut graph, Some(options));
        let boxes = Vec::from_iter((0..labels.len()).filter_map(|number| {
            let NodeLabel { x, y, width, height, .. } = *graph.node(&number.to_string())?;
            Some(Rectangle { x: x?.round(), y: y?.round(), width, height })
        }));
        let route = |(from, to): &(usize, usize)| {
            let points =
                graph.edge(&from.to_string(), &to.to_string(), None).map(|it| &it.points[..]);
            let points = Vec::from_iter(
                points.unwrap_or_default().iter().map(|it| (it.x.round(), it.y.round())),
            );
            through_gaps(&points, [&boxes[*from], &boxes[*to]])
        };
        let routes = Vec::from_iter(edges.iter().map(route));
        let corners = boxes.iter().map(|it| (it.x + it.width / 2.0, it.y + it.height / 2.0));
        let all = corners.chain(routes.iter().flatten().copied());
        let size = all.fold((0.0, 0.0), |(width, height), (x, y)| {
            ((x + MARGIN).max(width), (y + MARGIN).max(height))
        });
        Layout { size, boxes, routes }
    }
}

/// `dagre` gives an edge a point in each column and in each gap between two. A straight line from
/// one to the next may cut a neighbour's corner, so the edge crosses each column level instead.
fn through_gaps(points: &[(f64, f64)], [from, to]: [&Rectangle; 2]) -> Vec<(f64, f64)> {
    let [_, inner @ .., _] = points else { return Vec::new() };
    let half = (from.width / 2.0).copysign(to.x - from.x);
    let mut route = vec![(from.x + half, from.y)];
    for &(x, y) in inner.iter().skip(1).step_by(2) {
        route.extend([(x - half, y), (x + half, y)]);
    }
    route.push((to.x - half, to.y));
    route
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_edge_runs_behind_a_box() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let labels = Vec::from_iter((0..12).map(|_| "x".repeat(random.usize(1..28))));
            let mut edges =
                Vec::from_iter((0..24).map(|_| (random.usize(..12), random.usize(..12))));
            edges.retain(|it| it.0 != it.1);
            let Layout { boxes, routes, .. } = Layout::of(&labels, &edges);
            assert!(routes.iter().all(|it| it.len() > 1));
            for pair in routes.iter().flat_map(|it| it.windows(2)) {
                for share in (0..=50).map(|it| f64::from(it) / 50.0) {
                    let (x, y) = (
                        pair[0].0 + (pair[1].0 - pair[0].0) * share,
                        pair[0].1 + (pair[1].1 - pair[0].1) * share,
                    );
                    let covers = |it: &Rectangle| {
                        (x - it.x).abs() < it.width / 2.0 - 1.0
                            && (y - it.y).abs() < it.height / 2.0 - 1.0
                    };
                    assert!(!boxes.iter().any(covers), "seed {seed}");
                }
            }
        }
    }
}
