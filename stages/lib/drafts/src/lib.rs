//! Builds only the code that some tests run. Such a build is a draft.
//!
//! [`first`] finds the translation units that the tests enter in the lender. [`build`] compiles
//! those, borrows the others, and widens the draft until the tests enter nothing that is borrowed.

mod entries;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use whybroke_builder::{Built, Order, Slot};
use whybroke_cache::Cache;
use whybroke_schemas::build::{Build, Draft, Recipe};
use whybroke_schemas::footprint::Access;
use whybroke_schemas::outcomes::{End, Outcome};
use whybroke_tracer::Sites;

/// A draft costs one more run of each test. That may take so much longer than the compiling that it saves.
const SLACK: Duration = Duration::from_secs(1);
/// A test that hangs is watched for so many times as long as its passing run, and the slack.
const HANG_PATIENCE: u32 = 10;

/// `None` where the tests cannot be watched, or where that would cost more than it saves.
pub fn first(
    lender: &Build,
    tests: &[&Outcome],
    may_be_stale: bool,
    cache: &Cache,
) -> Result<Option<Draft>> {
    let compiling = |is_counted: &dyn Fn(&String) -> bool| -> Duration {
        let all = lender.compilations.iter();
        let shares =
            all.flat_map(|own| own.units.iter().map(|it| (it, own.time / own.units.len() as u32)));
        shares.filter(|it| is_counted(it.0)).map(|it| it.1).sum()
    };
    let testing: Duration = tests.iter().map(|it| it.run.time.min(it.good_run().time)).sum();
    if testing > compiling(&|_| true) + SLACK || whybroke_tracer::check_ptrace().is_err() {
        return Ok(None);
    }
    // A test with no touches was not watched, and may have loaded any program.
    let is_known = tests.iter().all(|it| !it.run.touches.is_empty());
    let touches = tests.iter().flat_map(|it| &it.run.touches);
    let read =
        BTreeSet::from_iter(touches.filter(|it| it.access == Access::Read).map(|it| it.path()));
    let unused = lender.binaries.iter().filter(|it| is_known && !read.contains(it.as_path()));
    let unused = unused.filter(|it| !lender.generators.contains(it));
    let mut draft = Draft {
        lender: lender.root.clone(),
        entered: BTreeSet::new(),
        unused: unused.cloned().collect(),
        may_be_stale,
    };
    draft.entered = entered(lender, &draft, tests, |_| true, cache)?;
    // No breakpoint sees what a generator enters.
    for generator in lender.generators.iter().filter(|_| may_be_stale) {
        draft
            .entered
            .extend(entries::of(&lender.root, generator).into_iter().flatten().map(|it| it.path));
    }
    let saving = compiling(&|it| !draft.entered.contains(it));
    Ok((!draft.entered.is_empty() && testing <= saving + SLACK).then_some(draft))
}

/// Builds as the lender was built, but without optimisation.
pub fn lowered(lender: &Recipe, draft: Option<Draft>) -> Recipe {
    Recipe { keep_optimisation: false, is_lean: false, draft, ..lender.clone() }
}

/// As [`Slot::build`]. The recipe of the result has all units that were entered.
pub fn build(slot: &Slot, order: &Order, tests: &[&Outcome], cache: &Cache) -> Result<Built> {
    let mut recipe = order.recipe.clone();
    loop {
        let built = slot.build(&Order { recipe: &recipe, ..*order })?;
        let (Ok(build), Some(draft)) = (&built.result, &mut recipe.draft) else { return Ok(built) };
        if tests.is_empty() || build.borrowed.is_empty() {
            return Ok(built);
        }
        let is_borrowed = |it: &str| build.borrowed.contains(it) && !draft.entered.contains(it);
        let more = entered(build, draft, tests, is_borrowed, cache)?;
        if more.is_empty() {
            return Ok(built);
        }
        eprintln!("the tests also enter {}", Vec::from_iter(more.iter().cloned()).join(", "));
        draft.entered.extend(more);
    }
}

/// Those of the watched units that the tests enter in this build.
fn entered(
    build: &Build,
    draft: &Draft,
    tests: &[&Outcome],
    is_watched: impl Fn(&str) -> bool,
    cache: &Cache,
) -> Result<BTreeSet<String>> {
    let bases = Vec::from_iter(tests.iter().map(|it| it.run.basis));
    let key = ("entered", build.identity(), &build.borrowed, &draft.unused, draft.may_be_stale);
    let key = cache.key(&(key, bases));
    if let Some(mut known) = cache.get::<BTreeSet<String>>(key) {
        known.retain(|it| is_watched(it));
        return Ok(known);
    }
    let (mut units, mut sites) = (Vec::new(), Vec::new());
    for path in build.binaries.iter().filter(|it| !draft.unused.contains(*it)) {
        let mut offsets = Vec::new();
        // The units of a program that cannot be read stay borrowed, which the proof makes up for.
        for unit in entries::of(&build.root, path).unwrap_or_default() {
            // Nearly each unit of a C++ program has an initialiser, and seldom one that matters.
            let initialisers = unit.initialisers.iter().filter(|_| !draft.may_be_stale);
            if is_watched(&unit.path) {
                let entries = unit.functions.iter().chain(initialisers);
                offsets.extend(entries.map(|&offset| (offset, units.len() as u32)));
                units.push(unit.path);
            }
        }
        sites.extend((!offsets.is_empty()).then(|| Sites { path: path.clone(), offsets }));
    }
    if sites.is_empty() {
        return Ok(BTreeSet::new());
    }
    let tests = Vec::from_iter(tests.iter().map(|it| impatient(it)));
    let reached = whybroke_tracer::reached(build, sites, &tests)?;
    let found = BTreeSet::from_iter(reached.into_iter().map(|it| units[it as usize].clone()));
    cache.put(key, found.clone());
    Ok(found)
}

/// A test that hangs has soon entered all that it will.
fn impatient(outcome: &Outcome) -> Outcome {
    let mut own = outcome.clone();
    let ending =
        [&outcome.run, outcome.good_run()].into_iter().filter(|it| it.end != End::TimedOut);
    let time = ending.map(|it| it.time).max();
    own.test.timeout = time.map(|it| it * HANG_PATIENCE + SLACK).or(own.test.timeout);
    own
}
