//! Writes the values of a run.

use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::{Datum, Home, Pointee};
use whybroke_schemas::points::TEXT_LIMIT;

/// How much of a long string is shown before its first difference, and from there on.
const BEFORE: usize = 40;
const AFTER: usize = 48;

pub fn datum(datum: &Datum) -> String {
    match datum {
        Datum::Literal(text) => text.clone(),
        Datum::Text(text) => quoted(text),
        Datum::Null => "NULL".to_owned(),
        Datum::Pointer => "non-NULL".to_owned(),
        Datum::Unwritten => "(never written)".to_owned(),
        Datum::Into(target) => pointee(target),
    }
}

fn pointee(Pointee { home, offset, bytes }: &Pointee) -> String {
    let place = match (home, offset) {
        (Home::Unknown, _) => "non-NULL".to_owned(),
        (Home::Variable(name), 0) => format!("&{name}"),
        (Home::Variable(name), _) => format!("byte {offset} of {name}"),
        (Home::Block { allocation, place }, _) => {
            let block = format!("block {} from {}:{}", allocation.hit, place.file, place.line);
            if *offset == 0 { block } else { format!("byte {offset} of {block}") }
        }
    };
    bytes.as_ref().map_or(place.clone(), |bytes| format!("{place} (at {})", quoted(bytes)))
}

pub(crate) fn is_truth(values: &Sides<Option<Datum>>, side: Side) -> bool {
    matches!(&values[side], Some(Datum::Literal(text)) if text == "true" || text == "false")
}

/// One run's value. A string is cut to the part in which it differs from the other's.
pub(crate) fn value(values: &Sides<Option<Datum>>, side: Side) -> Option<String> {
    let text = |side: Side| {
        if let Some(Datum::Text(text)) = &values[side] { Some(text.clone()) } else { None }
    };
    match values[side].as_ref()? {
        // A string that fills a probe may go on.
        Datum::Text(own) => excerpt(&Sides::from_fn(text), side).map(|it| {
            if own.len() == TEXT_LIMIT && !it.ends_with("...") { it + "..." } else { it }
        }),
        own => Some(datum(own)),
    }
}

/// One run's string, around its first difference from the other's.
pub fn excerpt(texts: &Sides<Option<Bytes>>, side: Side) -> Option<String> {
    let own = texts[side].as_ref()?;
    let common = texts[side.other()]
        .as_ref()
        .filter(|it| *it != own)
        .map_or(0, |other| own.iter().zip(other.iter()).take_while(|(a, b)| a == b).count());
    let shown = common.saturating_sub(BEFORE)..own.len().min(common.max(BEFORE) + AFTER);
    let dots = |is_cut| if is_cut { "..." } else { "" };
    Some(format!(
        "{}{}{}",
        dots(shown.start > 0),
        quoted(&own[shown.clone()]),
        dots(shown.end < own.len())
    ))
}

fn quoted(text: &[u8]) -> String {
    match str::from_utf8(text) {
        Ok(text) => format!("{text:?}"),
        Err(_) => format!("\"{}\"", text.escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_string_is_shown_around_its_first_difference() {
        let text = |middle: &str| {
            Some(Bytes(format!("{}{middle}{}", "a".repeat(100), "z".repeat(100)).into()))
        };
        let shown = excerpt(&Sides { bad: text("1"), good: text("2") }, Side::Bad).unwrap();
        assert_eq!(shown, format!("...\"{}1{}\"...", "a".repeat(BEFORE), "z".repeat(AFTER - 1)));
    }
}
