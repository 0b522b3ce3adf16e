//! `impact.json`. Programs depend on its fields: add to them, and never rename or remove one.

use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use whybroke_schemas::copy_atomically;
use whybroke_schemas::impact::{Impact, Interaction, Verdict};
use whybroke_wording::impact::{defect_name, end_reached, interaction};

use crate::study::Study;

/// A ranking lists each node with all that it affects, so its defects are made one at a time.
#[derive(Serialize)]
struct Report<'r> {
    #[serde(flatten)]
    rest: Value,
    #[serde(serialize_with = "defects")]
    defects: &'r Impact,
}

pub(crate) fn write(study: &Study, path: &Path) -> Result<()> {
    let mut file = BufWriter::new(tempfile::tempfile_in(path.with_file_name("."))?);
    serde_json::to_writer_pretty(&mut file, &Report { rest: rest(study), defects: &study.impact })?;
    writeln!(file)?;
    let mut file = file.into_inner()?;
    file.rewind()?;
    copy_atomically(file, path)
}

fn defects<S: Serializer>(impact: &&Impact, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(
        impact
            .defects
            .iter()
            .map(|it| verdict(impact, json!(defect_name(impact, it)), &it.verdict)),
    )
}

fn rest(study: &Study) -> Value {
    let (impact, network) = (&study.impact, &study.impact.network);
    let edges = |is_dispatch: bool| {
        Value::from_iter(network.edges.iter().filter(|it| it.is_dispatch == is_dispatch).map(|it| {
            let (from, to) = (impact.name(it.from), impact.name(it.to));
            json!({ "from": from, "to": to, "mandatory": it.mandatory, "choice": it.choice, "site": it.site })
        }))
    };
    json!({
        "version": 1,
        "nodes": Value::from_iter(network.nodes.iter().map(|it| &it.name[..])),
        "edges": edges(false),
        "dispatch": edges(true),
        "any": Value::from_iter(network.nodes.iter().filter(|it| !it.needs_all).map(|it| &it.name[..])),
        "calls": study.calls,
        "unresolved": Value::from_iter(study.unresolved.iter().map(|it| json!({ "file": it.0, "line": it.1 }))),
        "direction": impact.direction,
        "sound": study.sound.as_ref().map(|it| verdict(impact, Value::Null, it)),
        "binaries": study.binaries,
        "simulation": trail(impact, &study.simulation),
        "warnings": impact.warnings,
    })
}

fn verdict(impact: &Impact, node: Value, verdict: &Verdict) -> Value {
    json!({
        "node": node,
        "affected": impact.names(&verdict.affected),
        "must": impact.names(&verdict.must),
        "stalls": verdict.stalls,
        "end_reached": end_reached(verdict),
        "complete": verdict.complete,
        "trail": trail(impact, &verdict.trail),
        "ltl": verdict.property.as_ref().map(|it| json!({ "holds": it.holds, "trail": trail(impact, &it.trail) })),
    })
}

fn trail(impact: &Impact, trail: &[Interaction]) -> Value {
    Value::from_iter(trail.iter().map(|&it| interaction(impact, it)))
}
