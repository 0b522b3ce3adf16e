//! Turns a report into annotations on source lines, and serves those to the editor as diagnostics,
//! hovers, code lenses and edits.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use anyhow::Result;
use lsp_types::{
    CodeAction, CodeActionKind, CodeLens, Command, Diagnostic, DiagnosticRelatedInformation,
    DiagnosticSeverity, Hover, Location, MarkupContent, MarkupKind, Position, TextEdit,
    WorkspaceEdit,
};
use serde_json::Value;
use whybroke_schemas::Digest;
use whybroke_schemas::changes::FileChange;
use whybroke_schemas::changes::{Changes, HunkKind, Side};
use whybroke_schemas::culprits::{Culprit, Culprits};
use whybroke_wording::{count, printable};

use super::{OPEN_REPORT, part, uri};
use crate::stored::Stored;

/// How many hunks of a culprit are marked.
const HUNKS: usize = 20;

#[derive(Default)]
pub(super) struct Annotations {
    pub summary: String,
    pub page: PathBuf,
    /// The root of the sources, and the output folder.
    pub(super) folders: Option<(PathBuf, PathBuf)>,
    pub(super) failures: Vec<AnnotatedFailure>,
}

pub(super) struct AnnotatedFailure {
    test: String,
    marks: Vec<Annotation>,
    /// `None` if text edits cannot revert the culprit, as when it adds or removes a file.
    revert: Option<BTreeMap<PathBuf, FileRevert>>,
}

struct FileRevert {
    /// The digest of the file as it was analysed. The edits fit no other contents.
    analysed: Digest,
    edits: Vec<TextEdit>,
}

struct Annotation {
    file: PathBuf,
    /// Counted from 0.
    lines: Range<u32>,
    severity: DiagnosticSeverity,
    message: String,
    details: Vec<String>,
}

impl Annotations {
    pub(super) fn read(sources: &Path, out: &Path) -> Result<Annotations> {
        let report: Value = serde_json::from_slice(&fs::read(out.join("report.json"))?)?;
        let mut failures = Vec::from_iter(
            list(&report["failures"]).iter().map(|it| AnnotatedFailure::new(sources, out, it)),
        );
        let reverts = reverts_on_bad_version(out);
        for (failure, own) in failures.iter_mut().zip(list(&report["failures"])) {
            let found =
                reverts.iter().find(|it| it.0.tests.iter().any(|it| *it == own["tests"][0]));
            failure.revert = found.and_then(|(culprit, files)| revert(sources, files, culprit));
        }
        let summary =
            format!("{} regressed", count(list(&report["tests"]["regressed"]).len(), "test"));
        Ok(Annotations {
            summary,
            page: out.join("report.html"),
            folders: Some((sources.to_owned(), out.to_owned())),
            failures,
        })
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.failures.iter().flat_map(|it| &it.marks).map(|it| &it.file)
    }

    pub(super) fn diagnostics(&self, file: &Path) -> Vec<Diagnostic> {
        Vec::from_iter(self.marks(file).map(|(failure, mark)| {
            let others = failure.marks.iter().filter(|it| !std::ptr::eq(*it, mark));
            let related = others.map(|it| DiagnosticRelatedInformation {
                location: Location { uri: uri(&it.file), range: it.range() },
                message: it.message.clone(),
            });
            Diagnostic {
                range: mark.range(),
                severity: Some(mark.severity),
                source: Some("whybroke".to_owned()),
                message: mark.message.clone().into(),
                related_information: Some(related.collect()),
                ..Default::default()
            }
        }))
    }

    /// `is_saved` says that the file's lines are those that were analysed.
    pub(super) fn hover(&self, file: &Path, line: u32, is_saved: bool) -> Option<Hover> {
        let here = self.marks(file).map(|it| it.1).filter(|it| it.lines.contains(&line));
        let marks = here
            .map(|it| it.details.iter().fold(it.message.clone(), |all, line| all + "\n" + line));
        let folders = self.folders.as_ref().filter(|_| is_saved && !self.failures.is_empty());
        let why = folders.and_then(|(sources, out)| {
            crate::why::hover(out, file.strip_prefix(sources).ok()?, line + 1).ok()
        });
        let text = Vec::from_iter(marks.chain(why)).join("\n\n");
        (!text.is_empty()).then(|| Hover {
            contents: MarkupContent { kind: MarkupKind::PlainText, value: text }.into(),
            range: None,
        })
    }

    pub(super) fn lenses(&self, file: &Path) -> Vec<CodeLens> {
        let lens = |it: &Annotation| {
            let command = Command {
                title: it.message.clone(),
                command: OPEN_REPORT.to_owned(),
                ..Default::default()
            };
            CodeLens { range: it.range(), command: Some(command), data: None }
        };
        Vec::from_iter(self.marks(file).map(|it| lens(it.1)))
    }

    /// An edit is offered only while its files are as they were analysed.
    pub(super) fn reverts(
        &self,
        file: &Path,
        lines: RangeInclusive<u32>,
        unsaved: &HashSet<PathBuf>,
    ) -> Vec<CodeAction> {
        let is_asked = |it: &Annotation| {
            it.file == file && it.lines.start <= *lines.end() && it.lines.end > *lines.start()
        };
        let action = |failure: &AnnotatedFailure| {
            let mut changes = Vec::new();
            for (file, FileRevert { analysed, edits }) in failure.revert.as_ref()? {
                if unsaved.contains(file) || Digest::of_file(file).ok()? != *analysed {
                    return None;
                }
                changes.push((uri(file), edits.clone()));
            }
            let changes = Some(changes.into_iter().collect());
            Some(CodeAction {
                title: format!("Revert the change that breaks {}", failure.test),
                kind: Some(CodeActionKind::QuickFix),
                edit: Some(WorkspaceEdit { changes, ..Default::default() }),
                ..Default::default()
            })
        };
        Vec::from_iter(
            self.failures.iter().filter(|it| it.marks.iter().any(is_asked)).filter_map(action),
        )
    }

