//! The evidence about two variables.

use whybroke_schemas::invariants::{Outcomes, Together};
use whybroke_schemas::points::Value;

use super::SET_LIMIT;
use super::batch::{Cells, compare, outcomes, rows};

#[inline]
pub(super) fn add(together: &mut Together, a: &Cells, b: &Cells) {
    let both = a.known & b.known;
    if both == 0 {
        return;
    }
    together.samples += u64::from((both & (a.fresh | b.fresh)).count_ones());
    for (own, own_rows) in &a.groups {
        for (other, _) in b.groups.iter().filter(|it| it.1 & own_rows != 0) {
            together.combinations |= 1 << (SET_LIMIT * own + other);
        }
    }
    if a.is_integer && b.is_integer {
        together.outcomes |= new_outcomes(together.outcomes, a, b, both);
        for (is_apart, [a, b]) in together.is_apart.iter_mut().zip([[a, b], [b, a]]) {
            *is_apart = *is_apart || !are_multiples(a, b, both);
        }
    } else if a.is_sequence != b.is_sequence {
        let (part, whole) = if a.is_sequence { (b, a) } else { (a, b) };
        let is_member = |row: usize| {
            let elements = whole.others[row].elements().unwrap_or_default();
            match part.integers.get(row) {
                Some(&number) => elements.contains(&Value::Integer(number)),
                None => part.others[row].is_among(elements),
            }
        };
        let is_apart = &mut together.is_apart[usize::from(a.is_sequence)];
        *is_apart = *is_apart || !rows(both).all(is_member);
    } else if !a.is_integer && !b.is_integer {
        rows(both)
            .for_each(|row| together.outcomes |= Outcomes::of(&a.others[row], &b.others[row]));
    }
}

fn new_outcomes(seen: Outcomes, a: &Cells, b: &Cells, both: u64) -> Outcomes {
    let may_touch = || a.integers.iter().zip(&b.integers).any(|(a, b)| *a as u64 == *b as u64);
    if a.range[1] < b.range[0] {
        Outcomes::LESS
    } else if a.range[0] > b.range[1] {
        Outcomes::GREATER
    } else if seen.allows(Outcomes::LESS | Outcomes::GREATER)
        && (seen.allows(Outcomes::EQUAL) || !may_touch())
    {
        Outcomes::NONE
    } else {
        outcomes(compare(&a.integers, &b.integers, both))
    }
}

fn are_multiples(a: &Cells, b: &Cells, both: u64) -> bool {
    // No value is wider than 64 bits, and a wider division is slow.
    let size = |cells: &Cells, row: usize| cells.integers[row].unsigned_abs() as u64;
    b.range == [1, 1] || rows(both).all(|row| size(a, row).checked_rem(size(b, row)) == Some(0))
}
