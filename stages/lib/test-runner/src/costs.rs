//! Measures what a test costs on one build against another.

use std::path::Path;

use anyhow::Result;
use whybroke_odds::Ratios;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::measures::{Costs, Meter};
use whybroke_schemas::outcomes::{Outcome, Verdict};

use crate::Likeness;
use crate::execution::Execution;
use crate::instructions::{Profile, profile};

/// So many pairs of runs come before instructions are counted, which clears most tests; and so many in all.
const FIRST_PAIRS: usize = 4;
const MOST_PAIRS: usize = 40;

/// The costs of a passing test, if it is shown to cost at least `ratio` times as much on the bad version.
pub fn slowdown(known: &Outcome, roots: Sides<&Path>, ratio: f64) -> Result<Option<Costs>> {
    let mut timing = Timing::new(known, roots);
    let is_cleared = |it: &Ratios| *it.bounds().end() < ratio;
    if !timing.sample(FIRST_PAIRS, is_cleared)? || is_cleared(&timing.ratios) {
        return Ok(None);
    }
    if let Sides { good: Some(good), bad: Some(bad) } =
        Sides::try_from_fn(|side| profile(known, roots[side]))?
    {
        let costs = counted(Sides { good, bad });
        if costs.ratio() >= ratio {
            return Ok(Some(costs));
        }
    }
    // The time may have gone to the kernel, or to the memory.
    let has_passed = timing.sample(MOST_PAIRS, |it| !it.bounds().contains(&ratio))?;
    let Timing { ratios, seconds, .. } = timing;
    let good = seconds / ratios.pairs() as f64;
    let is_slower =
        has_passed && ratios.estimate() >= ratio && *ratios.bounds().start() > ratio.sqrt();
    let amounts = Sides { good, bad: good * ratios.estimate() };
    Ok(is_slower.then_some(Costs { meter: Meter::CpuSeconds, amounts, hot_spot: None }))
}

/// Says to which version a variant's cost is closer, and what share of the bad version's it is.
pub fn compare_cost(
    known: &Outcome,
    costs: &Costs,
    variant: &Path,
    bad: &Path,
) -> Result<(Likeness, f64)> {
    let middle = costs.ratio().sqrt().recip();
    let share = match costs.meter {
        Meter::Instructions => profile(known, variant)?.map(|it| total(&it) / costs.amounts.bad),
        Meter::CpuSeconds => {
            let mut timing = Timing::new(known, Sides { good: bad, bad: variant });
            timing
                .sample(MOST_PAIRS, |it| !it.bounds().contains(&middle))?
                .then(|| timing.ratios.estimate())
        }
    };
    Ok(match share {
        Some(share) if share < middle => (Likeness::Passes, share),
        Some(share) => (Likeness::SameFailure, share),
        None => (Likeness::CannotTell, 1.0),
    })
}

fn total(profile: &Profile) -> f64 {
    profile.values().sum::<u64>() as f64
}

fn counted(profiles: Sides<Profile>) -> Costs {
    let counts =
        |name: &String| Sides::from_fn(|side| profiles[side].get(name).copied().unwrap_or(0));
    let named = profiles.bad.keys().filter(|it| *it != "???").map(|it| (it.clone(), counts(it)));
    Costs {
        meter: Meter::Instructions,
        amounts: Sides::from_fn(|side| total(&profiles[side])),
        hot_spot: named.max_by_key(|(_, it)| it.bad.saturating_sub(it.good)),
    }
}

/// The CPU time on the bad side over that on the good side.
struct Timing<'t> {
    known: &'t Outcome,
    roots: Sides<&'t Path>,
    ratios: Ratios,
    /// Of all runs on the good side.
    seconds: f64,
}

impl<'t> Timing<'t> {
    fn new(known: &'t Outcome, roots: Sides<&'t Path>) -> Timing<'t> {
        Timing { known, roots, ratios: Ratios::default(), seconds: 0.0 }
    }

    /// Returns whether all runs passed.
    fn sample(&mut self, most: usize, is_enough: impl Fn(&Ratios) -> bool) -> Result<bool> {
        while self.ratios.pairs() < most && !is_enough(&self.ratios) {
            let (mut seconds, mut order) = (Sides::<f64>::default(), Side::BOTH);
            order.rotate_left(self.ratios.pairs() % 2);
            for side in order {
                let (test, good) = (&self.known.test, Some(self.known.good_run()));
                let (run, footprint) =
                    Execution { test, good, root: self.roots[side] }.patiently()?;
                if run.verdict != Verdict::Pass {
                    return Ok(false);
                }
                seconds[side] = footprint.cpu_time.as_secs_f64().max(1e-6);
            }
            self.ratios.add(seconds.bad / seconds.good);
            self.seconds += seconds.good;
        }
        Ok(true)
    }
}
