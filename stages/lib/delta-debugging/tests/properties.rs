//! The searches against generated tests, with unresolved and non-monotone outcomes.

use std::collections::HashSet;
use std::sync::Mutex;

use anyhow::Result;
use whybroke_delta_debugging::*;
use whybroke_schemas::Digest;

const DELTAS: usize = 40;

/// Fails the test when it is asked to build one configuration twice.
#[derive(Default)]
struct OnceOnly(Mutex<HashSet<Deltas>>);

impl Builder for OnceOnly {
    type Config = Deltas;
    type Product = Deltas;

    fn key(&self, config: &Deltas) -> Digest {
        Digest::of_parts(config.iter().map(|delta| delta.to_le_bytes()))
    }

    fn build(&self, _: usize, config: &Deltas) -> Result<Result<Deltas, String>> {
        assert!(self.0.lock().unwrap().insert(config.clone()), "{config:?} was built twice");
        Ok(Ok(config.clone()))
    }
}

#[derive(Clone)]
struct Generated {
    needed: Deltas,
    /// The first does not work without the second.
    dependencies: Vec<(usize, usize)>,
    /// The first hides the effect unless the second is there.
    masks: Vec<(usize, usize)>,
}

impl Generated {
    fn new(seed: u64) -> Generated {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pairs = |most| -> Vec<(usize, usize)> {
            let count = random.usize(..=most);
            (0..count).map(|_| (random.usize(..DELTAS), random.usize(..DELTAS))).collect()
        };
        let (dependencies, masks) = (pairs(12), pairs(4));
        let needed = (0..random.usize(1..5)).map(|_| random.usize(..DELTAS)).collect();
        Generated { needed, dependencies, masks }
    }

    fn outcome(&self, deltas: &[usize]) -> Outcome {
        let unmet = |pairs: &[(usize, usize)]| {
            pairs.iter().copied().find(|(a, b)| deltas.contains(a) && !deltas.contains(b))
        };
        match unmet(&self.dependencies) {
            Some((a, b)) => Outcome::Unresolved(format!("{a} {b}")),
            None if unmet(&self.masks).is_some() => Outcome::Lacks,
            None if self.needed.iter().all(|delta| deltas.contains(delta)) => Outcome::Shows,
            None => Outcome::Lacks,
        }
    }

    fn lab(&self, workers: usize, trials: Option<u64>) -> Lab<OnceOnly, Generated> {
        Lab::new(OnceOnly::default(), self.clone(), workers, Budget { trials, ..Budget::default() })
    }

    fn minimise(&self, workers: usize, trials: Option<u64>, mut with: impl Resolver) -> Minimum {
        let all = (0..DELTAS).collect();
        ddmin(&mut self.lab(workers, trials), all, <[_]>::to_vec, &EvenSplitter, &mut with).unwrap()
    }

    fn assert_minimal(&self, deltas: &[usize]) {
        assert_eq!(self.outcome(deltas), Outcome::Shows);
        for &delta in deltas {
            assert_ne!(self.outcome(&without(deltas, &[delta])), Outcome::Shows);
        }
    }
}

impl Tester<Deltas> for Generated {
    fn test(&self, _: usize, deltas: Deltas) -> Result<Outcome> {
        Ok(self.outcome(&deltas))
    }
}

#[derive(Default)]
struct Learner(Vec<(usize, usize)>);

impl Resolver for Learner {
    fn trim(&self, mut deltas: Deltas) -> Deltas {
        while let Some((a, _)) =
            self.0.iter().find(|(a, b)| deltas.contains(a) && !deltas.contains(b))
        {
            deltas.retain(|delta| delta != a);
        }
        deltas
    }

    fn learn(&mut self, _: &[usize], diagnosis: &str) -> bool {
        let (a, b) = diagnosis.split_once(' ').unwrap();
        let pair = (a.parse().unwrap(), b.parse().unwrap());
        let new = !self.0.contains(&pair);
        self.0.push(pair);
        new
    }
}

#[test]
fn ddmin_is_one_minimal_whatever_the_workers() {
    for case in (0..200).map(Generated::new) {
        let plain = case.minimise(1, None, NoResolver);
        let resolved = case.minimise(1, None, Learner::default());
        assert!(plain.complete && resolved.complete);
        case.assert_minimal(&plain.deltas);
        case.assert_minimal(&resolved.deltas);
        assert_eq!(case.minimise(3, None, NoResolver), plain);
        assert_eq!(case.minimise(3, None, Learner::default()), resolved);
    }
}

#[test]
fn a_budget_gives_a_result_that_shows_the_effect_and_is_marked() {
    for (seed, case) in (0..200).map(|seed| (seed, Generated::new(seed))) {
        let result = case.minimise(1, Some(seed % 30), NoResolver);
        assert_eq!(case.outcome(&result.deltas), Outcome::Shows);
        if result.complete {
            case.assert_minimal(&result.deltas);
        }
        assert_eq!(case.minimise(4, Some(seed % 30), NoResolver), result);
    }
}

#[test]
fn dd_leaves_a_difference_in_which_no_delta_can_move() {
    for case in (0..200).map(Generated::new) {
        let isolate = |workers| {
            let (mut lab, all) = (case.lab(workers, None), (0..DELTAS).collect());
            dd(&mut lab, Vec::new(), all, <[_]>::to_vec, &EvenSplitter, &mut NoResolver).unwrap()
        };
        let found = isolate(1);
        assert_eq!(case.outcome(&found.shows), Outcome::Shows);
        assert_eq!(case.outcome(&found.lacks), Outcome::Lacks);
        assert_eq!(without(&found.lacks, &found.shows), []);
        for delta in without(&found.shows, &found.lacks) {
            assert_ne!(case.outcome(&without(&found.shows, &[delta])), Outcome::Shows);
            assert_ne!(case.outcome(&union(&found.lacks, &[delta])), Outcome::Lacks);
        }
        assert_eq!(isolate(3), found);
    }
}
