//! How long a search may take, and how much of that may go to variants that tell nothing.

use std::time::{Duration, Instant};

use crate::setting::Setting;

/// A share of the time of a full build, and the least time.
type Allowance = (f64, Duration);

/// Where a bisection has named the commit, its revert is already an answer. So the search there is
/// short, and that for a revert of the bad version shorter.
const AT_COMMIT: Allowance = (1.0, Duration::from_secs(20));
const CARRYING: Allowance = (0.2, Duration::from_secs(6));
/// For the variants that do not build, or that fail in another way: in those searches, and in any other.
const SHORT_PATIENCE: Allowance = (0.1, Duration::from_secs(4));
const PATIENCE: Allowance = (16.0, Duration::from_secs(120));

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// After this, no trial starts.
    pub last_start: Option<Instant>,
    /// A build that is still running then is ended.
    pub end: Option<Instant>,
    pub patience: Option<Duration>,
    /// Whether it is meant to end early, so that this leaves the analysis complete.
    pub is_short: bool,
}

impl Pace {
    /// A search that is not full is for a revert that was carried forward.
    pub(crate) fn new(setting: &Setting, is_full: bool) -> Pace {
        let (now, build) = (Instant::now(), setting.searcher.base.time);
        let time = |(share, least): Allowance| build.mul_f64(share).max(least);
        let own = if is_full { setting.is_at_commit.then_some(AT_COMMIT) } else { Some(CARRYING) };
        let own = own.filter(|_| setting.max_builds.is_none()).map(|it| now + time(it));
        // A third of the user's time is kept for the chain, which may yet find the lines.
        let left = setting.deadline.map(|it| it.saturating_duration_since(now));
        let last_start = own.into_iter().chain(left.map(|it| now + it * 2 / 3)).min();
        Pace {
            last_start,
            end: own.into_iter().chain(setting.deadline).min(),
            patience: setting
                .max_builds
                .is_none()
                .then(|| time(if own.is_some() { SHORT_PATIENCE } else { PATIENCE })),
            is_short: own.is_some(),
        }
    }
}
