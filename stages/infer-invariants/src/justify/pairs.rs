//! Invariants of two variables, other than lines.

use whybroke_schemas::invariants::{
    Claim, Comparison, Extreme, Outcomes, Seen, Sort, Term, Together,
};
use whybroke_schemas::points::Value;

use super::variables::{distance, width};
use super::{Justifier, all_fit, none_more};
use crate::learn::SET_LIMIT;

impl Justifier<'_> {
    pub(super) fn equalities(&mut self) {
        for (&[a, b], together) in self.shape.pairs.iter().zip(&self.evidence.pairs) {
            let is_open = self.variety(a) > 1 && self.leaders[a] == a && self.leaders[b] == b;
            if is_open && together.outcomes == Outcomes::EQUAL && self.are_alike(a, b) {
                let (claim, samples) = (compares(a, Outcomes::EQUAL, b), together.samples);
                let is_implied = self.is_follower(a) || self.is_follower(b);
                if self.keep(claim, samples, all_fit(0.5, samples), is_implied)
                    && !self.seen(a).has_gaps
                {
                    self.leaders[b] = a;
                }
            }
        }
    }

    pub(super) fn pair(&mut self, index: usize) {
        let ([a, b], together) = (self.shape.pairs[index], self.evidence.pairs[index]);
        let Together { samples, outcomes, is_apart, .. } = together;
        if samples == 0 || self.is_follower(a) || self.is_follower(b) {
            return;
        }
        if self.columns[a].is_sequence != self.columns[b].is_sequence {
            let side = usize::from(self.columns[a].is_sequence);
            let (part, whole) = ([a, b][side], [b, a][side]);
            let is_end = |&it: &usize| {
                self.columns[it].whole == Some(whole as u16) && self.columns[it].sort != Sort::Count
            };
            let ends = Vec::from_iter((0..self.columns.len()).filter(is_end));
            let (claim, is_implied) = (
                Claim::Member(part as u16, whole as u16),
                ends.iter().any(|&it| self.leaders[it] == part),
            );
            if !is_apart[side]
                && self.variety(part).max(self.variety(whole)) > 1
                && self.keep(claim, samples, all_fit(0.5, samples), is_implied)
            {
                self.tied.extend(ends.iter().map(|&it| [part, it]));
            }
            return;
        }
        if self.variety(a).min(self.variety(b)) < 2
            || outcomes == Outcomes::EQUAL
            || self.tied.contains(&[a, b])
        {
            return;
        }
        let is_listed = self.pair_set(a, b, together);
        self.tied.extend(is_listed.then_some([a, b]));
        match outcomes
            .relation()
            .filter(|_| self.are_alike(a, b) && self.columns[a].sort != Sort::Label)
        {
            Some(Outcomes::UNEQUAL) => {
                self.keep(
                    compares(a, Outcomes::UNEQUAL, b),
                    samples,
                    self.miss_accident(a, b, samples),
                    is_listed,
                );
            }
            Some(order) if self.overlap(a, b) => {
                let is_implied = self.has_go_between(a, order, b);
                self.keep(compares(a, order, b), samples, all_fit(0.5, samples), is_implied);
            }
            _ => {}
        }
        for (is_apart, [multiple, part]) in is_apart.into_iter().zip([[a, b], [b, a]]) {
            let is_unit = self.seen(part).values == [-1, 1].map(Value::Integer);
            if !is_apart && self.columns[a].is_number() && self.columns[b].is_number() && !is_unit {
                let accident = all_fit(0.5, (self.variety(a) + self.variety(b)) as u64);
                self.keep(
                    Claim::Multiple(multiple as u16, part as u16),
                    samples,
                    accident,
                    is_listed,
                );
            }
        }
    }

    fn are_alike(&self, a: usize, b: usize) -> bool {
        let (a, b) = (&self.columns[a], &self.columns[b]);
        (a.is_number() && b.is_number()) || (a.sort == b.sort && a.labels == b.labels)
    }

    /// Claims a set of pairs, but only if it excludes some combination that a comparison would
    /// allow.
    fn pair_set(&mut self, a: usize, b: usize, together: Together) -> bool {
        let (firsts, seconds) = (&self.seen(a).values, &self.seen(b).values);
        let (mut pairs, mut allowed) = (Vec::new(), 0);
        let relation = together.outcomes.relation().filter(|&it| {
            it != Outcomes::UNEQUAL && self.columns[a].is_number() && self.are_alike(a, b)
        });
        for (row, first) in firsts.iter().enumerate() {
            for (column, second) in seconds.iter().enumerate() {
                allowed +=
                    usize::from(relation.is_none_or(|it| it.allows(Outcomes::of(first, second))));
                if together.combinations >> (SET_LIMIT * row + column) & 1 == 1 {
                    pairs.push([first.clone(), second.clone()]);
                }
            }
        }
        let accident =
            none_more(pairs.len() as f64, together.samples) * self.shape.pairs.len() as f64;
        (1..allowed.min(SET_LIMIT + 1)).contains(&pairs.len())
            && self.keep(
                Claim::OnePairOf(a as u16, b as u16, pairs),
                together.samples,
                accident,
                false,
            )
    }

    /// Whether two ranges overlap. If they at most touch, the order of the variables already
    /// follows from their bounds.
    fn overlap(&self, a: usize, b: usize) -> bool {
        let reaches_past = |a: &[Extreme; 2], b: &[Extreme; 2]| {
            Outcomes::of(&a[1].value, &b[0].value) == Outcomes::GREATER
        };
        let ranges = self.seen(a).extremes.as_ref().zip(self.seen(b).extremes.as_ref());
        ranges.is_none_or(|(a, b)| reaches_past(a, b) && reaches_past(b, a))
    }

    /// The chance that some pair of integers that spread evenly would never have met.
    fn miss_accident(&self, a: usize, b: usize, samples: u64) -> f64 {
        let meeting = || {
            let (a, b) = (self.seen(a), self.seen(b));
            let (own, other) = (a.extremes.as_ref()?, b.extremes.as_ref()?);
            let (low, high) =
                ((&own[0].value).max(&other[0].value), (&own[1].value).min(&other[1].value));
            let is_dense = |it: &Seen| it.is_wide || width(it) == Some(it.values.len() as f64);
            let shared =
                distance(low, high).filter(|_| low < high && is_dense(a) && is_dense(b))?;
            Some(shared / width(a)? / width(b)?)
        };
        all_fit(1.0 - meeting().unwrap_or(0.0), samples) * self.shape.pairs.len() as f64
    }

    /// Whether the order follows by transitivity through a third variable.
    fn has_go_between(&self, a: usize, order: Outcomes, b: usize) -> bool {
        let loose = order | Outcomes::EQUAL;
        (0..self.columns.len()).any(|middle| {
            let step = |from, to| {
                self.outcomes(from, to).filter(|&it| loose.allows(it) && it != Outcomes::EQUAL)
            };
            let is_fit = !self.is_follower(middle) && !self.seen(middle).has_gaps;
            is_fit
                && step(a, middle)
                    .and_then(|it| Some(it & step(middle, b)?))
                    .is_some_and(|it| order.allows(it))
        })
    }
}

fn compares(a: usize, relation: Outcomes, b: usize) -> Claim {
    Claim::Compares(Comparison { left: a as u16, relation, right: Term::Variable(b as u16) })
}
