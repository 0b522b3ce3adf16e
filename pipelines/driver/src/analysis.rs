//! The phases that every analysis starts and ends with: build, test and report.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::Result;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Side;
use whybroke_schemas::footprint::Dependency;
use whybroke_schemas::outcomes::{Outcome, Outcomes, Suite};
use whybroke_schemas::{Artifact, Digest, write_atomically};
use whybroke_sources::Version;

use crate::engine::{Engine, Stop};
use crate::job::{Job, artifact};
use crate::options::Options;
use crate::replay::{Replay, Summary};
use crate::workspace::Workspace;

const REGRESSED: u8 = 3;
const QUESTION: &str = "jobs/question";
const OPTIMISED_BUILD: &str = "optimised-build";

pub(crate) struct Analysis<'a> {
    pub options: &'a Options,
    pub workspace: Workspace,
    pub engine: Engine,
    /// The versions that there are.
    sides: Vec<Side>,
    /// Without the tests that only a build can name.
    suite: Suite,
    is_survey: bool,
    pub shards: usize,
    pub summary: Summary,
    /// What the builds and tests have read outside the versions; `None` if that is not all.
    outside: Option<BTreeSet<Dependency>>,
}

impl<'a> Analysis<'a> {
    /// Has `explain` run its phases if some test regressed, and reports. The cache may hold it all.
    pub(crate) fn run(
        options: &'a Options,
        good: Option<&Version>,
        bad: &Version,
        explain: impl FnOnce(&mut Analysis) -> Result<()>,
    ) -> Result<ExitCode> {
        let mut analysis = Analysis::open(options, good, bad)?;
        let versions =
            Vec::from_iter(analysis.sides.iter().copied().zip(good.into_iter().chain([bad])));
        let replay = Replay::new(options, &analysis.workspace, &versions, &analysis.suite)?;
        analysis.take_up(Digest::of_value(&(replay.key, options.running.shards)))?;
        if let Some(summary) = replay.restore(&analysis.workspace)? {
            analysis.summary = summary;
            return analysis.report();
        }
        analysis.check_setting(&std::env::current_dir()?.to_string_lossy());
        if analysis.find_regressions()? {
            explain(&mut analysis)?;
        }
        if let Some(outside) = analysis.outside.take() {
            replay.keep(&analysis.workspace.out, analysis.summary.clone(), outside)?;
        }
        analysis.finish()
    }

    /// Reports, and then lets go of the copies and trims the cache.
    pub(crate) fn finish(self) -> Result<ExitCode> {
        let status = self.report()?;
        let _ = fs::remove_file(self.workspace.out.join(QUESTION));
        let (cache, size) = (self.workspace.cache.clone(), self.options.running.cache_size);
        drop(self);
        crate::cache::trim(&cache, size).map(|()| status)
    }

    /// Only builds one version and runs its tests.
    pub(crate) fn survey(
        options: &'a Options,
        version: &Version,
    ) -> Result<(Analysis<'a>, Vec<Outcome>)> {
        let mut analysis = Analysis::open(options, None, version)?;
        analysis.workspace.clear()?;
        analysis.is_survey = true;
        if let Err(error) = analysis.build(false) {
            let was_lowered =
                whybroke_builder::lowered_optimisation(&analysis.workspace.slot(Side::Bad, false));
            if was_lowered && !error.is::<Stop>() {
                analysis.build(true)?
            } else {
                return Err(error);
            }
        }
        analysis.test("outcomes")?;
        analysis.summary.regressed = 0;
        let mut outcomes = Vec::new();
        for shard in analysis.shards_of(Side::Bad, "outcomes") {
            outcomes.extend(Outcomes::read(&analysis.path(&shard))?.outcomes);
        }
        Ok((analysis, outcomes))
    }

