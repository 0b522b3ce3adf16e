//! Joins the evidence of two sets of samples, into a form that is the same however they were split.

use whybroke_schemas::invariants::{Evidence, Seen};

use super::batch::rows;
use super::variables::{SET_LIMIT, add_extreme, index_in_set};
use crate::shape::Shape;

pub(crate) fn merge(all: &mut Evidence, other: &Evidence, shape: &Shape) {
    let variables = all.variables.iter_mut().zip(&other.variables);
    let moves = Vec::from_iter(variables.map(|(all, other)| merge_variable(all, other)));
    for ((all, other), &[first, second]) in all.pairs.iter_mut().zip(&other.pairs).zip(&shape.pairs)
    {
        let moved = |side: usize, combinations: u64| {
            let place = |bit: usize| {
                let (row, column) = (
                    moves[first][side].get(bit / SET_LIMIT)?,
                    moves[second][side].get(bit % SET_LIMIT)?,
                );
                Some(1 << (SET_LIMIT * row + column))
            };
            rows(combinations).filter_map(place).sum::<u64>()
        };
        all.combinations = moved(0, all.combinations) | moved(1, other.combinations);
        all.samples += other.samples;
        all.outcomes |= other.outcomes;
        all.is_apart = [0, 1].map(|it| all.is_apart[it] || other.is_apart[it]);
    }
    match (&mut all.equations, &other.equations) {
        (Some(all), Some(other)) => super::equations::merge(all, other, &shape.numbers),
        (all @ None, other) => all.clone_from(other),
        (_, None) => {}
    }
    for (all, other) in all.cases.iter_mut().zip(&other.cases) {
        (all.samples, all.with) = (all.samples + other.samples, all.with | other.with);
    }
}

/// Merges the evidence about one variable. Returns the new index of each value in the two value
/// sets.
fn merge_variable(all: &mut Seen, other: &Seen) -> [Vec<usize>; 2] {
    all.samples += other.samples;
    all.has_gaps |= other.has_gaps;
    all.signs |= other.signs;
    all.steps = (all.steps.0 | other.steps.0, all.steps.1 + other.steps.1);
    all.is_no_power_of_two |= other.is_no_power_of_two;
    for (end, extreme) in other.extremes.iter().flatten().enumerate() {
        add_extreme(all, end, &extreme.value, || extreme.hits);
    }
    let before = all.values.clone();
    other.values.iter().for_each(|it| _ = index_in_set(all, it));
    all.is_wide |= other.is_wide;
    all.values.retain(|_| !all.is_wide);
    all.values.sort();
    [&before, &other.values]
        .map(|old| old.iter().flat_map(|it| all.values.binary_search(it)).collect())
}
