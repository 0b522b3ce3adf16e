//! Finds the tests that their framework judges otherwise than we do.

use std::path::Path;

use anyhow::Result;
use whybroke_cache::Cache;
use whybroke_schemas::changes::Side;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::{End, Oracle, Outcome, Run, Test, Verdict};

use super::Framework;

impl Framework {
    /// Has the framework run the tests whose verdicts matter on this side: those that do not pass, or
    /// all if none has regressed. Returns each that it judges otherwise, as a test that it starts itself.
    pub fn disputed(
        &self,
        outcomes: &[Outcome],
        (side, root): (Side, &Path),
        cache: &Cache,
        jobs: usize,
    ) -> Result<Vec<Test>> {
        let wants_passes = side == Side::Bad && !outcomes.iter().any(Outcome::fails_anew);
        let matters = |outcome: &&Outcome| {
            matches!(outcome.test.oracle, Oracle::Framework(_))
                && !outcome.is_flaky
                && outcome.regression() == Regression::Steady
                // The framework may wait far longer for a test that hangs.
                && (side == Side::Good || outcome.run.end != End::TimedOut)
                && (outcome.run.verdict != Verdict::Pass || wants_passes)
        };
        let key = |outcome: &Outcome| {
            let key = cache.key(&("framework", format!("{self:?}"), run_on(side, outcome).basis));
            if outcome.run.verdict == Verdict::Pass { key } else { cache.key_for_now(&key) }
        };
        let known = |outcome: &Outcome| cache.get::<Option<Verdict>>(key(outcome));
        let due = || outcomes.iter().filter(matters);
        let unknown = due().filter(|it| known(it).is_none()).map(|it| &it.test.name[..]);
        let verdicts = self.own_verdicts(root, &Vec::from_iter(unknown), jobs)?;
        let mut disputed = Vec::new();
        for outcome in due() {
            let verdict = known(outcome).unwrap_or(verdicts.get(&outcome.test.name).copied());
            cache.put(key(outcome), verdict);
            if verdict.is_some_and(|it| it != run_on(side, outcome).verdict) {
                disputed.push(self.delegated(root, &outcome.test)?);
            }
        }
        Ok(disputed)
    }
}

fn run_on(side: Side, outcome: &Outcome) -> &Run {
    if side == Side::Bad { &outcome.run } else { outcome.good_run() }
}
