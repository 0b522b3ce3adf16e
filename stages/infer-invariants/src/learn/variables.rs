//! The evidence about each variable alone.

use whybroke_schemas::invariants::{Extreme, Outcomes, Seen};
use whybroke_schemas::points::Value;

use super::batch::{Cells, outcomes, rows};

/// The most values that a set may hold.
pub(crate) const SET_LIMIT: usize = 8;

/// Adds a batch to a variable's evidence. It also stores the groups of equal values in `cells`.
pub(super) fn add(seen: &mut Seen, cells: &mut Cells, count: usize) {
    seen.samples += u64::from(cells.fresh.count_ones());
    seen.has_gaps |= cells.known.count_ones() as usize != count;
    if cells.known == 0 {
        return;
    } else if cells.is_integer {
        add_integers(seen, cells);
    } else {
        for (value, rows) in &cells.runs {
            add_other(seen, value, (rows & cells.fresh).count_ones().into());
        }
    }
    let mut left = cells.known;
    while left != 0 && !seen.is_wide {
        let (value, same) = first_group(cells, left);
        match index_in_set(seen, &value) {
            Some(index) => cells.groups.push((index, same)),
            None => cells.groups.clear(),
        }
        left &= !same;
    }
}

/// The value in the first of these rows, and all rows that have it.
fn first_group(cells: &Cells, rows: u64) -> (Value, u64) {
    let Some((value, _)) = cells.runs.iter().find(|it| it.1 & rows != 0) else {
        let number = cells.integer(rows.trailing_zeros() as usize);
        let is_constant = cells.range == [number; 2];
        return (Value::Integer(number), if is_constant { rows } else { cells.having(number) });
    };
    (value.clone(), cells.runs.iter().filter(|it| it.0 == *value).map(|it| it.1).sum())
}

fn add_integers(seen: &mut Seen, cells: &Cells) {
    let mut known = rows(cells.known).map(|row| cells.integer(row));
    seen.is_no_power_of_two = seen.is_no_power_of_two || known.any(|it| it.count_ones() != 1);
    for (end, bound) in cells.range.into_iter().enumerate() {
        let hits = || match cells.fresh {
            0 => 0,
            fresh => (cells.having(bound) & fresh).count_ones().into(),
        };
        add_extreme(seen, end, &Value::Integer(bound), hits);
    }
    seen.signs |= outcomes(cells.signs);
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

/// Adds a value to the variable's set, and returns its index. Returns `None` once the set has grown
/// too large to keep.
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
