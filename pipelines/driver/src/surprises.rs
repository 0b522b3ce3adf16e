//! Tries the plain way before the project is blamed for a build or a test that fails.

use std::fmt;

use anyhow::{Error, Result, ensure};
use whybroke_footprint::Places;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::outcomes::{Oracle, Outcome, Outcomes, Suite, Verdict};
use whybroke_schemas::{Artifact, Digest};

use crate::analysis::Analysis;
use crate::job::Job;
use crate::options::{Executor, Options};
use crate::pair::Pair;

/// So many of the tests that surprise are tried. A shortcut that breaks one mostly breaks many.
const SAMPLE: usize = 8;

/// Ends an analysis whose shortcuts have changed a result. It is then made again without them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Surprise {
    /// A version builds only with no shim and no watch.
    Build,
    /// A test passes on the good version only when that is built so.
    Test,
    /// A test's verdict on a version depends on which one was built last.
    Order,
}

impl fmt::Display for Surprise {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Surprise::Build => "the project builds only with no shortcut, so this ran as --plain does",
            Surprise::Test => "a test passes only on a build with no shortcut, so this ran as --plain does",
            Surprise::Order => {
                "the versions share files outside their copies, so they ran in turn, each after a new build"
            }
        })
    }
}

impl std::error::Error for Surprise {}

/// Makes the attempt again, with fewer shortcuts, for as long as it ends in a surprise.
pub(crate) fn retrying<T>(options: &Options, attempt: impl Fn(&Options) -> Result<T>) -> Result<T> {
    attempt(options)
        .or_else(|error| retrying(&error.downcast::<Surprise>()?.answer(options)?, attempt))
}

impl Surprise {
    /// The options for the next attempt.
    fn answer(self, options: &Options) -> Result<Options> {
        let mut options = Options { plain: true, surprise: Some(self), ..options.clone() };
        // Each call would start over with the options that it is given.
        ensure!(!options.running.print_jobs, "{self}; --print-jobs cannot do that by itself");
        if self == Surprise::Order {
            (options.running.jobs, options.running.executor) = (1.try_into().ok(), Executor::Local);
        }
        Ok(options)
    }
}

fn plain_pair() -> Pair {
    let slots = Sides::from_fn(|side| Some(format!("{:.1}-pl", side.name())));
    Pair { label: "plain", is_plain: true, slots, ..Pair::default() }
}

impl Analysis<'_> {
    /// `error` is that of a failed build.
    pub(crate) fn doubt_build(&self, error: &Error) -> Result<()> {
        let text = format!("{error:#}");
        let side = if text.starts_with("the good version") { Side::Good } else { Side::Bad };
        if !self.options.plain && text.contains("` exited with status") {
            let plain = self.build(&plain_pair(), &[side], "Building the plain way", false)?;
            ensure!(plain.is_err(), Surprise::Build);
        }
        Ok(())
    }

    /// Builds the good version the plain way, and runs some of the tests there that fail on both.
    pub(crate) fn doubt_verdicts(&self, pair: &Pair) -> Result<()> {
        let (tests, cache) = (self.surprising(), whybroke_cli::open_cache(self.engine.cache())?);
        let key = cache.key(&("plain", Vec::from_iter(tests.iter().map(|it| it.good_run().basis))));
        // With no watch, that build would replace the user's own files there.
        let is_shared = Places::shared_file(&self.workspace.trees).is_symlink();
        let is_settled =
            self.options.surprise == Some(Surprise::Order) || self.options.judges_build;
        if tests.is_empty() || is_shared || is_settled || cache.get::<()>(key).is_some() {
            return Ok(());
        }
        let plain = Pair { ignores_warnings: pair.ignores_warnings, ..plain_pair() };
        if self
            .build(&plain, &[Side::Good], "Building the good version the plain way", false)?
            .is_err()
        {
            return Ok(());
        }
        let suite =
            Suite { tests: tests.iter().map(|it| it.test.clone()).collect(), kept: Vec::new() };
        suite.write(&self.claim(&plain.name("suite"))?, &[])?;
        let job = Job::new("run-tests", plain.name("good.outcomes"))
            .reading([plain.name("good.build"), plain.name("suite")])
            .reading(self.outcome_names(pair, Side::Good))
            .argument("--find-flaky");
        self.engine.run("plain-outcomes", "Running the tests that fail there", &[job])?;
        let outcomes = Outcomes::read(&self.path(&plain.name("good.outcomes")))?.outcomes;
        let differs = |it: &Outcome| !it.is_flaky && it.run.verdict != it.good_run().verdict;
        let surprise = if self.is_watched() { Surprise::Test } else { Surprise::Order };
        ensure!(!outcomes.iter().any(differs), surprise);
        cache.put(key, ());
        Ok(())
    }

    /// With no watch, two outputs may also be the same because both come from the version built last.
    fn surprising(&self) -> Vec<&Outcome> {
        let may_be_one = !self.is_watched() && self.regressed().next().is_none();
        let surprises = |it: &&Outcome| {
            let is_broken =
                it.good_run().verdict == Verdict::Fail && it.run.verdict == Verdict::Fail;
            it.baseline.is_some()
                && !it.is_flaky
                && (is_broken || may_be_one && it.test.oracle == Oracle::SameOutput)
        };
        let mut tests = Vec::from_iter(self.verdicts.iter().filter(surprises));
        tests.sort_by_cached_key(|it| Digest::of(it.test.name.as_bytes()));
        tests.truncate(if may_be_one { usize::MAX } else { SAMPLE });
        tests
    }

    /// With no watch, nobody knows what a build has left outside its copy. It should be the bad version's.
    pub(crate) fn leave_bad_version_built(&self) -> Result<()> {
        let last =
            whybroke_builder::last_built(&self.workspace.trees).filter(|_| !self.is_watched());
        if last.is_some_and(|it| !it.ends_with(self.own.slot(Side::Bad))) {
            let pair = Pair { label: "last", ..self.own.clone() };
            self.build(&pair, &[Side::Bad], "Building the bad version last", false)??;
        }
        Ok(())
    }
}
