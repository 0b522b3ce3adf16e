//! Traces a flaky test again and again, until a run ends as it should.

use std::time::{Duration, Instant};

use anyhow::Result;
use whybroke_schemas::outcomes::Outcome;
use whybroke_schemas::points::Points;
use whybroke_schemas::trace::{Preamble, TraceWriter};
use whybroke_tracer::{Traced, Tracer};

/// As many tries are made as the test needs for so many failures, and so many more.
const PATIENCE: f64 = 8.0;
const EXTRA_TRIES: usize = 20;
const TIME: Duration = Duration::from_secs(60);
/// From this try on, every other one holds threads back, unless the run is too long for breakpoints.
const PLAIN_TRIES: usize = 3;
const PROVOKED_EVENTS: u64 = 300_000;

/// Writes only the last run. Without a `provoker`, no thread is held back.
pub(crate) fn catch<'t>(
    outcome: &Outcome,
    is_own: bool,
    (tracer, mut provoker): (&mut Tracer<'t>, Option<Tracer<'t>>),
    preamble: &Preamble<&Points>,
    writer: &mut TraceWriter,
) -> Result<Traced> {
    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    let (mut tries, mut events) = (0, 0);
    loop {
        let mut scratch = TraceWriter::create(&folder.path().join("traces"), &[], preamble)?;
        let provokes = tries >= PLAIN_TRIES && tries % 2 == 1 && events < PROVOKED_EVENTS;
        let traced = provoker.as_mut().filter(|_| provokes).unwrap_or(tracer).trace(
            outcome,
            None,
            is_own,
            &mut scratch,
        )?;
        (tries, events) = (tries + 1, traced.events);
        let is_last = tries >= whybroke_test_runner::runs_for(outcome, PATIENCE) + EXTRA_TRIES
            || start.elapsed() > TIME;
        if traced.is_faithful || is_last {
            writer.repeat_run(scratch.last_run()?)?;
            return Ok(traced);
        }
    }
}