    fn open(options: &'a Options, good: Option<&Version>, bad: &Version) -> Result<Analysis<'a>> {
        if options.tracer == "gdb" {
            whybroke_process::require("gdb", "for --tracer gdb")?;
        }
        let (project, running) = (std::env::current_dir()?, &options.running);
        let workspace = Workspace::open(running, &project)?;
        let engine = Engine::new(&workspace, running)?;
        let suite = workspace.export(good, bad, options, &project)?;
        let sides = Vec::from_iter(good.map(|_| Side::Good).into_iter().chain([Side::Bad]));
        Ok(Analysis {
            options,
            workspace,
            engine,
            sides,
            suite,
            is_survey: false,
            shards: 0,
            summary: Summary::default(),
            outside: Some(BTreeSet::new()),
        })
    }

    /// Another scheduler's work stays from one call to the next, while the question does.
    fn take_up(&self, question: Digest) -> Result<()> {
        let (file, is_shared) =
            (self.workspace.out.join(QUESTION), self.options.running.print_jobs);
        if !is_shared || fs::read(&file).ok() != Some(question.0.into()) {
            self.workspace.clear()?;
        }
        if is_shared { write_atomically(&file, &question.0) } else { Ok(()) }
    }

    fn check_setting(&mut self, project: &str) {
        let names_project =
            |command: &[u8]| String::from_utf8_lossy(command).contains(&format!("{project}/"));
        if let Some(test) = self.suite.tests.iter().find(|it| names_project(&it.command)) {
            self.warn(&format!("{} names your own folder, not the copy of each version; write its paths relative to the project", test.name));
        }
        if !whybroke_footprint::can_watch() {
            self.warn(
                "seccomp cannot watch files here, so tests that write in the tree need -j1, and a change \
                 of a file outside the project needs --no-cache",
            );
        }
    }

    /// With one version, each failing test counts.
    fn find_regressions(&mut self) -> Result<bool> {
        let mut reason = "the failure vanishes";
        if !self.engine.has_printed(OPTIMISED_BUILD) {
            let built = self.build(false);
            if built.is_ok() && self.test("outcomes")? {
                return Ok(true);
            }
            let was_lowered = self
                .sides
                .iter()
                .any(|&it| whybroke_builder::lowered_optimisation(&self.workspace.slot(it, false)));
            if !was_lowered || built.as_ref().is_err_and(|it| it.is::<Stop>()) {
                return built.map(|()| false);
            } else if built.is_err() {
                reason = "the project does not build";
            }
        }
        self.build(true)?;
        let regressed = self.test("optimised-outcomes")?;
        if regressed {
            self.warn(&format!("{reason} at -O0, so the project's own optimisation was kept; some values may be missing"));
        }
        Ok(regressed)
    }

    fn build(&mut self, keep_optimisation: bool) -> Result<()> {
        let Analysis { options, workspace, .. } = &*self;
        let build = |side: Side| Job {
            failure: Some(match self.has_good() {
                true => format!("the {} version does not build", side.name()),
                false => "the project does not build".to_owned(),
            }),
            ..Job::new("build", format!("{}.build", side.name()))
                .argument(workspace.source(side))
                .option("slot", workspace.slot(side, keep_optimisation))
                .option_if_given("configure", options.configure.as_ref())
                .option_if_given("build", options.build.as_ref())
                .option_if_given("build-timeout", options.build_timeout.map(|it| it.to_string()))
                .option_if_given(
                    "git-directory",
                    Some(workspace.git_directory()).filter(|it| it.exists()),
                )
                .flag_if(keep_optimisation, "keep-optimisation")
        };
        let diff = Job::new("diff", "changes")
            .argument(workspace.source(Side::Good))
            .argument(workspace.source(Side::Bad));
        let title = if keep_optimisation {
            "Building with the project's own flags"
        } else if self.has_good() {
            "Building both versions"
        } else {
            "Building"
        };
        let jobs = self.sides.iter().copied().map(build).chain(self.has_good().then_some(diff));
        let phase = if keep_optimisation { OPTIMISED_BUILD } else { "build" };
        self.engine.run(phase, title, &Vec::from_iter(jobs))
    }

    /// Returns whether a test regressed.
    fn test(&mut self, phase: &str) -> Result<bool> {
        let mut suite = self.suite.clone();
        for side in &self.sides {
            let build = Build::read(&self.path(&format!("{}.build", side.name())))?;
            self.outside.iter_mut().for_each(|all| all.extend(build.outside.clone()));
            if *side == Side::Bad {
                suite.tests.extend(self.options.suite.ask_frameworks(&build.root)?);
            }
        }
        suite.write(&self.path("suite"), &[])?;
        self.shards =
            self.options.running.shards.map_or(self.engine.shards(suite.tests.len()), usize::from);

        let (good, bad) =
            (self.shards_of(Side::Good, "outcomes"), self.shards_of(Side::Bad, "outcomes"));
        let mut jobs = Vec::new();
        for (index, (good, bad)) in good.iter().zip(&bad).enumerate() {
            let first = |name, build| {
                self.shard(Job::new("run-tests", name), index).reading([build, "suite"])
            };
            let last = if self.has_good() {
                jobs.push(first(good, "good.build"));
                Job::new("run-tests", bad).reading(["bad.build", "good.build", good])
            } else {
                first(bad, "bad.build")
            };
            jobs.push(last.argument("--find-flaky"));
        }
        self.engine.run(phase, "Running the tests", &jobs)?;

        self.summary.regressed = 0;
        for &side in &self.sides {
            for shard in self.shards_of(side, "outcomes") {
                let Outcomes { outcomes, outside, .. } = Outcomes::read(&self.path(&shard))?;
                self.outside = self.outside.take().zip(outside).map(|(mut all, own)| {
                    all.extend(own);
                    all
                });
                if side == Side::Bad {
                    self.summary.regressed += outcomes.iter().filter(|it| it.fails_anew()).count();
                }
            }
        }
        self.summary.inputs = bad;
        self.summary.inputs.extend(
            self.has_good().then_some("changes").into_iter().chain(["bad.build"]).map(String::from),
        );
        Ok(self.summary.regressed > 0)
    }

    /// Runs outside Make, so that it sees the user's terminal and names files as they did.
    fn report(&self) -> Result<ExitCode> {
        let Analysis { options, summary, engine, .. } = self;
        let mut command = Command::new(whybroke_process::sibling("whybroke-report")?);
        command
            .arg(format!("--work={}", engine.work.get()))
            .args(options.stacks.then_some("--stacks"))
            .args(self.is_survey.then_some("--survey"));
        command.args(summary.warnings.iter().map(|it| format!("--warning={it}")));
        command.args(summary.inputs.iter().map(|name| self.path(name)));
        if options.running.print_jobs {
            command.stdout(std::io::stderr());
        }
        if !command.arg("-o").arg(options.running.out.join("report.json")).status()?.success() {
            return Ok(ExitCode::FAILURE);
        }
        if options.running.print_jobs {
            println!("{:#}", engine.as_json("done", &[]));
        }
        Ok(ExitCode::from(
            REGRESSED * u8::from(summary.regressed > 0 && options.fail_on_regression),
        ))
    }

    fn has_good(&self) -> bool {
        self.sides.contains(&Side::Good)
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        self.summary.warnings.push(warning.to_owned());
    }

    fn shard(&self, job: Job, index: usize) -> Job {
        job.option("shard", format!("{}/{}", index + 1, self.shards))
    }

    pub(crate) fn shards_of(&self, side: Side, kind: &str) -> Vec<String> {
        (1..=self.shards).map(|shard| format!("{}-{shard}.{kind}", side.name())).collect()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.workspace.out.join(artifact(name))
    }
}
