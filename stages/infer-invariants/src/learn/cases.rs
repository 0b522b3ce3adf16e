//! The evidence for implications: which outcomes of simple predicates have come together.

use whybroke_schemas::invariants::Case;

use super::batch::{Cells, compare};
use crate::shape::Predicate;

pub(super) fn add(cases: &mut [Case], predicates: &[Predicate], batch: &[Cells]) {
    let rows_of = |&Predicate(own, other): &Predicate| match other.map(|it| &batch[it]) {
        Some(other) => compare(&batch[own], other),
        None => batch[own].signs,
    };
    let met =
        Vec::from_iter(predicates.iter().flat_map(rows_of).enumerate().filter(|it| it.1 != 0));
    let all = met.iter().fold(0u128, |all, it| all | 1 << it.0);
    for &(index, rows) in &met {
        let fresh = predicates[index / 3].columns().fold(0, |rows, it| rows | batch[it].fresh);
        let case = &mut cases[index];
        case.samples += u64::from((rows & fresh).count_ones());
        if all & !case.with != 0 {
            met.iter().filter(|it| it.1 & rows != 0).for_each(|it| case.with |= 1 << it.0);
        }
    }
}
