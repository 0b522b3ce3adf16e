//! The evidence about two variables.

use whybroke_schemas::invariants::{Outcomes, Together};
use whybroke_schemas::points::Value;

use super::SET_LIMIT;
use super::batch::{Cells, compare, meetings, outcomes, rows};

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
        together.outcomes |= new_outcomes(together.outcomes, a, b);
        for (is_apart, [a, b]) in together.is_apart.iter_mut().zip([[a, b], [b, a]]) {
            *is_apart = *is_apart || !are_multiples(a, b, both);
        }
    } else if a.is_sequence != b.is_sequence {
        let (part, whole) = if a.is_sequence { (b, a) } else { (a, b) };
        let is_apart = &mut together.is_apart[usize::from(a.is_sequence)];
        *is_apart = *is_apart || !are_members(part, whole);
    } else if !a.is_integer && !b.is_integer {
        meetings(a, b).for_each(|[a, b]| together.outcomes |= Outcomes::of(a, b));
    }
}

fn new_outcomes(seen: Outcomes, a: &Cells, b: &Cells) -> Outcomes {
    // This does not stop at the first match, so that the compiler can vectorise the loop.
    let may_touch = || a.words.iter().zip(&b.words).fold(false, |any, (a, b)| any | (a == b));
    if a.range[1] < b.range[0] {
        Outcomes::LESS
    } else if a.range[0] > b.range[1] {
        Outcomes::GREATER
    } else if seen.allows(Outcomes::LESS | Outcomes::GREATER)
        && (seen.allows(Outcomes::EQUAL) || !may_touch())
    {
        Outcomes::NONE
    } else {
        outcomes(compare(a, b))
    }
}

fn are_members(part: &Cells, whole: &Cells) -> bool {
    let has = |whole: &Value, it: &Value| it.is_among(whole.elements().unwrap_or_default());
    let has_integers = |(sequence, own): &(Value, u64)| {
        rows(own & part.known).all(|row| has(sequence, &Value::Integer(part.integer(row))))
    };
    match part.is_integer {
        true => whole.runs.iter().all(has_integers),
        false => meetings(whole, part).all(|[whole, part]| has(whole, part)),
    }
}

fn are_multiples(a: &Cells, b: &Cells, both: u64) -> bool {
    // No value is wider than 64 bits, and a wider division is slow.
    let size = |cells: &Cells, row: usize| cells.integer(row).unsigned_abs() as u64;
    b.range == [1, 1] || rows(both).all(|row| size(a, row).checked_rem(size(b, row)) == Some(0))
}
