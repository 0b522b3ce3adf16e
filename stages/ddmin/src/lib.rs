//! The `ddmin` stage: finds the fewest changes to the code whose reversal makes a test pass.
//!
//! `cause` runs the steps for one failure: `suspicion` ranks the hunks, `search` finds a small
//! revert, `rewrite` cuts a large one anew, `refine` improves a small one, and `revert` checks the
//! answer. `carry` takes an answer from the first bad commit to the bad version.

mod carry;
mod cause;
mod dependencies;
mod diagnostics;
mod experiment;
mod pace;
mod patch;
mod refine;
mod revert;
mod rewrite;
mod search;
mod setting;
mod statements;
mod suspicion;
mod variant;

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use whybroke_cli::{Common, Inputs};
use whybroke_coverage::{Coverage, Reach};
use whybroke_schemas::bisection::Bisection;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::outcomes::{Class, Outcome};
use whybroke_schemas::{Artifact, Kind};
use whybroke_sources::{Repository, Tree};
use whybroke_variants::{SearchOptions, Start, VariantBuilder};

use crate::carry::Introduced;
use crate::cause::{Effort, Investigation};
use crate::setting::Setting;

/// Isolates the hunks that break each regressed test. Without --max-builds, each cause gets 90 builds.
#[derive(clap::Parser)]
#[command(name = "whybroke-ddmin", version)]
pub struct Args {
    /// The changes, the bad build and its outcomes; perhaps traces of coverage
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    search: SearchOptions,
    /// The versions are a first bad commit and its parent, so keep the search short
    #[arg(long)]
    at_commit: bool,
    /// The changes and the culprits of the first bad commit, to be carried to the bad version. The
    /// other changes then lead from that commit to the bad version. Repeatable
    #[arg(long, value_name = "FILE")]
    introduced: Vec<PathBuf>,
    /// The path from the top of the repository to the project, with its last slash, for patches
    #[arg(long, value_name = "PATH", default_value = "")]
    prefix: String,
    /// The project's folder in its repository, whose attributes say how a patch must be written
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Also name each culprit's first bad commit, as whybroke-bisect does from this revision
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// The revision of the bad version, for that
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    bad: String,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let jobs = args.common.start_threads()?;
    let deadline = args.search.max_time.map(|time| Instant::now() + time);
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
    let own = args.search.check_with.as_deref().map_or(Ok(build.clone()), Build::read)?;
    let (cache, slots) = (args.common.cache()?, args.search.slots(&args.common)?);
    // The twins at the commit must stay where they are until they have been traced.
    let [searching, checking] = if args.introduced.is_empty() { ['t', 'u'] } else { ['v', 'w'] };
    let project = args.project.as_ref().map(std::path::absolute).transpose()?;
    let warm =
        |base, letter| VariantBuilder::new(base, Start::Warm, cache.clone(), slots.clone(), letter);
    let (searcher, tracer) = match whybroke_variants::needs_own_flags(&own, &open) {
        true => (warm(own.clone(), searching), Some(warm(build, 'x'))),
        false => (warm(build, searching), None),
    };
    let setting = Setting {
        bad,
        searcher,
        tracer,
        checker: VariantBuilder::new(own, Start::Clean, cache, slots, checking),
        coverage: Coverage::read(&inputs.paths(Kind::Traces), &open)?,
        reach: Reach::read(&inputs.paths(Kind::Traces))?,
        passing: of_class(Class::Passing),
        max_builds: args.search.max_builds,
        deadline,
        workers: args.search.workers(jobs),
        is_at_commit: args.at_commit,
        repository: project.map(|it| Repository::containing(&it)).transpose()?.flatten(),
        prefix: args.prefix.clone(),
    };

    let mut found = Culprits::default();
    if args.introduced.is_empty() {
        let mut investigation = Investigation::new(&setting, &changes);
        while !open.is_empty() {
            let culprit = investigation.explain(&mut open, Effort::Full, &mut found)?;
            found.culprits.extend(culprit);
        }
    } else {
        let introduced = Inputs::open(&args.introduced, &[Kind::Changes, Kind::Culprits])?;
        let at_commit: Changes = introduced.one()?;
        ensure!(
            at_commit.trees.bad == changes.trees.good,
            "the changes do not start at the commit of --introduced"
        );
        for culprit in &introduced.one::<Culprits>()?.culprits {
            let own = culprit
                .tests
                .iter()
                .filter_map(|name| open.iter().copied().find(|it| it.test.name == *name));
            Introduced { changes: &at_commit, culprit, since: &changes }.carry(
                &setting,
                own.collect(),
                &mut found,
            )?;
        }
    }
    if let Some(good) = &args.good {
        add_origins(&args, good, &mut found)?;
    }
    found.write(&args.common.output, inputs.digests())
}

/// For those who run this stage by hand. The driver runs the bisection first, as a job of its own.
fn add_origins(args: &Args, good: &str, found: &mut Culprits) -> Result<()> {
    let slots = args.search.slots(&args.common)?;
    let file = slots.join("bisection");
    let mut bisect = Command::new(whybroke_process::sibling("whybroke-bisect")?);
    bisect.args(&args.inputs).args(["--good", good, "--bad", &args.bad]).arg("--slots").arg(slots);
    bisect.arg("--project").arg(args.project.as_deref().unwrap_or(".".as_ref()));
    ensure!(bisect.arg("-o").arg(&file).status()?.success(), "the bisection failed");
    let bisection = Bisection::read(&file)?;
    for culprit in &mut found.culprits {
        culprit.origin = bisection.of(&culprit.tests[0]).map(|it| it.1.origin());
    }
    found.warnings.extend(bisection.warnings);
    Ok(())
}
