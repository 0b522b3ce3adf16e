//! Says how a test fails: the kind of failure, and how its run differs from that on the good version.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::facts::{Deed, Fact, Usage};
use whybroke_schemas::findings::{Finding, Flaw};
use whybroke_schemas::outcomes::{End, Outcome, Run};
use whybroke_schemas::strands::STACK_LINES;
use whybroke_wording::complaints::headline;
use whybroke_wording::{ending, one_line, printable};

use crate::analysis::Analysis;
use crate::failure::Failure;

/// Test frameworks print how long each case took.
static DURATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d[\d.]* ?(ms|s|sec|seconds)\b").expect("the pattern is valid"));

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SymptomKind {
    Output,
    Status,
    Crash,
    Sanitizer,
    Hang,
    Deadlock,
    Build,
    Slower,
}

impl SymptomKind {
    /// Completes "the test ...".
    pub(crate) fn verb(self) -> &'static str {
        match self {
            SymptomKind::Output => "prints the wrong output",
            SymptomKind::Status | SymptomKind::Build => "fails",
            SymptomKind::Crash => "crashes",
            SymptomKind::Sanitizer => "draws a sanitizer's report",
            SymptomKind::Hang => "hangs",
            SymptomKind::Deadlock => "deadlocks",
            SymptomKind::Slower => "is slower",
        }
    }
}

