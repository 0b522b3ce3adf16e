//! Decides how little optimisation the failures need, since a search is faster and a chain fuller with less.

use whybroke_test_runner::Difference;

use super::{Asked, Known, Query, ask};
use crate::pair::{Flags, Pair, Round};

pub(crate) struct Goal {
    /// Has the project's own flags.
    pub exact: Pair,
    /// The tests to run.
    pub round: Round,
    /// Whether the good side is traced too.
    pub with_good: bool,
    /// Whether the exact builds have no optimisation, and all debug information.
    pub is_traceable: bool,
    pub may_draft: bool,
    /// Whether there are several units, and one run can judge a mixture of them.
    pub may_mix: bool,
}

impl Goal {
    /// A pair in which the tests regress as they do in the exact one, and what happens at `-O0` if
    /// it has optimisation.
    pub(crate) fn decide(&self, known: &Known) -> Asked<Option<(Pair, Option<Difference>)>> {
        let Goal { exact: model, round, .. } = *self;
        let pair = |flags: Flags| {
            let good = model.good.map(|it| if self.with_good { it.with(flags) } else { it });
            Pair { good, bad: model.bad.with(flags), round }
        };
        let compare =
            |pair| -> Asked<_> { Ok(ask!(known, Query::Compare { pair, model }, Compared)) };
        if self.is_traceable {
            let pair = Pair { round, ..model };
            return Ok(compare(pair)?.is_none().then_some((pair, None)));
        }
        let mut lowered = pair(if self.may_draft { Flags::Draft } else { Flags::Lowered });
        // What else goes wrong may come from the objects that a draft borrows.
        if matches!(compare(lowered)?, Some(Difference::NoBuild | Difference::Other(_))) {
            lowered = pair(Flags::Lowered);
        }
        let Some(difference) = compare(lowered)? else { return Ok(Some((lowered, None))) };
        let is_mixed = match difference.clone() {
            Difference::Vanishes(test) if self.may_mix => {
                ask!(known, Query::Mix { pair: model, test }, YesOrNo)
                    && compare(pair(Flags::Mixed))?.is_none()
            }
            _ => false,
        };
        let last = pair(if is_mixed { Flags::Mixed } else { Flags::Optimised });
        Ok(compare(last)?.is_none().then_some((last, Some(difference))))
    }
}
