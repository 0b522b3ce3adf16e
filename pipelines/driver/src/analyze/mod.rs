//! `whybroke analyze`: the phases, each a list of jobs that is known once the one before has ended.

mod explain;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use whybroke_cli::wrong_call;
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::outcomes::{Class, Outcome, Outcomes};
use whybroke_sources::Version;

use crate::job::{Job, artifact};
use crate::make::Make;
use crate::options::Options;
use crate::workspace::Workspace;

const REGRESSED: u8 = 3;
const LEAST_SHRINKING_TIME: Duration = Duration::from_secs(5);

pub(crate) fn run(options: Options) -> Result<ExitCode> {
    let start = Instant::now();
    let good = options.good.as_deref().filter(|name| !name.is_empty());
    ensure!(
        good.is_some(),
        wrong_call!("name the version that works with --good, or as `good` in whybroke.toml")
    );
    ensure!(
        options.build.is_some(),
        wrong_call!("give the command that builds the project with --build, such as --build make")
    );
    options.suite.validate()?;
    let project = std::env::current_dir()?;
    let names = Sides { good, bad: options.bad.as_deref() };
    let versions = Sides::try_from_fn(|side| Version::resolve(names[side], &project))?;
    if options.tracer == "gdb" {
        whybroke_process::require("gdb", "for --tracer gdb")?;
    }
    let jobs = whybroke_cli::jobs_or_cores(options.jobs);
    let workspace = Workspace::open(&options, &project)?;
    let make = Make::new(&workspace.out, jobs)?;
    let suite = workspace.export(&versions, &options, &project)?;
    suite.write(&workspace.out.join(artifact("suite")), &[])?;

    let shards = jobs.min(suite.tests.len());
    let report = Job::new("report", "report").reading(["changes", "bad.build"]);
    let mut analysis = Analysis {
        options: &options,
        workspace,
        make,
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
    let regressed = analysis.find_regressions()?;
    if regressed {
        let forbidden = whybroke_trace_collect::check_ptrace().err();
        let can_trace = forbidden.inspect(|error| analysis.warn(&error.to_string())).is_none();
        let culprits =
            (!options.no_isolate).then(|| analysis.isolate(&versions, can_trace)).transpose()?;
        let reductions =
            (!options.no_reduce).then(|| analysis.shrink(culprits, start.elapsed())).transpose()?;
        if can_trace {
            analysis.explain(culprits, reductions)?;
        }
    }
    let reported = analysis.report()?;
    Ok(if !reported {
        ExitCode::FAILURE
    } else {
        ExitCode::from(REGRESSED * u8::from(regressed && options.fail_on_regression))
    })
}

struct Analysis<'a> {
    options: &'a Options,
    workspace: Workspace,
    make: Make,
    shards: usize,
    /// Gains inputs and warnings as the phases end.
    report: Job,
    /// How many tests.
    regressed: usize,
    builds: usize,
    test_runs: usize,
}