pub(crate) struct Symptom {
    pub kind: SymptomKind,
    /// Pairs of a label and what follows it. An empty label goes on with the one before.
    pub facts: Vec<(&'static str, String)>,
    /// Whether those quote a call stack.
    pub has_stack: bool,
}

impl Symptom {
    /// On one line.
    pub(crate) fn text(&self) -> String {
        let fact = |(label, fact): &(&str, String)| match *label {
            "" | "error" => fact.trim().to_owned(),
            "the test" => format!("{label} {fact}"),
            _ => format!("{label}: {fact}"),
        };
        Vec::from_iter(self.facts.iter().map(fact)).join("; ")
    }
}

impl Analysis {
    /// The chain's last step shows what a script around the program has hidden.
    pub(crate) fn symptom(&self, failure: &Failure) -> Option<Symptom> {
        let outcome = self.outcome(&failure.tests[0])?;
        let measures = crate::measures::facts(outcome, failure);
        if outcome.costs.is_some() {
            return Some(Symptom { kind: SymptomKind::Slower, facts: measures, has_stack: false });
        }
        let deed = match failure.steps().last() {
            Some(Finding { fact: Fact::Observed { deed, .. }, .. }) => Some(deed),
            _ => None,
        };
        let chain = failure.chain.as_ref().and_then(|it| it.complaint.as_ref());
        let complaint = outcome.complaint().or(chain);
        let (kind, end) = (kind(outcome, complaint, deed), outcome.run.end);
        let mut facts = Vec::from_iter(
            (end != outcome.good_run().end && kind != SymptomKind::Build)
                .then(|| ("the test", ending(end))),
        );
        match (complaint, deed) {
            (Some(complaint), _) => facts.extend(quote(complaint)),
            _ if kind == SymptomKind::Deadlock => {
                facts.push(("error", "the program is deadlocked".to_owned()))
            }
            (
                _,
                Some(Deed::End {
                    ends: Sides { bad: Some(End::Exited(_)), .. },
                    is_crash: true,
                    ..
                }),
            ) => facts.push(("error", "the program faults, and its handler exits".to_owned())),
            (_, Some(Deed::End { ends, .. }))
                if ends.bad != Some(end) && !matches!(ends.bad, Some(End::Exited(_))) =>
            {
                let what = ends
                    .bad
                    .filter(|_| kind == SymptomKind::Crash)
                    .map_or("does not end by itself".to_owned(), ending);
                facts.push(("error", format!("the program {what}")));
            }
            _ => {}
        }
        // What the test itself prints may be only the words of `diff`, or of a harness.
        match own_output(failure)
            .filter(|_| complaint.is_none() && !outcome.test.oracle.compares_output())
        {
            Some(lines) => facts.extend(lines),
            None if complaint.is_none() || outcome.test.oracle.compares_output() => {
                facts.extend(output_differences(outcome))
            }
            None => {}
        }
        let (before, now) =
            (printable(&outcome.good_run().stderr[..]), printable(&outcome.run.stderr[..]));
        let is_news = |line: &&str| {
            line.contains(char::is_alphabetic) && !before.lines().any(|old| old == *line)
        };
        facts.extend(
            now.lines()
                .find(is_news)
                .filter(|_| complaint.is_none())
                .map(|line| ("stderr", format!("{line:.200}"))),
        );
        facts.extend(measures);
        let stacks = complaint.iter().flat_map(|complaint| &complaint.stacks);
        let has_stack = stacks.into_iter().any(|stack| stack.frames.len() > 1);
        Some(Symptom { kind, facts, has_stack })
    }
}

fn kind(outcome: &Outcome, complaint: Option<&Complaint>, last: Option<&Deed>) -> SymptomKind {
    const ALARMS: [i32; 3] = [9, 14, 15];
    let (good, bad) = (outcome.good_run(), &outcome.run);
    let is_stopped = |end: End| match end {
        End::Signalled(signal) => ALARMS.contains(&signal),
        end => matches!(end, End::TimedOut | End::Flooded),
    };
    match (complaint.map(|it| &it.source), last) {
        _ if outcome.test.is_of_build() => SymptomKind::Build,
        (Some(Source::Sanitizer(_)), _) => SymptomKind::Sanitizer,
        (Some(Source::Assertion | Source::Exception), _) => SymptomKind::Crash,
        (_, Some(Deed::Use { usage: Usage::Waits { .. }, .. })) => SymptomKind::Deadlock,
        (_, Some(Deed::End { is_crash: true, .. })) => SymptomKind::Crash,
        (_, Some(Deed::End { ends, .. })) if ends.bad.is_some_and(is_stopped) => SymptomKind::Hang,
        _ if matches!(bad.end, End::TimedOut | End::Flooded) => SymptomKind::Hang,
        _ if matches!(bad.end, End::Signalled(_)) => SymptomKind::Crash,
        (None, Some(Deed::Output { .. })) => SymptomKind::Output,
        _ if good.output != bad.output
            && (good.end == bad.end || outcome.test.oracle.compares_output()) =>
        {
            SymptomKind::Output
        }
        _ => SymptomKind::Status,
    }
}

fn quote(complaint: &Complaint) -> Vec<(&'static str, String)> {
    let mut lines = [vec![headline(complaint)], complaint.details.clone()].concat();
    // A compiler's own lines hold the place.
    for stack in complaint
        .stacks
        .iter()
        .filter(|it| !it.frames.is_empty() && complaint.source != Source::Compiler)
    {
        lines.extend((!stack.title.is_empty()).then(|| format!("{}:", stack.title)));
        lines.extend(stack.frames.iter().take(STACK_LINES).map(|it| match &it.function[..] {
            "" => format!("  at {}:{}", it.file, it.line),
            function => format!("  in {function} at {}:{}", it.file, it.line),
        }));
    }
    ["error"]
        .into_iter()
        .chain(std::iter::repeat(""))
        .zip(lines.into_iter().map(one_line))
        .collect()
}

/// The program's own line at which the chain of the whole input ends, if the test looks at that.
fn own_output(failure: &Failure) -> Option<[(&'static str, String); 2]> {
    let chain = failure.pair.chains.iter().find(|it| it.test == failure.tests[0] && !it.reduced)?;
    let last = chain.steps.last().filter(|_| chain.flaw != Some(Flaw::Unanchored))?;
    let Fact::Observed { deed: Deed::Output { lines, descriptor, .. }, .. } = &last.fact else {
        return None;
    };
    let text = |side: Side| lines[side].as_ref().map(|it| it.strip_suffix(b"\n").unwrap_or(it));
    let line = |side: Side| {
        let Some(own) = text(side) else { return "(no more output)".to_owned() };
        let is_open = text(side.other()) == Some(own) && lines[side].as_deref() == Some(own);
        format!("{:.200}{}", one_line(own), if is_open { "   (with no line end)" } else { "" })
    };
    let place = if *descriptor > 2 { "   (in a file that the program writes)" } else { "" };
    Some([("expected", line(Side::Good) + place), ("seen", line(Side::Bad))])
}

fn output_differences(outcome: &Outcome) -> Vec<(&'static str, String)> {
    let (good, bad) = (outcome.good_run(), &outcome.run);
    let (mut facts, ends_alike) = (Vec::new(), good.end == bad.end);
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
