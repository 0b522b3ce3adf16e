//! The lines that describe each kind of artifact that is read whole.

use whybroke_cli::count;
use whybroke_schemas::automata::Automata;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Changes, Function};
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::findings::{Findings, Place};
use whybroke_schemas::invariants::{Invariants, Spot};
use whybroke_schemas::outcomes::{Outcome, Outcomes, Suite};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::points::Value;
use whybroke_schemas::reductions::{Reduction, Reductions};

pub(super) fn changes(changes: &Changes) -> Vec<String> {
    let mut lines = vec![format!(
        "{} in {}",
        count(changes.hunks.len(), "hunk"),
        count(changes.files.len(), "file")
    )];
    for hunk in &changes.hunks {
        let (path, function) =
            (changes.files[hunk.file].path(), hunk.function.as_deref().unwrap_or_default());
        lines.push(format!(
            "{path}:{} -{} +{} {function}",
            hunk.line(),
            hunk.lines.good.len(),
            hunk.lines.bad.len()
        ));
    }
    let called = changes
        .functions
        .iter()
        .flat_map(|it| &it.callers)
        .collect::<std::collections::HashSet<_>>();
    for (index, Function { name, places, edited, .. }) in changes.functions.iter().enumerate() {
        let (role, place) = match (&places.good, &places.bad) {
            (None, Some(place)) => ("added", place),
            (Some(place), None) => ("removed", place),
            (_, Some(place)) if *edited => ("changed", place),
            (_, Some(place)) if called.contains(&index) => ("caller", place),
            (_, Some(place)) => ("uses a changed name", place),
            (None, None) => continue,
        };
        lines.push(format!(
            "{role}: {name} at {}:{}-{}",
            place.file,
            place.lines.start(),
            place.lines.end()
        ));
    }
    lines
}

pub(super) fn build(build: &Build) -> Vec<String> {
    let head = format!(
        "sources {:.12}, built by `{}` in {}",
        build.tree,
        build.recipe.build,
        build.root.display()
    );
    [head]
        .into_iter()
        .chain(build.binaries.iter().map(|path| format!("  {}", path.display())))
        .collect()
}

pub(super) fn suite(suite: &Suite) -> Vec<String> {
    suite
        .tests
        .iter()
        .map(|test| format!("{}: {}", test.name, String::from_utf8_lossy(&test.command)))
        .collect()
}

pub(super) fn outcomes(outcomes: &Outcomes) -> Vec<String> {
    let line = |outcome: &Outcome| {
        let class = format!("{:?}", outcome.class()).to_lowercase();
        format!(
            "{class:9} {} {} after {:.0?}",
            outcome.test.name, outcome.run.end, outcome.run.time
        )
    };
    outcomes.outcomes.iter().map(line).collect()
}

pub(super) fn culprits(found: &Culprits) -> Vec<String> {
    let mut lines = vec![format!(
        "{} after {}",
        count(found.culprits.len(), "culprit"),
        count(found.builds, "build")
    )];
    for culprit in &found.culprits {
        lines.push(format!(
            "\n{} for {}",
            count(culprit.hunks.len(), "hunk"),
            culprit.tests.join(", ")
        ));
        lines.push(String::from_utf8_lossy(&culprit.patch).into_owned());
    }
    lines
}

pub(super) fn reductions(found: &Reductions) -> Vec<String> {
    let lines = |it: &Reduction| {
        let head = format!(
            "{} for {}, from {} bytes to {}",
            it.file,
            it.test,
            it.bytes_before,
            it.content.len()
        );
        [head, String::from_utf8_lossy(&it.content).into_owned()]
    };
    found.reductions.iter().flat_map(lines).collect()
}

pub(super) fn plan(plan: &Plan) -> Vec<String> {
    let probes: usize = plan.modules.iter().map(|module| module.probes.len()).sum();
    let mut lines = vec![format!(
        "{} in {}",
        count(probes, "probe"),
        count(plan.points.functions.len(), "function")
    )];
    for module in &plan.modules {
        lines.push(module.path.display().to_string());
        for probe in module.probes.iter().filter(|it| it.purpose.variable().is_none()) {
            let point = &plan.points.points[probe.point as usize];
            let names: Vec<String> = point.variables.iter().map(|it| it.key()).collect();
            lines.push(format!(
                "  {:#x} {} {}",
                probe.address,
                super::traces::label(&plan.points, point),
                names.join(", ")
            ));
        }
    }
    lines
}

pub(super) fn invariants(model: &Invariants) -> Vec<String> {
    let mut lines = vec![format!(
        "learned from {} with {}",
        count(model.runs, "run"),
        count(model.events, "event")
    )];
    for point in model.points.iter().filter(|point| !point.invariants.is_empty()) {
        let (line, spot) = match point.spot {
            Spot::Entry => (point.function.line, "entry"),
            Spot::Line(line, _) => (line, "line"),
            Spot::Exit => (point.function.line, "exit"),
        };
        lines.push(format!("{}:{line} {} {spot}", point.function.file, point.function.name));
        for it in &point.invariants {
            lines.push(format!(
                "  {}  ({} samples, confidence {:.3})",
                it.condition(Value::to_string),
                it.samples,
                it.confidence
            ));
        }
    }
    lines
}

pub(super) fn automata(models: &Automata) -> Vec<String> {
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
            lines.extend(
                state.edges.iter().map(|&(step, to)| {
                    format!("  {from} -> {to} on {}", model.steps[step as usize])
                }),
            );
            lines.extend(state.empty_moves.iter().map(|to| format!("  {from} -> {to}")));
            lines.extend(state.accepting.then(|| format!("  {from} accepts")));
        }
    }
    lines
}

pub(super) fn findings(findings: &Findings) -> Vec<String> {
    let mut lines = Vec::new();
    for chain in &findings.chains {
        lines.push(chain.test.clone());
        for (title, list) in [
            ("steps", &chain.steps),
            ("differences", &chain.differences),
            ("anomalies", &chain.anomalies),
        ] {
            lines.push(format!("  {title}: {}", list.len()));
            for it in list {
                let Place { file, line, function } = &it.place;
                let proof = if it.proof.is_some() { ", confirmed" } else { "" };
                lines.push(format!(
                    "    {file}:{line} {function}: {} ({}{proof})",
                    it.text(),
                    count(it.count, "time")
                ));
            }
        }
        lines.push(format!(
            "  anomalies of variables that their function never names: {}",
            chain.filtered
        ));
    }
    lines
}
