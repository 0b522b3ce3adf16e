//! Two versions that are compared, and the names of their artifacts. It also builds and tests them.

use std::path::PathBuf;

use anyhow::{Error, Result};
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::outcomes::{Outcome, Outcomes, Suite};
use whybroke_test_runner::conceal;

use crate::analysis::Analysis;
use crate::job::Job;

/// Jobs are written with plain names, such as `bad.build`, and a pair gives each its prefix.
#[derive(Clone, Default)]
pub(crate) struct Pair {
    /// For a first bad commit and its parent, the commit's number. `None` for the user's versions.
    pub commit: Option<usize>,
    /// Tells its builds, suite and outcomes from others of the same sources.
    pub label: &'static str,
    /// Tells its suite and outcomes from earlier ones of the same builds.
    pub round: &'static str,
    pub is_unoptimised: bool,
    /// The translation units that are optimised all the same.
    pub optimised: Vec<String>,
    pub ignores_warnings: bool,
    pub is_plain: bool,
    /// Slots that already hold its versions, built in this way.
    pub slots: Sides<Option<String>>,
}

impl Pair {
    /// In place of a commit's number: the bad version, and the same with a culprit reverted.
    pub(crate) const REVERTED: usize = 0;

    pub(crate) fn name(&self, plain: &str) -> String {
        match [".outcomes", "suite"].iter().any(|it| plain.ends_with(it)) {
            true => self.prefixed(&format!("{}{plain}", self.round), true),
            false => self.prefixed(plain, plain.ends_with(".build")),
        }
    }

    fn prefixed(&self, plain: &str, is_labelled: bool) -> String {
        let commit = self.commit.map(|it| format!("commit-{it}-")).unwrap_or_default();
        let label = if is_labelled && !self.label.is_empty() {
            format!("{}-", self.label)
        } else {
            String::new()
        };
        format!("{commit}{label}{plain}")
    }

    pub(crate) fn adopt(&self, mut job: Job) -> Job {
        job.name = self.name(&job.name);
        job.inputs.iter_mut().for_each(|it| *it = self.name(it));
        job
    }

    /// All slots have names of one length, since the length of a path moves a program's stack.
    pub(crate) fn slot(&self, side: Side) -> String {
        if let Some(slot) = &self.slots[side] {
            return slot.clone();
        }
        match self.commit {
            Some(number) => format!("{:.1}{number:03x}", side.name()),
            None if self.is_unoptimised => format!("{:.1}-O0", side.name()),
            None => format!("{:_<4}", side.name()),
        }
    }
}

impl Analysis<'_> {
    /// Runs jobs whose names are all the pair's own.
    pub(crate) fn run_on(
        &self,
        pair: &Pair,
        phase: &str,
        title: &str,
        jobs: impl IntoIterator<Item = Job>,
    ) -> Result<()> {
        self.engine.run(
            &pair.prefixed(phase, true),
            title,
            &Vec::from_iter(jobs.into_iter().map(|it| pair.adopt(it))),
        )
    }

    pub(crate) fn source(&self, pair: &Pair, side: Side) -> PathBuf {
        self.workspace.source(pair.commit, side)
    }

    /// The inner error says that a version does not build.
    pub(crate) fn build(
        &self,
        pair: &Pair,
        sides: &[Side],
        title: &str,
        is_clean: bool,
    ) -> Result<Result<(), Error>> {
        let Analysis { options, workspace, .. } = self;
        let build = |&side: &Side| Job {
            failure: Some(match self.has_good() {
                true => format!("the {} version does not build", side.name()),
                false => "the project does not build".to_owned(),
            }),
            ..Job::new("build", format!("{}.build", side.name()))
                .argument(self.source(pair, side))
                .option("slot", workspace.trees.join(pair.slot(side)))
                .option_if_given("configure", options.configure.as_deref().map(conceal))
                .option_if_given("build", options.build.as_deref().map(conceal))
                .option_if_given("build-timeout", options.build_timeout.map(|it| it.to_string()))
                .flag_if(!pair.is_unoptimised, "keep-optimisation")
                .flag_if(pair.ignores_warnings, "ignore-warnings")
                .flag_if(pair.is_plain || options.plain, "plain")
                .flag_if(is_clean, "clean")
                .option_for_each("optimise", &pair.optimised)
        };
        let mut jobs = Vec::from_iter(sides.iter().map(build));
        if self.has_good() && !self.path(&pair.name("changes")).exists() {
            let sources = Sides::from_fn(|side| self.source(pair, side));
            jobs.push(Job::new("diff", "changes").argument(sources.good).argument(sources.bad));
        }
        let (phase, jobs) = (
            pair.prefixed("build", true),
            Vec::from_iter(jobs.into_iter().map(|it| pair.adopt(it))),
        );
        // With no watch, both builds may write the same files outside, and the bad one's must stand.
        let (first, rest) = jobs.split_at(usize::from(sides.len() > 1 && !self.is_watched()));
        if !first.is_empty()
            && let error @ Err(_) = self.engine.attempt(&format!("{phase}-first"), title, first)?
        {
            return Ok(error);
        }
        self.engine.attempt(&phase, title, rest)
    }

    /// Runs the suite on each version. `finish` completes the jobs of the bad one.
    pub(crate) fn test(
        &self,
        pair: &Pair,
        suite: &Suite,
        title: &str,
        finish: impl Fn(Job) -> Job,
    ) -> Result<Vec<Outcome>> {
        suite.write(&self.claim(&pair.name("suite"))?, &[])?;
        let (good, bad) =
            (self.shards_of(Side::Good, "outcomes"), self.shards_of(Side::Bad, "outcomes"));
        let mut jobs = Vec::new();
        for (index, (good, bad)) in good.iter().zip(&bad).enumerate() {
            let job = |name| {
                Job::new("run-tests", name)
                    .option("shard", format!("{}/{}", index + 1, self.shards))
            };
            if self.has_good() {
                jobs.push(job(good).reading(["good.build", "suite"]));
                jobs.push(finish(job(bad).reading(["bad.build", "good.build", good])));
            } else {
                jobs.push(finish(job(bad).reading(["bad.build", "suite"])));
            }
        }
        self.run_on(pair, &format!("{}outcomes", pair.round), title, jobs)?;
        self.outcomes(pair)
    }

    /// On the pair's bad side.
    pub(crate) fn outcomes(&self, pair: &Pair) -> Result<Vec<Outcome>> {
        let shards = self
            .outcome_names(pair, Side::Bad)
            .into_iter()
            .map(|it| Ok(Outcomes::read(&self.path(&it))?.outcomes));
        Ok(shards.collect::<Result<Vec<_>>>()?.concat())
    }

    pub(crate) fn outcome_names(&self, pair: &Pair, side: Side) -> Vec<String> {
        self.shards_of(side, "outcomes").iter().map(|it| pair.name(it)).collect()
    }

    pub(crate) fn shards_of(&self, side: Side, kind: &str) -> Vec<String> {
        (1..=self.shards).map(|shard| format!("{}-{shard}.{kind}", side.name())).collect()
    }
}
