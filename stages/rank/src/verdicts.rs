//! What the reruns say of one line.

use std::collections::BTreeSet;

use crate::replacements::Replacement;

#[derive(Default)]
pub(crate) struct Verdict {
    /// Of the failing samples, by index: those that were tried, and those that some replacement has made pass.
    pub tried: BTreeSet<usize>,
    pub rescued: BTreeSet<usize>,
    pub rescues: Vec<Rescue>,
    /// The edits that have not made a sample pass, with its index.
    pub misses: Vec<(usize, Replacement)>,
}

pub(crate) struct Rescue {
    pub replacement: Replacement,
    /// Of failing tests, and of passing ones.
    pub mended: Share,
    pub broken: Share,
    /// Whether it mends all failing tests of the group, and breaks no passing one.
    pub is_confirmed: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Share {
    pub some: usize,
    pub of: usize,
}

impl Share {
    pub(crate) fn count(&mut self, is_one: bool) {
        (self.some, self.of) = (self.some + usize::from(is_one), self.of + 1);
    }

    fn fraction(self) -> f64 {
        self.some as f64 / self.of.max(1) as f64
    }
}

impl Rescue {
    /// How near it comes to a repair. One that changes a single moment is no edit of the line.
    fn worth(&self) -> f64 {
        f64::from(self.replacement.is_edit())
            * self.mended.fraction()
            * (1.0 - self.broken.fraction()).powi(4)
    }

    pub(crate) fn is_flawless(&self) -> bool {
        self.mended.some == self.mended.of && self.broken.some == 0
    }
}

impl Verdict {
    pub(crate) fn best(&self) -> Option<&Rescue> {
        let order = |a: &&Rescue, b: &&Rescue| {
            a.is_confirmed.cmp(&b.is_confirmed).then(a.worth().total_cmp(&b.worth()))
        };
        self.rescues.iter().rev().max_by(order)
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        self.rescues.iter().any(|rescue| rescue.is_confirmed)
    }

    /// These two are from 0 to 1.
    pub(crate) fn repair(&self) -> f64 {
        self.best().map_or(0.0, Rescue::worth)
    }

    pub(crate) fn rescue(&self) -> f64 {
        Share { some: self.rescued.len(), of: self.tried.len() }.fraction().min(1.0)
    }
}
