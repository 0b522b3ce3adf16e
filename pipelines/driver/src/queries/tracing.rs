//! Finds the builds that are searched and traced.

use anyhow::{Context, Result};
use whybroke_schemas::measures::Regression;
use whybroke_test_runner::Difference;

use crate::analysis::Analysis;
use crate::decisions::flags;
use crate::pair::{Flags, Pair, Round};

impl Analysis {
    /// The versions of `exact` with as little optimisation as its regressions allow, tested with those
    /// and with the passing tests. Without passing tests, nothing may ever be traced on the good side.
    pub(crate) fn traceable(&mut self, exact: Pair) -> Result<Option<Pair>> {
        let (own, outcomes) = (self.built(exact.bad)?, self.outcomes(exact)?);
        let regressed = Vec::from_iter(outcomes.iter().filter(|it| it.fails_anew()));
        let are_steady = regressed.iter().all(|it| it.regression() == Regression::Steady);
        let with_passing = self.passing().next().is_some();
        let round = Round::Chosen { regressed: regressed.len(), with_passing };
        // With no shim, there is no telling, and no debug information.
        let is_traceable = !own.is_optimised && own.recipe.needs_shim();
        let goal = flags::Goal {
            exact,
            round: if is_traceable {
                self.chosen(exact, regressed.len(), true).round
            } else {
                round
            },
            with_good: with_passing,
            is_traceable,
            may_draft: self.can_borrow()
                && self.can_trace(exact)
                && are_steady
                && exact.good.is_some(),
            may_mix: regressed.iter().all(|it| it.rates.is_none())
                && own.compilations.iter().flat_map(|it| &it.units).nth(1).is_some(),
        };
        let Some((pair, difference)) = self.settle(|known| goal.decide(known))? else {
            return Ok(None);
        };
        let problem = match difference {
            Some(Difference::NoBuild) => "the project does not build".to_owned(),
            Some(Difference::Vanishes(test)) => format!("the failure of {test} vanishes"),
            Some(Difference::Other(test)) => format!("{test} fails in another way"),
            None if self.built(pair.bad)?.is_optimised => {
                "a part of the project does not build".to_owned()
            }
            None => return Ok(Some(pair)),
        };
        self.warn(&match pair.bad.flags {
            Flags::Mixed => format!("{problem} at -O0, so optimisation was kept in {}; some values there may be missing", self.searches.optimised.join(", ")),
            _ => format!("{problem} at -O0, so the project's own optimisation was kept; some values may be missing"),
        });
        Ok(Some(pair))
    }

    /// The pair with its good side built as its bad one is. `None` unless its tests then still regress.
    pub(crate) fn with_good_traced(&mut self, pair: Pair, exact: Pair) -> Result<Option<Pair>> {
        let is_traced = pair.bad.has_own_flags() || pair.good.is_some_and(|it| !it.has_own_flags());
        let traced = Pair { good: pair.good.map(|it| it.with(pair.bad.flags)), ..pair };
        if is_traced {
            Ok(Some(pair))
        } else {
            Ok(self.compare(traced, exact)?.is_none().then_some(traced))
        }
    }

    /// The regressed tests and a sample of the passing ones, on a bad version that has its lines.
    pub(crate) fn for_coverage(&mut self) -> Result<Pair> {
        let (own, pair) = (self.own, self.chosen(self.own, self.regressed().count(), true));
        if self.options.plain {
            return self.traceable(own)?.context("the regressed tests did not fail again");
        }
        let suite = self.suite_of(pair.round, self.regressed().map(|it| &it.test.name));
        self.test(pair, &suite, Some(own)).map(|_| pair)
    }
}
