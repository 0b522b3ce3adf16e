//! Finds which tests have regressed, with the project's own flags, and whether the rest of the
//! analysis can do without optimisation.

use std::fmt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Error, Result, ensure};
use whybroke_footprint::{Places, SharedWrites};
use whybroke_schemas::Artifact;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Side;
use whybroke_schemas::footprint::Access;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::{Oracle, Outcome, Outcomes, Test};
use whybroke_test_runner::conceal;
use whybroke_wording::{count, printable};

use crate::analysis::Analysis;
use crate::events::Event;
use crate::job::{Job, artifact};
use crate::options::Options;
use crate::pair::Pair;
use crate::surprises::Surprise;

/// The context of the error of a bad version that does not build, while the good one does.
#[derive(Debug)]
pub(crate) struct BuildRegressed;

impl fmt::Display for BuildRegressed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the build has regressed")
    }
}

/// Ends an analysis that has taken a flaky failure for a steady one.
#[derive(Debug)]
pub(crate) struct Unsteady;

impl fmt::Display for Unsteady {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the failure is not steady")
    }
}

impl std::error::Error for Unsteady {}

/// With `--flaky` and no `--max-time`, a test is run up to so many times.
const HUNT: u64 = 1000;
/// Before "no test regressed" is said, a suite that is this quick is run so many times.
const QUICK_SUITE: Duration = Duration::from_millis(250);
const GLANCE: u64 = 6;

