//! The `bisect` stage: finds the commit that broke each regressed test.
//!
//! `clues` weighs the commits, `choice` picks those to try, `search` reads the results, and
//! `course` says what to do next. `bisector` does that with `trials`, which builds. For a flaky test,
//! `belief` and `sampler` take the place of `choice`, `search` and `course`.

mod belief;
mod bisector;
mod choice;
mod clues;
mod course;
mod graph;
mod news;
mod range;
mod reverts;
mod sampler;
mod search;
mod trials;

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};
use whybroke_cli::{Common, Inputs};
use whybroke_coverage::Coverage;
use whybroke_schemas::bisection::{Bisection, Mark};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Changes, Sides};
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::{Class, Outcome, Suite};
use whybroke_schemas::{Artifact, Kind};
use whybroke_sources::{Repository, Tree};
use whybroke_variants::{Response, SearchOptions, Start, VariantBuilder, by_recipe};
use whybroke_wording::count;

use crate::bisector::{Bisector, Halt};
use crate::range::{Checkout, Range};
use crate::trials::Trials;

/// Finds the first bad commit of each regressed test.
#[derive(clap::Parser)]
#[command(name = "whybroke-bisect", version)]
pub struct Args {
    /// The changes, the bad build and its outcomes; perhaps traces of coverage, the suite, and what
    /// --try has written
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The revision of the good version
    #[arg(long, value_name = "REV")]
    good: String,
    /// The revision of the bad version. Edits on top of it count as a last commit
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    bad: String,
    /// The project's folder in its repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    project: PathBuf,
    /// The tests have passed on the good version only in a draft
    #[arg(long)]
    unproved_good: bool,
    /// A draft with stale objects has judged the good version rightly, so try those first
    #[arg(long)]
    stale: bool,
    /// Unless trials are cheap, try a later commit only if it undoes a line of a culprit among the inputs
    #[arg(long)]
    defer_mends: bool,
    /// The bad version has no edits on top of its revision
    #[arg(long)]
    unedited: bool,
    /// Leave the trials to others: name up to so many commits that are wanted next, and stop
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=14))]
    ask: Option<u8>,
    /// Only try this commit, for a bisection that has asked for it
    #[arg(long = "try", value_name = "COMMIT", conflicts_with = "ask")]
    only_try: Option<String>,
    /// Which slots --try builds in, so that several can run at once
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=15))]
    worker: u8,
    #[command(flatten)]
    search: SearchOptions,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let jobs = args.common.start_threads()?;
    let deadline = args.search.max_time.map(|time| Instant::now() + time);
    let accepted = [
        Kind::Changes,
        Kind::Build,
        Kind::Outcomes,
        Kind::Traces,
        Kind::Suite,
        Kind::Bisection,
        Kind::Culprits,
    ];
    let inputs = Inputs::open(&args.inputs, &accepted)?;
    let (changes, build): (Changes, Build) = (inputs.one()?, inputs.one()?);
    let (bad, outcomes) = (Tree::scan(&build.source)?, inputs.outcomes_of(build.tree)?);
    let open = Vec::from_iter(outcomes.iter().filter(|it| it.class() == Class::Regressed));
    let kept = inputs.optional()?.map_or(Vec::new(), |suite: Suite| suite.kept);
    let project = std::path::absolute(&args.project)?;
    let repository = Repository::containing(&project)?
        .with_context(|| format!("{} is in no git repository", project.display()))?;
    let names = Sides { good: &args.good, bad: &args.bad };
    let ids = Sides::try_from_fn(|side| {
        repository
            .commit(names[side])
            .with_context(|| format!("{} is not a git revision", names[side]))
    })?;
    let (cache, slots) = (args.common.cache()?, args.search.slots(&args.common)?);
    let checkout =
        Checkout { repository: &repository, host: None, bad: &bad, kept: &kept, cache: &cache };
    let own = args.search.check_with.as_deref().map_or(Ok(build.clone()), Build::read)?;
    let lowered = |may_be_stale| -> Result<Build> {
        let draft = whybroke_drafts::first(&own, &open, may_be_stale, &cache)?;
        Ok(by_recipe(&own, whybroke_drafts::lowered(&own.recipe, draft)))
    };
    let (sound, stale) = match () {
        () if whybroke_variants::needs_own_flags(&own, &open) => (None, None),
        () if build.recipe != own.recipe => (Some(build), None),
        () if !own.recipe.is_lean => (None, None),
        () => (
            own.is_optimised.then(|| lowered(false)).transpose()?,
            args.stale.then(|| lowered(true)).transpose()?.filter(|it| it.recipe.may_be_stale()),
        ),
    };
    let builder = |base, letter| {
        let builder = VariantBuilder::new(base, Start::Warm, cache.clone(), slots.clone(), letter);
        for test in open.iter().filter(|_| !args.unproved_good) {
            builder.assume(changes.trees.good, test, Response::PASSES);
        }
        builder
    };
    let (sound, stale) = (sound.map(|it| builder(it, 'h')), stale.map(|it| builder(it, 's')));
    let culprits: Vec<Culprits> = inputs.all()?;
    // The builds on which those were traced must stay, for the steps' scripts.
    let exact = builder(own, if culprits.is_empty() { 'i' } else { 'j' });
    open.iter().for_each(|test| exact.assume(changes.trees.bad, test, Response::FAILS));
    let trials = |builder, hasty| {
        let (known, tallies, built) = Default::default();
        // Exporting a large commit only to hash it takes seconds.
        let good = (!has_other_variables(&changes)).then(|| (ids.good.clone(), changes.trees.good));
        let ends =
            good.into_iter().chain(args.unedited.then(|| (ids.bad.clone(), changes.trees.bad)));
        let digests = Mutex::new(ends.collect());
        let scratch = slots.join("history");
        let trials = Trials { builder, hasty, scratch, deadline, known, tallies, built, digests };
        let passing = open.iter().filter(|_| !has_other_variables(&changes) && !args.unproved_good);
        trials.learn(
            passing.map(|it| trials::observation(&ids.good, it, Mark::Passes, Default::default())),
        );
        trials
    };
    let cheap = (sound.is_some() || stale.is_some())
        .then(|| trials(sound.as_ref().unwrap_or(&exact), stale.as_ref()));
    let sound = stale.as_ref().map(|_| trials(sound.as_ref().unwrap_or(&exact), None));
    let exact = trials(&exact, None);
    let mut found = Bisection::default();
    if let Some(id) = &args.only_try {
        let (trials, worker) = (cheap.unwrap_or(exact), usize::from(args.worker));
        let (flaky, others): (Vec<_>, Vec<_>) =
            open.iter().partition(|it| it.regression() == Regression::Flaky);
        found.observations = trials.observe_by(&[worker], &checkout, &[id], &others)?;
        for test in flaky {
            found.observations.push(trials.sample_by(worker, &checkout, id, test)?);
        }
    } else {
        let bisector = Bisector {
            changes: &changes,
            coverage: Coverage::read(&inputs.paths(Kind::Traces), &open)?,
            exact,
            cheap,
            sound,
            max_builds: args.search.max_builds,
            width: args.ask.map_or(args.search.workers(jobs), usize::from),
            only_asks: args.ask.is_some(),
            may_defer: args.defer_mends,
            culprits,
            has_deferred: false.into(),
        };
        bisector
            .searcher()
            .learn(inputs.all::<Bisection>()?.into_iter().flat_map(|it| it.observations));
        found = bisect_all(bisector, checkout, &ids, open.clone())?;
    }
    found.write(&args.common.output, inputs.digests())
}

