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
    /// What is left for all trials, and for those that end unresolved.
    pub allowance: Option<Allowance>,
    pub patience: Option<Allowance>,
}

/// It lasts until both parts are used up, so a busy machine or a slow build does not end a search.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    pub trials: u64,
    pub cpu_time: Duration,
}

impl Allowance {
    fn spend(&mut self, cpu_time: Duration) {
        self.trials = self.trials.saturating_sub(1);
        self.cpu_time = self.cpu_time.saturating_sub(cpu_time);
    }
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
            || [self.budget.allowance, self.budget.patience].contains(&Some(Allowance::default()))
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
        let before = self.builder.cpu_time();
        if !self.known.contains_key(&key) {
            self.run(key, config, upcoming)?;
        }
        let cost = self.builder.cpu_time().saturating_sub(before);
        let is_unresolved = matches!(self.known[&key].0, Outcome::Unresolved(_));
        let Budget { allowance, patience, .. } = &mut self.budget;
        let patience = patience.iter_mut().filter(|_| is_unresolved);
        allowance.iter_mut().chain(patience).for_each(|it| it.spend(cost));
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use super::*;

    /// Each configuration is what it costs, in milliseconds, and a number.
    struct Meter(AtomicU64);

    impl Builder for &Meter {
        type Config = (u64, u64);
        type Product = ();

        fn key(&self, config: &(u64, u64)) -> Digest {
            Digest::of_value(config)
        }

        fn build(&self, _: usize, &(cost, _): &(u64, u64)) -> Result<Result<(), String>> {
            self.0.fetch_add(cost, Relaxed);
            Ok(Ok(()))
        }

        fn cpu_time(&self) -> Duration {
            Duration::from_millis(self.0.load(Relaxed))
        }
    }

    impl Tester<()> for &Meter {
        fn test(&self, _: usize, (): ()) -> Result<Outcome> {
            Ok(Outcome::Lacks)
        }
    }

    #[test]
    fn dear_trials_get_their_number_and_cheap_ones_their_time() {
        for (cost, expected) in [(60_000, 3), (100, 10)] {
            let allowance = Some(Allowance { trials: 3, cpu_time: Duration::from_secs(1) });
            let meter = Meter(0.into());
            let mut lab = Lab::new(&meter, &meter, 1, Budget { allowance, ..Budget::default() });
            let made = (0..99).map_while(|number| lab.test(&(cost, number), []).unwrap());
            assert_eq!(made.count(), expected);
        }
    }
}
