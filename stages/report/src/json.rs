//! `report.json`. Programs depend on its fields: add to them, and never rename or remove one.

use serde_json::{Value, json};
use whybroke_schemas::changes::Hunk;
use whybroke_schemas::findings::Finding;
use whybroke_schemas::outcomes::Class;

use crate::analysis::{Analysis, Failure};

pub(crate) fn report(analysis: &Analysis) -> Value {
    json!({
        "version": 1,
        "tests": {
            "passing": analysis.tests(Class::Passing).len(),
            "regressed": analysis.tests(Class::Regressed),
            "flaky": [],
            "broken": analysis.tests(Class::Broken),
        },
        "work": analysis.work,
        "failures": Value::from_iter(analysis.failures.iter().map(|it| failure(analysis, it))),
        "suspects": [],
        "warnings": analysis.warnings,
    })
}

fn failure(analysis: &Analysis, failure: &Failure) -> Value {
    let hunk = |hunk: &Hunk| {
        json!({
            "file": analysis.changes.files[hunk.file].path(),
            "line": hunk.line(),
            "lines": hunk.lines.bad.len(),
            "function": hunk.function,
        })
    };
    let culprit = failure.culprit.as_ref().map(|culprit| {
        json!({
            "commit": null,
            "hunks": Value::from_iter(culprit.hunks.iter().map(hunk)),
            "patch": failure.patch_name(),
            "minimal": culprit.minimal,
        })
    });
    json!({
        "tests": failure.tests,
        "culprit": culprit,
        "chain": Value::from_iter(failure.steps().iter().map(step)),
        "input": null,
    })
}

fn step(finding: &Finding) -> Value {
    json!({
        "kind": finding.kind,
        "file": finding.file,
        "line": finding.line,
        "function": finding.function,
        "text": finding.text(),
        "count": finding.count,
        "confirmed": false,
    })
}
