//! All linear equations between the integers of a site, kept as in Karr's analysis.
//!
//! The first sample fixes each column. A sample that breaks some equations frees one column, so
//! the work ends once all are free. That takes the place of a candidate for each pair and triple.

use whybroke_schemas::invariants::Equation;

use super::batch::{Cells, ROWS};
use crate::field::{self, from_integer, inverse, multiply, subtract, to_integer};

pub(super) fn add(
    equations: &mut Option<Vec<Equation>>,
    numbers: &[usize],
    batch: &[Cells],
    rows: usize,
) {
    let value =
        |row: usize| move |column: u16| from_integer(batch[usize::from(column)].integer(row));
    let fixed = |&column: &usize| Equation {
        column: column as u16,
        constant: value(0)(column as u16),
        terms: Vec::new(),
    };
    let equations = equations.get_or_insert_with(|| numbers.iter().map(fixed).collect());
    let holds = |it: &Equation| {
        holds_in_integers(it, batch, rows)
            .unwrap_or_else(|| (0..rows).all(|row| excess(it, value(row)) == 0))
    };
    if !equations.iter().all(holds) {
        (0..rows).for_each(|row| admit(equations, value(row)));
    }
}

/// Checks an equation in plain integers, which avoids the slow modular arithmetic. Returns `None`
/// unless its factors are small whole numbers, as most are.
fn holds_in_integers(equation: &Equation, batch: &[Cells], rows: usize) -> Option<bool> {
    let mut sums = [0i128; ROWS];
    for &(column, by) in equation.terms.iter().chain([&(equation.column, from_integer(-1))]) {
        let cells = Some(&batch[usize::from(column)]).filter(|it| it.huge == 0)?;
        let by = i128::from(i32::try_from(to_integer(by)).ok()?);
        sums.iter_mut().zip(&cells.words).for_each(|(sum, &it)| *sum += by * i128::from(it));
    }
    let wanted = -to_integer(equation.constant);
    Some(sums[..rows].iter().all(|&it| it == wanted))
}

/// Merges two systems of equations, by adding sample points that span all solutions of `other`.
pub(super) fn merge(equations: &mut Vec<Equation>, other: &[Equation], numbers: &[usize]) {
    let given =
        |column: u16| other.binary_search_by_key(&column, |it| it.column).ok().map(|it| &other[it]);
    let free = numbers.iter().map(|&it| it as u16).filter(|&it| given(it).is_none());
    for unit in free.map(Some).chain([None]) {
        admit(equations, |column| match given(column) {
            Some(it) => field::add(it.constant, unit.map_or(0, |unit| factor(&it.terms, unit))),
            None => u128::from(Some(column) == unit),
        });
    }
}

fn admit(equations: &mut Vec<Equation>, value: impl Fn(u16) -> u128) {
    let Some(first) = equations.iter().position(|it| excess(it, &value) != 0) else { return };
    let freed = equations.remove(first);
    let scale = inverse(excess(&freed, &value));
    // The freed equation, with its own column as a term, is the direction along which the other
    // equations are relaxed.
    let mut direction = freed.terms;
    direction.push((freed.column, from_integer(-1)));
    for equation in &mut equations[first..] {
        if let times @ 1.. = multiply(excess(equation, &value), scale) {
            equation.constant = subtract(equation.constant, multiply(times, freed.constant));
            equation.terms = less(&equation.terms, times, &direction);
        }
    }
}

/// By how much the right side exceeds the left.
#[inline]
fn excess(equation: &Equation, value: impl Fn(u16) -> u128) -> u128 {
    let start = subtract(equation.constant, value(equation.column));
    equation
        .terms
        .iter()
        .fold(start, |sum, &(column, by)| field::add(sum, multiply(by, value(column))))
}

pub(crate) fn factor(terms: &[(u16, u128)], column: u16) -> u128 {
    terms.binary_search_by_key(&column, |it| it.0).map_or(0, |it| terms[it].1)
}

/// Computes `terms - times * other`.
pub(crate) fn less(terms: &[(u16, u128)], times: u128, other: &[(u16, u128)]) -> Vec<(u16, u128)> {
    let negated = other.iter().map(|&(column, by)| (column, subtract(0, multiply(times, by))));
    let mut all = Vec::from_iter(terms.iter().copied().chain(negated));
    all.sort_by_key(|it| it.0);
    let sum =
        |same: &[(u16, u128)]| (same[0].0, same.iter().fold(0, |sum, it| field::add(sum, it.1)));
    all.chunk_by(|a, b| a.0 == b.0).map(sum).filter(|it| it.1 != 0).collect()
}
