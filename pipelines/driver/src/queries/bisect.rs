//! Finds the first bad commits, on this machine or in rounds on a cluster; and the budget of all searches.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use whybroke_schemas::Artifact;
use whybroke_schemas::bisection::{Bisection, FirstBad};
use whybroke_schemas::changes::Side;
use whybroke_sources::{Repository, Version};

use crate::analysis::Analysis;
use crate::decisions::{Commits, Query};
use crate::events::Event;
use crate::job::Job;
use crate::pair::{Pair, Round, Scope};

/// How many commits a cluster tries at once. Each round then does the work of three steps.
const CLUSTER_TRIALS: usize = 7;

impl Analysis {
    /// The repository, and the good and the last commit, if anything lies between the versions.
    pub(crate) fn history(&self) -> Option<(Repository, String, String)> {
        let (Version::Commit(repository, good), (_, bad)) =
            (self.good.as_ref()?, self.bad.last_commit()?)
        else {
            return None;
        };
        let has_range = *good != bad || matches!(self.bad, Version::WorkingTree(_));
        (has_range && !self.options.no_isolate).then(|| (repository.clone(), good.clone(), bad))
    }

    pub(super) fn bisect(&mut self, pair: Pair, may_be_stale: bool) -> Result<Commits> {
        let is_provisional = pair.round == Round::Provisional;
        let covered = if is_provisional {
            let failing = self.outcomes(pair)?;
            self.announce("failing", &Vec::from_iter(failing.iter()));
            pair
        } else {
            self.accept(pair)?;
            self.for_coverage()?
        };
        let (coverage, (repository, good, bad)) =
            (self.cover(covered)?, self.history().context("no history")?);
        let earlier = self.known.0.keys().filter(|it| matches!(it, Query::Bisect { .. })).count();
        let name =
            if earlier == 0 { "bisection".to_owned() } else { format!("bisection-{earlier}") };
        let job = Job::new("bisect", &name)
            .reading([self.changes(pair)?, pair.bad.build(), pair.suite()])
            .reading(self.shards_of(pair, Side::Bad, "outcomes"))
            .option("project", repository.folder())
            .option("good", good)
            .option("bad", bad)
            .flag_if(is_provisional, "unproved-good")
            .flag_if(may_be_stale, "stale")
            .flag_if(matches!(self.bad, Version::Commit(..)), "unedited")
            .flag_if(self.can_borrow() && !self.options.commit_only, "defer-mends");
        self.bisect_by(job.reading(coverage))?;
        if self.searches.bisection.is_unsteady {
            return Ok(Commits::Unsteady);
        }
        let regressed = self.outcomes(pair)?.iter().filter(|it| it.fails_anew()).count();
        Ok(match &self.searches.bisection.first_bad[..] {
            [only]
                if only.is_same_failure
                    && only.tests.len() == regressed
                    && !only.follows_good_version =>
            {
                self.searches.parent.get_or_insert(only.clone());
                Commits::One
            }
            _ => Commits::Other,
        })
    }

    /// Tries the later commits that undo a line of these culprits. Returns whether one has mended the
    /// fault, so that the first bad commit is another.
    pub(crate) fn finds_mend(&mut self, culprits: String) -> Result<bool> {
        let is_due =
            |it: &Job| self.searches.bisection.has_deferred_mends && !it.inputs.contains(&culprits);
        let Some(job) = self.searches.bisecting.clone().filter(is_due) else { return Ok(false) };
        let parents =
            |it: &Bisection| Vec::from_iter(it.first_bad.iter().map(|it| it.parent.clone()));
        let (before, name) = (parents(&self.searches.bisection), format!("{culprits}-bisection"));
        self.bisect_by(Job { name, ..job }.reading([culprits]))?;
        Ok(parents(&self.searches.bisection) != before)
    }

