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
mod warnings;

use std::path::PathBuf;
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
use crate::warnings::Usual;

/// Isolates the hunks that break each regressed test. Without --max-builds, each cause gets 90 builds.
#[derive(clap::Parser)]
#[command(name = "whybroke-ddmin", version)]
pub struct Args {
    /// The changes, the bad build and its outcomes; perhaps traces of coverage, and a bisection
    /// that names the commit of each culprit
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    search: SearchOptions,
    /// A build of the good version, which may then serve as the twin of a whole revert. Repeatable
    #[arg(long, value_name = "BUILD")]
    good_build: Vec<PathBuf>,
    /// Search with variants that are built as this build of another version is
    #[arg(long, value_name = "BUILD")]
    like: Option<PathBuf>,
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
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let jobs = args.common.start_threads()?;
    let deadline = args.search.max_time.map(|time| Instant::now() + time);
    let accepted =
        [Kind::Changes, Kind::Build, Kind::Outcomes, Kind::Traces, Kind::Suite, Kind::Bisection];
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
    let build = match args.like.as_deref().map(Build::read).transpose()? {
        Some(Build { mut recipe, is_optimised, .. }) if recipe != own.recipe => {
            recipe.draft.iter_mut().for_each(|it| it.lender.clone_from(&own.root));
            Build { is_optimised, ..whybroke_variants::by_recipe(&own, recipe) }
        }
        _ => build,
    };
    let good: Vec<Build> = Inputs::open(&args.good_build, &[Kind::Build])?.all()?;
    let usual = Usual::of(good.iter().chain([&build, &own]).flat_map(|it| &it.warnings));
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
        usual,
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
    if variant::is_good_version_its_revert(&changes, &setting.checker.base, &good, &open)? {
        for builder in [&setting.searcher, &setting.checker] {
            let is_alike = |it: &&Build| it.recipe.has_flags_of(&builder.base.recipe);
            good.iter().find(is_alike).into_iter().for_each(|it| builder.adopt(it.clone()));
        }
    }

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
    let bisection: Bisection = inputs.optional()?.unwrap_or_default();
    for culprit in &mut found.culprits {
        culprit.origin = bisection.of(&culprit.tests[0]).map(|(_, first_bad)| first_bad.origin());
    }
    found.write(&args.common.output, inputs.digests())
}
