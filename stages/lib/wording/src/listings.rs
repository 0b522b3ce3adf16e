//! Writes the values of one line of a listing.

use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Operand;
use whybroke_schemas::points::{RETURN, Role};
use whybroke_schemas::strands::{LineValue, LineVisit};

use crate::claims::Ledger;
use crate::values::{is_truth, value};

/// The most values of one line. A macro may use dozens.
const VALUE_LIMIT: usize = 8;

/// Those of the visit's own run, each with the passing run's if that is another.
pub fn values(visit: &LineVisit, ledger: &Ledger) -> String {
    let differs = |own: &LineValue| other_value(&own.operand, visit.side).is_some();
    let mut shown = Vec::from_iter(visit.values.iter().enumerate());
    shown.retain(|&(index, _)| !is_restated(visit, index));
    shown.sort_by_key(|&(index, own)| {
        let is_deed = matches!(own.role, Role::Write | Role::Test);
        (!differs(own), !is_deed, own.role == Role::State, std::cmp::Reverse(index))
    });
    shown.truncate(VALUE_LIMIT);
    shown.sort_by_key(|&(index, _)| index);
    let phrases = shown.into_iter().filter_map(|(_, own)| phrase(own, visit.side, ledger));
    Vec::from_iter(phrases).join(", ")
}

/// Whether the line says as much elsewhere: it has read the same before, or has a test that takes this
/// truth value or is a clause of this condition.
fn is_restated(visit: &LineVisit, index: usize) -> bool {
    let (LineValue { role, operand, .. }, is_test) =
        (&visit.values[index], |own: &&LineValue| own.role == Role::Test);
    let mut earlier = visit.values[..index].iter().filter(is_test);
    let next = visit.values[index + 1..].iter().find(|own| own.role != Role::State);
    match role {
        Role::Result => is_truth(&operand.values, visit.side) && next.filter(is_test).is_some(),
        Role::Test => {
            let is_compound = operand.name.contains("&&") || operand.name.contains("||");
            is_compound && earlier.any(|own| operand.name.contains(&own.operand.name))
        }
        Role::Write => false,
        _ => visit.values[..index].iter().any(|own| {
            own.role != Role::Write
                && (&own.operand.name, &own.operand.values) == (&operand.name, &operand.values)
        }),
    }
}

fn phrase(
    LineValue { role, operand, tests }: &LineValue,
    side: Side,
    ledger: &Ledger,
) -> Option<String> {
    let (name, shown) = (&operand.name, value(&operand.values, side)?);
    let say = |side: Side, text: String| match (&tests[side], &operand.values[side]) {
        (Some(test), _) => ledger.test(side, Some(test), text),
        (_, Some(datum)) => {
            ledger.value(side, (name, datum, operand.sightings[side].as_ref()), text)
        }
        _ => text,
    };
    let own = match role {
        Role::Test => format!("`{name}` is {shown}"),
        Role::Write => format!("{name} becomes {shown}"),
        _ if name == RETURN => format!("returns {shown}"),
        _ => format!("{name} = {shown}"),
    };
    let other =
        other_value(operand, side).map(|other| say(Side::Good, format!(" (passing: {other})")));
    Some(say(side, own) + &other.unwrap_or_default())
}

fn other_value(operand: &Operand, side: Side) -> Option<String> {
    value(&operand.values, Side::Good)
        .filter(|other| Some(other) != value(&operand.values, side).as_ref())
}
