//! Prints chains, with all differences and anomalies.

use serde_json::{Value, json};
use whybroke_schemas::findings::{Finding, Findings, Place};
use whybroke_wording::anomalies::objection;
use whybroke_wording::facts::{Sentence, sentence};
use whybroke_wording::{count, finding_text};

/// Each finding also has its sentences.
pub(crate) fn json(findings: &Findings) -> Value {
    let mut all = json!(findings);
    for (index, chain) in findings.chains.iter().enumerate() {
        for (name, list) in [
            ("steps", &chain.steps),
            ("differences", &chain.differences),
            ("anomalies", &chain.anomalies),
        ] {
            for (number, finding) in list.iter().enumerate() {
                let own = &mut all["chains"][index][name][number];
                let Sentence { seen, expected, .. } = sentence(finding);
                own["unusual"] = finding.unusual.as_ref().map(objection).into();
                (own["seen"], own["expected"]) = (seen.into(), expected.into());
            }
        }
        for (number, strand) in chain.strands.iter().enumerate() {
            for (own, candidate) in strand.candidates.iter().enumerate() {
                all["chains"][index]["strands"][number]["candidates"][own]["text"] =
                    finding_text(&candidate.step).into();
            }
        }
    }
    all
}

pub(crate) fn text(findings: &Findings) -> Vec<String> {
    let mut lines = Vec::new();
    for chain in &findings.chains {
        lines.push(format!("{}{}", chain.test, if chain.reduced { ", reduced" } else { "" }));
        for (title, list) in [("steps", &chain.steps), ("differences", &chain.differences)] {
            lines.push(format!("  {title}: {}", list.len()));
            for it in list {
                let Place { file, line, function } = &it.place;
                let proof = if it.proof.is_some() { ", confirmed" } else { "" };
                lines.push(format!(
                    "    {file}:{line} {function}: {} ({}{proof})",
                    finding_text(it),
                    count(it.count, "time")
                ));
            }
        }
        lines.push(format!("  anomalies: {}", chain.anomalies.len()));
        lines.extend(along_path(&chain.anomalies));
        lines.push(format!(
            "  anomalies of variables that their function never names: {}",
            chain.filtered
        ));
    }
    lines
}

/// In order of time, under the calls that the run was in.
fn along_path(anomalies: &[Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    let is_same_call = |a: &Finding, b: &Finding| {
        (&a.moment.stream, &a.place.function, &a.callers)
            == (&b.moment.stream, &b.place.function, &b.callers)
    };
    for group in anomalies.chunk_by(is_same_call) {
        let Finding { moment, callers, place, .. } = &group[0];
        let path = callers.iter().rev().map(|it| format!("{}:{} > ", it.function, it.line));
        lines.push(format!(
            "    [{}] {}{}",
            moment.stream,
            String::from_iter(path),
            place.function
        ));
        for it in group {
            let effect = if it.extends { "extends" } else { "invalidates" };
            let (Place { file, line, .. }, times) = (&it.place, count(it.count, "time"));
            lines.push(format!(
                "      {file}:{line} visit {} {effect}: {} ({times})",
                it.moment.hit,
                finding_text(it)
            ));
        }
    }
    lines
}
