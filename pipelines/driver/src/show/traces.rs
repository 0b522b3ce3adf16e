//! Prints traces as they are read, one event a line.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use whybroke_cli::count;
use whybroke_schemas::points::{Point, Points};
use whybroke_schemas::printable;
use whybroke_schemas::trace::{Item, TraceReader};

pub(super) fn label(points: &Points, point: &Point) -> String {
    let function = points.function_of(point);
    format!("{}:{} {} {}", function.file, point.line, function.name, point.kind)
}

pub(super) fn text(path: &Path, out: &mut impl Write) -> Result<()> {
    let (preamble, mut reader) = TraceReader::open(path)?;
    let points = &preamble.points;
    while let Some(item) = reader.next_item()? {
        let line = match item {
            Item::Run(test) => format!("run {test}"),
            Item::Event(event) => {
                let point = &points.points[event.point as usize];
                let mut line =
                    format!("  [{}] {} {}", event.stream_name, event.depth, label(points, point));
                for (variable, value) in point.variables.iter().zip(event.values) {
                    line +=
                        &format!(" {}={}", variable.name, points.describe(variable.kind, value));
                }
                line
            }
            Item::End(end) => format!("{} after {}", end.end, count(end.events, "event")),
        };
        writeln!(out, "{}", printable(line))?;
    }
    Ok(())
}

/// One JSON document, written piece by piece.
pub(super) fn json(path: &Path, out: &mut impl Write) -> Result<()> {
    let (preamble, mut reader) = TraceReader::open(path)?;
    let points = &preamble.points;
    write!(out, "{{\"tree\": {}, \"runs\": [", json!(preamble.tree))?;
    let mut separator = "";
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Run(test) => {
                write!(out, "{separator}\n{{\"test\": {}, \"events\": [", json!(test))?;
                separator = "";
            }
            Item::Event(event) => {
                let point = &points.points[event.point as usize];
                let function = points.function_of(point);
                let values = point.variables.iter().zip(event.values);
                let event = json!({
                    "stream": event.stream_name,
                    "depth": event.depth,
                    "file": function.file,
                    "function": function.name,
                    "line": point.line,
                    "kind": point.kind.to_string(),
                    "values": serde_json::Value::from_iter(values.map(|(it, value)| (&it.name, points.describe(it.kind, value)))),
                });
                write!(out, "{separator}\n{event}")?;
                separator = ",";
            }
            Item::End(end) => {
                write!(out, "], \"end\": {}}}", json!(end))?;
                separator = ",";
            }
        }
    }
    Ok(writeln!(out, "]}}")?)
}
