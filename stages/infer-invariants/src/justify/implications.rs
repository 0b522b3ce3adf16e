//! Implications between simple predicates: the combinations of their outcomes that never occur.

use whybroke_schemas::invariants::{Claim, Comparison, Outcomes, Sort, Term};
use whybroke_schemas::points::Value;

use super::{CONFIDENCE, Justifier, all_fit};
use crate::shape::Predicate;

impl Justifier<'_> {
    pub(super) fn implications(&mut self) {
        let varies = |&index: &usize| {
            let predicate = self.shape.predicates[index];
            let is_tied = predicate.1.is_some_and(|it| self.tied.contains(&[predicate.0, it]));
            self.cases(index).count() > 1
                && !is_tied
                && predicate.columns().all(|it| !self.is_follower(it) && self.variety(it) > 1)
        };
        let varying = Vec::from_iter((0..self.shape.predicates.len()).filter(varies));
        let tries = varying.len().pow(2) as f64;
        for (count, &then) in varying.iter().enumerate() {
            varying[..count].iter().for_each(|&given| self.implication(given, then, tries));
        }
    }

    /// The cases of a predicate that have occurred, each with its outcome.
    fn cases(&self, predicate: usize) -> impl Iterator<Item = (usize, Outcomes)> {
        (3 * predicate..).zip(Outcomes::ORDERED).filter(|it| self.evidence.cases[it.0].with != 0)
    }

    fn implication(&mut self, given: usize, then: usize, tries: f64) {
        let (cases, predicates) =
            (&self.evidence.cases, [given, then].map(|it| self.shape.predicates[it]));
        let union = |all: Outcomes, it: (usize, Outcomes)| all | it.1;
        let company = |case: usize| {
            self.cases(then)
                .filter(|it| cases[case].with >> it.0 & 1 == 1)
                .fold(Outcomes::NONE, union)
        };
        let mut consequences = Vec::from_iter(self.cases(given).map(|it| company(it.0)));
        consequences.sort();
        consequences.dedup();
        let mut found = Vec::new();
        for allowed in consequences {
            let premises = || self.cases(given).filter(|it| company(it.0) == allowed);
            let premise = premises().fold(Outcomes::NONE, union);
            let samples = premises().map(|it| cases[it.0].samples).sum();
            let count = |within: Outcomes| {
                self.cases(then)
                    .filter(|it| within.allows(it.1))
                    .map(|it| cases[it.0].samples)
                    .sum::<u64>() as f64
            };
            let accident =
                all_fit(count(allowed) / count(Outcomes::AT_MOST | Outcomes::GREATER), samples)
                    * tries;
            // Two predicates that share a variable are correlated by their nature, so an
            // implication between them is of interest only if one is an equation.
            let is_equation = [premise, allowed]
                .into_iter()
                .zip(predicates)
                .any(|it| it.0 == Outcomes::EQUAL && it.1.1.is_some());
            let are_apart =
                predicates[0].columns().all(|own| predicates[1].columns().all(|it| it != own));
            // Two numbers that keep their order are seldom on different sides of zero, so an
            // implication between their signs may be a coincidence.
            let is_drift = match predicates {
                [Predicate(a, None), Predicate(b, None)]
                    if premise == allowed && premise != Outcomes::EQUAL =>
                {
                    self.outcomes(a.max(b), a.min(b))
                        .is_some_and(|it| !it.allows(Outcomes::LESS | Outcomes::GREATER))
                }
                _ => false,
            };
            if 1.0 - accident >= CONFIDENCE
                && !is_drift
                && (are_apart || is_equation)
                && self.can_fail(predicates, premise, allowed)
            {
                let comparisons = self
                    .comparison(predicates[0], premise)
                    .zip(self.comparison(predicates[1], allowed));
                found.extend(
                    comparisons
                        .map(|(given, then)| (Claim::Implies(given, then), samples, accident)),
                );
            }
        }
        found
            .into_iter()
            .for_each(|(claim, samples, accident)| _ = self.keep(claim, samples, accident, false));
    }

    fn comparison(
        &self,
        Predicate(own, other): Predicate,
        outcomes: Outcomes,
    ) -> Option<Comparison> {
        let (zero, relation) = match (self.columns[own].sort, outcomes.relation()?) {
            (Sort::Pointer | Sort::Text, Outcomes::GREATER) => (Value::Null, Outcomes::UNEQUAL),
            (Sort::Pointer | Sort::Text, relation) => (Value::Null, relation),
            (Sort::Float, relation) => (Value::Float(0), relation),
            (_, relation) => (Value::Integer(0), relation),
        };
        let right = other.map_or(Term::Constant(zero), |it| Term::Variable(it as u16));
        Some(Comparison { left: own as u16, relation, right })
    }

    /// Whether the signs and orders that always hold leave room for a counterexample. If they do
    /// not, the implication follows from them. Trying nine values for each of the four variables
    /// covers every order of them and zero.
    fn can_fail(
        &self,
        [given, then]: [Predicate; 2],
        premise: Outcomes,
        allowed: Outcomes,
    ) -> bool {
        let mut columns = Vec::from_iter(given.columns().chain(then.columns()));
        columns.sort_unstable();
        columns.dedup();
        let position = |column: usize| columns.partition_point(|&it| it < column);
        let mut rules = vec![
            (given, premise),
            (
                then,
                Outcomes::ORDERED
                    .into_iter()
                    .filter(|&it| !allowed.allows(it))
                    .fold(Outcomes::NONE, |a, b| a | b),
            ),
        ];
        for (count, &own) in columns.iter().enumerate().filter(|it| self.columns[*it.1].is_number())
        {
            rules.push((Predicate(own, None), self.seen(own).signs));
            let others = columns[..count].iter().filter(|&&it| self.columns[it].is_number());
            rules.extend(
                others.filter_map(|&it| Some((Predicate(own, Some(it)), self.outcomes(own, it)?))),
            );
        }
        let is_tied = |&a: &usize| columns.iter().any(|&b| self.tied.contains(&[a, b]));
        let are_parts = |&a: &usize| {
            columns.iter().any(|&b| {
                a != b
                    && self.columns[a].whole.is_some()
                    && self.columns[a].whole == self.columns[b].whole
            })
        };
        !columns.iter().any(|it| is_tied(it) || are_parts(it))
            && (0..9i32.pow(columns.len() as u32)).any(|digits| {
                let value = |column: usize| digits / 9i32.pow(position(column) as u32) % 9 - 4;
                let outcome =
                    |Predicate(own, other)| Outcomes::from(value(own).cmp(&other.map_or(0, value)));
                rules.iter().all(|&(predicate, allowed)| allowed.allows(outcome(predicate)))
            })
    }
}
