//! Finds a passing text that differs as little as possible from a failing one.

use std::ops::Range;

use anyhow::Result;
use whybroke_delta_debugging::{Budget, Lab, Outcome, Tester};

use crate::difference::Pair;
use crate::isolate::isolate;
use crate::shrink::Verbatim;
use crate::tokens::{LexemeKind, Unit, tokens};

/// How many small edits are tried before the search starts from the empty text.
const EDIT_LIMIT: usize = 100;

/// `tester` says [`Outcome::Lacks`] of a text that passes, and leaves any other unresolved. So `dd`
/// moves only the passing side.
pub fn nearest_passing(
    failing: &[u8],
    tester: impl Tester<Vec<u8>>,
    budget: Budget,
) -> Result<Option<Vec<u8>>> {
    let mut lab = Lab::new(Verbatim, tester, 1, budget);
    lab.assume(&failing.to_vec(), Outcome::Shows);
    for candidate in small_edits(failing).take(EDIT_LIMIT) {
        match lab.test(&candidate, std::iter::empty())? {
            Some(Outcome::Lacks) => return Ok(Some(candidate)),
            Some(_) => {}
            None => return Ok(None),
        }
    }
    if lab.test(&Vec::new(), std::iter::empty())? != Some(Outcome::Lacks) {
        return Ok(None);
    }
    let mut nearest = Vec::new();
    isolate(&mut lab, Pair { passing: Vec::new(), failing: failing.to_vec() }, |pair| {
        nearest.clone_from(&pair.passing);
        Ok(())
    })?;
    Ok(Some(nearest))
}

/// Those that keep the text's shape come first: a number that is off by one lies across the
/// boundary, where a deletion may only keep the program from coming to the fault.
fn small_edits(text: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let replaced =
        |range: Range<usize>, new: &[u8]| [&text[..range.start], new, &text[range.end..]].concat();
    let numbers = tokens(text).filter(|token| token.kind == LexemeKind::Number);
    let stepped = numbers.flat_map(move |token| {
        let number =
            str::from_utf8(&text[token.range()]).ok().and_then(|it| it.parse::<u64>().ok());
        let steps = [1, -1].map(|step| number?.checked_add_signed(step));
        steps
            .into_iter()
            .flatten()
            .map(move |it| replaced(token.range(), it.to_string().as_bytes()))
    });
    let ended = (!text.ends_with(b"\n")).then(|| [text, b"\n"].concat());
    // No more than that can be tried, and a large text has many.
    let start = &text[..text.len().min(EDIT_LIMIT * char::MAX.len_utf8())];
    let bounds = Unit::Character.bounds(start);
    let deleted = (1..bounds.len()).map(move |end| replaced(bounds[end - 1]..bounds[end], b""));
    stepped.chain(ended).chain(deleted)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Passes(fn(&str) -> bool);

    impl Tester<Vec<u8>> for Passes {
        fn test(&self, _: usize, text: Vec<u8>) -> Result<Outcome> {
            Ok(match self.0(str::from_utf8(&text)?) {
                true => Outcome::Lacks,
                false => Outcome::Unresolved(String::new()),
            })
        }
    }

    fn nearest(failing: &str, passes: fn(&str) -> bool) -> Option<String> {
        let found = nearest_passing(failing.as_bytes(), Passes(passes), Budget::default());
        found.unwrap().map(|text| String::from_utf8(text).unwrap())
    }

    #[test]
    fn a_number_is_moved_before_anything_is_deleted() {
        assert_eq!(nearest("buy 100", |text| !text.contains("100")).unwrap(), "buy 101");
        assert_eq!(nearest("buy 100", |text| !text.contains("10")).unwrap(), "buy 99");
    }

    #[test]
    fn a_last_line_is_ended_and_a_character_is_deleted_whole() {
        assert_eq!(nearest("a|b", |text| text.ends_with('\n')).unwrap(), "a|b\n");
        assert_eq!(nearest("aéb", |text| !text.contains('é')).unwrap(), "ab");
    }

    #[test]
    fn with_no_small_edit_the_empty_text_grows_towards_the_failing_one() {
        let passes = |text: &str| text.lines().all(|line| ["open", "close"].contains(&line));
        assert_eq!(nearest("open\nfail\nclose\n", passes).unwrap(), "open\nclose\n");
    }

    #[test]
    fn a_fault_that_always_shows_has_none() {
        assert_eq!(nearest("1 a", |_| false), None);
    }
}
