//! Gathers the visits to changed code in the traces of both versions, and finds the condition of harm.

use std::path::Path;

use anyhow::{Result, ensure};
use whybroke_cli::Inputs;
use whybroke_conditions::{ChangedCode, Rounds, compare, find};
use whybroke_schemas::Kind;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::conditions::{Conditions, Orders, VisitedRun};
use whybroke_schemas::trace::TraceFile;

/// The most values and indexes that the runs of one artifact hold. A rewrite of an interpreter's core
/// has millions in each run.
const SIZE_LIMIT: usize = 12_000_000;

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
    // The tests' own runs tell most, so they get room first.
    whole.runs.sort_by(|a, b| (a.is_derived, &a.name).cmp(&(b.is_derived, &b.name)));
    let mut room = SIZE_LIMIT;
    whole.runs.retain(|run| takes_room(run, &mut room));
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
    let (mut orders, mut room) = (orders.runs.into_iter(), SIZE_LIMIT);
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
        let run = run.filter(|run| {
            !twin.end.truncated && !run.rows.is_empty() && takes_room(run, &mut room)
        });
        runs.extend(run.map(|run| VisitedRun { name, is_derived, fails, ..run }));
    }
    let points = Sides { bad: files.bad.preamble.points, good: files.good.preamble.points };
    Ok(Conditions { points, runs, ..Conditions::default() })
}

/// Whether the run fits. If so, it takes its part of the room.
fn takes_room(run: &VisitedRun, room: &mut usize) -> bool {
    let values = run.rows.iter().map(|row| row.values.len());
    let size = values.chain(run.visits.iter().map(|visit| visit.rows.len())).sum();
    room.checked_sub(size).map(|rest| *room = rest).is_some()
}

#[test]
fn a_run_that_does_not_fit_leaves_its_room_to_the_next() {
    use whybroke_schemas::changes::Side;
    use whybroke_schemas::conditions::Row;
    use whybroke_schemas::points::Value;

    let run = |size| {
        let rows = vec![Row { side: Side::Bad, point: 0, values: vec![Value::Null; size] }];
        VisitedRun { rows, ..VisitedRun::default() }
    };
    let mut room = 10;
    assert_eq!(
        [6, 6, 4, 1].map(|size| takes_room(&run(size), &mut room)),
        [true, false, true, false]
    );
}
