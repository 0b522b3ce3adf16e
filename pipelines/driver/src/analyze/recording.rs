//! Traces the runs that a chain compares: alike in their clocks, and in windows if they are long.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::watches::Watch;
use whybroke_schemas::trace::{Run, TraceFile};

use crate::engine::Engine;
use crate::job::Job;

/// The jobs that trace a failing version and its passing ones whole. `why` reads them again.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Recording {
    pub failing: Tracing,
    pub passing: Vec<Tracing>,
}

/// A job of `trace-collect`, less what it is to record.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tracing {
    pub name: String,
    pub inputs: Vec<String>,
    pub arguments: Vec<String>,
}

/// A test, and whether it runs on its reduced input.
type Subject = (String, bool);

impl Tracing {
    pub(crate) fn job(&self, name: &str) -> Job {
        self.arguments
            .iter()
            .fold(Job::new("trace-collect", name).reading(&self.inputs), Job::argument)
    }

    pub(crate) fn dependences(&self) -> Job {
        self.job(&self.name).argument("--dependences")
    }

    pub(crate) fn survey<'s>(
        &self,
        name: &str,
        subjects: impl IntoIterator<Item = &'s Subject>,
    ) -> Job {
        subjects.into_iter().fold(self.job(name), |job, (test, is_reduced)| {
            job.option(if *is_reduced { "survey-reduced" } else { "survey" }, test)
        })
    }
}

impl Recording {
    fn all(&self) -> impl Iterator<Item = &Tracing> {
        [&self.failing].into_iter().chain(&self.passing)
    }

    /// All have been traced once. Gives them one clock, and returns those that need windows.
    /// `is_steady` says that a test does the same in each run, so that it can have any.
    pub(super) fn settle(
        &mut self,
        engine: &Engine,
        is_steady: impl Fn(&str) -> bool,
    ) -> Result<BTreeSet<Subject>> {
        let read = |recording: &Recording| -> Result<Vec<Vec<Run>>> {
            recording.all().map(|it| Ok(TraceFile::open(&engine.path(&it.name))?.runs)).collect()
        };
        let mut files = read(self)?;
        let tests = |is_pinned: bool| {
            let runs = files.iter().flatten().filter(move |it| it.extent.is_pinned == is_pinned);
            BTreeSet::from_iter(runs.map(|it| it.test.clone()))
        };
        // If the fixed clock changes one run, it may have changed how the other fails.
        let (pinned, unpinned) = (tests(true), tests(false));
        for tracing in [&mut self.failing].into_iter().chain(&mut self.passing) {
            tracing.arguments.extend(unpinned.iter().map(|test| format!("--unpinned={test}")));
        }
        if !pinned.is_disjoint(&unpinned) {
            rerun(engine, "Tracing with the real clock", self.all().map(Tracing::dependences))?;
            files = read(self)?;
        }

        let subject = |run: &Run| (run.test.clone(), run.end.reduced);
        let compared = BTreeSet::from_iter(files[1..].iter().flatten().map(subject));
        // A run that hangs has only repeated itself since the passing one ended.
        let is_long = |run: &&Run| {
            run.extent.windows.is_some()
                || run.end.truncated
                    && !matches!(run.end.untraced_end, End::TimedOut | End::Flooded)
        };
        let long =
            files.iter().flatten().filter(is_long).filter(|it| is_steady(&it.test)).map(subject);
        Ok(long.filter(|it| compared.contains(it)).collect())
    }

    /// Traces the long runs in windows, and returns the surveys' names.
    pub(super) fn record_windows(
        &self,
        engine: &Engine,
        long: &BTreeSet<Subject>,
        watches: &Sides<BTreeSet<String>>,
    ) -> Result<Vec<String>> {
        if long.is_empty() {
            return Ok(Vec::new());
        }
        let names =
            Vec::from_iter(self.all().map(|it| it.name.replace(".traces", "-survey.traces")));
        let sides = [Side::Bad].into_iter().chain(std::iter::repeat(Side::Good));
        let surveys = self
            .all()
            .zip(&names)
            .zip(sides)
            .map(|((it, name), side)| it.survey(name, long).options("watch", &watches[side]));
        rerun(engine, "Finding where the long runs part", surveys)?;
        rerun(
            engine,
            "Tracing them there",
            self.all().map(|it| it.dependences().artifacts("windows", &names)),
        )?;
        Ok(names)
    }
}

/// As `trace-collect --watch` takes it.
pub(crate) fn watch_option(test: &str, Watch { thread, cell, before }: &Watch) -> String {
    format!("{thread},{before},{},{},{test}", cell.address, cell.size)
}

pub(crate) fn rerun(
    engine: &Engine,
    title: &str,
    jobs: impl IntoIterator<Item = Job>,
) -> Result<()> {
    let jobs = Vec::from_iter(jobs);
    jobs.iter().for_each(|it| engine.forget(&it.name));
    engine.run(title, &jobs)
}
