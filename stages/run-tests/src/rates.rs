//! Samples the tests whose verdicts vary, until it is clear whether they fail more often than before.

use std::cmp::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cache::Cache;
use whybroke_odds::Rates;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::outcomes::{Class, Outcome, Verdict};
use whybroke_test_runner::{batch_size, run_times};

/// A regression needs a Bayes factor of this for each suspect. Sampling ends below the other.
const ALARM_ODDS: f64 = 200.0;
const CLEARING_ODDS: f64 = 0.01;
/// Without a time of the user's: the time for all tests, but at least and at most so many rounds.
const TIME: Duration = Duration::from_secs(60);
const LEAST_ROUNDS: u64 = 30;
const MOST_ROUNDS: u64 = 1000;
/// How often a test that fails on both versions is given the chance to pass on the good one.
const SECOND_CHANCES: u64 = 8;

#[derive(clap::Args)]
pub(crate) struct Sampling {
    /// Judge each regressed test by its rates, even if its verdicts have not varied
    #[arg(long, requires = "find_flaky")]
    by_rates: bool,
    /// Run the other tests up to so many times, to find failures that are rare
    #[arg(long, value_name = "N", requires = "find_flaky")]
    hunt: Option<u64>,
    /// The time for that, and again for the rates [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds)]
    max_time: Option<Duration>,
}

impl Sampling {
    /// `outcomes` have been through [`crate::flakes::Reruns`].
    pub(crate) fn judge(
        &self,
        outcomes: &mut [Outcome],
        builds: Sides<&Build>,
        shards: u64,
        cache: &Cache,
    ) -> Result<()> {
        let key = |it: &Outcome| {
            cache.key_for_now(&("samples", &it.test, it.run.basis, it.good_run().basis))
        };
        let is_decisive = |it: &&mut Outcome| {
            ![it.run.verdict, it.good_run().verdict].contains(&Verdict::Unresolved)
        };
        let is_wanted = |it: &&mut Outcome| {
            self.hunt.is_some() && (self.by_rates || !it.run.is_reused)
                || it.is_flaky
                || self.by_rates && it.fails_anew()
        };
        let mut sampled = Vec::from_iter(outcomes.iter_mut().filter(is_decisive).filter(is_wanted));
        for outcome in &mut sampled {
            if let Some(known) = cache.get(key(outcome)) {
                **outcome = known;
            }
        }
        self.hunt(&mut sampled, builds)?;
        let is_suspect = |it: &Outcome| is_mixed(it) || self.by_rates && it.fails_anew();
        let alarm = ALARM_ODDS
            * (shards * sampled.iter().filter(|it| is_suspect(it)).count() as u64) as f64;
        let start = Instant::now();
        let suspects = sampled.par_iter_mut().filter(|it| is_suspect(it));
        suspects.try_for_each(|it| self.decide(it, builds, alarm, start))?;
        sampled.into_iter().for_each(|it| cache.put(key(it), it.clone()));
        for outcome in outcomes {
            // A steady failure is then judged by one run.
            if outcome.fails_anew() && !is_suspect(outcome) {
                outcome.rates = None;
            }
        }
        Ok(())
    }

    /// Goes round the tests that have ended alike on both versions.
    fn hunt(&self, outcomes: &mut [&mut Outcome], builds: Sides<&Build>) -> Result<()> {
        let (Some(most), start) = (self.hunt, Instant::now()) else { return Ok(()) };
        let wanted = |it: &Outcome| {
            let runs = |side: Side| it.rates.map_or(1, |it| it[side].runs);
            match (it.good_run().verdict, it.run.verdict) {
                _ if is_mixed(it) => None,
                (Verdict::Pass, Verdict::Pass) => (runs(Side::Bad) < most).then_some(Side::Bad),
                (Verdict::Fail, Verdict::Fail) => {
                    (runs(Side::Good) < most.min(SECOND_CHANCES)).then_some(Side::Good)
                }
                _ => None,
            }
        };
        let has_time = || start.elapsed() < self.max_time.unwrap_or(TIME);
        while has_time() && outcomes.iter().any(|it| wanted(it).is_some()) {
            outcomes.par_iter_mut().try_for_each(|outcome| {
                match wanted(outcome).filter(|_| has_time()) {
                    Some(side) => sample(outcome, side, builds[side], batch_size(outcome)),
                    None => Ok(()),
                }
            })?;
        }
        Ok(())
    }

    fn decide(
        &self,
        outcome: &mut Outcome,
        builds: Sides<&Build>,
        alarm: f64,
        start: Instant,
    ) -> Result<()> {
        let rates = |it: &Outcome| it.rates.unwrap_or_default();
        let odds = |it: &Outcome| Rates(rates(it)).regression_odds();
        let has_budget = |round: u64| match self.max_time {
            Some(time) => start.elapsed() < time,
            None => round < 2 * LEAST_ROUNDS || round < 2 * MOST_ROUNDS && start.elapsed() < TIME,
        };
        let mut round = 0;
        while (CLEARING_ODDS..alarm).contains(&odds(outcome)) && has_budget(round) {
            let Sides { good, bad } = rates(outcome);
            // Strict turns would give all failures of a test that fails every other time to one version.
            let first = Side::BOTH[good.runs.count_ones() as usize % 2];
            let side = match good.runs.cmp(&bad.runs) {
                Ordering::Less => Side::Good,
                Ordering::Equal => first,
                Ordering::Greater => Side::Bad,
            };
            sample(outcome, side, builds[side], batch_size(outcome))?;
            round += 1;
        }
        outcome.is_flaky = false;
        outcome.is_flaky = odds(outcome) < alarm || outcome.class() != Class::Regressed;
        Ok(())
    }
}

fn is_mixed(outcome: &Outcome) -> bool {
    outcome.rates.is_some_and(|it| it.good.is_mixed() || it.bad.is_mixed())
}

fn sample(outcome: &mut Outcome, side: Side, build: &Build, count: usize) -> Result<()> {
    for run in run_times(outcome, &build.root, count)? {
        outcome.add_sample(side, run);
        outcome.run.is_reused &= side != Side::Bad;
    }
    Ok(())
}
