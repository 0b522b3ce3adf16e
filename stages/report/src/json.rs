//! `report.json`. Programs depend on its fields: add to them, and never rename or remove one.

use serde_json::{Value, json};
use whybroke_schemas::culprits::{Origin, Suspect};
use whybroke_schemas::findings::Finding;
use whybroke_schemas::impact::{Defect, Impact};
use whybroke_schemas::outcomes::Class;
use whybroke_schemas::suspects;
use whybroke_wording::impact::defect_name;
use whybroke_wording::{finding_text, suspect_text};

use crate::analysis::{Analysis, Failure};
use crate::debugger;

pub(crate) fn report(analysis: &Analysis) -> Value {
    json!({
        "version": 1,
        "tests": {
            "passing": analysis.tests(Class::Passing).len(),
            "regressed": analysis.tests(Class::Regressed),
            "flaky": analysis.tests(Class::Flaky),
            "broken": analysis.tests(Class::Broken),
        },
        "work": analysis.work,
        "failures": Value::from_iter(analysis.failures.iter().map(|it| failure(analysis, it))),
        "suspects": Value::from_iter(analysis.suspects.iter().flatten().map(suspect)),
        "impact": Value::from_iter(analysis.impact.defects.iter().map(|it| risk(&analysis.impact, it))),
        "warnings": analysis.warnings,
    })
}

fn failure(analysis: &Analysis, failure: &Failure) -> Value {
    let hunk = |Suspect { hunk, .. }: &Suspect| {
        json!({
            "file": analysis.changes.files[hunk.file].path(),
            "line": hunk.line(),
            "lines": hunk.lines.bad.len(),
            "function": hunk.function,
        })
    };
    let culprit = failure.culprit.as_ref().map(|culprit| {
        json!({
            "commit": if let Some(Origin::Commit { id, .. }) = &culprit.origin { Some(id) } else { None },
            "hunks": Value::from_iter(culprit.hunks.iter().map(hunk)),
            "patch": failure.patch_name(),
            "minimal": culprit.minimal,
            "evidence": Value::from_iter(culprit.hunks.iter().map(|it| it.evidence.clone())),
            "breaks": culprit.twin.as_ref().map(|it| &it.breaks),
        })
    });
    let input = failure.input.as_ref().map(|(path, input)| {
        json!({
            "file": path,
            "source": input.file,
            "bytes_before": input.bytes_before,
            "bytes_after": input.content.len(),
            "minimal": input.complete,
        })
    });
    json!({
        "tests": failure.tests,
        "culprit": culprit,
        "chain": Value::from_iter((1..).zip(failure.steps()).map(|(number, it)| step(it, debugger::command_in_output(analysis, failure, number)))),
        "comparison": failure.chain.as_ref().map(|chain| json!({
            "with": chain.basis,
            "reduced_input": chain.reduced,
            "weakness": failure.weakness(),
            "omitted_steps": chain.omitted,
            "differences": chain.differences.len(),
            "anomalies": chain.anomalies.len(),
        })),
        "input": input,
    })
}

fn step(finding: &Finding, gdb: Option<String>) -> Value {
    json!({
        "kind": finding.kind,
        "file": finding.place.file,
        "line": finding.place.line,
        "function": finding.place.function,
        "text": finding_text(finding),
        "count": finding.count,
        "confirmed": finding.proof.is_some(),
        "proof": finding.proof,
        "unusual": finding.unusual.is_some(),
        "callers": finding.callers,
        "values": finding.values,
        "gdb": gdb,
    })
}

fn risk(impact: &Impact, defect: &Defect) -> Value {
    json!({
        "node": defect_name(impact, defect),
        "affected": impact.names(&defect.verdict.affected),
        "must": impact.names(&defect.verdict.must),
        "complete": defect.verdict.complete,
    })
}

fn suspect(suspect: &suspects::Suspect) -> Value {
    json!({
        "file": suspect.place.file,
        "line": suspect.place.line,
        "function": suspect.place.function,
        "score": suspect.score,
        "text": suspect_text(suspect),
        "confirmed": suspect.rescue.is_some(),
    })
}
