//! How much work a search may do, and how much of that may go to variants that tell nothing.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use whybroke_delta_debugging::{Allowance, Budget};

use crate::cause::Effort;
use crate::setting::Setting;

/// A search gets its trials whatever they cost, and more while they are cheap.
struct Rule {
    trials: u64,
    /// Its CPU time is that of so many full builds, within these seconds.
    builds: f64,
    seconds: RangeInclusive<u64>,
}

/// Where a bisection has named the commit, its revert is already an answer. So the search there is
/// short, though with a trial for each halving of its hunks; and that on the bad version is shorter.
const AT_COMMIT: Rule = Rule { trials: 2, builds: 2.0, seconds: 2..=60 };
const CARRYING: Rule = Rule { trials: 3, builds: 0.5, seconds: 2..=20 };
/// A revert that was minimal at the commit hardly gets smaller.
const CONFIRMING: Rule = Rule { trials: 0, builds: 0.2, seconds: 2..=10 };
/// For the variants that do not build, or that fail in another way: in those searches, and in any other.
const SHORT_PATIENCE: Rule = Rule { trials: 4, builds: 0.2, seconds: 2..=20 };
const PATIENCE: Rule = Rule { trials: 16, builds: 16.0, seconds: 120..=u64::MAX };

/// Only the user sets a limit on the clock, and the deadline is that for the start of a trial.
pub(crate) fn budget(setting: &Setting, effort: Effort, hunks: usize) -> Budget {
    let (now, build) = (Instant::now(), setting.checker.base.cpu_time());
    let allow = |Rule { trials, builds, seconds }| {
        let [least, most] = [seconds.start(), seconds.end()].map(|&it| Duration::from_secs(it));
        let cpu_time = build.mul_f64(builds).clamp(least, most);
        setting.max_builds.is_none().then_some(Allowance { trials, cpu_time })
    };
    let trials = AT_COMMIT.trials + u64::from(hunks.next_power_of_two().ilog2());
    let own = match effort {
        Effort::Full => setting.is_at_commit.then_some(Rule { trials, ..AT_COMMIT }),
        Effort::Modest(_) => Some(CARRYING),
        Effort::Confirming => Some(CONFIRMING),
    };
    // A third of the user's time is kept for the chain, which may yet find the lines.
    let left = setting.deadline.map(|it| it.saturating_duration_since(now));
    Budget {
        trials: None,
        deadline: left.map(|it| now + it * 2 / 3),
        patience: allow(if own.is_some() { SHORT_PATIENCE } else { PATIENCE }),
        allowance: own.and_then(allow),
    }
}
