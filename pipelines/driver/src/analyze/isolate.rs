//! The phases that search for hunks, and the budget that they share with the bisection.

use std::time::Duration;

use anyhow::Result;
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::{Changes, Side};
use whybroke_schemas::culprits::Culprits;
use whybroke_wording::count;

use super::inquiry::Inquiry;
use crate::events::Event;
use crate::job::{Job, artifact};
use crate::pair::Pair;

/// A commit and its parent, and a twin each for that pair and for the bad version.
const BUILDS_A_PAIR: u64 = 5;
const ANNOUNCED_HUNKS: usize = 3;

impl Inquiry<'_, '_> {
    pub(super) fn isolate(&mut self, pair: &Pair, coverage: &[String]) -> Result<Culprits> {
        let job = self
            .search("culprits")
            .flag_if(pair.commit.is_some(), "at-commit")
            .reading(["changes", "bad.build"]);
        let job = job.reading(self.analysis.shards_of(Side::Bad, "outcomes")).reading(coverage);
        self.analysis.run_on(pair, "isolate", "Isolating the culprit", [job])?;
        let (found, changes) = (
            self.read(pair, "culprits")?,
            Changes::read(&self.analysis.path(&pair.name("changes")))?,
        );
        for culprit in found.culprits.iter().filter(|_| pair.commit != Some(Pair::REVERTED)) {
            let places =
                culprit.hunks.iter().map(|it| (&changes.files[it.hunk.file], it.hunk.line()));
            let places = places.map(|(file, line)| {
                file.variable().map_or(format!("{}:{line}", file.path()), |it| format!("${it}"))
            });
            let mut places = Vec::from_iter(places.take(ANNOUNCED_HUNKS));
            places.extend((culprit.hunks.len() > ANNOUNCED_HUNKS).then(|| "...".to_owned()));
            let title = if pair.commit.is_some() { "introduced by" } else { "culprit" };
            Event::Finding(format!(
                "{title}: {}, at {}",
                count(
                    culprit.hunks.len(),
                    if self.analysis.options.good_env == self.analysis.options.bad_env {
                        "hunk"
                    } else {
                        "change"
                    }
                ),
                places.join(", ")
            ))
            .emit();
        }
        Ok(found)
    }

    /// Where a variable is the cause, finds the files and the functions that it breaks.
    pub(super) fn mix(&mut self, pair: &Pair, found: &Culprits) -> Result<()> {
        let analysis = &mut *self.analysis;
        let files = Changes::read(&analysis.path(&pair.name("changes")))?.files;
        for (number, culprit) in (1..).zip(&found.culprits) {
            if culprit.hunks.iter().any(|it| files[it.hunk.file].variable().is_some()) {
                let name = format!("mixture-{number}");
                let job = analysis
                    .mixing(&name, &culprit.tests[0])
                    .option("against", artifact(&analysis.own.name("good.build")));
                analysis.engine.run(&name, "Mixing the two builds", &[job])?;
                analysis.summary.inputs.push(name);
            }
        }
        Ok(())
    }

    /// From the pair's commit to the bad version.
    pub(super) fn diff_since(&self, pair: &Pair) -> Result<()> {
        let analysis = &*self.analysis;
        let job = Job::new("diff", "since")
            .argument("--lines-only")
            .argument(analysis.source(pair, Side::Bad))
            .argument(analysis.source(&analysis.own, Side::Bad));
        analysis.run_on(pair, "since", "Comparing that commit with the bad version", [job])
    }

    /// Finds the reverts on the bad version.
    pub(super) fn carry(&mut self, pair: &Pair) -> Result<Culprits> {
        let name = pair.name("carried");
        let job = self
            .search(&name)
            .reading([pair.name("since"), self.searched.name("bad.build")])
            .reading(self.analysis.outcome_names(&self.searched, Side::Bad))
            .reading(&self.coverage)
            .option("introduced", artifact(&pair.name("changes")))
            .option("introduced", artifact(&pair.name("culprits")));
        self.analysis.engine.run(&name, "Carrying the revert to the bad version", &[job])?;
        self.read(pair, "carried")
    }

    fn read(&mut self, pair: &Pair, name: &str) -> Result<Culprits> {
        let found = Culprits::read(&self.analysis.path(&pair.name(name)))?;
        if found.was_cut_short {
            self.analysis.summary.is_incomplete = true;
            self.analysis.warn(
                "the budget ran out in the search for hunks; run this again to go on from there",
            );
        }
        Ok(found)
    }

    fn search(&self, name: &str) -> Job {
        let repository = self.versions.bad.last_commit().map(|it| it.0);
        let job = Job::new("ddmin", name)
            .option_if_given("prefix", repository.map(|it| it.prefix()))
            .option_if_given("project", repository.map(|it| it.folder()));
        self.with_budget(job)
    }

    /// Gives a search its slots, and what is left of the user's budget.
    pub(super) fn with_budget(&self, job: Job) -> Job {
        let analysis = &*self.analysis;
        let time =
            analysis.options.max_time.map(|it| it.saturating_sub(self.search_start.elapsed()));
        job.option("slots", &analysis.workspace.trees)
            .option("check-with", artifact(&analysis.own.name("bad.build")))
            .option_if_given("max-builds", self.builds_left().map(|it| it.to_string()))
            .option_if_given(
                "max-time",
                time.map(|it| it.max(Duration::from_micros(1)).as_secs_f64().to_string()),
            )
    }

    pub(super) fn has_budget_for_pair(&self) -> bool {
        self.builds_left().is_none_or(|it| it >= BUILDS_A_PAIR)
    }

    fn builds_left(&self) -> Option<u64> {
        let spent = self.analysis.engine.work.get().builds - self.builds_before;
        self.analysis.options.max_builds.map(|it| it.saturating_sub(spent))
    }
}
