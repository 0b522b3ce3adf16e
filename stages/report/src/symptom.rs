//! Says how a test's run on the bad version differs from its run on the good one.

use std::sync::LazyLock;

use regex::Regex;
use whybroke_schemas::outcomes::Outcome;
use whybroke_schemas::printable;

/// Test frameworks print how long each case took.
static DURATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d[\d.]* ?(ms|s|sec|seconds)\b").expect("the pattern is valid"));

/// Pairs of a label and what follows it.
pub(crate) fn symptom(outcome: &Outcome) -> Vec<(&'static str, String)> {
    let (good, bad) = (outcome.good_run(), &outcome.run);
    let mut facts = Vec::new();
    let ends_alike = good.end == bad.end;
    if !ends_alike {
        facts.push(("the test", bad.end.to_string()));
    }
    let (expected, seen) = (printable(&good.stdout[..]), printable(&bad.stdout[..]));
    let (mut expected, mut seen) = (expected.lines(), seen.lines());
    let pairs = std::iter::from_fn(|| {
        Some((expected.next(), seen.next())).filter(|it| *it != (None, None))
    });
    let gist = |line: Option<&str>| match ends_alike {
        true => line.map(str::to_owned),
        false => line.map(|it| DURATION.replace_all(it, "").into_owned()),
    };
    match pairs.enumerate().find(|(_, (expected, seen))| gist(*expected) != gist(*seen)) {
        Some((index, (expected, seen))) => {
            let shown = |line: Option<&str>| {
                line.map_or("(no more output)".to_owned(), |it| format!("{it:.200}"))
            };
            let place = if index == 0 {
                String::new()
            } else {
                format!("   (line {} of the output)", index + 1)
            };
            facts.push(("expected", format!("{}{place}", shown(expected))));
            facts.push(("seen", shown(seen)));
        }
        None if ends_alike && good.output != bad.output => {
            facts.push(("output", "differs past its first 4 KiB, or in its line ends".to_owned()));
        }
        None => {}
    }
    let (before, now) = (printable(&good.stderr[..]), printable(&bad.stderr[..]));
    let is_news = |line: &&str| !line.trim().is_empty() && !before.lines().any(|old| old == *line);
    facts.extend(now.lines().find(is_news).map(|line| ("stderr", format!("{line:.200}"))));
    facts
}
