//! The `rank` stage: ranks the lines of one version by how its failing runs differ from its passing
//! ones, and by what reruns with a replaced value do.

mod conditions;
mod insertions;
mod leads;
mod lines;
mod profile;
mod ranking;
mod replacements;
mod reruns;
mod slices;
mod symptoms;
mod tally;
mod verdicts;
mod wording;
mod worker;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use rustc_hash::FxHashSet;
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{Oracle, Outcome};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::suspects::Suspects;
use whybroke_schemas::trace::TraceFile;
use whybroke_schemas::write_atomically;
use whybroke_schemas::{Artifact, Kind};
use whybroke_wording::count;

use crate::lines::Lines;
use crate::ranking::Evidence;
use crate::reruns::Bench;
use crate::slices::{Relevance, Slice};
use crate::tally::Tally;
use crate::verdicts::Verdict;

/// A suite is large enough when the second half of its runs adds only one in this many of the
/// predicates.
const SETTLED: u64 = 5;
const FEW_RUNS: u64 = 8;
/// How many failing runs of a group are sliced.
const SLICES: usize = 4;
const NO_FAILURE: &str = "no test fails when it is traced, so there is nothing to rank; the failure may depend on timing";

/// Ranks suspect lines, from traces of the passing and the failing tests of one version.
#[derive(clap::Parser)]
#[command(name = "whybroke-rank", version)]
pub struct Args {
    /// Traces of one plan. With its build and the outcomes, those that have dependences are sliced.
    /// With the plan too, tests are rerun with replaced values
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Start no rerun after this time
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds, default_value = "60")]
    max_time: Duration,
    /// Also write the parts of each score to this file, for fitting their weights
    #[arg(long, value_name = "FILE")]
    evidence: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let jobs = args.common.start_threads()?;
    let inputs =
        Inputs::open(&args.inputs, &[Kind::Traces, Kind::Plan, Kind::Build, Kind::Outcomes])?;
    let files: Vec<TraceFile> =
        inputs.paths(Kind::Traces).into_par_iter().map(TraceFile::open).collect::<Result<_>>()?;
    let has_plain = files.iter().any(|it| !it.preamble.dependences);
    let (sliced, files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|it| it.preamble.dependences && has_plain);
    let points = &files.first().ok_or_else(|| Inputs::missing(Kind::Traces))?.preamble.points;
    let plan: Option<Plan> = inputs.optional()?;
    ensure!(
        files
            .iter()
            .chain(&sliced)
            .map(|it| &it.preamble.points)
            .chain(plan.iter().map(|it| &it.points))
            .all(|it| it == points),
        "the inputs come from different plans; trace all tests with one"
    );
    let lines = Lines::new(points);
    let build: Option<Build> =
        if plan.is_some() { Some(inputs.one()?) } else { inputs.optional()? };
    let outcomes =
        build.as_ref().map(|it| inputs.outcomes_of(it.tree)).transpose()?.unwrap_or_default();
    let outcomes = FxHashMap::from_iter(outcomes.iter().map(|it| (&it.test.name[..], it)));

    let groups = symptoms::groups(&files, |it| outcomes.get(it).copied());
    let (mut found, mut rows, end) =
        (Suspects::default(), String::new(), Instant::now() + args.max_time);
    found.warnings.extend(groups.is_empty().then(|| NO_FAILURE.to_owned()));
    for (index, (symptom, tests)) in groups.iter().enumerate() {
        let tally = Tally::of(&files, tests, &lines)?;
        if index == 0 {
            found.curve = tally.curve();
            found.warnings.extend(doubt(&found.curve));
        }
        let mut leads = leads::leads(&tally, &lines);
        if let Some(condition) = conditions::learn(&files, &tally, &leads, &lines)? {
            leads::add_condition(&mut leads, &condition, &lines);
        }
        let sliceable = if sliced.is_empty() { &files } else { &sliced };
        let slices = build.as_ref().map(|it| slices(sliceable, tests, &outcomes, it, &lines));
        let slices = slices.transpose()?.unwrap_or_default();
        let mut evidence = Vec::from_iter(leads.iter().map(|lead| Evidence {
            lead,
            relevance: Relevance::of(lead.line, &slices, &lines),
            verdict: Verdict::default(),
        }));
        evidence.sort_by(|a, b| b.suspicion().total_cmp(&a.suspicion()));
        if let Some((plan, build)) = plan.as_ref().zip(build.as_ref()) {
            let deadline = Instant::now()
                + end.saturating_duration_since(Instant::now()) / (groups.len() - index) as u32;
            let bench =
                Bench { plan, build, outcomes: &outcomes, lines: &lines, tally: &tally, deadline };
            if let Some(tried) = bench.judge(&mut evidence, jobs)? {
                found.warnings.push(format!(
                    "the reruns covered the likeliest {} of {}; --max-time allows more",
                    count(tried, "line"),
                    leads.len()
                ));
            }
        }
        rows.extend(evidence.iter().map(|it| it.row(&lines, &tally)));
        let mut suspects = ranking::suspects(evidence, plan.is_some(), &lines, &tally);
        suspects
            .iter_mut()
            .filter(|_| groups.len() > 1)
            .for_each(|it| it.tally += &format!(" (a failing run is one that {symptom})"));
        found.suspects.extend(suspects);
    }
    found.suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut listed = FxHashSet::default();
    found.suspects.retain(|it| listed.insert((it.place.file.clone(), it.place.line)));
    args.evidence.iter().try_for_each(|it| write_atomically(it, rows.as_bytes()))?;
    found.write(&args.common.output, inputs.digests())
}

/// Of the first few of these tests that have dependences.
fn slices(
    files: &[TraceFile],
    tests: &[&str],
    outcomes: &FxHashMap<&str, &Outcome>,
    build: &Build,
    lines: &Lines,
) -> Result<Vec<Slice>> {
    let files = files.iter().filter(|file| file.preamble.dependences);
    let mut runs = Vec::from_iter(files.flat_map(|file| {
        (0..).zip(&file.runs).map(move |(index, run)| (&run.test[..], file, index))
    }));
    let tests = FxHashSet::from_iter(tests);
    runs.retain(|run| tests.contains(&run.0));
    runs.sort_by_key(|run| run.0);
    let slice = |&(test, file, index): &(&str, &TraceFile, usize)| {
        let expected = match outcomes.get(test).map(|it| &it.test.oracle) {
            Some(Oracle::Expect(path)) => std::fs::read(build.source.join(path)).ok(),
            _ => None,
        };
        Slice::of(file, index, expected.as_deref(), lines).transpose()
    };
    runs.iter().take(SLICES).filter_map(slice).collect()
}

/// Why the ranking deserves little trust, if it does.
fn doubt(curve: &[(u64, u64)]) -> Option<String> {
    let more = "add passing tests that are like the failing ones";
    match *curve {
        [] => Some(format!("no test passes, so only the reruns tell the lines apart; {more}")),
        [.., (_, half), (runs, all)] if runs >= FEW_RUNS && (all - half) * SETTLED <= all => None,
        [.., (runs, _)] => Some(format!(
            "the suite is too small to trust: after {}, more may well show new behaviour; {more}",
            count(runs, "passing test")
        )),
    }
}
