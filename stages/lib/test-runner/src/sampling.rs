//! Runs a flaky test many times on one build, and says which version its rate is like.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use whybroke_odds::Rates;
use whybroke_schemas::measures::Tally;
use whybroke_schemas::outcomes::{End, Outcome, Run, Verdict};

use crate::{Execution, Likeness};

/// So many runs that all end in a new way show another fault, which hides the flaky one.
const UNLIKE_RUNS: u64 = 3;
/// Sampling gives up when the bad version would have failed so often.
const PATIENCE: f64 = 100.0;
/// How many more failures of the bad version are then drawn.
const SECOND_LOOK: f64 = 25.0;

/// The runs so far of one test on one build.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Samples {
    pub tally: Tally,
    /// Those that neither passed nor ended as on the bad version.
    unlike: u64,
}

impl Samples {
    /// `known` is the outcome on the bad version.
    pub fn draw(&mut self, known: &Outcome, root: &Path, count: usize) -> Result<()> {
        let target = self.tally.runs + count as u64;
        while !self.is_hidden() && (self.tally.runs < target || self.unlike == self.tally.runs) {
            for run in
                run_times(known, root, target.saturating_sub(self.tally.runs).max(1) as usize)?
            {
                let likeness = Likeness::of(&run, known);
                self.tally += Tally::of_run(run.verdict != Verdict::Pass);
                self.unlike += u64::from(
                    matches!(likeness, Likeness::OtherEnd) || run.verdict == Verdict::Unresolved,
                );
            }
        }
        Ok(())
    }

    /// Whether something else keeps the test from telling anything on this build.
    pub fn is_hidden(&self) -> bool {
        self.unlike >= UNLIKE_RUNS && self.unlike == self.tally.runs
    }

    /// A sequential test: draws until one version's rate is `odds` times as likely as the other's.
    pub fn settle(&mut self, known: &Outcome, root: &Path, odds: f64) -> Result<Likeness> {
        self.settle_by(Rates(known.rates.unwrap_or_default()), known, root, odds)
    }

    /// For a variant that has not settled. Its own runs cannot make up for too few of the bad
    /// version, which is built in `bad`.
    pub fn settle_again(
        &mut self,
        known: &Outcome,
        root: &Path,
        bad: &Path,
        odds: f64,
    ) -> Result<Likeness> {
        let (mut rates, mut more) = (Rates(known.rates.unwrap_or_default()), Samples::default());
        more.draw(known, bad, runs_for(known, SECOND_LOOK))?;
        rates.0.bad += more.tally;
        self.settle_by(rates, known, root, odds)
    }

    fn settle_by(
        &mut self,
        rates: Rates,
        known: &Outcome,
        root: &Path,
        odds: f64,
    ) -> Result<Likeness> {
        let limit = runs_for(known, PATIENCE);
        loop {
            match rates.odds_of_bad(self.tally) {
                _ if self.is_hidden() => return Ok(Likeness::OtherEnd),
                own if own >= odds => return Ok(Likeness::SameFailure),
                own if own <= 1.0 / odds => return Ok(Likeness::Passes),
                _ if self.tally.runs >= limit as u64 => return Ok(Likeness::CannotTell),
                _ => self.draw(known, root, batch_size(known))?,
            }
        }
    }
}

/// In parallel.
pub fn run_times(known: &Outcome, root: &Path, count: usize) -> Result<Vec<Run>> {
    let execution = Execution { test: &known.test, good: known.baseline.as_ref(), root };
    // Passing over a hang would lower the rate of a test whose failure is one.
    let run = if known.run.end == End::TimedOut { Execution::once } else { Execution::patiently };
    (0..count).into_par_iter().map(|_| Ok(run(execution)?.0)).collect()
}

/// In how many runs the bad version is expected to have so many failures.
pub fn runs_for(known: &Outcome, failures: f64) -> usize {
    (failures / Rates(known.rates.unwrap_or_default()).estimates().bad).ceil() as usize
}

/// How many runs to make at once. One failure often decides, and those after it would be wasted.
pub fn batch_size(known: &Outcome) -> usize {
    runs_for(known, 0.25).min(rayon::current_num_threads())
}