    fn bisect_by(&mut self, job: Job) -> Result<()> {
        let name = job.name.clone();
        let asks = self.engine.has_cluster() && self.options.max_builds.is_none();
        let mut trials = Vec::<String>::new();
        self.searches.bisection = loop {
            let search = job.clone().reading(&trials).number("ask", asks.then_some(CLUSTER_TRIALS));
            self.engine.forget(&name);
            self.search("Finding the first bad commit", search)?;
            let bisection = Bisection::read(&self.path(&name))?;
            if bisection.wanted.is_empty() {
                break bisection;
            }
            let trial = |(worker, id): (usize, &String)| Job {
                name: format!("trial-{id:.12}-{}-{name}", trials.len()),
                is_trial: true,
                ..self.with_budget(job.clone()).option("try", id).number("worker", Some(worker))
            };
            let jobs = Vec::from_iter(bisection.wanted.iter().enumerate().map(trial));
            self.engine.run("Trying commits on the cluster", &jobs)?;
            trials.extend(jobs.into_iter().map(|it| it.name));
        };
        (self.summary.bisection, self.searches.bisecting) = (Some(name), Some(job));
        let same = self
            .searches
            .bisection
            .first_bad
            .iter()
            .filter(|it| it.is_same_failure && !self.searches.bisection.is_unsteady);
        for commit in Vec::from_iter(same.flat_map(|it| it.commit.clone())) {
            self.tell(Event::Finding(format!(
                "first bad commit: {:.10} {}",
                commit.id, commit.subject
            )));
        }
        Ok(())
    }

    /// A commit keeps its number, also when the bisection is made again.
    pub(crate) fn scope_of(&mut self, first_bad: &FirstBad) -> Scope {
        let is_same =
            |it: &FirstBad| (&it.parent, &it.tests) == (&first_bad.parent, &first_bad.tests);
        if !self.searches.commits.iter().any(is_same) {
            self.searches.commits.push(first_bad.clone());
        }
        Scope::Commit(1 + self.searches.commits.iter().position(is_same).unwrap_or(0))
    }

    pub(crate) fn first_bad(&self, scope: Scope) -> Option<&FirstBad> {
        match scope {
            Scope::Parent => self.searches.parent.as_ref(),
            Scope::Commit(number) => self.searches.commits.get(number - 1),
            Scope::Outer | Scope::Reverted => None,
        }
    }

    /// Runs a job that builds variants, with what is left of the user's budget.
    pub(crate) fn search(&mut self, title: &str, job: Job) -> Result<()> {
        self.searches.start.get_or_insert_with(Instant::now);
        let before = self.engine.work.get().builds;
        self.engine.run(title, &[self.with_budget(job)])?;
        let spent = self.engine.work.get().builds - before;
        self.searches.builds_left = self.searches.builds_left.map(|it| it.saturating_sub(spent));
        Ok(())
    }

    fn with_budget(&self, job: Job) -> Job {
        let spent = self.searches.start.map(|it| it.elapsed()).unwrap_or_default();
        let time =
            self.options.max_time.map(|it| it.saturating_sub(spent).max(Duration::from_micros(1)));
        job.option("slots", &self.workspace.trees)
            .number("max-builds", self.searches.builds_left)
            .seconds("max-time", time)
    }

    /// A job of the `mix` stage on the pair's bad side.
    pub(crate) fn mixing(&self, name: String, pair: Pair, test: &str) -> Job {
        let outcomes = self.shards_of(pair, Side::Bad, "outcomes");
        Job::new("mix", name).reading([pair.bad.build()]).reading(outcomes).option("test", test)
    }

    /// A job of the `ddmin` stage on the pair's bad side, whose answer is checked as `exact` was built.
    pub(crate) fn isolating(&self, name: &str, pair: Pair, exact: Pair) -> Result<Job> {
        let repository = self.bad.last_commit().map(|it| it.0);
        Ok(Job::new("ddmin", name)
            .reading([pair.bad.build()])
            .reading(
                self.shards_of(pair, Side::Bad, "outcomes").into_iter().chain(self.cover(pair)?),
            )
            .artifacts("check-with", [exact.bad.build()])
            .options("prefix", repository.map(|it| it.prefix()))
            .options("project", repository.map(|it| it.folder())))
    }
}