impl Analysis<'_> {
    /// With one version, each failing test counts as regressed.
    pub(crate) fn judge(&mut self) -> Result<()> {
        let (mut pair, sides) = (Pair::default(), self.sides.clone());
        let title = if self.has_good() { "Building both versions" } else { "Building" };
        let mut strict_error = None;
        if let Err(error) = self.build(&pair, &sides, title, false)? {
            self.doubt_build(&error)?;
            // GCC and Clang both name the flag beside a warning that it has made an error.
            let is_strict = format!("{error:#}").contains("[-Werror");
            pair = Pair { label: "lenient", ignores_warnings: true, ..pair };
            if !is_strict || self.build(&pair, &sides, "Building without -Werror", false)?.is_err()
            {
                return Err(if self.has_build_regressed(&error)? {
                    error.context(BuildRegressed)
                } else {
                    error
                });
            }
            strict_error = Some(error);
            self.warn("a version does not build with its own -Werror, so that flag was dropped");
        }
        if self.options.judges_build {
            self.warn("the bad version does not build, so no test was run; if a copy of it lacks a file that git ignores, give that with --keep");
            self.suite.tests = vec![Test::of_build()];
        } else {
            self.suite
                .tests
                .extend(self.options.suite.ask_frameworks(&self.bad_build(&pair)?.root)?);
        }
        self.suite.tests.iter_mut().for_each(|it| it.is_randomised = self.options.flaky);
        self.shards = self
            .options
            .running
            .shards
            .map_or(self.engine.shards(self.suite.tests.len()), usize::from);
        let Options { flaky, max_time, running, .. } = self.options;
        let hunt = flaky.then_some(if max_time.is_some() { u64::MAX } else { HUNT });
        self.verdicts =
            self.test(&pair, &self.suite, "Running the tests", |it| self.judging(it, hunt))?;
        if self.defer_to_frameworks(&pair)? {
            pair.round = "delegated-";
            self.verdicts =
                self.test(&pair, &self.suite, "Running some through their framework", |it| {
                    self.judging(it, hunt)
                })?;
        }
        if self.split_broken_tests() {
            pair.round = "cases-";
            self.verdicts =
                self.test(&pair, &self.suite, "Running the cases that fail anew", |it| {
                    self.judging(it, hunt)
                })?;
        }
        let is_quick = self.verdicts.iter().map(|it| it.run.time).sum::<Duration>() < QUICK_SUITE;
        if is_quick
            && self.has_good()
            && self.regressed().next().is_none()
            && !flaky
            && !running.print_jobs
            && !self.engine.has_cluster()
        {
            self.verdicts =
                self.test(&pair, &self.suite, "Running them a few more times", |it| {
                    self.judging(it, Some(GLANCE))
                })?;
        }

        if let Some(error) = strict_error.filter(|_| self.regressed().next().is_none())
            && self.has_build_regressed(&error)?
        {
            return Err(error.context(BuildRegressed));
        }
        if self
            .regressed()
            .any(|it| it.test.oracle == Oracle::SameOutput && it.regression() == Regression::Steady)
        {
            // A program may print when it was built, to the second.
            let now = SystemTime::UNIX_EPOCH.elapsed()?;
            std::thread::sleep(
                Duration::from_secs(1) - Duration::from_nanos(now.subsec_nanos().into()),
            );
            pair.label = "again";
            self.build(&pair, &sides, "Building again, to see what differs by itself", true)??;
            let finish = |job: Job| self.judging(job, None).argument("--rebuilt");
            self.verdicts = self.test(&pair, &self.suite, "Running the tests", finish)?;
        }
        self.doubt_verdicts(&pair)?;
        self.note_outside(&pair)?;
        self.summary.regressed = self.regressed().count();
        self.summary.inputs = self.outcome_names(&pair, Side::Bad);
        self.summary.inputs.extend(self.has_good().then(|| "changes".to_owned()));
        self.summary.build = Some(pair.name("bad.build"));
        self.summary.verdicts = Some((pair.name("bad.build"), pair.name("suite")));
        self.own = pair;
        if let Some(first) = self.regressed().next().filter(|_| self.has_good()) {
            let others = Some(self.summary.regressed - 1)
                .filter(|&it| it > 0)
                .map(|it| format!(", and {}", count(it, "more test")));
            Event::Finding(format!(
                "regression: {:.200}{}",
                first.test.name,
                others.unwrap_or_default()
            ))
            .emit();
        }
        Ok(())
    }

    /// Completes a job that gives the verdicts. `hunt` is how often a test that passes is run.
    fn judging(&self, job: Job, hunt: Option<u64>) -> Job {
        let Options { flaky, is_unsteady, slower, max_time, .. } = self.options;
        job.argument("--find-flaky")
            .flag_if(*flaky || *is_unsteady, "by-rates")
            .option_if_given("hunt", hunt.map(|it| it.to_string()))
            .option_if_given("max-time", max_time.map(|it| it.as_secs_f64().to_string()))
            .option_if_given("slower", slower.map(|it| it.to_string()))
    }

    /// Whether the good version builds, where the bad one has this error.
    fn has_build_regressed(&self, error: &Error) -> Result<bool> {
        let Options { judges_build, running, .. } = self.options;
        let text = format!("{error:#}");
        let is_its_own = text.starts_with("the bad version")
            && whybroke_process::accident(text.as_bytes()).is_none();
        let is_wanted = !(*judges_build || running.print_jobs);
        let fails_in_build = self
            .options
            .build
            .iter()
            .any(|it| text.contains(&format!("`{}` exited", printable(conceal(it)))));
        Ok(is_wanted
            && is_its_own
            && fails_in_build
            && self
                .build(&Pair::default(), &[Side::Good], "Building the good version", false)?
                .is_ok())
    }

    pub(crate) fn regressed(&self) -> impl Iterator<Item = &Outcome> {
        self.verdicts.iter().filter(|it| it.fails_anew())
    }

    pub(crate) fn bad_build(&self, pair: &Pair) -> Result<Build> {
        Build::read(&self.path(&pair.name("bad.build")))
    }

    /// Has a job of `run-tests` set aside each test that fares otherwise than in the verdicts.
    pub(crate) fn like_verdicts(&self, job: Job) -> Job {
        job.option_for_each(
            "like",
            self.outcome_names(&self.own, Side::Bad).iter().map(|it| artifact(it)),
        )
    }

    /// Gathers what the builds and tests have read outside the versions.
    fn note_outside(&mut self, pair: &Pair) -> Result<()> {
        for side in self.sides.clone() {
            let build = Build::read(&self.path(&pair.name(&format!("{}.build", side.name()))))?;
            let shared = SharedWrites::of(&Places::of_root(&build.root));
            for shard in self.outcome_names(pair, side) {
                let outside = Outcomes::read(&self.path(&shard))?.outside.unwrap_or_default();
                let mut read = outside.iter().filter(|it| it.touch.access == Access::Read);
                ensure!(!read.any(|it| shared.may_mislead(it.touch.path())), Surprise::Order);
                self.check_programs(outside.iter().map(|it| it.touch.path()), &build)?;
                self.outside.extend(outside);
            }
            self.outside.extend(build.outside.into_iter().filter(|it| it.touch.is_outside()));
        }
        Ok(())
    }

    /// A test that runs the user's own build of a program cannot tell the versions apart.
    fn check_programs<'p>(
        &mut self,
        mut used: impl Iterator<Item = &'p Path>,
        build: &Build,
    ) -> Result<()> {
        let project = std::env::current_dir().unwrap_or_default();
        let names = Vec::from_iter(build.binaries.iter().filter_map(|it| it.file_name()));
        let is_ours = |it: &&Path| {
            it.starts_with(&project)
                && !it.starts_with(&self.workspace.cache)
                && it.file_name().is_some_and(|it| names.contains(&it))
        };
        let Some(program) = used.find(is_ours).filter(|_| self.has_good()) else { return Ok(()) };
        let problem = format!(
            "a test runs {} from your checkout and not the copy of each version, so it cannot tell them apart; name the program relative to the project",
            program.display()
        );
        // That no test has regressed would be a false answer.
        ensure!(self.regressed().next().is_some(), problem);
        self.warn(&problem);
        Ok(())
    }
}
