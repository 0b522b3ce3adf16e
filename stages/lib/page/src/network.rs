//! Lays a network out in layers, with `dagre`, so that no edge runs behind a box.

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};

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
        for (number, label) in labels.iter().enumerate() {
            let width = (label.chars().count() as f64 * CHARACTER + PADDING).round();
            graph.set_node(
                number.to_string(),
                Some(NodeLabel { width, height: HEIGHT, ..NodeLabel::default() }),
            );
        }
        for (from, to) in edges {
            graph.set_edge(from.to_string(), to.to_string(), Some(EdgeLabel::default()), None);
        }
        let options = LayoutOptions {
            nodesep: PADDING,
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

/// `dagre` gives an edge a point in each layer and in each gap between two. A straight line from one
/// to the next may cut a neighbour's corner, so the edge crosses each layer upright instead.
fn through_gaps(points: &[(f64, f64)], ends: [&Rectangle; 2]) -> Vec<(f64, f64)> {
    let [_, inner @ .., _] = points else { return Vec::new() };
    if inner.is_empty() || ends[0].y == ends[1].y {
        return points.to_vec();
    }
    let half = (HEIGHT / 2.0).copysign(ends[1].y - ends[0].y);
    let port = |own: &Rectangle, x: f64| {
        own.x + ((x - own.x) / 4.0).clamp(-own.width / 3.0, own.width / 3.0).round()
    };
    let mut route = vec![(port(ends[0], inner[0].0), ends[0].y + half)];
    for (index, &(x, y)) in inner.iter().enumerate() {
        route.extend(if index % 2 == 0 {
            vec![(x, y)]
        } else {
            vec![(x, y - half), (x, y + half)]
        });
    }
    route.push((port(ends[1], inner[inner.len() - 1].0), ends[1].y - half));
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
