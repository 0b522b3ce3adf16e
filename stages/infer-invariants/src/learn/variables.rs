//! The evidence about each variable alone.

use whybroke_schemas::invariants::{Extreme, Outcomes, Seen};
use whybroke_schemas::points::Value;

use super::batch::{Cells, outcomes, rows};

/// The most values that a set may hold.
pub(crate) const SET_LIMIT: usize = 8;

/// Also leaves the range and the groups in `cells`.
pub(super) fn add(seen: &mut Seen, cells: &mut Cells, count: usize) {
    cells.fresh &= cells.known;
    seen.samples += u64::from(cells.fresh.count_ones());
    seen.has_gaps |= cells.known.count_ones() as usize != count;
    if cells.known == 0 {
        return;
    } else if cells.is_integer {
        add_integers(seen, cells);
    } else {
        rows(cells.known)
            .for_each(|row| add_other(seen, &cells.others[row], cells.fresh >> row & 1));
    }
    let mut left = cells.known;
    while left != 0 && !seen.is_wide {
        let first = left.trailing_zeros() as usize;
        let (value, same) = match cells.integers.get(first) {
            Some(&own) => (Value::Integer(own), matching(&cells.integers, &own)),
            None => (cells.others[first].clone(), matching(&cells.others, &cells.others[first])),
        };
        match index_in_set(seen, &value) {
            Some(index) => cells.groups.push((index, same & left)),
            None => cells.groups.clear(),
        }
        left &= !same;
    }
}

fn add_integers(seen: &mut Seen, cells: &mut Cells) {
    let known = || rows(cells.known).map(|row| cells.integers[row]);
    let widen = |[low, high]: [i128; 2], it: i128| [low.min(it), high.max(it)];
    let range = known().fold([i128::MAX, i128::MIN], widen);
    seen.is_no_power_of_two = seen.is_no_power_of_two || known().any(|it| it.count_ones() != 1);
    for (end, bound) in range.into_iter().enumerate() {
        let hits = || u64::from((matching(&cells.integers, &bound) & cells.fresh).count_ones());
        add_extreme(seen, end, &Value::Integer(bound), hits);
    }
    cells.range = range;
    if seen.signs != Outcomes::AT_MOST | Outcomes::GREATER {
        seen.signs |= outcomes(cells.signs());
    }
}

fn add_other(seen: &mut Seen, value: &Value, samples: u64) {
    seen.signs |= Outcomes::sign(value);
    let is_ordered = Outcomes::of(value, value) == Outcomes::EQUAL;
    match value {
        Value::Float(_) | Value::Text(_) if is_ordered => {
            (0..2).for_each(|end| add_extreme(seen, end, value, || samples));
        }
        Value::Sequence(elements) if elements.len() > 1 => {
            elements.windows(2).for_each(|it| seen.steps.0 |= Outcomes::of(&it[0], &it[1]));
            seen.steps.1 += samples;
        }
        _ => {}
    }
}

/// `end` is 0 for the least value and 1 for the greatest.
pub(super) fn add_extreme(seen: &mut Seen, end: usize, value: &Value, hits: impl FnOnce() -> u64) {
    let unmet = || Extreme { value: value.clone(), hits: 0 };
    let extreme = &mut seen.extremes.get_or_insert_with(|| [unmet(), unmet()])[end];
    match Outcomes::of(value, &extreme.value) {
        Outcomes::EQUAL => extreme.hits += hits(),
        beyond if beyond == [Outcomes::LESS, Outcomes::GREATER][end] => {
            *extreme = Extreme { hits: hits(), ..unmet() };
        }
        _ => {}
    }
}

/// Adds a value to the set. `None` once there is no set.
pub(super) fn index_in_set(seen: &mut Seen, value: &Value) -> Option<usize> {
    if let known @ Some(_) = seen.values.iter().position(|it| it == value) {
        return known;
    }
    let is_address = |it: &Value| matches!(it, Value::Address(_));
    let has_address =
        is_address(value) || value.elements().is_some_and(|it| it.iter().any(is_address));
    if seen.is_wide || seen.values.len() == SET_LIMIT || has_address {
        (seen.is_wide, seen.values) = (true, Vec::new());
        return None;
    }
    seen.values.push(value.clone());
    Some(seen.values.len() - 1)
}

fn matching<T: PartialEq>(column: &[T], value: &T) -> u64 {
    column.iter().rev().fold(0, |rows, it| rows << 1 | u64::from(it == value))
}