impl Analysis<'_> {
    fn find_regressions(&mut self) -> Result<bool> {
        self.report.inputs.extend(self.shards_of("bad", "outcomes"));
        let built = self.build(false);
        if built.is_ok() && self.test()? {
            return Ok(true);
        }
        if !Side::BOTH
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
        self.builds += 2;
        let Analysis { options, workspace, .. } = &*self;
        let build = |side: Side| Job {
            failure: Some(format!("the {} version does not build", side.name())),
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
        } else {
            "Building both versions"
        };
        self.make.run("build", title, &[build(Side::Good), build(Side::Bad), diff])
    }

    /// Returns whether a test regressed.
    fn test(&mut self) -> Result<bool> {
        let (good, bad) = (self.shards_of("good", "outcomes"), self.shards_of("bad", "outcomes"));
        let mut jobs = Vec::new();
        for (index, (good, bad)) in good.iter().zip(&bad).enumerate() {
            jobs.push(
                self.shard(Job::new("run-tests", good), index).reading(["good.build", "suite"]),
            );
            jobs.push(Job::new("run-tests", bad).reading(["bad.build", good]));
        }
        self.make.run("outcomes", "Running the tests", &jobs)?;

        let mut outcomes: Vec<Outcome> = Vec::new();
        for shard in &bad {
            outcomes.extend(Outcomes::read(&self.path(shard))?.outcomes);
        }
        self.test_runs += 2 * outcomes.len();
        self.regressed = outcomes.iter().filter(|it| it.class() == Class::Regressed).count();
        Ok(self.regressed > 0)
    }

    /// Returns the name of the artifact with the culprits.
    fn isolate(&mut self, versions: &Sides<Version>, can_trace: bool) -> Result<&'static str> {
        let Analysis { options, workspace, .. } = &*self;
        let (outcomes, mut coverage) =
            (self.shards_of("bad", "outcomes"), self.shards_of("bad", "coverage"));
        let mut jobs = vec![
            Job::new("script-gen", "coverage.plan")
                .reading(["changes", "bad.build"])
                .argument("--coverage"),
        ];
        for (coverage, outcomes) in coverage.iter().zip(&outcomes) {
            jobs.push(Job::new("trace-collect", coverage).reading([
                "coverage.plan",
                "bad.build",
                outcomes,
            ]));
        }
        if can_trace {
            self.make.run("coverage", "Finding the changes that each test runs", &jobs)?;
        } else {
            coverage.clear();
        }

        let mut search = Job::new("ddmin", "culprits")
            .reading(["changes", "bad.build", "suite"])
            .reading(outcomes.iter().chain(&coverage))
            .option("slots", &workspace.trees)
            .option_if_given("prefix", versions.bad.last_commit().map(|it| it.0.prefix()))
            .option_if_given("max-builds", options.max_builds.map(|it| it.to_string()))
            .option_if_given("max-time", options.max_time.map(|it| it.as_secs_f64().to_string()));
        if let (Version::Commit(repository, good), Some((_, bad))) =
            (&versions.good, versions.bad.last_commit())
        {
            search = search
                .option("project", repository.folder())
                .option("good", good)
                .option("bad", bad);
        }
        self.make.run("isolate", "Isolating the culprit", &[search])?;
        self.report.inputs.push("culprits".to_owned());
        Ok("culprits")
    }

    /// `spent` is the time that the analysis has taken so far.
    fn shrink(&mut self, culprits: Option<&str>, spent: Duration) -> Result<&'static str> {
        let time = self.options.reduce_time.unwrap_or((spent / 4).max(LEAST_SHRINKING_TIME));
        let job = Job::new("shrink", "reductions")
            .reading(["good.build", "bad.build"])
            .reading(self.shards_of("bad", "outcomes"))
            .reading(culprits)
            .option("max-time", time.as_secs_f64().to_string())
            .flag_if(self.options.reduce, "unconfined");
        self.make.run("shrink", "Shrinking the input", &[job])?;
        self.report.inputs.push("reductions".to_owned());
        Ok("reductions")
    }

    /// Runs outside Make, so that it sees the user's terminal and names files as they did.
    fn report(self) -> Result<bool> {
        let job = self
            .report
            .clone()
            .option("builds", self.builds.to_string())
            .option("test-runs", self.test_runs.to_string())
            .flag_if(self.options.stacks, "stacks");
        let mut command = Command::new(whybroke_process::sibling("whybroke-report")?);
        command.args(&job.options).args(job.inputs.iter().map(|name| self.path(name)));
        Ok(command.arg("-o").arg(self.options.out.join("report.json")).status()?.success())
    }

    fn warn(&mut self, warning: &str) {
        self.report.options.push(format!("--warning={warning}").into());
    }

    fn shard(&self, job: Job, index: usize) -> Job {
        job.option("shard", format!("{}/{}", index + 1, self.shards))
    }

    fn shards_of(&self, side: &str, kind: &str) -> Vec<String> {
        (1..=self.shards).map(|shard| format!("{side}-{shard}.{kind}")).collect()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.workspace.out.join(artifact(name))
    }
}
