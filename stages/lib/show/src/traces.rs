//! Prints traces as they are read, one event a line.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use whybroke_schemas::points::{Point, Points, Role};
use whybroke_schemas::trace::{Item, TraceReader};
use whybroke_wording::{count, ending, printable};

pub(crate) fn label(points: &Points, point: &Point) -> String {
    let function = points.function_of(point);
    format!("{}:{} {} {}", points.file_of(point), point.line, function.name, point.kind)
}

pub(crate) fn text(path: &Path, out: &mut impl Write) -> Result<()> {
    let (preamble, mut reader) = TraceReader::open(path)?;
    let points = &preamble.points;
    while let Some(item) = reader.next_item()? {
        let line = match item {
            Item::Run(test) => format!("run {test}"),
            Item::Event(event) => {
                let point = &points.points[event.point as usize];
                let mut line =
                    format!("  [{}] {} {}", event.stream_name, event.depth, label(points, point));
                for (index, (variable, value)) in
                    point.variables.iter().zip(event.values).enumerate()
                {
                    let value = points.describe(variable.kind, value);
                    line += &match variable.role {
                        Role::Test => format!(" ({})={value}", variable.name),
                        _ => format!(" {}={value}", variable.key()),
                    };
                    if let Some(origin) = event.origins.get(index).and_then(|it| it.latest()) {
                        line += &format!("@-{origin}");
                    }
                }
                line
            }
            Item::End(end) => {
                for stack in &end.stacks {
                    for point in
                        stack.points.iter().filter_map(|&it| points.points.get(it as usize))
                    {
                        writeln!(
                            out,
                            "  in [{}] {}",
                            stack.stream,
                            printable(label(points, point))
                        )?;
                    }
                }
                let remark = match (end.truncated, end.same_output) {
                    (true, _) => ", at the limit",
                    (_, false) => ", with other output than untraced",
                    _ => "",
                };
                format!("{} after {}{remark}", ending(end.end), count(end.events, "event"))
            }
        };
        writeln!(out, "{}", printable(line))?;
    }
    Ok(())
}

pub(crate) fn summary(path: &Path, out: &mut impl Write) -> Result<()> {
    let (_, mut reader) = TraceReader::open(path)?;
    let (mut runs, mut changed, mut events, mut traps) = (0u64, 0, 0, 0);
    while let Some(item) = reader.next_item()? {
        if let Item::End(end) = item {
            changed +=
                u64::from(!end.truncated && (end.end != end.untraced_end || !end.same_output));
            (runs, events, traps) = (runs + 1, events + end.events, traps + end.traps);
        }
    }
    let [runs, events, traps] = [count(runs, "run"), count(events, "event"), count(traps, "trap")];
    Ok(writeln!(out, "{runs}, {changed} changed by tracing; {events}, {traps}")?)
}

/// One JSON document, written piece by piece.
pub(crate) fn json(path: &Path, out: &mut impl Write) -> Result<()> {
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
                    "file": points.file_of(point),
                    "function": function.name,
                    "line": point.line,
                    "kind": point.kind.to_string(),
                    "values": serde_json::Value::from_iter(values.map(|(it, value)| (it.key(), points.describe(it.kind, value)))),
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
