//! How far a model can be trusted, by how its invariants settled as passing runs were added.

use std::collections::BTreeMap;

use whybroke_schemas::invariants::{Convergence, Family, Stage};

/// A model is unsettled while one more passing run breaks this share of its invariants.
const UNSETTLED: f64 = 0.002;
/// A family is not trusted if the later runs broke this share of its invariants, and at least
/// [`FEW`] of them.
const UNTRUSTED: f64 = 0.2;
const FEW: u64 = 5;

/// Counts the invariants of a family that the later half of the runs has tested, and those that it
/// has broken.
pub fn record(convergence: &Convergence, family: Family) -> (u64, u64) {
    let of = |counts: &BTreeMap<Family, u64>| counts.get(&family).copied().unwrap_or(0);
    let later = later_half(convergence);
    let broken = later.iter().skip(1).map(|it| of(&it.broken)).sum();
    (later.last().map_or(0, |it| of(&it.invariants)) + broken, broken)
}

/// Whether passing runs keep breaking invariants of this family, so that a violation says little.
pub fn discounts(convergence: &Convergence, family: Family) -> bool {
    let (tested, broken) = record(convergence, family);
    broken >= FEW && broken as f64 >= UNTRUSTED * tested as f64
}

/// Why the suite is too small to trust, if it is.
pub fn doubt(convergence: &Convergence) -> Option<String> {
    let [first, later @ .., last] = later_half(convergence) else {
        return Some("the models come from too few passing runs to tell if they hold".to_owned());
    };
    let broken: u64 = later.iter().chain([last]).flat_map(|it| it.broken.values()).sum();
    let (all, added) = (last.invariants.values().sum::<u64>() + broken, last.runs - first.runs);
    (broken as f64 > UNSETTLED * (all * added) as f64).then(|| {
        format!(
            "the suite is too small for the models to settle: the last {added} of its {} runs \
                 still broke {broken} of {all} invariants",
            last.runs
        )
    })
}

fn later_half(convergence: &Convergence) -> &[Stage] {
    &convergence.stages[convergence.stages.len().saturating_sub(1) / 2..]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stages of ten more runs each, which keep 20 bounds and break the given numbers of them.
    fn curve(broken: &[u64]) -> Convergence {
        let stage = |(fold, &broken): (u64, &u64)| Stage {
            runs: 10 * fold,
            invariants: [(Family::Bound, 20)].into(),
            broken: [(Family::Bound, broken)].into(),
        };
        Convergence { stages: (1..).zip(broken).map(stage).collect() }
    }

    #[test]
    fn only_the_later_runs_count_against_a_model() {
        let (settled, unsettled) = (curve(&[0, 50, 0, 0]), curve(&[0, 0, 3, 3]));
        assert!(doubt(&settled).is_none() && !discounts(&settled, Family::Bound));
        assert!(doubt(&unsettled).is_some() && discounts(&unsettled, Family::Bound));
        assert!(!discounts(&unsettled, Family::Sign));
    }

    #[test]
    fn one_fold_is_too_few_to_trust() {
        assert!(doubt(&curve(&[0])).is_some());
    }
}
