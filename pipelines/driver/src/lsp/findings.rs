//! A report as marks on lines, and those as diagnostics, hovers, lenses and edits.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use whybroke_schemas::changes::{Changes, HunkKind, Side};
use whybroke_schemas::culprits::{Culprit, Culprits};
use whybroke_schemas::{Artifact, Digest};
use whybroke_wording::{count, printable};

use super::{ERROR, INFO, OPEN_REPORT, uri};
use crate::job::artifact;

/// How many hunks of a culprit are marked.
const HUNKS: usize = 20;

#[derive(Default)]
pub(super) struct Findings {
    pub summary: String,
    pub page: PathBuf,
    pub(super) failures: Vec<Failure>,
}

pub(super) struct Failure {
    test: String,
    marks: Vec<Mark>,
    /// For each file, what it must hold and the edits for it. `None` if edits cannot do it.
    revert: Option<BTreeMap<PathBuf, (Digest, Vec<Value>)>>,
}

struct Mark {
    file: PathBuf,
    /// Counted from 0.
    lines: Range<u64>,
    severity: u8,
    message: String,
    details: Vec<String>,
}

impl Findings {
    pub(super) fn read(sources: &Path, out: &Path) -> Result<Findings> {
        let report: Value = serde_json::from_slice(&fs::read(out.join("report.json"))?)?;
        let mut failures = Vec::from_iter(
            list(&report["failures"]).iter().map(|it| Failure::new(sources, out, it)),
        );
        if let Ok(Culprits { culprits, .. }) = Culprits::read(&out.join(artifact("culprits"))) {
            let changes = Changes::read(&out.join(artifact("changes")))?;
            for (failure, culprit) in failures.iter_mut().zip(&culprits) {
                failure.revert = revert(sources, &changes, culprit);
            }
        }
        let summary =
            format!("{} regressed", count(list(&report["tests"]["regressed"]).len(), "test"));
        Ok(Findings { summary, page: out.join("report.html"), failures })
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.failures.iter().flat_map(|it| &it.marks).map(|it| &it.file)
    }

    pub(super) fn diagnostics(&self, file: &Path) -> Value {
        Value::from_iter(self.marks(file).map(|(failure, mark)| {
            let others = failure.marks.iter().filter(|it| !std::ptr::eq(*it, mark));
            let related = others.map(|it| json!({ "location": { "uri": uri(&it.file), "range": it.range() }, "message": it.message }));
            json!({
                "range": mark.range(),
                "severity": mark.severity,
                "source": "whybroke",
                "message": mark.message,
                "relatedInformation": Value::from_iter(related),
            })
        }))
    }

    pub(super) fn hover(&self, file: &Path, line: u64) -> Value {
        let here = self.marks(file).map(|it| it.1).filter(|it| it.lines.contains(&line));
        let text =
            Vec::from_iter(here.map(|it| {
                it.details.iter().fold(it.message.clone(), |all, line| all + "\n" + line)
            }))
            .join("\n\n");
        if text.is_empty() {
            Value::Null
        } else {
            json!({ "contents": { "kind": "plaintext", "value": text } })
        }
    }

    pub(super) fn lenses(&self, file: &Path) -> Value {
        let lens = |it: &Mark| json!({ "range": it.range(), "command": { "title": it.message, "command": OPEN_REPORT } });
        Value::from_iter(self.marks(file).map(|it| lens(it.1)))
    }

    /// An edit is offered only while its files are as they were analysed.
    pub(super) fn reverts(
        &self,
        file: &Path,
        lines: RangeInclusive<u64>,
        unsaved: &HashSet<PathBuf>,
    ) -> Value {
        let is_asked = |it: &Mark| {
            it.file == file && it.lines.start <= *lines.end() && it.lines.end > *lines.start()
        };
        let action = |failure: &Failure| {
            let mut changes = serde_json::Map::new();
            for (file, (digest, edits)) in failure.revert.as_ref()? {
                let is_same = !unsaved.contains(file) && Digest::of_file(file).ok()? == *digest;
                changes.insert(uri(file), is_same.then(|| edits.clone())?.into());
            }
            let title = format!("Revert the change that breaks {}", failure.test);
            Some(json!({ "title": title, "kind": "quickfix", "edit": { "changes": changes } }))
        };
        Value::from_iter(
            self.failures.iter().filter(|it| it.marks.iter().any(is_asked)).filter_map(action),
        )
    }

    fn marks(&self, file: &Path) -> impl Iterator<Item = (&Failure, &Mark)> {
        let all = self
            .failures
            .iter()
            .flat_map(|failure| failure.marks.iter().map(move |it| (failure, it)));
        all.filter(move |it| it.1.file == file)
    }
}

impl Failure {
    fn new(sources: &Path, out: &Path, failure: &Value) -> Failure {
        let (test, steps) = (text(&failure["tests"][0]), list(&failure["chain"]));
        let mark = |place: &Value, severity, message, details| {
            let first = place["line"].as_u64().unwrap_or(0).saturating_sub(1);
            let lines = first..first + place["lines"].as_u64().unwrap_or(1).max(1);
            Mark {
                file: sources.join(place["file"].as_str().unwrap_or_default()),
                lines,
                severity,
                message,
                details,
            }
        };
        let told = |(number, step): (usize, &Value)| {
            let proof = if step["confirmed"] == true { " (confirmed)" } else { "" };
            format!("step {number} of {}: {}{proof}", steps.len(), text(&step["text"]))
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
        let blame = format!("{subject} change breaks {test}{others}");
        let mut marks = Vec::from_iter(
            hunks.iter().take(HUNKS).map(|it| mark(it, ERROR, blame.clone(), story.clone())),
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
            marks.push(mark(step, INFO, message, details.collect()));
        }
        Failure { test, marks, revert: None }
    }
}

impl Mark {
    /// The protocol takes a column past the end of a line for that end.
    fn range(&self) -> Value {
        json!({ "start": { "line": self.lines.start, "character": 0 }, "end": { "line": self.lines.end - 1, "character": 9999 } })
    }
}

fn revert(
    sources: &Path,
    changes: &Changes,
    culprit: &Culprit,
) -> Option<BTreeMap<PathBuf, (Digest, Vec<Value>)>> {
    let mut files: BTreeMap<PathBuf, (Digest, Vec<Value>)> = BTreeMap::new();
    for hunk in culprit.hunks.iter().map(|it| &it.hunk) {
        let file = &changes.files[hunk.file];
        let bad = file.bad.as_ref().filter(|_| hunk.kind == HunkKind::Lines)?;
        let old = String::from_utf8(hunk.restored(&file.lines(Side::Good)).concat()).ok()?;
        let [start, end] = [hunk.lines.bad.start, hunk.lines.bad.end]
            .map(|line| json!({ "line": line, "character": 0 }));
        // An editor keeps the byte order mark outside the text.
        let edit = json!({ "range": { "start": start, "end": end }, "newText": old.trim_start_matches('\u{feff}') });
        files
            .entry(sources.join(&bad.path))
            .or_insert_with(|| (Digest::of(&bad.bytes), Vec::new()))
            .1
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
