//! Finds the functions that have only changed their names.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::Points;

/// A line that more functions have, such as a closing brace, tells nothing.
const RARE: usize = 8;

/// Pairs functions that only one version has, the most alike first. The keys are names of the good side.
pub(super) fn renamed(points: Sides<&Points>) -> FxHashMap<&str, &str> {
    let lines = Sides::from_fn(|side| own_lines(points, side));
    let mut owners: FxHashMap<u32, Vec<&str>> = FxHashMap::default();
    for (name, own) in &lines.bad {
        own.iter().for_each(|&line| owners.entry(line).or_default().push(name));
    }
    let uses = points.bad.points.iter().map(|point| (point.text, point.function));
    let mut spread = FxHashMap::<u32, usize>::default();
    FxHashSet::from_iter(uses)
        .into_iter()
        .for_each(|(line, _)| *spread.entry(line).or_default() += 1);
    owners.retain(|line, _| spread[line] <= RARE);
    let mut pairs = Vec::new();
    for (&good, own) in &lines.good {
        let sharing = own.iter().filter_map(|line| owners.get(line));
        for bad in BTreeSet::from_iter(sharing.flatten().copied()) {
            pairs.extend(distance(own, &lines.bad[bad]).map(|distance| (distance, good, bad)));
        }
    }
    pairs.sort_unstable();
    let (mut renamed, mut taken) = (FxHashMap::default(), FxHashSet::default());
    for (_, good, bad) in pairs {
        if !renamed.contains_key(good) && taken.insert(bad) {
            renamed.insert(good, bad);
        }
    }
    renamed
}

/// Of two functions, by the hashes of their lines. `None` unless a third of the longer one's are the same.
pub(super) fn distance(one: &FxHashSet<u32>, other: &FxHashSet<u32>) -> Option<usize> {
    let (shared, most) = (one.intersection(other).count(), one.len().max(other.len()));
    (100 * most).checked_div(shared).filter(|_| 3 * shared >= most)
}

/// The hashes of the lines of each function that the other side lacks.
fn own_lines(points: Sides<&Points>, side: Side) -> BTreeMap<&str, FxHashSet<u32>> {
    let others: FxHashSet<&String> =
        points[side.other()].functions.iter().map(|it| &it.name).collect();
    let is_own: Vec<bool> =
        points[side].functions.iter().map(|it| !others.contains(&it.name)).collect();
    let mut lines: BTreeMap<&str, FxHashSet<u32>> = BTreeMap::new();
    for point in points[side].points.iter().filter(|it| is_own[it.function as usize]) {
        lines.entry(&points[side].function_of(point).name).or_default().insert(point.text);
    }
    lines
}
