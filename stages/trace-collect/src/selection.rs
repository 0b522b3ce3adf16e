//! Which build to trace, and which of its tests.

use anyhow::Result;
use rustc_hash::FxHashSet;
use whybroke_cli::{Inputs, Shard};
use whybroke_schemas::Kind;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::outcomes::{Class, Outcome, Outcomes, Verdict};

use rustc_hash::FxHashMap;
use whybroke_coverage::Reach;

const ALIKE_FAILURES: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Trace the twin of this culprit, counted from 1, in place of a build
    #[arg(long, value_name = "N", conflicts_with_all = ["passing", "regressed"])]
    twin: Option<usize>,
    /// Also trace the tests that pass on the bad version
    #[arg(long)]
    passing: bool,
    /// Trace the first few regressed tests, on whichever build; given culprits, those with no twin
    #[arg(long, conflicts_with = "passing")]
    regressed: bool,
    /// Trace the tests that pass and those that fail, where there is only one version
    #[arg(long, conflicts_with_all = ["twin", "passing", "regressed"])]
    pub all: bool,
    /// Of those, trace only the first few that fail in each way
    #[arg(long, requires = "all")]
    failing: bool,
    /// Trace only this share of the tests
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
}

pub(crate) struct Chosen {
    pub build: Build,
    pub outcomes: Vec<Outcome>,
    /// Whether the outcomes are of that build. If not, it is one on which the tests pass.
    pub is_own: bool,
}

impl Selection {
    /// `is_coverage` takes in both the passing and the regressed tests.
    pub(crate) fn choose(&self, inputs: &Inputs, is_coverage: bool) -> Result<Chosen> {
        let build = inputs.build_or_twin(self.twin)?;
        let culprits = inputs.optional::<Culprits>()?.unwrap_or_default();
        let is_elsewhere = self.twin.is_some() || self.regressed;
        let (tested, mut outcomes) = inputs.outcomes(Some(build.tree).filter(|_| !is_elsewhere))?;
        let (changes, reach) =
            (inputs.optional::<Changes>()?, Reach::read(&inputs.paths(Kind::Traces))?);
        let reaches = changes.as_ref().map(|it| reach.of(it, culprits.hunks(it)));
        let flaky = inputs
            .all::<Outcomes>()?
            .into_iter()
            .flat_map(|it| it.outcomes)
            .filter(|it| it.is_flaky);
        let flaky = FxHashSet::from_iter(flaky.map(|it| it.test.name));
        outcomes.retain(|outcome| {
            let name = &outcome.test.name;
            let (cause, is_first) = (culprits.of(name), culprits.is_led_by(outcome));
            let wanted = match outcome.class() {
                _ if flaky.contains(name) => false,
                _ if self.all => outcome.run.verdict != Verdict::Unresolved,
                Class::Passing => {
                    is_coverage
                        || (self.passing || outcome.baseline.is_none())
                            && reaches.as_ref().is_none_or(|it| it(name))
                }
                Class::Regressed if is_coverage => true,
                Class::Regressed if self.twin.is_some() => {
                    is_first && cause.map(|it| it.0) == self.twin
                }
                Class::Regressed if self.regressed && tested != build.tree => {
                    is_first && cause.is_none_or(|it| it.1.twin.is_none())
                }
                Class::Regressed => is_first,
                Class::Broken | Class::Undecided | Class::Flaky => false,
            };
            wanted && self.shard.is_none_or(|shard| shard.contains(name))
        });
        if self.failing {
            let mut counts = FxHashMap::<_, usize>::default();
            outcomes.retain(|it| {
                it.fails_anew()
                    && *counts.entry(it.run.end).and_modify(|it| *it += 1).or_default()
                        < ALIKE_FAILURES
            });
            outcomes.truncate(ALIKE_FAILURES * ALIKE_FAILURES);
        } else if self.regressed {
            outcomes.truncate(culprits.failure_limit());
        }
        Ok(Chosen { is_own: tested == build.tree, build, outcomes })
    }
}
