//! The sentences that several forms of the report share.

use whybroke_schemas::changes::{Hunk, HunkKind, Side};
use whybroke_schemas::culprits::{Culprit, Origin};
use whybroke_schemas::findings::Proof;
use whybroke_schemas::impact::{Defect, Verdict};
use whybroke_schemas::outcomes::Class;
use whybroke_schemas::reductions::Reduction;
use whybroke_wording::impact::{defect_name, harm};
use whybroke_wording::{count, printable};

use crate::analysis::Analysis;

/// How many of the nodes that depend on a culprit are named.
const AT_RISK: usize = 5;

#[derive(PartialEq)]
pub(crate) struct DiffLine {
    pub side: Side,
    pub number: Option<usize>,
    pub text: String,
}

impl DiffLine {
    pub(crate) fn mark(&self) -> char {
        if self.side == Side::Good { '-' } else { '+' }
    }
}

impl Analysis {
    pub(crate) fn summary(&self) -> String {
        let [passing, failing, broken] =
            [Class::Passing, Class::Regressed, Class::Broken].map(|it| self.tests(it).len());
        match self.suspects {
            Some(_) => format!("{failing} failing, {passing} passing"),
            None => format!("{failing} regressed, {passing} passing, {broken} broken"),
        }
    }

    /// What is said in place of the failures, if there are none: a title, and advice.
    pub(crate) fn all_clear(&self) -> Option<(&'static str, &'static str)> {
        let (title, is_broken) = ("No test regressed", !self.tests(Class::Broken).is_empty());
        self.tests(Class::Regressed).is_empty().then_some(match is_broken {
            _ if self.suspects.is_some() => ("No test fails", "add one that shows the fault, with --test CMD."),
            false if self.is_survey => (title, "none fails."),
            true if self.is_survey => {
                (title, "those that fail have not passed in the history. Give --good, or run whybroke localize.")
            }
            _ if self.changes.files.is_empty() => (title, "the two versions are the same. Check --good and --bad."),
            false => (title, "none fails on the bad version. Add one that shows the fault, with --test CMD."),
            true => (
                title,
                "those that fail also fail on the good version. Check their commands, give a new test's \
                 files with --keep, or try an older --good.",
            ),
        })
    }

    /// One sentence for each class or file of the culprits, on those that depend on it.
    pub(crate) fn risks(&self) -> Vec<String> {
        let impact = &self.impact;
        let risk = |defect: &Defect| {
            let Verdict { affected, must, .. } = &defect.verdict;
            let first = Vec::from_iter(
                must.iter()
                    .chain(affected.iter().filter(|it| !must.contains(it)))
                    .copied()
                    .take(AT_RISK),
            );
            let names = match affected.len() {
                0 => String::new(),
                all => format!(
                    ": {}{}",
                    impact.names(&first).join(", "),
                    if all > AT_RISK { ", ..." } else { "" }
                ),
            };
            printable(format!(
                "through its callers, a defect in {} {}{names}",
                defect_name(impact, defect),
                harm(impact, &defect.verdict)
            ))
        };
        impact.defects.iter().map(risk).collect()
    }

    pub(crate) fn claim(&self, culprit: &Culprit) -> String {
        let (size, all) = (count(culprit.hunks.len(), "hunk"), self.changes.hunks.len());
        format!("reverting {size} of {all} makes the test pass")
    }

    pub(crate) fn notes(&self, culprit: &Culprit) -> Vec<String> {
        let mut notes = Vec::from_iter(culprit.origin.iter().map(|origin| match origin {
            Origin::Commit { id, subject } => {
                format!("first bad commit: {id:.10} {}", printable(subject))
            }
            Origin::Uncommitted => {
                "the last commit passes; the fault came with the uncommitted edits".to_owned()
            }
        }));
        if culprit.hunks.iter().any(|it| it.hunk.earlier.is_some()) {
            notes.push(
                "the old lines are those from just before that, not the good version's".to_owned(),
            );
        }
        if !culprit.minimal {
            notes.push("fewer hunks may do; a large --max-builds tests each one".to_owned());
        }
        let twin = culprit.twin.as_ref().filter(|_| !self.tests(Class::Passing).is_empty());
        notes.extend(twin.map(|twin| match &twin.breaks[..] {
            [] => "the revert breaks no passing test".to_owned(),
            all @ [first, ..] => {
                format!(
                    "the revert breaks {}, such as {}",
                    count(all.len(), "passing test"),
                    printable(first)
                )
            }
        }));
        notes
    }

