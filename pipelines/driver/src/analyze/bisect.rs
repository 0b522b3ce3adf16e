//! The phase that finds the first bad commits, on this machine or in rounds on a cluster.

use anyhow::Result;
use whybroke_schemas::Artifact;
use whybroke_schemas::bisection::Bisection;
use whybroke_schemas::changes::Side;
use whybroke_sources::Version;

use super::inquiry::Inquiry;
use crate::events::Event;
use crate::job::Job;
use crate::verdicts::Unsteady;

/// How many commits a cluster tries at once. Each round then does the work of three steps.
const CLUSTER_TRIALS: usize = 7;

impl Inquiry<'_, '_> {
    pub(super) fn bisect(&mut self) -> Result<Bisection> {
        let options = self.analysis.options;
        let history = match (&self.versions.good, self.versions.bad.last_commit()) {
            (Version::Commit(repository, good), Some((_, bad))) => Some((repository, good, bad)),
            _ => None,
        };
        let has_range = |it: &(_, &String, String)| {
            *it.1 != it.2 || matches!(self.versions.bad, Version::WorkingTree(_))
        };
        let Some((repository, good, bad)) =
            history.filter(|it| !options.no_isolate && has_range(it))
        else {
            if options.commit_only {
                self.analysis
                    .warn("--commit-only found no history; --good must name a git revision");
            }
            return Ok(Bisection::default());
        };
        let job = |name: &str| {
            let job = Job::new("bisect", name)
                .reading([
                    "changes".to_owned(),
                    self.searched.name("bad.build"),
                    self.analysis.own.name("suite"),
                ])
                .reading(self.analysis.outcome_names(&self.searched, Side::Bad))
                .option("project", repository.folder())
                .option("good", good)
                .option("bad", &bad);
            self.with_budget(job)
        };
        let (engine, mut trials) = (&self.analysis.engine, Vec::new());
        let asks = (engine.has_cluster() && options.max_builds.is_none())
            .then(|| CLUSTER_TRIALS.to_string());
        let bisection = loop {
            let search = job("bisection")
                .reading(&self.coverage)
                .reading(&trials)
                .option_if_given("ask", asks.as_ref());
            engine.run("bisect", "Finding the first bad commit", &[search])?;
            let bisection = Bisection::read(&self.analysis.path("bisection"))?;
            if bisection.wanted.is_empty() {
                break bisection;
            }
            let trial = |(worker, id): (usize, &String)| Job {
                is_trial: true,
                ..job(&format!("trial-{id:.12}-{}", trials.len()))
                    .option("try", id)
                    .option("worker", worker.to_string())
            };
            let jobs = Vec::from_iter(bisection.wanted.iter().enumerate().map(trial));
            engine.run("trials", "Trying commits on the cluster", &jobs)?;
            trials.extend(jobs.into_iter().map(|it| it.name));
        };
        if bisection.is_unsteady && !options.running.print_jobs {
            return Err(Unsteady.into());
        }
        for commit in
            bisection.first_bad.iter().filter(|it| it.is_same_failure).flat_map(|it| &it.commit)
        {
            Event::Finding(format!("first bad commit: {:.10} {}", commit.id, commit.subject))
                .emit();
        }
        self.analysis.summary.inputs.push("bisection".to_owned());
        self.analysis.summary.is_incomplete |= bisection.was_cut_short;
        Ok(bisection)
    }
}
