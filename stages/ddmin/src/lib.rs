//! The `ddmin` stage: finds the fewest changes to the code whose reversal makes a test pass.
//!
//! `cause` runs the steps for one failure: `leads` names the commit, `suspicion` ranks the hunks,
//! `undo` or `search` finds a small revert, `rewrite` cuts a large one anew, and `refine` improves a
//! small one.

mod bisect;
mod cause;
mod dependencies;
mod diagnostics;
mod history;
mod leads;
mod patch;
mod refine;
mod revert;
mod rewrite;
mod search;
mod statements;
mod suspicion;
mod trial;
mod undo;
mod variant;
mod workshop;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use whybroke_cli::{Common, Inputs};
use whybroke_coverage::Reach;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::outcomes::{Class, Outcome, Suite};
use whybroke_schemas::{Artifact, Kind};
use whybroke_sources::Tree;

use crate::cause::{Investigation, Limits};
use crate::dependencies::Dependencies;
use crate::history::{History, HistoryOptions};
use crate::suspicion::Coverage;
use crate::variant::Variants;
use crate::workshop::Workshop;

/// A build uses several cores itself, so it takes this many jobs to make room for another.
const JOBS_A_BUILD: usize = 2;

/// Isolates the hunks that break each regressed test.
#[derive(clap::Parser)]
#[command(name = "whybroke-ddmin", version)]
pub struct Args {
    /// The changes, the bad build and its outcomes; perhaps traces of coverage, and the suite
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The folder in which variants are built [default: the output's name plus .slots]
    #[arg(long, value_name = "DIR")]
    slots: Option<PathBuf>,
    /// Give the best result so far after this many builds [default: 90 for each cause]
    #[arg(long, value_name = "N")]
    max_builds: Option<u64>,
    /// Give the best result so far after this time
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds)]
    max_time: Option<Duration>,
    /// The path from the top of the repository to the project, with its last slash, for patches
    #[arg(long, value_name = "PATH", default_value = "")]
    prefix: String,
    #[command(flatten)]
    history: HistoryOptions,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let jobs = args.common.start_threads()?;
    let deadline = args.max_time.map(|time| Instant::now() + time);
    let accepted = [Kind::Changes, Kind::Build, Kind::Outcomes, Kind::Traces, Kind::Suite];
    let inputs = Inputs::open(&args.inputs, &accepted)?;
    let (changes, build): (Changes, Build) = (inputs.one()?, inputs.one()?);
    let bad = Tree::scan(&build.source)?;
    ensure!(
        [bad.digest(), build.tree] == [changes.trees.bad; 2],
        "{} is not the bad version of these changes; run whybroke-diff and whybroke-build on it again",
        build.source.display()
    );
    let outcomes = inputs.outcomes_of(build.tree)?;
    let of_class =
        |class| -> Vec<&Outcome> { outcomes.iter().filter(|it| it.class() == class).collect() };
    let mut open = of_class(Class::Regressed);
    let slots = args.slots.unwrap_or_else(|| args.common.output.with_added_extension("slots"));
    let slots = std::path::absolute(slots)?;
    let kept = inputs.optional()?.map_or(Vec::new(), |suite: Suite| suite.kept);
    // Running ahead would spend builds that the user has counted.
    let workers = if args.max_builds.is_some() { 1 } else { (jobs / JOBS_A_BUILD).clamp(1, 16) };

    let mut investigation = Investigation {
        variants: Variants { changes: &changes, bad: &bad },
        dependencies: Dependencies::new(&changes),
        coverage: &Coverage::read(&inputs.paths(Kind::Traces), &open)?,
        reach: Reach::read(&inputs.paths(Kind::Traces))?,
        history: History::open(&args.history, &bad, kept, &slots)?,
        workshop: &Workshop::new(build, slots, args.common.cache()?),
        passing: of_class(Class::Passing),
        limits: Limits { builds: args.max_builds, deadline, workers },
        prefix: args.prefix,
        warnings: Vec::new(),
    };
    let mut culprits = Vec::new();
    while !open.is_empty() {
        let culprit = investigation.explain(culprits.len() + 1, &open)?;
        open.retain(|outcome| !culprit.tests.contains(&outcome.test.name));
        culprits.push(culprit);
    }
    let found = Culprits { culprits, warnings: investigation.warnings };
    found.write(&args.common.output, inputs.digests())
}
