//! The sentences that several forms of the report share.

use std::path::Path;

use whybroke_differ::Carrier;
use whybroke_schemas::changes::{Hunk, HunkKind, Side};
use whybroke_schemas::culprits::Origin;
use whybroke_schemas::evidence::Statement;
use whybroke_schemas::facts::Link;
use whybroke_schemas::findings::{Basis, Place};
use whybroke_schemas::findings::{Finding, Proof, StepRole};
use whybroke_schemas::outcomes::Class;
use whybroke_wording::facts::sentence;
use whybroke_wording::{count, one_line};

use crate::analysis::Analysis;
use crate::failure::{Failure, Revert};
use crate::forward::AtCommit;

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
        let end = if self.is_complete { "" } else { "; the analysis is incomplete" };
        let passing = match self.cached() {
            0 => format!("{passing} passing"),
            cached => format!("{passing} passing ({cached} from the cache)"),
        };
        match self.suspects {
            Some(_) => format!("{failing} failing, {passing}{end}"),
            None => format!("{failing} regressed, {passing}, {broken} broken{end}"),
        }
    }

    /// What is said in place of the failures, if there are none: a title, and advice.
    pub(crate) fn all_clear(&self) -> Option<(&'static str, String)> {
        let (title, is_broken) = ("No test regressed", !self.tests(Class::Broken).is_empty());
        let (title, advice) = match is_broken {
            _ if self.undecided().next().is_some() => {
                ("No verdict", "the samples do not tell whether a flaky test has regressed.")
            }
            _ if self.outer.build.is_none() => {
                ("No verdict", "the analysis ended before the tests had run.")
            }
            _ if self.suspects.is_some() => {
                ("No test fails", "add one that shows the fault, with --test CMD.")
            }
            false if self.is_survey => (title, "none fails."),
            true if self.is_survey => (
                title,
                "those that fail have not passed in the history. Give --good, or run whybroke localize.",
            ),
            _ if self.outer.changes.as_ref().is_some_and(|it| it.files.is_empty()) => {
                (title, "the two versions are the same. Check --good and --bad.")
            }
            false if !self.tests(Class::Flaky).is_empty() => {
                (title, "the flaky ones fail no more often than before.")
            }
            false => (
                title,
                "none fails on the bad version. Add one that shows the fault, with --test CMD.",
            ),
            true => (
                title,
                "those that fail also fail on the good version. Check their commands, give a new test's \
                 files with --keep, or try an older --good.",
            ),
        };
        let sampled = self.least_runs().filter(|&it| it > 1).map(|it| {
            format!(
                " Each passing test ran at least {it} times; --flaky with a --max-time looks longer."
            )
        });
        self.tests(Class::Regressed)
            .is_empty()
            .then(|| (title, format!("{advice}{}", sampled.unwrap_or_default())))
    }

    /// The options by which `why` and `verify` find an analysis in this folder.
    pub(crate) fn options_for(folder: &Path) -> String {
        match folder.to_string_lossy() {
            own if own == "whybroke-out" => String::new(),
            own => format!(" --out {}", shlex::try_quote(&own).unwrap_or_default()),
        }
    }

    /// The output folder as a page names it, which may be read on another machine.
    pub(crate) fn portable_folder(&self) -> &Path {
        let inside = self.folder.strip_prefix(std::env::current_dir().unwrap_or_default()).ok();
        let name = || self.folder.file_name().map_or(Path::new("."), Path::new);
        if self.folder.is_relative() { &self.folder } else { inside.unwrap_or_else(name) }
    }

    /// What to do next: each a purpose, and its command.
    pub(crate) fn next_actions(&self, folder: &Path) -> Vec<(&'static str, String)> {
        let options = Analysis::options_for(folder);
        let compared = self
            .failures
            .iter()
            .filter(|it| it.chain.as_ref().is_some_and(|it| it.basis != Basis::Models));
        let why = compared.filter_map(Failure::question).next();
        let why =
            why.map(|words| ("to ask about any line", format!("whybroke why {words}{options}")));
        let verify = (!self.tests(Class::Regressed).is_empty())
            .then(|| ("to judge your fix", format!("whybroke verify{options}")));
        why.into_iter().chain(verify).collect()
    }

    pub(crate) fn claim(&self, revert: &Revert) -> String {
        let (size, pair) = (
            count(revert.culprit.hunks.len(), "hunk"),
            if revert.is_at_commit { &revert.pair } else { &self.outer },
        );
        let all = pair.changes.as_ref().map_or(0, |it| it.hunks.len());
        match revert.is_at_commit {
            true => format!("on that commit, reverting {size} of {all} makes the test pass"),
            // A revert that was carried forward is cut from other changes.
            false if all < revert.culprit.hunks.len() => {
                format!("reverting {size} makes the test pass")
            }
            false => format!("reverting {size} of {all} makes the test pass"),
        }
    }

    pub(crate) fn notes(&self, Revert { culprit, .. }: &Revert) -> Vec<String> {
        let mut notes = Vec::new();
        if culprit.hunks.iter().any(|it| it.hunk.earlier.is_some()) {
            notes.push(
                "the revert brings back the lines of the first bad commit's parent, not the good version's".to_owned(),
            );
        }
        if !culprit.minimal && culprit.carried.is_some() {
            notes.push("fewer hunks may do; later commits have built on those lines".to_owned());
        } else if !culprit.minimal {
            notes.push("fewer hunks may do; a large --max-builds tests each one".to_owned());
        }
        let twin = culprit.twin.as_ref().filter(|_| !self.tests(Class::Passing).is_empty());
        notes.extend(twin.map(|twin| match &twin.breaks[..] {
            [] => "the revert breaks no passing test".to_owned(),
            all @ [first, ..] => {
                format!(
                    "the revert breaks {}, such as {}",
                    count(all.len(), "passing test"),
                    one_line(first)
                )
            }
        }));
        notes
    }
}

