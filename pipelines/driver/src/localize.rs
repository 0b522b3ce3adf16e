//! `whybroke localize`: traces every test on one version, and ranks its lines.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use whybroke_cli::wrong_call;
use whybroke_schemas::changes::Side;
use whybroke_sources::Version;

use crate::analysis::Analysis;
use crate::job::Job;
use crate::options::Options;

/// The options that mean nothing without a good version.
const IDLE: &[&str] = &[
    "good",
    "history",
    "same_output",
    "no_isolate",
    "commit_only",
    "max_builds",
    "no_reduce",
    "reduce",
    "reduce_time",
    "no_impact",
    "stacks",
    "library_calls",
];

pub(crate) fn trim_help(command: clap::Command) -> clap::Command {
    IDLE.iter().fold(command, |command, id| command.mut_arg(id, |it| it.hide(true)))
}

/// `given` has only the command line, since one whybroke.toml serves both commands.
pub(crate) fn run(given: &Options, options: &Options) -> Result<ExitCode> {
    ensure!(
        given.good.is_none(),
        wrong_call!("localize takes no --good; with a good version, run whybroke analyze")
    );
    ensure!(
        !options.suite.same_output,
        wrong_call!(
            "--same-output needs a good version; give --expect, or let the exit status decide"
        )
    );
    options.validate()?;
    let bad = Version::resolve(options.bad.as_deref(), &std::env::current_dir()?)?;
    whybroke_tracer::check_ptrace()?;
    Analysis::judge(options, None, bad, false)?.conclude(Analysis::rank)
}

impl Analysis {
    fn rank(&mut self) -> Result<()> {
        let pair = self.traceable(self.own)?.context("the tests did not fail again")?;
        let (build, outcomes) = (pair.bad.build(), self.shards_of(pair, Side::Bad, "outcomes"));
        self.summary.build = Some(build.clone());
        let traces = Vec::from_iter((1..=self.shards).map(|it| format!("bad-{it}.traces")));
        let mut jobs = vec![Job::new("script-gen", "bad.plan").reading([&build]).argument("--all")];
        for (traces, outcomes) in traces.iter().zip(&outcomes) {
            let job = Job::new("trace-collect", traces).reading(["bad.plan", &build, outcomes]);
            let job = job.option("tracer", &self.options.tracer).argument("--all");
            // GDB cannot record dependences.
            jobs.push(job.flag_if(self.options.tracer != "gdb", "dependences"));
        }
        self.engine.run("Tracing the tests", &jobs)?;

        let rank = Job::new("rank", "suspects")
            .reading(traces.iter().chain(&outcomes))
            .reading([&build])
            .reading((!self.options.no_rerun).then_some("bad.plan"))
            .seconds("max-time", self.options.max_time);
        self.engine.run("Ranking the lines", &[rank])?;
        self.summary.inputs.extend(["bad.plan", "suspects"].map(String::from));
        Ok(())
    }
}
