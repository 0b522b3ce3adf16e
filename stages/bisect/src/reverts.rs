//! Tells whether one patch takes back a part of another. That needs no coverage, so it also serves
//! for build files, scripts and data.

use std::collections::HashSet;

/// The lines that a run of changed lines has removed, and those that it has added.
type Edit<'p> = [Vec<&'p [u8]>; 2];

/// What a later patch may take back. All patches are unified diffs.
pub(crate) struct Edits<'p>(HashSet<Edit<'p>>);

impl<'p> Edits<'p> {
    pub(crate) fn of(patch: &'p [u8]) -> Edits<'p> {
        Edits(edits(patch).into_iter().collect())
    }

    /// Those that this patch takes back.
    pub(crate) fn reverted_by(patch: &'p [u8]) -> Edits<'p> {
        Edits(edits(patch).into_iter().map(|[removed, added]| [added, removed]).collect())
    }

    pub(crate) fn are_taken_back_by(&self, later: &'p [u8]) -> bool {
        edits(later).into_iter().any(|[removed, added]| self.0.contains(&[added, removed]))
    }
}

fn edits(patch: &[u8]) -> Vec<Edit<'_>> {
    let lines = Vec::from_iter(patch.split(|&it| it == b'\n'));
    let is_change = |line: &[u8]| match line {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => false,
        _ => matches!(line, [b'+' | b'-' | b'\\', ..]),
    };
    let runs = lines.split(|it| !is_change(it)).map(|run| {
        [b"-", b"+"].map(|mark| {
            let texts = run.iter().filter_map(|it| it.strip_prefix(mark)).map(<[u8]>::trim_ascii);
            // Braces and blank lines stand in every patch.
            Vec::from_iter(texts.filter(|it| it.iter().any(u8::is_ascii_alphanumeric)))
        })
    });
    runs.filter(|[removed, added]| removed != added).collect()
}

#[test]
fn only_the_inverse_of_a_whole_run_of_lines_takes_it_back() {
    let earlier = b"--- a/f\n+++ b/f\n@@\n-FAST = 0\n+FAST = 1\n same\n+new\n+}\n";
    for (later, expected) in [
        ("--- a/f\n+++ b/f\n@@\n-FAST = 1\n+  FAST = 0\n", true),
        ("@@\n-new\n", true),
        ("--- a/f\n+++ b/f\n@@\n-FAST = 1\n+FAST = 2\n", false),
        ("@@\n-}\n", false),
    ] {
        assert_eq!(Edits::of(earlier).are_taken_back_by(later.as_bytes()), expected, "{later}");
    }
}
