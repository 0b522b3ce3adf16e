//! Finds which tests have regressed, with the project's own flags, and whether the rest of the
//! analysis can do without optimisation.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Error, Result};
use whybroke_schemas::Artifact;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Side;
use whybroke_schemas::outcomes::{Oracle, Outcome, Outcomes, Test, Verdict};
use whybroke_test_runner::Likeness;
use whybroke_wording::{count, printable};

use crate::analysis::Analysis;
use crate::events::Event;
use crate::job::{Job, artifact};
use crate::options::Options;
use crate::pair::Pair;

/// The context of the error of a bad version that does not build, while the good one does.
#[derive(Debug)]
pub(crate) struct BuildRegressed;

impl fmt::Display for BuildRegressed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the build has regressed")
    }
}

impl Analysis<'_> {
    /// With one version, each failing test counts as regressed.
    pub(crate) fn judge(&mut self) -> Result<()> {
        let (mut pair, sides) = (Pair::default(), self.sides.clone());
        let title = if self.has_good() { "Building both versions" } else { "Building" };
        let mut strict_error = None;
        if let Err(error) = self.build(&pair, &sides, title, false)? {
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
        self.shards = self
            .options
            .running
            .shards
            .map_or(self.engine.shards(self.suite.tests.len()), usize::from);
        self.verdicts =
            self.test(&pair, &self.suite, "Running the tests", |it| it.argument("--find-flaky"))?;

        if let Some(error) = strict_error.filter(|_| self.regressed().next().is_none())
            && self.has_build_regressed(&error)?
        {
            return Err(error.context(BuildRegressed));
        }
        if self.regressed().any(|it| it.test.oracle == Oracle::SameOutput) {
            // A program may print when it was built, to the second.
            let now = SystemTime::UNIX_EPOCH.elapsed()?;
            std::thread::sleep(
                Duration::from_secs(1) - Duration::from_nanos(now.subsec_nanos().into()),
            );
            pair.label = "again";
            self.build(&pair, &sides, "Building again, to see what differs by itself", true)??;
            let finish = |job: Job| job.argument("--find-flaky").argument("--rebuilt");
            self.verdicts = self.test(&pair, &self.suite, "Running the tests", finish)?;
        }
        self.note_outside(&pair)?;
        self.summary.regressed = self.regressed().count();
        self.summary.inputs = self.outcome_names(&pair, Side::Bad);
        self.summary.inputs.extend(self.has_good().then(|| "changes".to_owned()));
        self.summary.build = Some(pair.name("bad.build"));
        self.own = pair;
        if let Some(first) = self.regressed().next().filter(|_| self.has_good()) {
            let others = Some(self.summary.regressed - 1)
                .filter(|&it| it > 0)
                .map(|it| format!(", and {}", count(it, "more test")));
            Event::Finding(format!(
                "regression: {:.200}{}",
                printable(&first.test.name),
                others.unwrap_or_default()
            ))
            .emit();
        }
        Ok(())
    }

    /// Whether the good version builds, where the bad one has this error.
    fn has_build_regressed(&self, error: &Error) -> Result<bool> {
        let Options { judges_build, running, .. } = self.options;
        let text = format!("{error:#}");
        let is_its_own = text.starts_with("the bad version")
            && whybroke_process::accident(text.as_bytes()).is_none();
        let is_wanted = !(*judges_build || running.print_jobs);
        let fails_in_build =
            self.options.build.iter().any(|it| text.contains(&format!("`{it}` exited")));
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

    /// The bad version without optimisation, if it fails there in the same way; else as it is.
    /// The pair's good side is not built.
    pub(crate) fn for_searching(&mut self) -> Result<Pair> {
        if !self.bad_build(&self.own)?.is_optimised {
            return Ok(self.own.clone());
        }
        let pair = Pair { label: "O0", is_unoptimised: true, ..self.own.clone() };
        let problem =
            if self.build(&pair, &[Side::Bad], "Building without optimisation", false)?.is_ok() {
                let first = if self.has_good() {
                    self.outcome_names(&self.own, Side::Good)
                } else {
                    Vec::new()
                };
                let jobs = Vec::from_iter(
                    self.outcome_names(&pair, Side::Bad).into_iter().enumerate().map(
                        |(index, name)| {
                            let job = Job::new("run-tests", name)
                                .option("shard", format!("{}/{}", index + 1, self.shards));
                            let tests =
                                first.get(index).cloned().unwrap_or_else(|| self.own.name("suite"));
                            self.like_verdicts(job.reading([pair.name("bad.build"), tests]))
                        },
                    ),
                );
                self.engine.run("O0-outcomes", "Running the tests without optimisation", &jobs)?;
                let outcomes = self.outcomes(&pair)?;
                let differs = |(own, other): &(&Outcome, &Outcome)| {
                    own.fails_anew() && Likeness::of(&other.run, own) != Likeness::SameFailure
                };
                match self.verdicts.iter().zip(&outcomes).find(differs) {
                    None if self.bad_build(&pair)?.is_optimised => {
                        self.keep_optimisation("a part of the project does not build");
                        return Ok(pair);
                    }
                    None => return Ok(pair),
                    Some((_, it)) if it.run.verdict == Verdict::Pass => {
                        format!("the failure of {} vanishes", it.test.name)
                    }
                    Some((_, it)) => format!("{} fails in another way", it.test.name),
                }
            } else {
                "the project does not build".to_owned()
            };
        self.keep_optimisation(&problem);
        Ok(self.own.clone())
    }

    pub(crate) fn keep_optimisation(&mut self, problem: &str) {
        self.warn(&format!("{problem} at -O0, so the project's own optimisation was kept; some values may be missing"));
    }

    /// Has a job of `run-tests` set aside each test that fares otherwise than in the verdicts.
    pub(crate) fn like_verdicts(&self, job: Job) -> Job {
        self.outcome_names(&self.own, Side::Bad)
            .iter()
            .fold(job, |job, it| job.option("like", artifact(it)))
    }

    /// Gathers what the builds and tests have read outside the versions.
    fn note_outside(&mut self, pair: &Pair) -> Result<()> {
        let mut all = Some(BTreeSet::new());
        for side in self.sides.clone() {
            let build = Build::read(&self.path(&pair.name(&format!("{}.build", side.name()))))?;
            all.iter_mut().for_each(|all| all.extend(build.outside.clone()));
            for shard in self.outcome_names(pair, side) {
                let outside = Outcomes::read(&self.path(&shard))?.outside;
                self.check_programs(outside.iter().flatten().map(|it| it.touch.path()), &build);
                all = all.filter(|_| outside.is_some());
                all.iter_mut().zip(outside).for_each(|(all, own)| all.extend(own));
            }
        }
        self.outside = all;
        Ok(())
    }

    /// A test that runs the user's own build of a program cannot tell the versions apart.
    fn check_programs<'p>(&mut self, mut used: impl Iterator<Item = &'p Path>, build: &Build) {
        let project = std::env::current_dir().unwrap_or_default();
        let names = Vec::from_iter(build.binaries.iter().filter_map(|it| it.file_name()));
        let is_ours = |it: &&Path| {
            it.starts_with(&project)
                && !it.starts_with(&self.workspace.cache)
                && it.file_name().is_some_and(|it| names.contains(&it))
        };
        if let Some(program) = used.find(is_ours) {
            self.warn(&format!(
                "a test runs {} from your checkout and not the copy of each version, so it cannot tell them apart; name the program relative to the project",
                program.display()
            ));
        }
    }
}
