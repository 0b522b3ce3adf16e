//! Adds samples to the evidence about a variable. The result never depends on their order.

use std::cmp::Ordering;

use whybroke_schemas::invariants::{Evidence, Extreme, Orderings};
use whybroke_schemas::points::Value;

/// The most values that a set may hold.
const SET_LIMIT: usize = 3;

pub(crate) fn add(evidence: &mut Option<Evidence>, value: &Value) {
    let non_nulls =
        u64::from(matches!(value, Value::Address(_) | Value::Symbol(_) | Value::Text(_)));
    let Some(evidence) = evidence else {
        let extreme = || Extreme { value: value.clone(), hits: 1 };
        *evidence = Some(Evidence {
            samples: 1,
            non_nulls,
            distinct: (!matches!(value, Value::Address(_))).then(|| vec![value.clone()]),
            extremes: value.compare(value).map(|_| [extreme(), extreme()]),
        });
        return;
    };
    evidence.samples += 1;
    evidence.non_nulls += non_nulls;
    add_distinct(&mut evidence.distinct, value);
    add_extreme(&mut evidence.extremes, 0, value, 1);
    add_extreme(&mut evidence.extremes, 1, value, 1);
}

pub(crate) fn merge(evidence: &mut Evidence, other: &Evidence) {
    evidence.samples += other.samples;
    evidence.non_nulls += other.non_nulls;
    match &other.distinct {
        Some(values) => values.iter().for_each(|value| add_distinct(&mut evidence.distinct, value)),
        None => evidence.distinct = None,
    }
    match &other.extremes {
        Some(ends) => (0..2).for_each(|end| {
            add_extreme(&mut evidence.extremes, end, &ends[end].value, ends[end].hits)
        }),
        None => evidence.extremes = None,
    }
}

pub(crate) fn count(orderings: &mut Orderings, ordering: Option<Ordering>, times: u64) {
    *match ordering {
        Some(Ordering::Less) => &mut orderings.less,
        Some(Ordering::Equal) => &mut orderings.equal,
        Some(Ordering::Greater) => &mut orderings.greater,
        None => &mut orderings.unordered,
    } += times;
}

fn add_distinct(distinct: &mut Option<Vec<Value>>, value: &Value) {
    if let Some(values) = distinct
        && let Err(position) = values.binary_search(value)
    {
        if values.len() == SET_LIMIT || matches!(value, Value::Address(_)) {
            *distinct = None;
        } else {
            values.insert(position, value.clone());
        }
    }
}

/// `end` is 0 for the least value and 1 for the greatest.
fn add_extreme(extremes: &mut Option<[Extreme; 2]>, end: usize, value: &Value, hits: u64) {
    let Some(extreme) = extremes.as_mut().map(|ends| &mut ends[end]) else { return };
    match value.compare(&extreme.value) {
        None => *extremes = None,
        Some(Ordering::Equal) => {
            extreme.hits += hits;
            // Of 0.0 and -0.0, keep the same one whichever came first.
            if *value < extreme.value {
                extreme.value = value.clone();
            }
        }
        Some(ordering) if ordering.is_lt() == (end == 0) => {
            *extreme = Extreme { value: value.clone(), hits }
        }
        Some(_) => {}
    }
}
