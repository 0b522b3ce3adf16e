//! Moves a passing and a failing text towards each other: by lines, then tokens, then characters.

use anyhow::{Result, ensure};
use whybroke_delta_debugging::{Builder, EvenSplitter, Lab, Outcome, Resolver, Tester, dd};

use crate::difference::Pair;
use crate::search::{Stopped, completed};
use crate::tokens::Unit;

/// Calls `on_gain` with each pair that is closer than the last. Returns whether the search ran to
/// its end.
pub fn isolate<B: Builder<Config = Vec<u8>>, T: Tester<B::Product>>(
    lab: &mut Lab<B, T>,
    mut pair: Pair,
    mut on_gain: impl FnMut(&Pair) -> Result<()>,
) -> Result<bool> {
    lab.assume(&pair.passing, Outcome::Lacks);
    lab.assume(&pair.failing, Outcome::Shows);
    completed([Unit::Line, Unit::Token, Unit::Character].into_iter().try_for_each(|unit| {
        let changes = pair.changes(unit);
        let blend = |chosen: &[usize]| pair.blend(&changes, chosen);
        let sides = |lacks: &_, shows: &_| Pair { passing: blend(lacks), failing: blend(shows) };
        let mut listener = OnNarrowed(|lacks: &_, shows: &_| on_gain(&sides(lacks, shows)));
        let all = (0..changes.len()).collect();
        let closest = dd(lab, Vec::new(), all, blend, &EvenSplitter, &mut listener)?;
        ensure!(closest.complete, Stopped);
        pair = sides(&closest.lacks, &closest.shows);
        Ok(())
    }))
}

struct OnNarrowed<F>(F);

impl<F: FnMut(&[usize], &[usize]) -> Result<()>> Resolver for OnNarrowed<F> {
    fn narrowed(&mut self, lacks: &[usize], shows: &[usize]) -> Result<()> {
        (self.0)(lacks, shows)
    }
}

#[cfg(test)]
mod tests {
    use whybroke_delta_debugging::Budget;
    use whybroke_schemas::Digest;

    use super::*;
    use crate::shrink::Verbatim;

    /// Follows no rule, and leaves one text in `unresolved` without an outcome.
    #[derive(Clone, Copy)]
    struct Erratic<'a> {
        given: &'a Pair,
        unresolved: u8,
    }

    impl Tester<Vec<u8>> for Erratic<'_> {
        fn test(&self, _: usize, text: Vec<u8>) -> Result<Outcome> {
            Ok(match Digest::of(&text).0 {
                _ if text == self.given.passing => Outcome::Lacks,
                _ if text == self.given.failing => Outcome::Shows,
                [dice, ..] if dice < self.unresolved => Outcome::Unresolved(String::new()),
                [_, dice, ..] if dice < 128 => Outcome::Shows,
                _ => Outcome::Lacks,
            })
        }
    }

    #[test]
    fn the_sides_keep_their_outcomes_with_any_number_of_workers() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = |length| -> Vec<u8> {
                (0..length).map(|_| *random.choice(b"ab \n(\"\xe9").unwrap()).collect()
            };
            let given = Pair { passing: text(seed % 40), failing: text(41) };
            let tester = Erratic { given: &given, unresolved: (seed % 3 * 80) as u8 };
            let [closest, in_parallel] = [1, 3].map(|workers| {
                let mut lab = Lab::new(Verbatim, tester, workers, Budget::default());
                let mut closest = given.clone();
                let keep = |pair: &Pair| {
                    closest.clone_from(pair);
                    Ok(())
                };
                assert!(isolate(&mut lab, given.clone(), keep).unwrap());
                closest
            });
            assert_eq!(closest, in_parallel);
            if tester.unresolved == 0 {
                assert_eq!(closest.changes(Unit::Character).len(), 1, "{closest:?}");
            }
            assert!(closest.describe().starts_with("@@ line "));
            assert_eq!(tester.test(0, closest.passing).unwrap(), Outcome::Lacks);
            assert_eq!(tester.test(0, closest.failing).unwrap(), Outcome::Shows);
        }
    }
}
