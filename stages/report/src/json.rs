//! `report.json`. Programs depend on its fields: add to them, and never rename or remove one.

use serde_json::{Value, json};
use whybroke_schemas::changes::{Hunk, Side};
use whybroke_schemas::findings::Finding;
use whybroke_schemas::impact::{Defect, Impact};
use whybroke_schemas::outcomes::Class;
use whybroke_schemas::suspects;
use whybroke_wording::impact::defect_name;
use whybroke_wording::{finding_text, suspect_text};

use crate::analysis::Analysis;
use crate::debugger;
use crate::excerpts::Excerpt;
use crate::failure::{Failure, Revert};

pub(crate) fn report(analysis: &Analysis) -> Value {
    json!({
        "version": 1,
        "complete": analysis.is_complete,
        "tests": {
            "passing": analysis.tests(Class::Passing).len(),
            "regressed": analysis.tests(Class::Regressed),
            "flaky": analysis.tests(Class::Flaky),
            "broken": analysis.tests(Class::Broken),
            "cached": analysis.cached(),
        },
        "why_broken": Value::from_iter(analysis.broken().into_iter().map(|it| json!({ "test": it.test, "reason": it.reason, "stderr": it.stderr }))),
        "work": analysis.work,
        "failures": Value::from_iter(analysis.failures.iter().map(|it| failure(analysis, it))),
        "suspects": Value::from_iter(analysis.suspects.iter().flatten().map(suspect)),
        "impact": Value::from_iter(analysis.defects().map(|(impact, it)| risk(impact, it))),
        "warnings": analysis.warnings,
    })
}

fn revert(failure: &Failure, revert: &Revert) -> Value {
    let hunk = |hunk: &Hunk| {
        json!({
            "file": revert.file(hunk).path(),
            "line": hunk.line(),
            "lines": hunk.lines.bad.len(),
            "function": hunk.function,
        })
    };
    json!({
        "commit": failure.commit(),
        "hunks": Value::from_iter(revert.hunks().map(hunk)),
        "patch": revert.patch_name(failure),
        "minimal": revert.culprit.minimal,
        "evidence": Value::from_iter(revert.culprit.hunks.iter().map(|it| it.evidence.clone())),
        "breaks": revert.culprit.twin.as_ref().map(|it| &it.breaks),
    })
}

fn failure(analysis: &Analysis, failure: &Failure) -> Value {
    let introduced = failure.commit().map(|commit| {
        let bare = || json!({ "commit": commit, "hunks": [], "patch": null });
        let mut own = failure.introduced.as_ref().map_or_else(bare, |it| revert(failure, it));
        own["fixes"] = failure.fixes().into();
        own["submodule"] = failure
            .submodule
            .as_ref()
            .map(|(path, it)| json!({ "path": path, "commit": it.id }))
            .into();
        own
    });
    let input = failure.input.as_ref().zip(failure.failing_input()).map(|((_, input), file)| {
        let mut own = file.json();
        own["source"] = input.file.clone().into();
        own["bytes_before"] = input.bytes_before.into();
        own["bytes_after"] = input.content.len().into();
        own["minimal"] = input.complete.into();
        own["passing"] = failure.passing_input().map(|file| file.json()).into();
        own
    });
    let setting = failure.setting.as_ref().map(|own| {
        json!({ "variables": Value::from_iter(own.variables.iter().map(|it| &it.0[..])), "files": own.files, "functions": own.functions })
    });
    let mut own = json!({
        "tests": failure.tests,
        "symptom": analysis.symptom(failure).map(|it| json!({ "kind": it.kind, "text": it.text() })),
        "introduced": introduced,
        "culprit": failure.culprit.as_ref().map(|it| revert(failure, it)),
        "chain": Value::from_iter((1..).zip(failure.steps()).map(|(number, it)| step(it, failure, number))),
        "listings": Value::from_iter(analysis.excerpts(failure).iter().map(Excerpt::json)),
        "comparison": failure.chain.as_ref().map(|chain| json!({
            "with": chain.basis,
            "reduced_input": chain.reduced,
            "weakness": failure.weakness(),
            "omitted_steps": chain.omitted,
            "differences": chain.differences.len(),
            "anomalies": chain.anomalies.len(),
        })),
        "condition": Value::from_iter(failure.condition().iter().flat_map(|condition| &condition.facts).map(|fact| fact.json())),
        "input": input,
        "setting": setting,
    });
    crate::measures::add_json(&mut own, analysis.outcome(&failure.tests[0]), failure);
    own
}

fn step(finding: &Finding, failure: &Failure, number: usize) -> Value {
    json!({
        "kind": finding.kind,
        "role": finding.role,
        "file": finding.place.file,
        "line": finding.place.line,
        "function": finding.place.function,
        "text": finding_text(finding),
        "column": finding.column,
        "link": finding.follows.map(|it| it.1),
        "follows": finding.follows.map(|it| it.0 + 1),
        "look_first": finding.is_key,
        "count": finding.count,
        "confirmed": finding.proof.is_some(),
        "proof": finding.proof,
        "unusual": finding.unusual.is_some(),
        "callers": finding.callers,
        "values": finding.values,
        "gdb": debugger::command("".as_ref(), failure, number, Side::Bad),
        "gdb_passing": debugger::command("".as_ref(), failure, number, Side::Good),
        "at_commit": failure.at_commit.get(number - 1).map(|it| json!({ "file": it.place.file, "line": it.place.line, "edited_since": it.text.is_some() })),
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
        "confirmed": suspect.is_confirmed,
    })
}
