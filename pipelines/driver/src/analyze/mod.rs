//! `whybroke analyze`: the phases, each a list of jobs that is known once the one before has ended.

mod explain;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use whybroke_cli::wrong_call;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_sources::Version;

use crate::analysis::Analysis;
use crate::history::Memory;
use crate::job::Job;
use crate::options::Options;

const LEAST_SHRINKING_TIME: Duration = Duration::from_secs(5);

pub(crate) fn run(options: Options) -> Result<ExitCode> {
    let (start, project) = (Instant::now(), std::env::current_dir()?);
    options.validate()?;
    let named = options.good.as_deref().filter(|name| !name.is_empty());
    let bad = Version::resolve(options.bad.as_deref(), &project)?;
    if named.is_some() && !options.history {
        return compare(&options, Sides { good: Version::resolve(named, &project)?, bad }, start);
    }
    ensure!(
        !options.running.print_jobs,
        wrong_call!("--print-jobs needs --good, and no --history")
    );
    let (survey, outcomes) = Analysis::survey(&options, &bad)?;
    let failing =
        Vec::from_iter(outcomes.iter().filter(|it| it.fails_anew()).map(|it| it.test.name.clone()));
    let mut memory = Memory::open(&survey.workspace)?;
    let is_first = memory.is_empty() && !options.history;
    memory.record(&outcomes, &failing)?;
    let good = match memory.restore(&failing)? {
        Some(folder) => Version::Folder(folder),
        None if named.is_some() && !failing.is_empty() => Version::resolve(named, &project)?,
        None if is_first && !failing.is_empty() => {
            return Err(wrong_call!(
                "no state is known in which {} passed; name the version that works with --good, or as \
             `good` in whybroke.toml",
                whybroke_wording::printable(&failing[0])
            ));
        }
        None => return survey.finish(),
    };
    drop(survey);
    compare(&options, Sides { good, bad }, start)
}

fn compare(options: &Options, versions: Sides<Version>, start: Instant) -> Result<ExitCode> {
    Analysis::run(options, Some(&versions.good), &versions.bad, |analysis| {
        let forbidden = whybroke_tracer::check_ptrace().err();
        let can_trace = forbidden.inspect(|error| analysis.warn(&error.to_string())).is_none();
        let coverage = if can_trace { analysis.cover()? } else { Vec::new() };
        let culprits =
            (!options.no_isolate).then(|| analysis.isolate(&versions, &coverage)).transpose()?;
        let reductions =
            (!options.no_reduce).then(|| analysis.shrink(culprits, start.elapsed())).transpose()?;
        if can_trace { analysis.explain(culprits, reductions) } else { Ok(()) }
    })
}

impl Analysis<'_> {
    /// Each phase returns the names of its artifacts.
    fn cover(&self) -> Result<Vec<String>> {
        let coverage = self.shards_of(Side::Bad, "coverage");
        let mut jobs = vec![
            Job::new("script-gen", "coverage.plan")
                .reading(["changes", "bad.build"])
                .argument("--coverage"),
        ];
        for (name, outcomes) in coverage.iter().zip(&self.shards_of(Side::Bad, "outcomes")) {
            jobs.push(Job::new("trace-collect", name).reading([
                "coverage.plan",
                "bad.build",
                outcomes,
            ]));
        }
        self.engine.run("coverage", "Finding the changes that each test runs", &jobs)?;
        Ok(coverage)
    }

    fn isolate(&mut self, versions: &Sides<Version>, coverage: &[String]) -> Result<&'static str> {
        let Analysis { options, workspace, .. } = &*self;
        let mut search = Job::new("ddmin", "culprits")
            .reading(["changes", "bad.build", "suite"])
            .reading(self.shards_of(Side::Bad, "outcomes"))
            .reading(coverage)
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
        self.engine.run("isolate", "Isolating the culprit", &[search])?;
        self.summary.inputs.push("culprits".to_owned());
        Ok("culprits")
    }

    /// `spent` is the time that the analysis has taken so far.
    fn shrink(&mut self, culprits: Option<&str>, spent: Duration) -> Result<&'static str> {
        let time = self.options.reduce_time.unwrap_or((spent / 4).max(LEAST_SHRINKING_TIME));
        let job = Job::new("shrink", "reductions")
            .reading(["good.build", "bad.build"])
            .reading(self.shards_of(Side::Bad, "outcomes"))
            .reading(culprits)
            .option("max-time", time.as_secs_f64().to_string())
            .flag_if(self.options.reduce, "unconfined");
        self.engine.run("shrink", "Shrinking the input", &[job])?;
        self.summary.inputs.push("reductions".to_owned());
        Ok("reductions")
    }
}
