//! Prints the invariants that no others imply, and how they converged.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use whybroke_invariants::convergence::{discounts, doubt, record};
use whybroke_schemas::invariants::{
    Convergence, Family, Invariant, Invariants, PointModel, Site, Spot,
};
use whybroke_wording::count;
use whybroke_wording::invariants::condition;

pub(crate) fn text(model: &Invariants) -> Vec<String> {
    let runs: u64 = model.runs.iter().sum();
    let mut lines =
        vec![format!("learned from {} with {}", count(runs, "run"), count(model.events, "event"))];
    for point in model.points.iter().filter(|it| shown(it).next().is_some()) {
        lines.push(title(&point.site));
        lines.extend(shown(point).map(|Invariant { claim, samples, confidence, .. }| {
            format!(
                "  {}  ({samples} samples, confidence {confidence:.3})",
                condition(&point.site, claim)
            )
        }));
    }
    if runs > 1 {
        lines.extend(curve(&model.convergence));
    }
    lines
}

pub(crate) fn json(model: &Invariants) -> Value {
    let point = |point: &PointModel| {
        let invariant = |Invariant { claim, samples, confidence, .. }: &Invariant| {
            let variables =
                Vec::from_iter(claim.variables().into_iter().map(|it| point.site.name(it)));
            json!({
                "condition": condition(&point.site, claim),
                "family": claim.family(&point.site),
                "variables": variables,
                "samples": samples,
                "confidence": confidence,
            })
        };
        let Site { function, spot, .. } = &point.site;
        json!({ "function": function, "spot": spot, "invariants": Value::from_iter(shown(point).map(invariant)) })
    };
    json!({
        "tree": model.tree,
        "runs": model.runs.iter().sum::<u64>(),
        "events": model.events,
        "points": Value::from_iter(model.points.iter().map(point)),
        "convergence": model.convergence.stages,
        "discounted": Vec::from_iter(discounted(&model.convergence)),
        "doubt": doubt(&model.convergence),
    })
}

fn shown(point: &PointModel) -> impl Iterator<Item = &Invariant> {
    point.invariants.iter().filter(|it| !it.is_implied)
}

fn title(Site { function, spot, .. }: &Site) -> String {
    let (file, line, name) = (&function.file, function.line, &function.name);
    match (spot, file.is_empty()) {
        (Spot::Other, _) => name.clone(),
        (Spot::Entry, true) => format!("{name}:::ENTER"),
        (Spot::Exit, true) => format!("{name}:::EXIT"),
        (Spot::Entry, false) => format!("{file}:{line} {name} entry"),
        (Spot::Exit, false) => format!("{file}:{line} {name} exit"),
        (Spot::Line(line, _), _) => format!("{file}:{line} {name} line"),
    }
}

fn curve(convergence: &Convergence) -> Vec<String> {
    let mut lines =
        vec!["convergence".to_owned(), "      runs  invariants  broken by the new runs".to_owned()];
    for stage in &convergence.stages {
        let [all, broken] = [&stage.invariants, &stage.broken].map(|it| it.values().sum::<u64>());
        lines.push(format!("  {:8}  {all:10}  {broken:6}", stage.runs));
    }
    for family in discounted(convergence) {
        let (tested, broken) = record(convergence, family);
        let family = whybroke_wording::invariants::family(family);
        lines.push(format!("  {family} are discounted: the later runs broke {broken} of {tested}"));
    }
    lines.extend(doubt(convergence).map(|it| format!("  {it}")));
    lines
}

fn discounted(convergence: &Convergence) -> BTreeSet<Family> {
    let broken = convergence.stages.iter().flat_map(|it| it.broken.keys().copied());
    broken.filter(|&it| discounts(convergence, it)).collect()
}
