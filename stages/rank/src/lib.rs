//! The `rank` stage: ranks the lines of one version by how its failing runs differ from its passing
//! ones, and by what reruns with a replaced value do.

mod leads;
mod lines;
mod profile;
mod replacements;
mod reruns;
mod tally;
mod wording;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::build::Build;
use whybroke_schemas::plan::Plan;
use whybroke_schemas::suspects::{Suspect, Suspects};
use whybroke_schemas::trace::TraceFile;
use whybroke_schemas::{Artifact, Kind};
use whybroke_wording::count;

use crate::leads::Lead;
use crate::lines::Lines;
use crate::reruns::{Bench, Verdict};
use crate::tally::Tally;

/// A suite is large enough when the second half of its runs adds only one in this many of the
/// predicates.
const SETTLED: u64 = 5;
const FEW_RUNS: u64 = 8;
/// The share of a score that the reruns give. The predicates give the rest.
const RERUNS_WEIGHT: f64 = 1.0 / 3.0;
/// A line's score is multiplied by this if its predicate holds in the same runs as a better line's,
/// so that one fact does not fill the list.
const REPEAT: f64 = 0.9;

/// Ranks suspect lines, from traces of the passing and the failing tests of one version.
#[derive(clap::Parser)]
#[command(name = "whybroke-rank", version)]
pub struct Args {
    /// Traces of one plan. With that plan, its build and the outcomes, tests are also rerun with
    /// replaced values
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Start no rerun after this time
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds, default_value = "60")]
    max_time: Duration,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let jobs = args.common.start_threads()?;
    let inputs =
        Inputs::open(&args.inputs, &[Kind::Traces, Kind::Plan, Kind::Build, Kind::Outcomes])?;
    let files: Vec<TraceFile> =
        inputs.paths(Kind::Traces).into_par_iter().map(TraceFile::open).collect::<Result<_>>()?;
    let points = &files.first().ok_or_else(|| Inputs::missing(Kind::Traces))?.preamble.points;
    let plan: Option<Plan> = inputs.optional()?;
    ensure!(
        files
            .iter()
            .map(|it| &it.preamble.points)
            .chain(plan.iter().map(|it| &it.points))
            .all(|it| it == points),
        "the inputs come from different plans; trace all tests with one"
    );
    let lines = Lines::new(points);
    let tally = Tally::of(&files, &lines)?;
    let leads = leads::leads(&tally, &lines);

    let mut found = Suspects { curve: tally.curve(), ..Suspects::default() };
    found.warnings.extend(doubt(&tally, &found.curve));
    let mut verdicts = Vec::new();
    if let Some(plan) = &plan {
        let build: Build = inputs.one()?;
        let outcomes = inputs.outcomes_of(build.tree)?;
        let outcomes = outcomes.iter().map(|it| (&it.test.name[..], it)).collect();
        let deadline = Instant::now() + args.max_time;
        let bench = Bench { plan, build: &build, outcomes, lines: &lines, tally: &tally, deadline };
        verdicts = bench.verdicts(&leads, jobs)?;
        if verdicts.len() < leads.len() {
            let tried = count(verdicts.len(), "line");
            found.warnings.push(format!(
                "the reruns covered the likeliest {tried} of {}; --max-time allows more",
                leads.len()
            ));
        }
    }
    let weight = if plan.is_some() { RERUNS_WEIGHT } else { 0.0 };
    let verdicts = verdicts.into_iter().chain(std::iter::repeat_with(|| None));
    let score = |(lead, verdict): &(&Lead, Option<Verdict>)| {
        lead.score + weight * (verdict.as_ref().map_or(0.0, Verdict::score) - lead.score)
    };
    let mut judged = Vec::from_iter(leads.iter().zip(verdicts));
    judged.sort_by(|a, b| score(b).total_cmp(&score(a)));
    let mut told = FxHashSet::default();
    for own @ (lead, verdict) in &judged {
        let runs = &tally.counts[&lead.fact];
        let is_new = told.insert((runs.failing, runs.passing, runs.weight, runs.first));
        found.suspects.push(Suspect {
            place: lines.places[lead.line as usize].clone(),
            score: score(own) * if is_new { 1.0 } else { REPEAT },
            seen: lines.fact(lead.fact, lead.line),
            tally: tally.runs_with(lead.fact),
            rescue: verdict.as_ref().and_then(Verdict::best).map(|it| lines.rescue(it)),
        });
    }
    found.suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
    found.write(&args.common.output, inputs.digests())
}

/// Why the ranking deserves little trust, if it does.
fn doubt(tally: &Tally, curve: &[(u64, u64)]) -> Option<String> {
    let more = "add passing tests that are like the failing ones";
    match *curve {
        _ if tally.failing == 0 => Some("no test fails when it is traced, so there is nothing to rank; the failure may depend on timing".to_owned()),
        [] => Some(format!("no test passes, so only the reruns tell the lines apart; {more}")),
        [.., (_, half), (runs, all)] if runs >= FEW_RUNS && (all - half) * SETTLED <= all => None,
        [.., (runs, _)] => Some(format!("the suite is too small to trust: after {}, more may well show new behaviour; {more}", count(runs, "passing test"))),
    }
}
