//! Checks verdicts that a shortcut or the setting may have caused.

use std::path::Path;

use anyhow::{Result, ensure};
use whybroke_footprint::{Places, SharedWrites};
use whybroke_schemas::Artifact;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Side;
use whybroke_schemas::footprint::Access;
use whybroke_schemas::outcomes::{Outcome, Outcomes, Suite};

use crate::analysis::Analysis;
use crate::decisions::Surprise;
use crate::job::Job;
use crate::pair::{Flags, Pair, Way};

impl Analysis {
    /// Also gathers what the builds and tests have read outside the versions.
    pub(super) fn doubt(&mut self, pair: Pair) -> Result<Option<Surprise>> {
        let outcomes = self.outcomes(pair)?;
        if self.differ_on_plain_build(pair, &outcomes)? {
            return Ok(Some(if self.is_watched() { Surprise::Test } else { Surprise::Order }));
        }
        for target in pair.targets() {
            let build = self.built(target)?;
            let shared = SharedWrites::of(&Places::of_root(&build.root));
            for shard in self.shards_of(pair, target.side, "outcomes") {
                let outside = Outcomes::read(&self.path(&shard))?.outside.unwrap_or_default();
                let mut read = outside.iter().filter(|it| it.touch.access == Access::Read);
                if read.any(|it| shared.may_mislead(it.touch.path())) {
                    return Ok(Some(Surprise::Order));
                }
                self.check_programs(outside.iter().map(|it| it.touch.path()), &build, &outcomes)?;
                self.question.outside.extend(outside);
            }
            self.question
                .outside
                .extend(build.outside.into_iter().filter(|it| it.touch.is_outside()));
        }
        Ok(None)
    }

    /// Builds the good version the plain way, and runs some of the tests there that fail on both.
    fn differ_on_plain_build(&mut self, pair: Pair, outcomes: &[Outcome]) -> Result<bool> {
        let tests = whybroke_test_runner::surprising(outcomes, self.is_watched());
        let cache = whybroke_cli::open_cache(self.engine.cache())?;
        let key = cache.key(&("plain", Vec::from_iter(tests.iter().map(|it| it.good_run().basis))));
        // With no watch, that build would replace the user's own files there.
        let is_shared = Places::shared_file(&self.workspace.trees).is_symlink();
        let is_settled = self.surprise == Some(Surprise::Order) || pair.bad.way == Way::Recorded;
        let Some(plain) = pair.good.map(|it| it.with(Flags::Plain)) else { return Ok(false) };
        if tests.is_empty()
            || is_shared
            || is_settled
            || cache.get::<()>(key).is_some()
            || self.build(&[plain], None)?.is_err()
        {
            return Ok(false);
        }
        let (suite, name) = (plain.name("suite"), plain.name("good.outcomes"));
        Suite { tests: tests.iter().map(|it| it.test.clone()).collect(), kept: Vec::new() }
            .write(&self.claim(&suite)?, &[])?;
        let job = Job::new("run-tests", &name)
            .reading([plain.build(), suite])
            .reading(self.shards_of(pair, Side::Good, "outcomes"))
            .argument("--find-flaky");
        self.engine.run("Running the tests that fail there", &[job])?;
        let differs = |it: &Outcome| !it.is_flaky && it.run.verdict != it.good_run().verdict;
        if Outcomes::read(&self.path(&name))?.outcomes.iter().any(differs) {
            return Ok(true);
        }
        cache.put(key, ());
        Ok(false)
    }

    /// A test that runs the user's own build of a program cannot tell the versions apart.
    fn check_programs<'p>(
        &mut self,
        mut used: impl Iterator<Item = &'p Path>,
        build: &Build,
        outcomes: &[Outcome],
    ) -> Result<()> {
        let project = std::env::current_dir().unwrap_or_default();
        let names = Vec::from_iter(build.binaries.iter().filter_map(|it| it.file_name()));
        let is_ours = |it: &&Path| {
            it.starts_with(&project)
                && !it.starts_with(&self.workspace.cache)
                && it.file_name().is_some_and(|it| names.contains(&it))
        };
        let Some(program) = used.find(is_ours).filter(|_| self.good.is_some()) else {
            return Ok(());
        };
        let problem = format!(
            "a test runs {} from your checkout and not the copy of each version, so it cannot tell them apart; name the program relative to the project",
            program.display()
        );
        // That no test has regressed would be a false answer.
        ensure!(outcomes.iter().any(Outcome::fails_anew), problem);
        self.warn(&problem);
        Ok(())
    }
}