/// A command that ends with a file of the output folder.
pub(crate) fn command(program: &str, folder: &Path, file: &str) -> String {
    let path = folder.join(file).to_string_lossy().into_owned();
    format!("{program} {}", shlex::try_quote(&path).unwrap_or_default())
}

impl Failure {
    /// What history and the environment say: a label, and what follows it.
    pub(crate) fn history(&self) -> Vec<(String, String)> {
        let origin = self.origin.iter().map(|origin| match origin {
            Origin::Commit { id, subject } => {
                let confidence = self
                    .confidence
                    .map(|it| format!(" (confidence {})", crate::measures::percent(it)));
                (
                    "first bad commit".to_owned(),
                    one_line(format!("{id:.10} {subject}{}", confidence.unwrap_or_default())),
                )
            }
            Origin::Uncommitted => (
                "the last commit passes".to_owned(),
                "the fault came with the uncommitted edits".to_owned(),
            ),
        });
        let inner = self.submodule.iter().map(|(path, it)| {
            (
                one_line(format!("in the submodule {path}")),
                one_line(format!("{:.10} {}", it.id, it.subject)),
            )
        });
        origin.chain(inner).chain(self.setting.iter().flat_map(|it| it.facts())).collect()
    }

    /// The arguments with which `why` tells of the first step that it can be asked about.
    fn question(&self) -> Option<String> {
        let carrier = self.pair.since.as_ref().map(|since| Carrier::new(&since.files));
        let keys = self.steps().iter().filter(|step| step.is_key);
        keys.chain(self.steps()).find_map(|step| {
            let Statement { side, place, .. } = step.evidence.statement.as_ref()?;
            let (option, file, line) = match (side, &carrier) {
                (Side::Good, _) => ("--passing ", place.file.clone(), place.line),
                (Side::Bad, None) => ("", place.file.clone(), place.line),
                (Side::Bad, Some(carrier)) => {
                    let (file, line, was_edited) = carrier.line(&place.file, place.line)?;
                    (!was_edited).then_some(("", file, line))?
                }
            };
            Some(format!("{option}{}", shlex::try_quote(&format!("{file}:{line}")).ok()?))
        })
    }

    /// A step that is marked so. Or else the culprit, if that is one hunk: its revert was the experiment.
    pub(crate) fn first_place(&self) -> Option<String> {
        let step = self.key_step().map(|(number, step)| {
            let Place { file, line, function } = &step.place;
            one_line(format!(
                "{file}:{line} in {function} (step {number}): {:.160}",
                sentence(step).seen
            ))
        });
        let revert = self.culprit.iter().chain(&self.introduced).next();
        let revert = revert.filter(|revert| revert.culprit.hunks.len() == 1);
        step.or_else(|| Some(revert?.heading(revert?.hunks().next()?)))
    }

    /// For a step, counted from 1, whose line is no longer what it was when the step was seen.
    pub(crate) fn old_line(&self, step: usize) -> Option<String> {
        let AtCommit { place, text } = self.at_commit.get(step - 1)?;
        Some(format!(
            "edited since; at that commit, {}:{} was: {:.200}",
            one_line(&place.file),
            place.line,
            text.as_ref()?
        ))
    }
}

impl Revert {
    /// Completes "to revert, ...".
    pub(crate) fn place(&self) -> &'static str {
        if self.is_at_commit { "on that commit" } else { "in the bad version's root" }
    }

    /// Where a hunk is; or for a whole file, what has become of it.
    pub(crate) fn heading(&self, hunk: &Hunk) -> String {
        let file = self.file(hunk);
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
        one_line(format!("{}{rest}", file.path()))
    }

    /// At most `limit` lines of each version, and then how many more there are.
    pub(crate) fn diff(&self, hunk: &Hunk, limit: usize) -> Vec<DiffLine> {
        let mut all = Vec::new();
        for side in Side::BOTH.into_iter().filter(|_| hunk.kind == HunkKind::Lines) {
            let lines = self.file(hunk).lines(side);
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
                    one_line(lines[index].trim_ascii_end()).replace('\t', "    ")
                ),
            }));
            all.extend(omission(excess - skipped, "more line"));
        }
        all
    }
}

/// How a step, counted from 1, follows from an earlier one, unless it simply takes the last one's value.
pub(crate) fn link(step: &Finding, number: usize) -> Option<String> {
    let (earlier, link) = step.follows.map(|(index, link)| (index as usize + 1, link))?;
    let way = match link {
        Link::Data | Link::Address | Link::Control | Link::Omitted if earlier + 1 == number => {
            return None;
        }
        Link::Data | Link::Address | Link::Control | Link::Omitted => "",
        Link::Library => ", through a library",
        Link::Thread => ", in another thread",
        Link::Process => ", in another process",
        Link::Rerun => ", as a rerun has shown; what lies between was not followed",
    };
    Some(format!("follows from step {earlier}{way}"))
}

pub(crate) fn role(role: StepRole) -> &'static str {
    match role {
        StepRole::Origin => "origin",
        StepRole::Change => "change",
        StepRole::Effect => "effect",
        StepRole::Symptom => "symptom",
    }
}

/// Follows "confirmed: ".
pub(crate) fn proof(proof: Proof) -> &'static str {
    match proof {
        Proof::Alone => "a rerun with only this undone passes",
        Proof::Together => "a rerun passes with this and the other confirmed steps undone",
    }
}

pub(crate) fn is_remark(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), [] | [b'/', b'/' | b'*', ..] | [b'*'] | [b'*', b' ' | b'/', ..])
}
