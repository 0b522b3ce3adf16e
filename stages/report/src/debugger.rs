//! The GDB scripts of each step, the commands that run them, and the steps' claims for a checker.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use whybroke_cli::Outputs;
use whybroke_footprint::Places;
use whybroke_gdb_script::{Rerun, claims, stopping_script};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::{Basis, Finding, Moment};
use whybroke_schemas::outcomes::{End, Test};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::strands::LineVisit;
use whybroke_wording::claims::Ledger;
use whybroke_wording::facts::{Sentence, sentence};
use whybroke_wording::{finding_text, printable};

use crate::analysis::Analysis;
use crate::failure::Failure;

const GDB: &str = "gdb -q -x";

/// `step` counts from 1. There is no script without the plan of that run.
pub(crate) fn command(folder: &Path, failure: &Failure, step: usize, side: Side) -> Option<String> {
    version(failure, side).and(moment(&failure.steps()[step - 1], side))?;
    Some(crate::wording::command(GDB, folder, &name(failure, step, side)))
}

pub(crate) fn write_scripts(analysis: &Analysis, failure: &Failure) -> Result<()> {
    let Some(outcome) = analysis.outcome(&failure.tests[0]) else { return Ok(()) };
    let (outputs, versions) =
        (Outputs(&analysis.folder), Sides::from_fn(|side| version(failure, side)));
    let mut runs = Sides::<Value>::default();
    for (side, (build, plan)) in
        Side::BOTH.into_iter().filter_map(|side| Some((side, versions[side]?)))
    {
        runs[side] = rerun(failure, side, (build, plan), &outcome.test)?.json(plan);
        for (number, step) in (1..).zip(failure.steps()) {
            let Some(moment) = moment(step, side) else { continue };
            let title = printable(format!("step {number}: {}", finding_text(step)));
            let script = stopping_script(plan, &runs[side], moment, &title);
            outputs.write(&name(failure, number, side), script.as_bytes())?;
        }
    }
    if versions.bad.is_some() {
        let plans = Sides::from_fn(|side| versions[side].map(|(_, plan)| plan));
        let told = |step: &Finding| {
            let Sentence { seen, expected, claims: own } = sentence(step);
            let text = Vec::from_iter([seen].into_iter().chain(expected)).join("; ");
            claims(&text, &own, plans)
        };
        let sentences = Value::from_iter(failure.traced_steps.iter().map(told));
        let listed = |visit: &LineVisit| {
            let ledger = Ledger::default();
            visit.statement.iter().for_each(|own| _ = ledger.place(own, String::new()));
            let text = whybroke_wording::listings::values(visit, &ledger);
            claims(&text, &ledger.claims_of(&text), plans)
        };
        let visits = failure
            .chain
            .iter()
            .flat_map(|chain| chain.listings.iter().flat_map(|own| &own.lines).chain(&chain.stack));
        let lines = Value::from_iter(visits.map(listed).filter(|line| line["text"] != ""));
        runs.bad["hangs"] = matches!(outcome.run.end, End::TimedOut | End::Flooded).into();
        let all = json!({ "runs": { "failing": runs.bad, "passing": runs.good }, "sentences": sentences, "lines": lines });
        outputs
            .write(&format!("steps/{}-claims.json", failure.number), all.to_string().as_bytes())?;
    }
    Ok(())
}

/// The build that a run was of, and its plan.
fn version(failure: &Failure, side: Side) -> Option<(&Build, &Plan)> {
    let (pair, chain) = (&failure.pair, failure.chain.as_ref()?);
    if side == Side::Bad {
        return pair.build.as_ref().zip(pair.plan.as_ref());
    }
    let culprit = pair.culprits.iter().find(|it| it.tests.contains(&chain.test));
    let build = match chain.basis {
        Basis::Twin => culprit.and_then(|it| it.twin.as_ref()).map(|it| &it.build),
        Basis::Good => pair.good_build.as_ref(),
        Basis::Models => None,
    }?;
    Some((build, pair.passing_plans.iter().find(|it| it.tree == build.tree)?))
}

/// A run that lacks the step's event stops where the two part.
fn moment(step: &Finding, side: Side) -> Option<&Moment> {
    let passing = step
        .evidence
        .moments
        .good
        .as_ref()
        .filter(|it| it.hit > 0)
        .or(step.evidence.parting.as_ref());
    if side == Side::Bad { Some(&step.moment) } else { passing }.filter(|it| it.hit > 0)
}

fn name(failure: &Failure, step: usize, side: Side) -> String {
    let run = if side == Side::Bad { "" } else { "-passing" };
    format!("steps/{}-{step}{run}.gdb", failure.number)
}

fn rerun<'r>(
    failure: &'r Failure,
    side: Side,
    (build, plan): (&'r Build, &Plan),
    test: &'r Test,
) -> Result<Rerun<'r>> {
    let chain = failure.chain.as_ref();
    let library =
        whybroke_pinning::path(&build.root).filter(|_| chain.is_some_and(|it| it.pinned[side]));
    let mut variables = whybroke_process::own_variables(&build.source);
    variables.extend(
        library
            .as_deref()
            .map(|it| (whybroke_pinning::VARIABLE.into(), whybroke_pinning::preloads(it))),
    );
    variables.extend(whybroke_process::placing_variables(&build.root));
    // LeakSanitizer would fail to attach to a process that GDB has.
    variables.extend(plan.leak_sanitizer.then(|| ("LSAN_OPTIONS".into(), "detect_leaks=0".into())));
    Ok(Rerun {
        build: build_command(build, plan)?,
        root: &build.root,
        top: Places::of_root(&build.root).top(),
        guard: whybroke_process::sibling(whybroke_process::GUARD)?,
        test: &test.command,
        inherited: whybroke_process::user_variables().keys().cloned().collect(),
        variables: variables.into_iter().collect(),
        input: failure
            .input
            .as_ref()
            .filter(|_| chain.is_some_and(|it| it.reduced))
            .map(|(_, input)| input),
        library: library.map(|path| (path, whybroke_pinning::LIBRARY)),
    })
}

/// The cache may have been trimmed by the time that the script is run, or hold other versions. A
/// twin has no sources of its own to be built from again.
fn build_command(
    Build { tree, recipe, source, root, .. }: &Build,
    plan: &Plan,
) -> Result<Vec<OsString>> {
    let slot = OsString::from_iter(["--slot=".as_ref(), Places::of_root(root).slot.as_os_str()]);
    let words = [whybroke_process::sibling("whybroke-build")?.into(), source.into(), slot];
    let programs = plan.modules.iter().flat_map(|it| {
        ["--unless".into(), root.join(&it.path).into(), it.digest.to_string().into()]
    });
    let only = format!("--only={tree}").into();
    Ok(words.into_iter().chain(programs).chain([only]).chain(recipe.arguments()).collect())
}
