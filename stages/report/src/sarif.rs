//! `report.sarif`, in version 2.1.0: one result for each failure, with its chain as a code flow.
//!
//! The JSON is written directly, and an end-to-end test checks it against SARIF's schema. The types
//! of `serde-sarif` would add a dozen crates and a minute of compiling for this one file.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use whybroke_schemas::Digest;
use whybroke_schemas::findings::Place;
use whybroke_schemas::suspects::Suspect;
use whybroke_wording::{finding_text, printable, suspect_text};

use crate::analysis::Analysis;
use crate::failure::Failure;
use crate::wording;

const SUSPECTS: usize = 10;
const RELATED_HUNKS: usize = 100;
const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The id, title and help of each rule.
const RULES: [[&str; 3]; 2] = [
    [
        "regression",
        "A change makes a test fail",
        "Reverting the marked lines makes the test pass. The code flow shows how the failing run differs \
         from the passing one. A revert may only hide the fault, so read the flow before you revert.",
    ],
    [
        "suspect",
        "A line may make a test fail",
        "The failing tests do something on this line that the passing tests seldom do. Read the suspects \
         in the order of their rank.",
    ],
];

pub(crate) fn report(analysis: &Analysis) -> Value {
    let rules = RULES.map(|[id, title, help]| {
        json!({ "id": id, "name": id, "shortDescription": message(title), "fullDescription": message(help), "help": message(help) })
    });
    let failures = analysis.failures.iter().map(|it| failure(analysis, it));
    let suspects = (1..).zip(analysis.suspects.iter().flatten()).take(SUSPECTS);
    let suspects = suspects.map(|(rank, it)| suspect(analysis, rank, it));
    let warnings =
        analysis.warnings.iter().map(|it| json!({ "level": "warning", "message": message(it) }));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "whybroke", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "invocations": [{ "executionSuccessful": analysis.is_complete, "toolExecutionNotifications": Value::from_iter(warnings) }],
            "results": Value::from_iter(failures.chain(suspects)),
        }],
    })
}

fn failure(analysis: &Analysis, failure: &Failure) -> Value {
    let test = &failure.tests[0];
    let hunks = failure.culprit.iter().flat_map(|revert| {
        revert.hunks().map(|it| Place {
            file: revert.file(it).path().to_owned(),
            line: it.line(),
            function: it.function.clone().unwrap_or_default(),
        })
    });
    let hunks = Vec::from_iter(hunks.take(RELATED_HUNKS));
    // Code scanning drops a result that has no place.
    let changed = analysis
        .outer
        .changes
        .as_ref()
        .and_then(|it| it.files.iter().find(|it| it.variable().is_none()))
        .map(|it| Place { file: it.path().to_owned(), ..Place::default() });
    let first_step = failure.steps().first().map(|it| it.place.clone());
    let place = hunks.first().cloned().or(first_step).or(changed).unwrap_or_default();
    let claim =
        failure.culprit.as_ref().map(|it| format!(": {}", analysis.claim(it))).unwrap_or_default();
    let condition =
        failure.condition().map(|own| format!("; {}", own.sentence())).unwrap_or_default();
    let mut result = result(
        analysis,
        "regression",
        &place,
        &format!("{test} regressed{claim}{condition}."),
        test,
    );
    result["level"] = "error".into();
    result["relatedLocations"] =
        Value::from_iter((1..).zip(&hunks).skip(1).map(|(id, hunk): (u32, _)| {
            let mut related = location(analysis, hunk, "This hunk is part of the culprit too.");
            related["id"] = id.into();
            related
        }));
    let steps = Vec::from_iter(failure.steps().iter().map(|step| {
        let proof =
            step.proof.map(|it| format!("; confirmed: {}", wording::proof(it))).unwrap_or_default();
        json!({
            "location": location(analysis, &step.place, &(finding_text(step) + &proof)),
            "properties": { "role": step.role },
            "importance": if step.is_key || step.proof.is_some() { "essential" } else { "important" },
        })
    }));
    if !steps.is_empty() {
        result["codeFlows"] = json!([{ "threadFlows": [{ "locations": steps }] }]);
    }
    result
}

fn suspect(analysis: &Analysis, rank: usize, suspect: &Suspect) -> Value {
    let text = format!("Suspect {rank}: {}.", suspect_text(suspect));
    let mut result = result(analysis, "suspect", &suspect.place, &text, &suspect.place.function);
    result["level"] = "note".into();
    result["rank"] = (suspect.score * 100.0).clamp(0.0, 100.0).into();
    result
}

/// The fingerprint stays while the line's text and `subject` do, wherever the line moves.
fn result(analysis: &Analysis, rule: &str, place: &Place, text: &str, subject: &str) -> Value {
    let line = analysis.line(&place.file, place.line);
    let fingerprint = Digest::of_parts([&place.file, line.trim(), subject]);
    json!({
        "ruleId": rule,
        "message": message(text),
        "locations": [location(analysis, place, text)],
        "partialFingerprints": { "primaryLocationLineHash": format!("{fingerprint:.16}:1") },
    })
}

fn location(analysis: &Analysis, place: &Place, text: &str) -> Value {
    // A source outside the project has an absolute path.
    let prefix = if place.file.starts_with('/') { "" } else { &analysis.prefix };
    let uri = prefix.to_owned() + &place.file;
    let uri = utf8_percent_encode(&uri, NOT_IN_PATHS).to_string();
    json!({
        "physicalLocation": {
            "artifactLocation": { "uri": uri },
            "region": { "startLine": place.line.max(1) },
        },
        "message": message(text),
    })
}

/// In SARIF's plain text, braces make a placeholder, and `[text](target)` a link.
fn message(text: &str) -> Value {
    let mut text = printable(text).replace('{', "{{").replace('}', "}}");
    if text.contains("](") {
        text = text.replace('[', "\\[").replace(']', "\\]");
    }
    json!({ "text": text })
}
