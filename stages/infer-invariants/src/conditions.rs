//! Gathers the visits to changed code in the traces of both versions, and finds the condition of harm.

use std::path::Path;

use anyhow::{Result, ensure};
use whybroke_cli::Inputs;
use whybroke_conditions::{ChangedCode, Rounds, compare, find};
use whybroke_schemas::Kind;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::conditions::{Conditions, Orders, VisitedRun};
use whybroke_schemas::trace::TraceFile;

/// `twin` has the twin's runs of the traces among the inputs.
pub(crate) fn infer(
    inputs: &Inputs,
    test: &str,
    twin: Option<&Path>,
    is_partial: bool,
) -> Result<Conditions> {
    let mut parts = inputs.all::<Conditions>()?;
    match (&inputs.paths(Kind::Traces)[..], twin) {
        ([bad], Some(good)) => {
            let files = Sides { bad: TraceFile::open(bad)?, good: TraceFile::open(good)? };
            parts.push(gather(files, inputs.optional()?.unwrap_or_default())?)
        }
        ([], None) => {}
        _ => {
            return Err(whybroke_cli::wrong_call!(
                "give one file of traces, and the twin's with --twin"
            ));
        }
    }
    let mut whole = parts.pop().ok_or_else(|| Inputs::missing(Kind::Conditions))?;
    for part in parts {
        ensure!(
            part.points == whole.points,
            "the inputs are about different culprits; give those of one"
        );
        whole.runs.extend(part.runs);
    }
    whole.runs.sort_by(|a, b| a.name.cmp(&b.name));
    test.clone_into(&mut whole.test);
    let code = ChangedCode::new(Sides::from_fn(|side| &whole.points[side]));
    whole.condition = if is_partial { None } else { find(&code, &whole.runs) };
    Ok(whole)
}

fn gather(files: Sides<TraceFile>, orders: Orders) -> Result<Conditions> {
    let names = Sides::from_fn(|side| Vec::from_iter(files[side].runs.iter().map(|run| &run.test)));
    ensure!(
        names.bad == names.good && [0, names.bad.len()].contains(&orders.runs.len()),
        "the files have other runs; give those of one whybroke-trace-collect --nearby"
    );
    let code = ChangedCode::new(Sides::from_fn(|side| &files[side].preamble.points));
    let (mut readers, mut runs) = (Sides::try_from_fn(|side| files[side].read())?, Vec::new());
    let mut orders = orders.runs.into_iter();
    for (bad, twin) in files.bad.runs.iter().zip(&files.good.runs) {
        let rounds = Sides::try_from_fn(|side| {
            let mut rounds = Rounds::new(&code, side);
            readers[side].each_event(|event| rounds.add(event)).map(|()| rounds)
        })?;
        // A derived input has no right output, and is sound if the twin ends as it does in the test.
        let is_derived = twin.end.reduced;
        let is_sound =
            if is_derived { twin.end.end == twin.end.untraced_end } else { twin.end.passed };
        let run = compare(&code, rounds, orders.next().unwrap_or_default());
        let (name, fails) = (bad.test.clone(), is_sound.then_some(!bad.end.passed));
        let run = run.filter(|run| !twin.end.truncated && !run.rows.is_empty());
        runs.extend(run.map(|run| VisitedRun { name, is_derived, fails, ..run }));
    }
    let points = Sides { bad: files.bad.preamble.points, good: files.good.preamble.points };
    Ok(Conditions { points, runs, ..Conditions::default() })
}
