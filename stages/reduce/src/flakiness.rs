//! Judges candidates by their rates, for a script that does not always give one answer.

use anyhow::Result;

/// How often the result is tried again, and the input if the script has refused it at first.
pub const RECHECKS: u32 = 8;
/// From so many runs comes the input's rate.
pub const SAMPLES: u32 = 30;
/// A candidate is taken when the input's rate is this many times as likely as a third of it, and
/// dropped when the reverse odds are the other. A wrong yes is never undone, and a wrong no often is.
const ODDS_TO_TAKE: f64 = 1000.0;
const ODDS_TO_DROP: f64 = 20.0;

/// In how many of [`SAMPLES`] runs the input is interesting.
#[derive(Clone, Copy, Debug)]
pub struct Rate(pub u32);

impl Rate {
    /// Wald's sequential test. Every candidate is held against the input, so the rate cannot drift.
    pub fn is_held(self, mut is_interesting: impl FnMut() -> Result<bool>) -> Result<bool> {
        let high = f64::from(self.0 + 1) / f64::from(SAMPLES + 2);
        let (low, mut odds) = (high / 3.0, 1.0);
        while (ODDS_TO_DROP.recip()..ODDS_TO_TAKE).contains(&odds) {
            odds *= if is_interesting()? { high / low } else { (1.0 - high) / (1.0 - low) };
        }
        Ok(odds >= ODDS_TO_TAKE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn luck_is_not_taken_for_the_rate_of_the_input() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut taken = |input, chance: f64| {
            (0..1000).filter(|_| Rate(input).is_held(|| Ok(random.f64() < chance)).unwrap()).count()
        };
        assert_eq!([taken(30, 0.05), taken(30, 1.0), taken(12, 0.0)], [0, 1000, 0]);
        assert!(taken(12, 0.4) > 900);
    }
}