    /// Where a hunk is; or for a whole file, what has become of it.
    pub(crate) fn heading(&self, hunk: &Hunk) -> String {
        let file = &self.changes.files[hunk.file];
        let rest = match (&file.good, &file.bad, &hunk.function) {
            (.., Some(function)) if hunk.kind == HunkKind::Lines => {
                format!(":{} in {function}", hunk.line())
            }
            _ if hunk.kind == HunkKind::Lines => format!(":{}", hunk.line()),
            (None, ..) => " was added".to_owned(),
            (_, None, _) => " was deleted".to_owned(),
            (Some(good), Some(bad), _) if good.path != bad.path => {
                format!(" was renamed from {}", good.path)
            }
            _ if file.compares_by_line() => " was given another mode".to_owned(),
            _ => " was replaced".to_owned(),
        };
        printable(format!("{}{rest}", file.path()))
    }

    /// At most `limit` lines of each version, and then how many more there are.
    pub(crate) fn diff(&self, hunk: &Hunk, limit: usize) -> Vec<DiffLine> {
        let mut all = Vec::new();
        for side in Side::BOTH.into_iter().filter(|_| hunk.kind == HunkKind::Lines) {
            let lines = self.changes.files[hunk.file].lines(side);
            let lines = match side {
                Side::Good => hunk.restored(&lines),
                Side::Bad => lines[hunk.span(side)].to_vec(),
            };
            let excess = lines.len().saturating_sub(limit);
            // A long comment must not crowd out the code below it.
            let skipped = lines[..excess].iter().take_while(|it| is_remark(it)).count();
            let omission = |lines: usize, noun| {
                let text = format!("... {}", count(lines, noun));
                (lines > 0).then_some(DiffLine { side, number: None, text })
            };
            all.extend(omission(skipped, "comment line"));
            all.extend((skipped..lines.len()).take(limit).map(|index| DiffLine {
                side,
                number: (side == Side::Bad).then_some(hunk.span(side).start + index + 1),
                text: format!(
                    "{:.160}",
                    printable(lines[index].trim_ascii_end()).replace('\t', "    ")
                ),
            }));
            all.extend(omission(excess - skipped, "more line"));
        }
        all
    }

    /// A command that ends with a file of the output folder.
    pub(crate) fn command(&self, program: &str, file: &str) -> String {
        let path = self.folder.join(file).to_string_lossy().into_owned();
        format!("{program} {}", shlex::try_quote(&path).unwrap_or_default())
    }
}

/// Follows "confirmed: ".
pub(crate) fn proof(proof: Proof) -> &'static str {
    match proof {
        Proof::Alone => "a rerun with only this undone passes",
        Proof::Together => "a rerun passes with this and the other confirmed steps undone",
    }
}

pub(crate) fn shrinkage(input: &Reduction) -> String {
    let (file, size) = (printable(&input.file), input.content.len());
    format!("{size} of the {} bytes of {file} are enough", input.bytes_before)
}

/// The reduced input, if it is text of at most so many lines.
pub(crate) fn input_text(input: &Reduction, lines: usize) -> Option<String> {
    let text = printable(input.content.trim_ascii());
    let cut = || Vec::from_iter(text.lines().map(|it| format!("{it:.400}"))).join("\n");
    (text.lines().count() <= lines && !input.content.contains(&0)).then(cut)
}

fn is_remark(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), [] | [b'/', b'/' | b'*', ..] | [b'*'] | [b'*', b' ' | b'/', ..])
}
