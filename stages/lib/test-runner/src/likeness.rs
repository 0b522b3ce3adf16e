//! Says how a test's run on some variant compares with its runs on the good and the bad version.

use serde::{Deserialize, Serialize};
use whybroke_schemas::complaints::Source;
use whybroke_schemas::outcomes::{Outcome, Run, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Likeness {
    Passes,
    SameFailure,
    /// It ended as on the bad version, but printed something else.
    OtherOutput,
    /// It ended with another signal or status, or ran out of time.
    OtherEnd,
    /// The test was skipped, or it passed although a program crashed.
    CannotTell,
}

impl Likeness {
    /// `known` is the outcome on the bad version.
    pub fn of(run: &Run, known: &Outcome) -> Likeness {
        let is_same = complains_alike(run, known).unwrap_or_else(|| {
            match known.test.oracle.compares_output() {
                true => run.output == known.run.output,
                false => words(run).eq(words(&known.run)),
            }
        });
        // A test that passes on the bad version may overlook something there too.
        let passes = run.passes_like(known.good_run()) || run.passes_like(&known.run);
        match run.verdict {
            _ if passes => Likeness::Passes,
            Verdict::Pass | Verdict::Unresolved => Likeness::CannotTell,
            Verdict::Fail if run.end != known.run.end => Likeness::OtherEnd,
            Verdict::Fail if is_same => Likeness::SameFailure,
            Verdict::Fail => Likeness::OtherOutput,
        }
    }
}

/// `None` unless a complaint defines the failure. A failed check does not: many faults can fail it.
pub fn complains_alike(run: &Run, known: &Outcome) -> Option<bool> {
    let own = known.complaint().filter(|it| it.source != Source::Check)?;
    Some(run.complaints.iter().any(|it| it.is_like(own)))
}

/// Numbers in messages are times, addresses, lines and process ids as often as they are results.
/// The other bytes of a long output move with them, so only its start is compared.
fn words(run: &Run) -> impl Iterator<Item = &[u8]> {
    const COMPARED_WORDS: usize = 200;
    [&run.stdout, &run.stderr]
        .into_iter()
        .flat_map(|text| digitless_words(text).take(COMPARED_WORDS))
}

pub fn digitless_words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = text.split(|byte| !byte.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty() && !word.iter().any(u8::is_ascii_digit))
}

#[cfg(test)]
mod tests {
    use whybroke_process::Finished;

    use whybroke_schemas::outcomes::{End, Mishap, Oracle, Test};

    use super::*;

    #[test]
    fn a_failure_is_the_same_whatever_its_numbers_and_a_pass_must_be_sound() {
        let test = Test::new(String::new(), Vec::new(), Oracle::ExitStatus);
        let run = |status, text: &str| {
            let (end, time) = (End::from_status(status), Default::default());
            let finished = Finished { end, stdout: text.into(), stderr: Vec::new(), time };
            crate::judge(&test, None, "/tree".as_ref(), finished).unwrap()
        };
        let (bad, baseline) = (run(1, "a.c:12: sum is wrong (3 ms)"), Some(run(0, "")));
        let known = Outcome::new(test.clone(), bad, baseline);
        let crashed = Run { mishaps: [Mishap::Signal(11)].into(), ..run(0, "") };
        for (run, likeness) in [
            (run(1, "a.c:9: sum is wrong (17 ms)"), Likeness::SameFailure),
            (run(1, "cannot open a.txt"), Likeness::OtherOutput),
            (run(139, "a.c:12: sum is wrong (3 ms)"), Likeness::OtherEnd),
            (run(0, "fine"), Likeness::Passes),
            (run(125, ""), Likeness::CannotTell),
            (crashed, Likeness::CannotTell),
        ] {
            assert_eq!(Likeness::of(&run, &known), likeness);
        }
    }
}
