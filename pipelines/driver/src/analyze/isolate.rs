//! The phases that search for hunks.

use anyhow::Result;
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::{Changes, Side};
use whybroke_schemas::culprits::Culprits;
use whybroke_wording::count;

use super::commits::Subject;
use crate::analysis::Analysis;
use crate::events::Event;
use crate::job::Job;
use crate::pair::{Pair, Scope, Target};

const ANNOUNCED_HUNKS: usize = 3;

impl Analysis {
    pub(super) fn isolate(&mut self, Subject { exact, traced: pair }: Subject) -> Result<Culprits> {
        let (name, changes, scope) = (pair.name("culprits"), self.changes(pair)?, pair.bad.scope);
        let good = exact.good.iter().chain(&pair.good).map(|it| it.build());
        let job =
            self.isolating(&name, pair, exact)?.reading([&changes]).artifacts("good-build", good);
        self.search("Isolating the culprit", job.flag_if(scope != Scope::Outer, "at-commit"))?;
        let (found, changes) = (self.read_culprits(&name)?, Changes::read(&self.path(&changes))?);
        for culprit in found.culprits.iter().filter(|_| scope != Scope::Reverted) {
            let places =
                culprit.hunks.iter().map(|it| (&changes.files[it.hunk.file], it.hunk.line()));
            let places = places.map(|(file, line)| {
                file.variable().map_or(format!("{}:{line}", file.path()), |it| format!("${it}"))
            });
            let mut places = Vec::from_iter(places.take(ANNOUNCED_HUNKS));
            places.extend((culprit.hunks.len() > ANNOUNCED_HUNKS).then(|| "...".to_owned()));
            let title = if scope == Scope::Outer { "culprit" } else { "introduced by" };
            let noun =
                if self.options.good_env == self.options.bad_env { "hunk" } else { "change" };
            let (size, places) = (count(culprit.hunks.len(), noun), places.join(", "));
            self.tell(Event::Finding(format!("{title}: {size}, at {places}")));
        }
        Ok(found)
    }

    /// Where a variable is the cause, finds the files and the functions that it breaks.
    pub(super) fn mix(&mut self, exact: Pair, found: &Culprits) -> Result<()> {
        let files = Changes::read(&self.path(&exact.name("changes")))?.files;
        for (number, culprit) in (1..).zip(&found.culprits) {
            if culprit.hunks.iter().any(|it| files[it.hunk.file].variable().is_some()) {
                let (name, good) = (format!("mixture-{number}"), exact.good.map(Target::build));
                let job = self.mixing(name.clone(), exact, &culprit.tests[0]);
                self.search("Mixing the two builds", job.artifacts("against", good))?;
                self.summary.inputs.push(name);
            }
        }
        Ok(())
    }

    /// From the pair's commit to the bad version. Returns the name of the artifact.
    pub(super) fn diff_since(&self, pair: Pair) -> Result<String> {
        let [commit, bad] =
            [pair.bad.scope, Scope::Outer].map(|it| self.workspace.source(it, Side::Bad));
        let job = Job::new("diff", pair.name("since"))
            .argument("--lines-only")
            .argument(commit)
            .argument(bad);
        self.engine
            .run("Comparing that commit with the bad version", &[job])
            .map(|()| pair.name("since"))
    }

    /// Finds the reverts on the bad version, with variants that are built as the commit's were.
    pub(super) fn carry(&mut self, pair: Pair) -> Result<Culprits> {
        let (name, covered) = (pair.name("carried"), self.for_coverage()?);
        let job = self
            .isolating(&name, covered, self.own)?
            .reading([pair.name("since")])
            .artifacts("like", [pair.bad.build()])
            .artifacts("introduced", ["changes", "culprits"].map(|it| pair.name(it)));
        self.search("Carrying the revert to the bad version", job)?;
        self.read_culprits(&name)
    }

    fn read_culprits(&mut self, name: &str) -> Result<Culprits> {
        let found = Culprits::read(&self.path(name))?;
        if found.was_cut_short {
            self.summary.is_incomplete = true;
            self.warn(
                "the budget ran out in the search for hunks; run this again to go on from there",
            );
        }
        Ok(found)
    }
}
