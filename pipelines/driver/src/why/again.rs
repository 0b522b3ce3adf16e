//! Runs a long test again, to record a visit that lies outside its windows.

use anyhow::{Context, Result};
use whybroke_check::why::{Recording, Unrecorded};
use whybroke_schemas::changes::{Side, Sides};

use crate::analyze::recording::{self, rerun, watch_option};
use crate::stored::{Explanation, Stored};

pub(super) fn record(stored: &Stored, own: &Explanation, wanted: &Unrecorded) -> Result<Recording> {
    let jobs: recording::Recording = stored.read_job_file(&own.name("recording.json"))?;
    let passing = jobs.passing.iter().find(|it| it.name == own.passing);
    let tracings =
        Sides { bad: &jobs.failing, good: passing.context("the passing run was not traced")? };
    let (_workspace, engine) = stored.engine(None, None)?;
    let names =
        |kind: &str| [Side::Bad, Side::Good].map(|side| format!("why-{}-{kind}", side.name()));
    let (surveys, traces) = (names("survey.traces"), names("visit.traces"));
    let (sides, subject) = ([Side::Bad, Side::Good], [(own.chain.test.clone(), own.chain.reduced)]);
    let counting = sides.iter().zip(&surveys).map(|(&side, name)| {
        // With no point, a survey would watch the culprit's functions.
        let points = wanted.points[side].iter().chain(&[u32::MAX]).map(u32::to_string);
        let watches = wanted.watches[side].iter().map(|it| watch_option(&own.chain.test, it));
        tracings[side].survey(name, &subject).options("point", points).options("watch", watches)
    });
    rerun(&engine, "Finding that visit", counting)?;
    let recording = sides.iter().zip(&traces).map(|(&side, name)| {
        let job = tracings[side].job(name).argument("--dependences").artifacts("windows", &surveys);
        job.number("visit", Some(wanted.visit))
    });
    rerun(&engine, "Tracing it", recording)?;
    Recording::open(traces.iter().map(|it| stored.path(it)).collect())
}
