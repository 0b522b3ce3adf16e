//! How long a search may take, and when it has stopped being worth its time.

use std::time::{Duration, Instant};

use whybroke_schemas::culprits::{Trial, TrialResult};

use crate::setting::Setting;

/// Where a bisection has named the commit, its revert is already an answer. A search there, and one
/// for the revert on the bad version, gets the time of so many full builds, and at least so long.
const AT_COMMIT: (u32, Duration) = (3, Duration::from_secs(20));
const CARRYING: (u32, Duration) = (1, Duration::from_secs(6));
/// So many trials without a verdict are more than bad luck.
const A_FEW: usize = 3;

pub(crate) struct Pace {
    /// When a search that flounders is given up, so that the chain has time to find the lines.
    pub review: Option<Instant>,
    pub end: Option<Instant>,
    /// Whether the limit is our own.
    pub is_brief: bool,
}

impl Pace {
    /// A search that is not full is for a revert that was carried forward.
    pub(crate) fn new(setting: &Setting, is_full: bool) -> Pace {
        let now = Instant::now();
        let allowance =
            if is_full { setting.is_at_commit.then_some(AT_COMMIT) } else { Some(CARRYING) };
        let own = allowance.filter(|_| setting.max_builds.is_none());
        let own = own.map(|(builds, least)| now + least.max(setting.searcher.base.time * builds));
        let end = own.into_iter().chain(setting.deadline).min();
        let review = end.map(|it| now + it.saturating_duration_since(now) / 2);
        Pace { review, end, is_brief: own.is_some() }
    }
}

/// Whether most variants did not build, or failed in another way.
pub(crate) fn is_floundering(trials: &[Trial]) -> bool {
    let lost = trials
        .iter()
        .filter(|it| matches!(it.result, TrialResult::NoBuild | TrialResult::Unresolved))
        .count();
    lost >= A_FEW && 2 * lost >= trials.len()
}
