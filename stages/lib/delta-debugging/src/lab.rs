//! Runs trials: none twice, several at once, within a budget.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use whybroke_schemas::Digest;

use crate::{Builder, Outcome, Tester};

#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub trials: Option<u64>,
    pub deadline: Option<Instant>,
    /// The time that is left for trials that end unresolved.
    pub patience: Option<Duration>,
}

/// Runs the trials of a search and caches their outcomes. Spare workers only test speculatively, to
/// fill the cache. The search still asks for each outcome in its own order, so its result does not
/// depend on the number of workers.
pub struct Lab<B, T> {
    pub builder: B,
    pub tester: T,
    pub budget: Budget,
    workers: usize,
    /// Each outcome, and whether the search has asked for it yet.
    known: HashMap<Digest, (Outcome, bool)>,
    asked: u64,
}

impl<B: Builder, T: Tester<B::Product>> Lab<B, T> {
    pub fn new(builder: B, tester: T, workers: usize, budget: Budget) -> Self {
        Lab { builder, tester, budget, workers, known: HashMap::new(), asked: 0 }
    }

    /// How many distinct trials the search has asked for.
    pub fn trials(&self) -> u64 {
        self.asked
    }

    pub fn is_spent(&self) -> bool {
        self.budget.trials.is_some_and(|trials| self.asked >= trials)
            || self.budget.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.budget.patience == Some(Duration::ZERO)
    }

    /// Records an outcome that is known without a trial.
    pub fn assume(&mut self, config: &B::Config, outcome: Outcome) {
        self.known.insert(self.builder.key(config), (outcome, true));
    }

    /// The outcome of `config`, or `None` when that would take a trial past the budget.
    /// `upcoming` are the configurations that the search is most likely to ask for next.
    pub fn test(
        &mut self,
        config: &B::Config,
        upcoming: impl IntoIterator<Item = B::Config>,
    ) -> Result<Option<Outcome>> {
        let key = self.builder.key(config);
        if let Some((outcome, true)) = self.known.get(&key) {
            return Ok(Some(outcome.clone()));
        }
        if self.is_spent() {
            return Ok(None);
        }
        if !self.known.contains_key(&key) {
            let start = Instant::now();
            self.run(key, config, upcoming)?;
            if let (Outcome::Unresolved(_), Some(left)) =
                (&self.known[&key].0, &mut self.budget.patience)
            {
                *left = left.saturating_sub(start.elapsed());
            }
        }
        self.asked += 1;
        Ok(self.known.get_mut(&key).map(|(outcome, asked)| {
            *asked = true;
            outcome.clone()
        }))
    }

    fn run(
        &mut self,
        key: Digest,
        config: &B::Config,
        upcoming: impl IntoIterator<Item = B::Config>,
    ) -> Result<()> {
        let mut ahead: Vec<(Digest, B::Config)> = Vec::new();
        // The lookahead is bounded, since finding an untested configuration could cost more than
        // testing it early saves.
        for next in upcoming.into_iter().take(4 * (self.workers - 1)) {
            let next_key = self.builder.key(&next);
            let queued = next_key == key || ahead.iter().any(|other| other.0 == next_key);
            if !queued && !self.known.contains_key(&next_key) {
                ahead.push((next_key, next));
            }
            if ahead.len() + 1 == self.workers {
                break;
            }
        }
        let (builder, tester) = (&self.builder, &self.tester);
        let trial = move |worker, config| match builder.build(worker, config)? {
            Ok(product) => tester.test(worker, product),
            Err(diagnosis) => Ok(Outcome::Unresolved(diagnosis)),
        };
        let outcomes: Vec<(Digest, Result<Outcome>)> = std::thread::scope(|scope| {
            let threads: Vec<_> = (1..)
                .zip(&ahead)
                .map(|(worker, (key, config))| scope.spawn(move || (*key, trial(worker, config))))
                .collect();
            let first = (key, trial(0, config));
            let rest = threads.into_iter().map(|t| t.join().expect("a trial does not panic"));
            std::iter::once(first).chain(rest).collect()
        });
        for (key, outcome) in outcomes {
            self.known.insert(key, (outcome?, false));
        }
        Ok(())
    }
}
