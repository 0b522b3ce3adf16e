//! Finds the wrong bytes of an output, past those that differ by themselves.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};
use whybroke_schemas::Bytes;
use whybroke_schemas::changes::Sides;

/// How many wrong places of one output are tried, since the first may be a time or a process id.
const WRONG_PLACES: usize = 6;
/// How many bytes past the first wrong one are compared.
pub(super) const WINDOW: usize = 1 << 16;

/// The likeliest first. `again` is the output of a second failing run.
pub(super) fn wrong_offsets(bytes: Sides<&[u8]>, again: Option<&[u8]>) -> Vec<Sides<usize>> {
    let past_noise =
        again.filter(|&it| it != bytes.bad).and_then(|it| first_steady_difference(bytes, it));
    let mut all = Vec::from_iter(past_noise.into_iter().chain(differences(bytes)));
    all.dedup();
    all
}

/// Whether the word at an offset is another in a second run.
pub(super) fn is_noise(bytes: &[u8], again: &[u8], offset: usize) -> bool {
    let start = memchr::memrchr(b'\n', &bytes[..offset]).map_or(0, |it| it + 1);
    let number = memchr::memchr_iter(b'\n', &bytes[..start]).count();
    let lines = lines(&bytes[start..]).next().zip(lines(again).nth(number));
    lines.is_some_and(|(own, other)| {
        noise(own, other).iter().any(|it| it.contains(&(offset - start)))
    })
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&it| it == b'\n')
}

fn words(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric()).collect()
}

fn common(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(a, b)| a == b).count()
}

/// The stretches of a line that a second run has otherwise, in whole words.
fn noise(line: &[u8], again: &[u8]) -> Vec<Range<usize>> {
    if line == again {
        return Vec::new();
    }
    let [own, other] = [line, again].map(|it| words(&it[..it.len().min(WINDOW)]));
    let ends = Vec::from_iter(own.iter().scan(0, |end, it| {
        *end += it.len();
        Some(*end)
    }));
    let start = |index: usize| index.checked_sub(1).map_or(0, |it| ends[it]);
    if own.len() == other.len() {
        let varying = (0..own.len()).filter(|&it| own[it] != other[it]);
        return varying.map(|it| start(it)..start(it + 1)).collect();
    }
    let before = own.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let after = own[before..]
        .iter()
        .rev()
        .zip(other[before..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let between = start(before)..start(own.len() - after);
    vec![between]
}

/// Compares line by line, and lets a stretch of noise stand for anything up to what follows it.
fn first_steady_difference(bytes: Sides<&[u8]>, again: &[u8]) -> Option<Sides<usize>> {
    let (mut again, mut good, mut starts) =
        (lines(again), lines(bytes.good), Sides::<usize>::default());
    for line in lines(bytes.bad) {
        let (repeated, other) = (again.next().unwrap_or(line), good.next().unwrap_or_default());
        let mut at = Sides::<usize>::default();
        let stretches = if line == other { Vec::new() } else { noise(line, repeated) };
        for stretch in stretches {
            if !other[at.good..].starts_with(&line[at.bad..stretch.start]) {
                break;
            }
            at.good += stretch.start - at.bad;
            at.bad = stretch.end;
            let rest = &other[at.good..];
            at.good +=
                line.get(at.bad).and_then(|&next| memchr::memchr(next, rest)).unwrap_or(rest.len());
        }
        if line[at.bad..] != other[at.good..] {
            let same = common(&line[at.bad..], &other[at.good..]);
            return Some(Sides::from_fn(|side| starts[side] + at[side] + same));
        }
        (starts.bad, starts.good) = (starts.bad + line.len(), starts.good + other.len());
    }
    good.next().map(|_| starts)
}

/// The first wrong byte, and that of each later run of wrong words.
fn differences(bytes: Sides<&[u8]>) -> Vec<Sides<usize>> {
    if bytes.bad == bytes.good {
        return Vec::new();
    }
    let first = common(bytes.bad, bytes.good);
    let words =
        Sides::from_fn(|side| words(&bytes[side][first..bytes[side].len().min(first + WINDOW)]));
    let mut input = InternedInput::default();
    input.update_before(words.good.iter().copied());
    input.update_after(words.bad.iter().copied());
    let diff = Diff::compute(Algorithm::Myers, &input);
    let later = diff.hunks().skip(1).map(|hunk| {
        let counts = Sides { good: hunk.before.start, bad: hunk.after.start };
        let starts = Sides::from_fn(|side| {
            first + words[side][..counts[side] as usize].iter().map(|it| it.len()).sum::<usize>()
        });
        let same = common(&bytes.bad[starts.bad..], &bytes.good[starts.good..]);
        Sides::from_fn(|side| starts[side] + same)
    });
    [Sides::from_fn(|_| first)].into_iter().chain(later).take(WRONG_PLACES).collect()
}

/// `None` if the bytes end before that line.
pub(super) fn line_at(bytes: &[u8], offset: usize, end: u8) -> Option<Bytes> {
    let start = memchr::memrchr(end, &bytes[..offset]).map_or(0, |it| it + 1);
    let line = bytes[start..].split_inclusive(|&it| it == end).next()?;
    // A newline is output, but the NUL after an argument of a command is no part of it.
    let line = line.strip_suffix(&[0]).filter(|_| end == 0).unwrap_or(line);
    Some(Bytes(line.iter().copied().take(offset - start + WINDOW / 64).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_run_of_wrong_words_gives_its_first_wrong_byte() {
        let offsets =
            wrong_offsets(Sides { bad: b"at 125 ms: 41 ok\n", good: b"at 1300 ms: 42 ok\n" }, None);
        assert_eq!(Vec::from_iter(offsets.iter().map(|it| (it.bad, it.good))), [(4, 4), (12, 13)]);
        assert!(wrong_offsets(Sides { bad: b"a", good: b"a" }, None).is_empty());
    }

    #[test]
    fn what_a_second_run_writes_otherwise_is_passed_over() {
        let bytes = Sides::<&[u8]> {
            bad: b"/t.Ab1/one\n/t.Ab1/two 3\n",
            good: b"/t.xyZZ/one\n/t.xyZZ/two 4\n",
        };
        for again in [&b"/t.q/one\n/t.q/two 3\n"[..], b"/t.q-r/one\n/t.q-r/two 3\n"] {
            assert_eq!(wrong_offsets(bytes, Some(again))[0], Sides { bad: 22, good: 24 });
            assert_eq!([3, 22].map(|it| is_noise(bytes.bad, again, it)), [true, false]);
        }
    }

    #[test]
    fn output_that_has_ended_has_no_line() {
        assert_eq!(line_at(b"a\nbc\nd", 3, b'\n'), Some(Bytes(b"bc\n".into())));
        assert_eq!(line_at(b"a\n", 2, b'\n'), None);
    }

    #[test]
    fn a_nul_ends_an_argument_and_is_part_of_an_output() {
        assert_eq!(line_at(b"ls\0-l\0", 3, 0), Some(Bytes(b"-l".into())));
        assert_eq!(line_at(b"a\n\0\0", 2, b'\n'), Some(Bytes(b"\0\0".into())));
    }
}