/// Each commit is tried with those of the bad version.
fn has_other_variables(changes: &Changes) -> bool {
    changes.files.iter().any(|it| it.variable().is_some())
}

fn bisect_all(
    bisector: Bisector,
    checkout: Checkout,
    ids: &Sides<String>,
    mut open: Vec<&Outcome>,
) -> Result<Bisection> {
    let mut found = Bisection::default();
    let Some(base) = checkout.repository.merge_base(&ids.good, &ids.bad) else {
        let reason = match checkout.repository.is_shallow() {
            true => {
                "this shallow clone lacks the commits between the versions; run `git fetch --unshallow`"
            }
            false => "the two versions share no history",
        };
        found.warnings.push(format!("no first bad commit was found: {reason}"));
        return Ok(found);
    };
    let has_edits = bisector.exact.digest(&checkout, &ids.bad)? != checkout.bad.digest();
    if ids.good == ids.bad && !has_edits {
        return Ok(found);
    } else if base != ids.good || has_other_variables(bisector.changes) {
        let reason = match base == ids.good {
            true => "the good commit does not pass in the bad version's environment",
            false => {
                "the good version is no ancestor of the bad one, and their merge base does not pass"
            }
        };
        let searcher = bisector.searcher();
        searcher.learn(searcher.observe(&checkout, &[&base], &open, &[])?);
        for test in open.extract_if(.., |it| searcher.recall(&base, it) != Some(Mark::Passes)) {
            found
                .warnings
                .push(format!("no first bad commit was found for {}: {reason}", test.test.name));
        }
    }
    let range = Range::new(checkout, &base, &ids.bad, has_edits)?;
    while let Some(name) =
        open.first().filter(|_| range.graph.inside > 0).map(|it| it.test.name.clone())
    {
        let problem = match bisector.first_bad(&range, &open)? {
            Ok(first_bad) if first_bad.tests.first() == Some(&name) => {
                open.retain(|it| !first_bad.tests.contains(&it.test.name));
                found.first_bad.push(first_bad);
                continue;
            }
            Ok(_) => "its result on the same commit was not always the same".to_owned(),
            Err(Halt::Wanted(wanted)) => return Ok(Bisection { wanted, ..found }),
            Err(Halt::Uncertain(problem)) => problem,
            Err(Halt::Unsteady) => {
                found.is_unsteady = true;
                "it has both passed and failed on one commit".to_owned()
            }
            Err(Halt::Spent(left)) => {
                found.was_cut_short = true;
                format!("the budget ran out with {} left", count(left, "commit"))
            }
        };
        found.warnings.push(format!("no first bad commit was found for {name}: {problem}"));
        // Tests that no commit has told apart from this one would meet the same doubt.
        let target = open.remove(0);
        open.retain(|it| !found.was_cut_short && !bisector.searcher().agree(target, it));
    }
    found.has_deferred_mends = bisector.has_deferred.get();
    // Only now is it known which builds the searches have left standing.
    for first_bad in &mut found.first_bad {
        let slot_of = |id: &str| bisector.exact.slot_of(&range.checkout, id);
        let bad = first_bad.commit.as_ref().map(|it| slot_of(&it.id)).transpose()?.flatten();
        first_bad.slots = Sides { good: slot_of(&first_bad.parent)?, bad };
    }
    Ok(found)
}