    fn marks(&self, file: &Path) -> impl Iterator<Item = (&AnnotatedFailure, &Annotation)> {
        let all = self
            .failures
            .iter()
            .flat_map(|failure| failure.marks.iter().map(move |it| (failure, it)));
        all.filter(move |it| it.1.file == file)
    }
}

impl AnnotatedFailure {
    fn new(sources: &Path, out: &Path, failure: &Value) -> AnnotatedFailure {
        let (test, steps) = (text(&failure["tests"][0]), list(&failure["chain"]));
        let mark = |place: &Value, severity, message, details| {
            let first = part::<u32>(&place["line"]).unwrap_or(0).saturating_sub(1);
            let lines = first..first + part::<u32>(&place["lines"]).unwrap_or(1).max(1);
            Annotation {
                file: sources.join(place["file"].as_str().unwrap_or_default()),
                lines,
                severity,
                message,
                details,
            }
        };
        let told = |(number, step): (usize, &Value)| {
            let proof = if step["confirmed"] == true { " (confirmed)" } else { "" };
            let role = step["role"].as_str().map(|role| format!(" ({role})")).unwrap_or_default();
            format!("step {number} of {}: {}{role}{proof}", steps.len(), text(&step["text"]))
        };
        let story = Vec::from_iter((1..).zip(steps).map(told));
        let others = match list(&failure["tests"]).len() {
            ..2 => String::new(),
            all => format!(" and {}", count(all - 1, "more test")),
        };
        let hunks = list(&failure["culprit"]["hunks"]);
        let subject = if hunks.len() > 1 {
            format!("With {}, this", count(hunks.len() - 1, "other"))
        } else {
            "This".to_owned()
        };
        let facts =
            Vec::from_iter(list(&failure["condition"]).iter().map(|fact| text(&fact["text"])));
        let when = if facts.is_empty() {
            String::new()
        } else {
            format!(" when {}", facts.join(", and "))
        };
        let blame = format!("{subject} change breaks {test}{others}{when}");
        let mut marks = Vec::from_iter(
            hunks
                .iter()
                .take(HUNKS)
                .map(|it| mark(it, DiagnosticSeverity::Error, blame.clone(), story.clone())),
        );
        for (step, message) in steps.iter().zip(story) {
            let value = |it: &Value| {
                let passing = it["passing"]
                    .as_str()
                    .map(|it| format!(", and in the passing run {}", printable(it)));
                format!(
                    "{} is {}{}",
                    text(&it["name"]),
                    text(&it["failing"]),
                    passing.unwrap_or_default()
                )
            };
            let details = list(&step["values"]).iter().map(value).chain(
                step["gdb"].as_str().map(|it| format!("To stop here, in {}: {it}", out.display())),
            );
            marks.push(mark(step, DiagnosticSeverity::Information, message, details.collect()));
        }
        AnnotatedFailure { test, marks, revert: None }
    }
}

impl Annotation {
    /// Covers whole lines, since the protocol treats a column past the end of a line as its end.
    fn range(&self) -> lsp_types::Range {
        lsp_types::Range::new(
            Position::new(self.lines.start, 0),
            Position::new(self.lines.end - 1, 9999),
        )
    }
}

/// Each with the files that its hunks index. A pair with no `since` ends at the bad version.
fn reverts_on_bad_version(out: &Path) -> Vec<(Culprit, Vec<FileChange>)> {
    let Ok(stored) = Stored::open(out) else { return Vec::new() };
    let mut all = Vec::new();
    for name in stored.all("culprits").chain(stored.all("carried")) {
        let sibling = |plain: &str| name.replace("culprits", plain);
        for culprit in stored.read::<Culprits>(name).unwrap_or_default().culprits {
            match culprit.carried.clone() {
                Some(carried) => all.push((culprit, carried.files)),
                None if stored.path(&sibling("since")).exists() => {}
                None => all.extend(
                    stored.read::<Changes>(&sibling("changes")).map(|it| (culprit, it.files)),
                ),
            }
        }
    }
    all
}

fn revert(
    sources: &Path,
    changed: &[FileChange],
    culprit: &Culprit,
) -> Option<BTreeMap<PathBuf, FileRevert>> {
    let mut files: BTreeMap<PathBuf, FileRevert> = BTreeMap::new();
    for hunk in culprit.hunks.iter().map(|it| &it.hunk) {
        let file = &changed[hunk.file];
        let bad = file.bad.as_ref().filter(|_| hunk.kind == HunkKind::Lines)?;
        let old = String::from_utf8(hunk.restored(&file.lines(Side::Good)).concat()).ok()?;
        let [start, end] =
            [hunk.lines.bad.start, hunk.lines.bad.end].map(|line| Position::new(line, 0));
        // An editor keeps the byte order mark outside the text.
        let new_text = old.trim_start_matches('\u{feff}').to_owned();
        let edit = TextEdit { range: lsp_types::Range { start, end }, new_text };
        files
            .entry(sources.join(&bad.path))
            .or_insert_with(|| FileRevert { analysed: Digest::of(&bad.bytes), edits: Vec::new() })
            .edits
            .push(edit);
    }
    Some(files)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], |it| it)
}

fn text(value: &Value) -> String {
    printable(value.as_str().unwrap_or_default())
}
