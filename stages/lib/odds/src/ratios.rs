//! Estimates how many times one program's time is another's, from runs that were made in turns.
//!
//! What slows the machine for a while then slows both runs of a pair.

use std::ops::RangeInclusive;

/// A few pairs may agree by luck, so their logarithms are taken to scatter at least this much.
const LEAST_DEVIATION: f64 = 0.04;

#[derive(Default)]
pub struct Ratios {
    logarithms: Vec<f64>,
}

impl Ratios {
    pub fn add(&mut self, ratio: f64) {
        self.logarithms.push(ratio.ln());
    }

    pub fn pairs(&self) -> usize {
        self.logarithms.len()
    }

    /// The geometric mean.
    pub fn estimate(&self) -> f64 {
        (self.logarithms.iter().sum::<f64>() / self.pairs() as f64).exp()
    }

    /// Wider than Student's interval of 99%, since it is looked at after each pair.
    pub fn bounds(&self) -> RangeInclusive<f64> {
        let (pairs, mean) = (self.pairs() as f64, self.estimate().ln());
        if self.pairs() < 3 {
            return 0.0..=f64::INFINITY;
        }
        let squares: f64 = self.logarithms.iter().map(|it| (it - mean).powi(2)).sum();
        let deviation = (squares / (pairs - 1.0)).sqrt().max(LEAST_DEVIATION);
        let margin = (3.3 + 7.0 / (pairs - 2.0)) * deviation / pairs.sqrt();
        (mean - margin).exp()..=(mean + margin).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_hold_the_true_ratio_at_every_look_and_close_in() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut misses = 0;
        for _ in 0..300 {
            let (mut ratios, mut has_missed) = (Ratios::default(), false);
            for _ in 0..30 {
                ratios.add(1.5 * (1.0 + 0.4 * random.f64()) / (1.0 + 0.4 * random.f64()));
                has_missed |= !ratios.bounds().contains(&1.5);
            }
            assert!(*ratios.bounds().start() > 1.2);
            misses += usize::from(has_missed);
        }
        assert!(misses <= 6, "{misses}");
    }
}
