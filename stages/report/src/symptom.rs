//! Says how a test's run on the bad version differs from its run on the good one.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use whybroke_schemas::outcomes::{Outcome, Run};
use whybroke_wording::{ending, printable};

/// Test frameworks print how long each case took.
static DURATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d[\d.]* ?(ms|s|sec|seconds)\b").expect("the pattern is valid"));

/// Pairs of a label and what follows it.
pub(crate) fn symptom(outcome: &Outcome) -> Vec<(&'static str, String)> {
    let (good, bad) = (outcome.good_run(), &outcome.run);
    let mut facts = Vec::new();
    let ends_alike = good.end == bad.end;
    if !ends_alike {
        facts.push(("the test", ending(bad.end)));
    }
    let gist = |line: &str| match ends_alike {
        true => line.to_owned(),
        false => DURATION.replace_all(line, "").into_owned(),
    };
    let [expected, seen] = [good, bad].map(Output::of);
    if let Some((index, lines)) = expected.first_difference(&seen, gist) {
        let [expected, seen] =
            lines.map(|it| it.map_or("(no more output)".to_owned(), |it| format!("{it:.200}")));
        let place = match index {
            0 => String::new(),
            _ => format!("   (line {} of the output)", index + 1),
        };
        facts.extend([("expected", expected + &place), ("seen", seen)]);
    } else if let Some(line) = expected.late_news(&seen, gist) {
        facts.push(("seen", format!("{line:.200}   (near the end of the output)")));
    } else if ends_alike && good.output != bad.output {
        facts
            .push(("output", "differs far from its start and end, or in its line ends".to_owned()));
    }
    let (before, now) = (printable(&good.stderr[..]), printable(&bad.stderr[..]));
    let is_news = |line: &&str| !line.trim().is_empty() && !before.lines().any(|old| old == *line);
    facts.extend(now.lines().find(is_news).map(|line| ("stderr", format!("{line:.200}"))));
    facts
}

/// The whole lines that are kept of an output.
struct Output {
    start: Vec<String>,
    /// `None` if the start is all of it.
    end: Option<Vec<String>>,
}

impl Output {
    fn of(run: &Run) -> Output {
        let lines = |bytes: &[u8]| Vec::from_iter(printable(bytes).lines().map(str::to_owned));
        let mut start = lines(&run.stdout);
        let end = (!run.stdout_end.is_empty()).then(|| {
            // A line that fills the start is better cut than missing.
            start.truncate(start.len().saturating_sub(1).max(1));
            lines(&run.stdout_end).into_iter().skip(1).collect()
        });
        Output { start, end }
    }

    fn first_difference<'o>(
        &'o self,
        other: &'o Output,
        gist: impl Fn(&str) -> String,
    ) -> Option<(usize, [Option<&'o String>; 2])> {
        let known = |it: &Output| if it.end.is_some() { it.start.len() } else { usize::MAX };
        let count = self.start.len().max(other.start.len()).min(known(self)).min(known(other));
        let mut pairs = (0..count).map(|it| (it, [self.start.get(it), other.start.get(it)]));
        pairs.find(|(_, [own, other])| own.map(|it| gist(it)) != other.map(|it| gist(it)))
    }

    /// The first line of the other's end that this lacks, from where the two ends overlap.
    fn late_news<'o>(
        &self,
        other: &'o Output,
        gist: impl Fn(&str) -> String,
    ) -> Option<&'o String> {
        let own = self.start.iter().chain(self.end.iter().flatten());
        let own: HashSet<String> = own.map(|it| gist(it)).collect();
        let (end, is_new) = (other.end.as_ref()?, |it: &&String| !own.contains(&gist(it)));
        end.iter().skip_while(is_new).find(is_new).or(end.last().filter(is_new))
    }
}
