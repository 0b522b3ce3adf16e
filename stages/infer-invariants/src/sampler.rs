//! Gathers the evidence at one point of one plan.

use whybroke_schemas::invariants::{Evidence, Orderings, PointModel, Spot};
use whybroke_schemas::points::{Function, Role, Value, ValueKind, Variable};

use crate::evidence;

pub(crate) struct Sampler {
    evidence: Vec<Option<Evidence>>,
    /// A branch is the automata's matter, and untyped bytes may mean nothing.
    is_learned: Vec<bool>,
    /// The variables that are numbers. Any two of one kind are compared.
    numbers: Vec<(usize, ValueKind)>,
    /// A square table over `numbers`, of which the part above the diagonal is used.
    orderings: Vec<Orderings>,
}

impl Sampler {
    pub(crate) fn new(variables: &[Variable]) -> Sampler {
        let is_number =
            |it: &(usize, &Variable)| matches!(it.1.kind, ValueKind::Integer | ValueKind::Float);
        let numbers: Vec<_> =
            variables.iter().enumerate().filter(is_number).map(|(i, it)| (i, it.kind)).collect();
        let orderings = vec![Orderings::default(); numbers.len().pow(2)];
        let is_learned = variables
            .iter()
            .map(|it| it.role != Role::Test && it.kind != ValueKind::Untyped)
            .collect();
        Sampler { is_learned, evidence: vec![None; variables.len()], numbers, orderings }
    }

    /// Only what `changed` is a new sample: a constant seen all through a loop proves little.
    pub(crate) fn add(&mut self, values: &[Value], changed: &[u16]) {
        for index in changed
            .iter()
            .map(|&index| usize::from(index))
            .filter(|&i| self.is_learned[i] && values[i].is_known())
        {
            evidence::add(&mut self.evidence[index], &values[index]);
            let Ok(own) = self.numbers.binary_search_by_key(&index, |number| number.0) else {
                continue;
            };
            for (position, &(other, kind)) in self.numbers.iter().enumerate() {
                let counted = position == own
                    || (position < own && changed.binary_search(&(other as u16)).is_ok());
                if !counted && kind == self.numbers[own].1 && values[other].is_known() {
                    let ordering = values[index.min(other)].compare(&values[index.max(other)]);
                    let cell = own.min(position) * self.numbers.len() + own.max(position);
                    evidence::count(&mut self.orderings[cell], ordering, 1);
                }
            }
        }
    }

    /// The variables keep the point's order until the model is merged.
    pub(crate) fn into_model(
        self,
        function: Function,
        spot: Spot,
        variables: &[Variable],
    ) -> PointModel {
        let position =
            |number: usize| self.evidence[..self.numbers[number].0].iter().flatten().count() as u16;
        let positions: Vec<u16> = (0..self.numbers.len()).map(position).collect();
        let seen = self.orderings.iter().enumerate().filter(|it| *it.1 != Orderings::default());
        let pairs = seen
            .map(|(cell, &it)| {
                (positions[cell / positions.len()], positions[cell % positions.len()], it)
            })
            .collect();
        let named = variables
            .iter()
            .zip(self.evidence)
            .filter_map(|(it, evidence)| Some((it.key(), evidence?)));
        PointModel { function, spot, variables: named.collect(), pairs, invariants: Vec::new() }
    }
}
