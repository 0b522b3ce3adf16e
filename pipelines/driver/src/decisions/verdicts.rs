//! Decides which builds and which round of tests say what has regressed.

use whybroke_schemas::changes::Side;
use whybroke_test_runner::Results;

use super::{Asked, Commits, Failure, Known, Query, Surprise, ask};
use crate::pair::{Flags, Pair, Round, Scope, Target, Way};

#[derive(Clone, Copy, Default)]
pub(crate) struct Goal {
    pub has_good: bool,
    pub is_plain: bool,
    /// Whether there are commits to search, and whether they are enough to be worth drafts.
    pub has_history: bool,
    pub may_draft: bool,
    /// Whether a passing parent can stand in for the good version.
    pub may_spare_good: bool,
    /// Whether a quick suite is run a few more times before it is said that nothing regressed.
    pub may_repeat: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Ending {
    Verdicts(Pair),
    Unbuilt(Failure),
    Surprised(Surprise),
}

impl Goal {
    pub(crate) fn decide(self, known: &Known) -> Asked<Ending> {
        let pair = match self.without_good(known)? {
            Some(pair) => pair,
            None => match self.with_good(known)? {
                Ending::Verdicts(pair) => pair,
                ending => return Ok(ending),
            },
        };
        if let Some(surprise) = ask!(known, Query::Doubt(pair), Doubted) {
            return Ok(Ending::Surprised(surprise));
        }
        if pair.round != Round::Proved && self.bisect(pair, known)? == Some(Commits::Unsteady) {
            let sampled = Pair { round: Round::Sampled, ..pair };
            return self.bisect(sampled, known).map(|_| Ending::Verdicts(sampled));
        }
        Ok(Ending::Verdicts(pair))
    }

    /// `None` as soon as anything is in doubt that only the good version can settle.
    fn without_good(self, known: &Known) -> Asked<Option<Pair>> {
        let alone =
            Pair { good: None, bad: Target::own(Side::Bad, Way::Strict), round: Round::Alone };
        if !self.may_spare_good || ask!(known, Query::Build(alone.targets()), Built).is_err() {
            return Ok(None);
        }
        let results = ask!(known, Query::Test(alone), Tested);
        if results.has_timeout || self.repeats(&results) {
            return Ok(None);
        } else if results.regressed == 0 {
            return Ok((!ask!(known, Query::Frameworks(alone), YesOrNo)).then_some(alone));
        }
        let (pair, good) =
            (against_draft(alone, Round::Provisional), Target::own(Side::Good, Way::Strict));
        let parent = Some(Target { scope: Scope::Parent, ..good });
        let proved = Pair { good: parent, round: Round::Proved, ..alone };
        let is_proved = ask!(known, Query::Compare { pair, model: alone }, Compared).is_none()
            && ask!(known, Query::Bisect { pair, may_be_stale: true }, Bisected) == Commits::One
            && ask!(known, Query::Compare { pair: proved, model: pair }, Compared).is_none()
            && !ask!(known, Query::Frameworks(proved), YesOrNo);
        Ok(is_proved.then_some(proved))
    }

    fn with_good(self, known: &Known) -> Asked<Ending> {
        let Err(failure) = ask!(known, Query::Build(self.pair(Way::Strict).targets()), Built)
        else {
            return self.rounds(Way::Strict, known).map(Ending::Verdicts);
        };
        let builds =
            |targets| -> Asked<bool> { Ok(ask!(known, Query::Build(targets), Built).is_ok()) };
        let Failure { side, manner, .. } = failure;
        let own = |side| Target::own(side, Way::Strict);
        if !self.is_plain && manner.has_exited && builds(vec![own(side).with(Flags::Plain)])? {
            return Ok(Ending::Surprised(Surprise::Build));
        }
        let mut ending = Ending::Unbuilt(failure);
        if manner.is_strict && builds(self.pair(Way::Lenient).targets())? {
            let pair = self.rounds(Way::Lenient, known)?;
            ending = Ending::Verdicts(pair);
            if ask!(known, Query::Test(pair), Tested).regressed > 0 {
                return Ok(ending);
            }
        }
        let is_its_own =
            self.has_good && side == Side::Bad && manner.has_exited && manner.is_configured;
        if is_its_own
            && builds(vec![own(Side::Good)])?
            && builds(self.pair(Way::Recorded).targets())?
        {
            ending = Ending::Verdicts(self.rounds(Way::Recorded, known)?);
        }
        Ok(ending)
    }

    /// Returns the last round.
    fn rounds(self, way: Way, known: &Known) -> Asked<Pair> {
        let results = |pair| -> Asked<Results> { Ok(ask!(known, Query::Test(pair), Tested)) };
        let mut pair = self.pair(way);
        results(pair)?;
        if ask!(known, Query::Frameworks(pair), YesOrNo) {
            pair.round = Round::Delegated;
        }
        if results(pair)?.has_new_cases {
            pair.round = Round::Cases;
        }
        if self.repeats(&results(pair)?) {
            pair.round = Round::Repeated;
        }
        if results(pair)?.may_tell_time {
            let rebuilt = |it: Target| it.with(Flags::Rebuilt);
            pair = Pair { good: pair.good.map(rebuilt), bad: rebuilt(pair.bad), ..pair };
        }
        results(pair).map(|_| pair)
    }

    /// `None` if there is nothing to search.
    fn bisect(self, pair: Pair, known: &Known) -> Asked<Option<Commits>> {
        let results = ask!(known, Query::Test(pair), Tested);
        if !self.has_history || results.regressed == 0 {
            return Ok(None);
        }
        let may_be_stale = self.may_draft
            && results.are_steady
            && pair.bad.way != Way::Recorded
            && ask!(
                known,
                Query::Compare { pair: against_draft(pair, Round::Calibrating), model: pair },
                Compared
            )
            .is_none();
        Ok(Some(ask!(known, Query::Bisect { pair, may_be_stale }, Bisected)))
    }

    fn repeats(self, results: &Results) -> bool {
        self.may_repeat && results.is_quick && results.regressed == 0
    }

    fn pair(self, way: Way) -> Pair {
        let good = self.has_good.then(|| Target::own(Side::Good, way));
        Pair { good, bad: Target::own(Side::Bad, way), round: Round::First }
    }
}

fn against_draft(model: Pair, round: Round) -> Pair {
    let good = Target { side: Side::Good, flags: Flags::Stale, ..model.bad };
    Pair { good: Some(good), bad: model.bad, round }
}
