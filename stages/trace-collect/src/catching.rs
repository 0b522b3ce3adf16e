//! Traces a flaky test again and again, until a run ends as it should.

use std::time::{Duration, Instant};

use anyhow::Result;
use whybroke_schemas::trace::TraceWriter;
use whybroke_tracer::{Subject, Traced, Tracer};

/// As many tries are made as the test needs for so many failures, and so many more.
const PATIENCE: f64 = 8.0;
const EXTRA_TRIES: usize = 20;
const TIME: Duration = Duration::from_secs(60);
/// From this try on, every other one holds threads back, unless the run is too long for breakpoints.
const PLAIN_TRIES: usize = 3;
const PROVOKED_EVENTS: u64 = 300_000;

/// Writes only the last run. Without a `provoker`, no thread is held back.
pub(crate) fn catch<'t>(
    subject: Subject,
    tracer: &mut Tracer<'t>,
    mut provoker: Option<Tracer<'t>>,
    writer: &mut TraceWriter,
) -> Result<Traced> {
    let (start, mut tries, mut events) = (Instant::now(), 0, 0);
    loop {
        let provokes = tries >= PLAIN_TRIES && tries % 2 == 1 && events < PROVOKED_EVENTS;
        let traced =
            provoker.as_mut().filter(|_| provokes).unwrap_or(tracer).trace(subject, writer)?;
        (tries, events) = (tries + 1, traced.events);
        let is_last = tries
            >= whybroke_test_runner::runs_for(subject.outcome, PATIENCE) + EXTRA_TRIES
            || start.elapsed() > TIME;
        if traced.is_faithful || is_last {
            return Ok(traced);
        }
        writer.discard_run()?;
    }
}
