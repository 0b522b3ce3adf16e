//! Invariants of one variable.

use whybroke_schemas::invariants::{Claim, Comparison, Extreme, Outcomes, Seen, Sort, Term};
use whybroke_schemas::points::Value;

use super::{Justifier, all_fit, none_more};

/// A bound must have been reached this often.
const BOUND_HITS: u64 = 3;
/// A longer run of consecutive integers is described by its bounds, and not listed as a set.
const LISTED_RUN: usize = 3;
/// By how much a bound must be more common than other values to look like a clamp.
const CLAMP: f64 = 5.0;

impl Justifier<'_> {
    /// Justifies the invariants of one variable, the simplest first.
    pub(super) fn variable(&mut self, index: usize) {
        let (column, seen) = (&self.columns[index], &self.evidence.variables[index]);
        let (own, samples, count) = (index as u16, seen.samples, seen.values.len());
        if column.sort == Sort::Ignored || samples == 0 {
            return;
        }
        let is_run = column.is_number() && count > LISTED_RUN && width(seen) == Some(count as f64);
        let is_every_label = count > 1 && count == column.labels.len();
        let set_accident = match count > 0 && !is_run && !is_every_label {
            true => none_more(count as f64, samples),
            false => 1.0,
        };
        let is_follower = self.is_follower(index);
        let is_implied = is_follower || 1.0 - set_accident >= super::CONFIDENCE;
        if column.is_sequence {
            let (steps, samples) = seen.steps;
            if let Some(order) = steps.relation().filter(|&it| it != Outcomes::UNEQUAL) {
                self.keep(Claim::Sorted(own, order), samples, all_fit(0.5, samples), is_implied);
            }
        } else if matches!(column.sort, Sort::Pointer | Sort::Text) {
            if !seen.signs.allows(Outcomes::EQUAL) {
                let claim = versus(index, Outcomes::UNEQUAL, Value::Null);
                self.keep(claim, samples, all_fit(0.5, samples), is_implied);
            }
        } else if matches!(column.sort, Sort::Integer | Sort::Count | Sort::Float) {
            self.number(index, is_implied);
        }
        self.keep(Claim::OneOf(own, seen.values.clone()), samples, set_accident, is_follower);
    }

    fn number(&mut self, index: usize, is_implied: bool) {
        let seen = &self.evidence.variables[index];
        let Some([least, greatest]) =
            seen.extremes.as_ref().filter(|_| !seen.signs.allows(Outcomes::UNORDERED))
        else {
            return;
        };
        let (samples, zero) = (seen.samples, least.value.zero());
        let is_power = self.columns[index].is_number() && !seen.is_no_power_of_two;
        let power_accident = if is_power { all_fit(0.25, self.variety(index) as u64) } else { 1.0 };
        let ends = [
            (least, greatest, Outcomes::GREATER, Outcomes::AT_LEAST),
            (greatest, least, Outcomes::LESS, Outcomes::AT_MOST),
        ];
        for (near, far, strict, loose) in ends {
            let bound = bound_accident(seen, near).filter(|_| !is_implied && near.value != zero);
            let is_bounded = bound.is_some_and(|it| 1.0 - it >= super::CONFIDENCE);
            let is_plain = self.columns[index].sort == Sort::Count && loose == Outcomes::AT_LEAST;
            let is_implied = is_implied || is_bounded;
            // To claim a strict sign, there must have been enough samples that zero would probably
            // have occurred.
            let reach = distance(&zero, &far.value).filter(|_| strict.allows(seen.signs));
            let is_strict = reach.is_some_and(|it| {
                self.keep(
                    versus(index, strict, zero.clone()),
                    samples,
                    none_more(it, samples),
                    is_implied,
                )
            });
            if loose.allows(seen.signs) && !is_strict && !is_plain {
                self.keep(
                    versus(index, loose, zero.clone()),
                    samples,
                    all_fit(0.5, samples),
                    is_implied,
                );
            }
            if let Some(accident) = bound {
                self.keep(versus(index, loose, near.value.clone()), samples, accident, false);
            }
        }
        if let Some(width) =
            width(seen).filter(|_| seen.signs == Outcomes::LESS | Outcomes::GREATER)
        {
            let accident = none_more(width - 1.0, samples);
            self.keep(versus(index, Outcomes::UNEQUAL, zero), samples, accident, is_implied);
        }
        self.keep(
            Claim::PowerOfTwo(index as u16),
            samples,
            power_accident,
            self.is_follower(index),
        );
    }
}

/// The chance that a bound holds by accident. It is low if the samples fill their range, or pile up
/// at this end of it.
fn bound_accident(seen: &Seen, end: &Extreme) -> Option<f64> {
    let filled = width(seen).map_or(1.0, |it| none_more(it, seen.samples));
    let stands_out = |width: f64| end.hits as f64 * width >= CLAMP * seen.samples as f64;
    let is_clamp = seen.is_wide && width(seen).is_none_or(stands_out);
    (end.hits >= BOUND_HITS)
        .then(|| filled.min(if is_clamp { all_fit(0.5, end.hits) } else { 1.0 }))
}

/// How many integers lie in the range of a variable.
pub(super) fn width(seen: &Seen) -> Option<f64> {
    seen.extremes.as_ref().and_then(|[least, greatest]| distance(&least.value, &greatest.value))
}

/// How many integers lie between two values, both ends included.
pub(super) fn distance(from: &Value, to: &Value) -> Option<f64> {
    let (Value::Integer(from), Value::Integer(to)) = (from, to) else { return None };
    Some((from.abs_diff(*to) + 1) as f64)
}

fn versus(column: usize, relation: Outcomes, constant: Value) -> Claim {
    Claim::Compares(Comparison { left: column as u16, relation, right: Term::Constant(constant) })
}
