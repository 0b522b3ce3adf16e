//! `whybroke analyze`: the phases, each a list of jobs that is known once the one before has ended.

mod explain;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use whybroke_cli::wrong_call;
use whybroke_schemas::changes::Sides;
use whybroke_sources::Version;

use crate::analysis::Analysis;
use crate::job::Job;
use crate::options::Options;

const LEAST_SHRINKING_TIME: Duration = Duration::from_secs(5);

pub(crate) fn run(options: Options) -> Result<ExitCode> {
    let start = Instant::now();
    let good = options.good.as_deref().filter(|name| !name.is_empty());
    ensure!(
        good.is_some(),
        wrong_call!("name the version that works with --good, or as `good` in whybroke.toml")
    );
    options.validate()?;
    let project = std::env::current_dir()?;
    let names = Sides { good, bad: options.bad.as_deref() };
    let versions = Sides::try_from_fn(|side| Version::resolve(names[side], &project))?;
    let mut analysis = Analysis::start(&options, Some(&versions.good), &versions.bad)?;
    if analysis.find_regressions()? {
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
    analysis.report()
}

impl Analysis<'_> {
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
}
