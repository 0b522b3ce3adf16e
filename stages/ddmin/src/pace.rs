//! How much work a search may do, and how much of that may go to variants that tell nothing.

use std::time::{Duration, Instant};

use whybroke_delta_debugging::{Allowance, Budget};

use crate::setting::Setting;

/// A search gets its trials whatever they cost, and more while they are cheap.
struct Rule {
    trials: u64,
    /// Its CPU time, as a share of a full build's time and at least in seconds.
    builds: f64,
    seconds: u64,
}

/// Where a bisection has named the commit, its revert is already an answer. So the search there is
/// short, and that for a revert of the bad version shorter.
const AT_COMMIT: Rule = Rule { trials: 16, builds: 1.0, seconds: 20 };
const CARRYING: Rule = Rule { trials: 3, builds: 0.2, seconds: 6 };
/// For the variants that do not build, or that fail in another way: in those searches, and in any other.
const SHORT_PATIENCE: Rule = Rule { trials: 6, builds: 0.1, seconds: 4 };
const PATIENCE: Rule = Rule { trials: 16, builds: 16.0, seconds: 120 };

/// A search that is not full is for a revert that was carried forward. Only the user sets a limit
/// on the clock, and the deadline is that for the start of a trial.
pub(crate) fn budget(setting: &Setting, is_full: bool) -> Budget {
    let (now, build) = (Instant::now(), setting.checker.base.time);
    let allow = |Rule { trials, builds, seconds }| {
        let cpu_time = build.mul_f64(builds).max(Duration::from_secs(seconds));
        setting.max_builds.is_none().then_some(Allowance { trials, cpu_time })
    };
    let own = if is_full { setting.is_at_commit.then_some(AT_COMMIT) } else { Some(CARRYING) };
    // A third of the user's time is kept for the chain, which may yet find the lines.
    let left = setting.deadline.map(|it| it.saturating_duration_since(now));
    Budget {
        trials: None,
        deadline: left.map(|it| now + it * 2 / 3),
        patience: allow(if own.is_some() { SHORT_PATIENCE } else { PATIENCE }),
        allowance: own.and_then(allow),
    }
}
