//! Weighs two hypotheses: that two versions fail at one rate, or the bad one clearly more often.
//!
//! The rates are unknown, so each likelihood is averaged over a grid of them.

use std::sync::LazyLock;

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::measures::Tally;

/// The grid is even in the logarithm of the odds, and covers 1:3000 to 150:1.
const LEAST_LOG_ODDS: f64 = -8.0;
const SPACING: f64 = 0.5;
const STEPS: usize = 27;
/// "Clearly more often" is so many steps of the grid, or 2.7 times the odds.
const CLEAR_STEPS: usize = 2;
/// The prior chance that the good version never fails, and the highest rate that it may have.
const NEVER_FAILS: f64 = 0.7;
const HIGHEST_GOOD_RATE: f64 = 0.7;

struct Point {
    rate: f64,
    /// Prior chances: for the good version, and for any that fails.
    weights: Sides<f64>,
}

/// The first has the rate 0. The others follow Jeffreys's prior.
static GRID: LazyLock<Vec<Point>> = LazyLock::new(|| {
    let rates = (0..STEPS).map(|it| 1.0 / (1.0 + (-LEAST_LOG_ODDS - SPACING * it as f64).exp()));
    let density = |rate: f64| (rate * (1.0 - rate)).sqrt();
    let low = |rate: f64| if rate <= HIGHEST_GOOD_RATE { density(rate) } else { 0.0 };
    let (all, lows): (f64, f64) = (rates.clone().map(density).sum(), rates.clone().map(low).sum());
    let point = |rate| Point {
        rate,
        weights: Sides { good: (1.0 - NEVER_FAILS) * low(rate) / lows, bad: density(rate) / all },
    };
    let never = Point { rate: 0.0, weights: Sides { good: NEVER_FAILS, bad: 0.0 } };
    [never].into_iter().chain(rates.map(point)).collect()
});

/// The runs of the versions that are taken for good, and of those that are taken for bad.
#[derive(Clone, Copy)]
pub struct Rates(pub Sides<Tally>);

impl Rates {
    /// The Bayes factor of a regression against one common rate.
    pub fn regression_odds(self) -> f64 {
        let (scale, all) = likelihoods(self.0.good + self.0.bad);
        let alike: f64 = GRID.iter().zip(all).map(|(point, it)| point.weights.bad * it).sum();
        (self.log_likelihood() - scale - alike.ln()).exp()
    }

    /// The chance of a regression, if it was as likely as none before the runs.
    pub fn confidence(self) -> f64 {
        1.0 - 1.0 / (1.0 + self.regression_odds())
    }

    /// The Bayes factor that a variant with these runs fails as the bad version does, and not as the good one.
    pub fn odds_of_bad(self, variant: Tally) -> f64 {
        let [good, bad] = Side::BOTH.map(|side| {
            let mut all = self.0;
            all[side] += variant;
            Rates(all).log_likelihood()
        });
        (bad - good).exp()
    }

    /// The expected rates, given a regression.
    pub fn estimates(self) -> Sides<f64> {
        let own = self.log_likelihood();
        Sides::from_fn(|side| {
            let mut all = self.0;
            all[side] += Tally::of_run(true);
            (Rates(all).log_likelihood() - own).exp()
        })
    }

    /// Of these runs, given a regression.
    pub fn log_likelihood(self) -> f64 {
        let ((good_scale, good), (bad_scale, bad)) =
            (likelihoods(self.0.good), likelihoods(self.0.bad));
        // The sums over the rates that lie clearly above the good one.
        let (mut sum, mut above, mut weight_above) = (f64::MIN_POSITIVE, 0.0, 0.0);
        for index in (0..GRID.len() - CLEAR_STEPS).rev() {
            let weight = GRID[index + CLEAR_STEPS].weights.bad;
            (above, weight_above) =
                (above + weight * bad[index + CLEAR_STEPS], weight_above + weight);
            sum += GRID[index].weights.good * good[index] * above / weight_above;
        }
        good_scale + bad_scale + sum.ln()
    }
}

/// At each point of the grid, relative to the greatest; and the logarithm of that.
fn likelihoods(tally: Tally) -> (f64, Vec<f64>) {
    let term = |count: u64, chance: f64| if count == 0 { 0.0 } else { count as f64 * chance.ln() };
    let logs =
        GRID.iter().map(|it| term(tally.failures, it.rate) + term(tally.passes(), 1.0 - it.rate));
    let scale = logs.clone().fold(f64::MIN, f64::max);
    (scale, logs.map(|it| (it - scale).exp()).collect())
}

/// The bits that one run is expected to tell about a version that is bad with this chance.
pub fn information(chance: f64, rates: Sides<f64>) -> f64 {
    let bits = |it: f64| if it > 0.0 { -it * it.log2() } else { 0.0 };
    let entropy = |it: f64| bits(it) + bits(1.0 - it);
    entropy(chance * rates.bad + (1.0 - chance) * rates.good)
        - chance * entropy(rates.bad)
        - (1.0 - chance) * entropy(rates.good)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(good: [u64; 2], bad: [u64; 2]) -> Rates {
        let tally = |[failures, runs]: [u64; 2]| Tally { failures, runs };
        Rates(Sides { good: tally(good), bad: tally(bad) })
    }

    /// How many of 400 sequential tests find a regression.
    fn alarms(good: f64, bad: f64) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        let mut finds = || {
            let mut all = Sides::<Tally>::default();
            for _ in 0..1000 {
                all.good += Tally::of_run(random.f64() < good);
                all.bad += Tally::of_run(random.f64() < bad);
                let odds = Rates(all).regression_odds();
                if !(0.01..200.0).contains(&odds) {
                    return odds > 1.0;
                }
            }
            false
        };
        (0..400).filter(|_| finds()).count()
    }

    #[test]
    fn one_rate_seldom_passes_for_a_regression() {
        for rate in [0.05, 0.3, 0.6, 0.95] {
            assert!(alarms(rate, rate) <= 4, "{rate}: {}", alarms(rate, rate));
        }
    }

    #[test]
    fn a_clear_rise_is_found_from_none_or_from_some() {
        for (good, bad) in [(0.0, 0.05), (0.0, 0.9), (0.1, 0.6)] {
            assert!(alarms(good, bad) >= 390, "{good} to {bad}: {}", alarms(good, bad));
        }
    }

    #[test]
    fn a_few_passes_clear_a_variant_only_if_the_failure_is_frequent() {
        let passes = Tally { failures: 0, runs: 8 };
        assert!(rates([0, 10], [9, 10]).odds_of_bad(passes) < 0.001);
        assert!(rates([0, 200], [10, 200]).odds_of_bad(passes) > 0.5);
        assert!(rates([0, 200], [10, 200]).odds_of_bad(Tally::of_run(true)) > 50.0);
    }

    #[test]
    fn huge_and_contrary_tallies_stay_finite() {
        for it in [rates([0, 100_000], [50_000, 100_000]), rates([90_000, 100_000], [0, 100_000])] {
            assert!(it.log_likelihood().is_finite() && (0.0..=1.0).contains(&it.confidence()));
        }
    }
}
