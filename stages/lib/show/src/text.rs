//! The lines that describe each kind of artifact that is read whole.

use whybroke_schemas::bisection::Bisection;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Changes, Function};
use whybroke_schemas::conditions::{Agreement, Conditions, Orders, RunOrders};
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::findings::Place;
use whybroke_schemas::history::History;
use whybroke_schemas::impact::Impact;
use whybroke_schemas::mixture::Mixture;
use whybroke_schemas::outcomes::{Outcome, Outcomes, Suite};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::reductions::{Reduction, Reductions};
use whybroke_schemas::suspects::{Suspect, Suspects};
use whybroke_wording::impact::{defect_name, harm};
use whybroke_wording::{count, ending, suspect_text};

pub(crate) fn changes(changes: &Changes) -> Vec<String> {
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

pub(crate) fn build(build: &Build) -> Vec<String> {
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

pub(crate) fn suite(suite: &Suite) -> Vec<String> {
    suite
        .tests
        .iter()
        .map(|test| format!("{}: {}", test.name, String::from_utf8_lossy(&test.command)))
        .collect()
}

pub(crate) fn outcomes(outcomes: &Outcomes) -> Vec<String> {
    let line = |outcome: &Outcome| {
        let class = format!("{:?}", outcome.class()).to_lowercase();
        format!(
            "{class:9} {} {} after {:.0?}",
            outcome.test.name,
            ending(outcome.run.end),
            outcome.run.time
        )
    };
    outcomes.outcomes.iter().map(line).collect()
}

pub(crate) fn bisection(found: &Bisection) -> Vec<String> {
    let first_bad = found.first_bad.iter().map(|it| {
        let commit = it.commit.as_ref().map_or("the uncommitted edits".to_owned(), |it| {
            format!("{:.10} {}", it.id, it.subject)
        });
        format!("{commit}: {}", it.tests.join(", "))
    });
    let wanted = found.wanted.iter().map(|it| format!("wanted: {it}"));
    let observed =
        found.observations.iter().map(|it| format!("{:.10} {}: {:?}", it.commit, it.test, it.mark));
    first_bad.chain(wanted).chain(observed).chain(found.warnings.clone()).collect()
}

pub(crate) fn culprits(found: &Culprits) -> Vec<String> {
    let mut lines = vec![count(found.culprits.len(), "culprit")];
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

pub(crate) fn reductions(found: &Reductions) -> Vec<String> {
    let lines = |it: &Reduction| {
        let head = format!(
            "{} for {}, from {} bytes to {}",
            it.file,
            it.test,
            it.bytes_before,
            it.content.len()
        );
        let text = |content: &[u8]| String::from_utf8_lossy(content).into_owned();
        let passing = it
            .passing
            .iter()
            .flat_map(|input| ["the nearest input that passes".to_owned(), text(&input.content)]);
        Vec::from_iter([head, text(&it.content)].into_iter().chain(passing))
    };
    found.reductions.iter().flat_map(lines).collect()
}

pub(crate) fn conditions(found: &Conditions) -> Vec<String> {
    use whybroke_wording::conditions::{support, text};
    let facts = found.condition.iter().flat_map(|condition| &condition.facts).map(|fact| {
        format!(
            "{}:{}: {}, {}",
            fact.place.file,
            fact.place.line,
            text(&found.points[fact.side], fact),
            support(fact.support)
        )
    });
    let runs = found.runs.iter().map(|run| {
        let verdict = run
            .fails
            .map_or("fails on the twin too", |fails| if fails { "fails" } else { "passes" });
        let parting = run.visits.iter().filter(|visit| visit.agreement == Agreement::Parts).count();
        format!(
            "{} {verdict}; the versions part in {parting} of {}",
            run.name,
            count(run.visits.len(), "distinct visit")
        )
    });
    facts.chain(runs).collect()
}

pub(crate) fn orders(orders: &Orders) -> Vec<String> {
    let run = |(number, run): (usize, &RunOrders)| {
        let calls = count(run.entries.len(), "call");
        format!("run {number}: {calls}, after {}", count(run.histories.len(), "distinct order"))
    };
    (1..).zip(&orders.runs).map(run).collect()
}

pub(crate) fn suspects(found: &Suspects) -> Vec<String> {
    let line = |it: &Suspect| {
        let Place { file, line, function } = &it.place;
        format!("{:.3} {file}:{line} {function}: {}", it.score, suspect_text(it))
    };
    found.suspects.iter().map(line).collect()
}

pub(crate) fn plan(plan: &Plan) -> Vec<String> {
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
                crate::traces::label(&plan.points, point),
                names.join(", ")
            ));
        }
    }
    lines
}

pub(crate) fn history(history: &History) -> Vec<String> {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let results = history.results.iter().map(|it| {
        let age =
            indicatif::HumanDuration(std::time::Duration::from_secs(now.saturating_sub(it.time)));
        format!(
            "{:.12}, {age} ago: {} passing, {} failing {}",
            it.tree,
            it.passing,
            it.failing.len(),
            it.failing.join(" ")
        )
    });
    let states = history.states.iter().map(|it| {
        format!("{:.12} is kept, with {}", it.tree, count(it.passed.len(), "passing test"))
    });
    results.chain(states).collect()
}

pub(crate) fn impact(impact: &Impact) -> Vec<String> {
    let edges = impact.network.edges.iter().map(|it| {
        format!(
            "{} -> {}{}",
            impact.name(it.from),
            impact.name(it.to),
            if it.mandatory { "" } else { "?" }
        )
    });
    let defects = impact.defects.iter().map(|it| {
        format!("# a defect in {} {}", defect_name(impact, it), harm(impact, &it.verdict))
    });
    edges.chain(defects).collect()
}

pub(crate) fn mixture(Mixture { test, files, functions }: &Mixture) -> Vec<String> {
    let parts = files
        .iter()
        .map(|it| format!("  file {it}"))
        .chain(functions.iter().map(|it| format!("  function {it}")));
    [test.clone()].into_iter().chain(parts).collect()
}
