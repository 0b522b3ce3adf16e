//! The phases that every analysis starts and ends with: build, test and report.

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::Result;
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::Side;
use whybroke_schemas::outcomes::{Outcome, Outcomes};
use whybroke_sources::Version;

use crate::job::{Job, artifact};
use crate::make::Make;
use crate::options::Options;
use crate::workspace::Workspace;

const REGRESSED: u8 = 3;

pub(crate) struct Analysis<'a> {
    pub options: &'a Options,
    pub workspace: Workspace,
    pub make: Make,
    /// The versions that there are.
    sides: &'static [Side],
    pub shards: usize,
    /// Gains inputs and warnings as the phases end.
    pub report: Job,
    /// How many tests.
    pub regressed: usize,
    builds: usize,
    test_runs: usize,
}

impl<'a> Analysis<'a> {
    /// Copies the versions, and finds the tests.
    pub(crate) fn start(
        options: &'a Options,
        good: Option<&Version>,
        bad: &Version,
    ) -> Result<Analysis<'a>> {
        if options.tracer == "gdb" {
            whybroke_process::require("gdb", "for --tracer gdb")?;
        }
        let (project, jobs) = (std::env::current_dir()?, whybroke_cli::jobs_or_cores(options.jobs));
        let workspace = Workspace::open(options, &project)?;
        let make = Make::new(&workspace.out, jobs)?;
        let suite = workspace.export(good, bad, options, &project)?;
        suite.write(&workspace.out.join(artifact("suite")), &[])?;

        let sides: &[Side] = if good.is_some() { &Side::BOTH } else { &[Side::Bad] };
        let shards = jobs.min(suite.tests.len());
        let report =
            Job::new("report", "report").reading(good.map(|_| "changes")).reading(["bad.build"]);
        let mut analysis = Analysis {
            options,
            workspace,
            make,
            sides,
            shards,
            report,
            regressed: 0,
            builds: 0,
            test_runs: 0,
        };
        let place = project.to_string_lossy();
        if let Some(test) = suite
            .tests
            .iter()
            .find(|it| String::from_utf8_lossy(&it.command).contains(&format!("{place}/")))
        {
            analysis.warn(&format!("{} names your own folder, not the copy of each version; write its paths relative to the project", test.name));
        }
        Ok(analysis)
    }

    /// With one version, each failing test counts.
    pub(crate) fn find_regressions(&mut self) -> Result<bool> {
        self.report.inputs.extend(self.shards_of("bad", "outcomes"));
        let built = self.build(false);
        if built.is_ok() && self.test()? {
            return Ok(true);
        }
        if !self
            .sides
            .iter()
            .any(|&it| whybroke_build::lowered_optimisation(&self.workspace.slot(it)))
        {
            return built.map(|()| false);
        }
        self.build(true)?;
        let regressed = self.test()?;
        if regressed {
            let reason =
                if built.is_ok() { "the failure vanishes" } else { "the project does not build" };
            self.warn(&format!("{reason} at -O0, so the project's own optimisation was kept; some values may be missing"));
        }
        Ok(regressed)
    }

    fn build(&mut self, keep_optimisation: bool) -> Result<()> {
        self.builds += self.sides.len();
        let Analysis { options, workspace, .. } = &*self;
        let build = |side: Side| Job {
            failure: Some(match self.has_good() {
                true => format!("the {} version does not build", side.name()),
                false => "the project does not build".to_owned(),
            }),
            ..Job::new("build", format!("{}.build", side.name()))
                .argument(workspace.source(side))
                .option("slot", workspace.slot(side))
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
        self.make.run("build", title, &Vec::from_iter(jobs))
    }

    /// Returns whether a test regressed.
    fn test(&mut self) -> Result<bool> {
        let (good, bad) = (self.shards_of("good", "outcomes"), self.shards_of("bad", "outcomes"));
        let mut jobs = Vec::new();
        for (index, (good, bad)) in good.iter().zip(&bad).enumerate() {
            let first = |name, build| {
                self.shard(Job::new("run-tests", name), index).reading([build, "suite"])
            };
            if self.has_good() {
                jobs.push(first(good, "good.build"));
                jobs.push(Job::new("run-tests", bad).reading(["bad.build", good]));
            } else {
                jobs.push(first(bad, "bad.build"));
            }
        }
        self.make.run("outcomes", "Running the tests", &jobs)?;

        let mut outcomes: Vec<Outcome> = Vec::new();
        for shard in &bad {
            outcomes.extend(Outcomes::read(&self.path(shard))?.outcomes);
        }
        self.test_runs += self.sides.len() * outcomes.len();
        self.regressed = outcomes.iter().filter(|it| it.is_news()).count();
        Ok(self.regressed > 0)
    }

    /// Runs outside Make, so that it sees the user's terminal and names files as they did.
    pub(crate) fn report(self) -> Result<ExitCode> {
        let job = self
            .report
            .clone()
            .option("builds", self.builds.to_string())
            .option("test-runs", self.test_runs.to_string())
            .flag_if(self.options.stacks, "stacks");
        let mut command = Command::new(whybroke_process::sibling("whybroke-report")?);
        command.args(&job.options).args(job.inputs.iter().map(|name| self.path(name)));
        Ok(match command.arg("-o").arg(self.options.out.join("report.json")).status()?.success() {
            true => ExitCode::from(
                REGRESSED * u8::from(self.regressed > 0 && self.options.fail_on_regression),
            ),
            false => ExitCode::FAILURE,
        })
    }

    fn has_good(&self) -> bool {
        self.sides.contains(&Side::Good)
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        self.report.options.push(format!("--warning={warning}").into());
    }

    fn shard(&self, job: Job, index: usize) -> Job {
        job.option("shard", format!("{}/{}", index + 1, self.shards))
    }

    pub(crate) fn shards_of(&self, side: &str, kind: &str) -> Vec<String> {
        (1..=self.shards).map(|shard| format!("{side}-{shard}.{kind}")).collect()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.workspace.out.join(artifact(name))
    }
}
