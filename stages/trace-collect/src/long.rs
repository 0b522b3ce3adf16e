//! The options for tests that are too long to record whole, and what each run then records.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use whybroke_schemas::changes::Side;
use whybroke_schemas::trace::watches::{MemoryCell, WATCH_LIMIT, Watch};
use whybroke_tracer::{Coverage, Schedule, Subject};

use crate::surveys::Surveys;
use crate::windows::slots;

#[derive(clap::Args)]
pub(crate) struct Long {
    /// Record no events, but note where the culprit's functions differ in this test, at nearly full speed. Repeatable
    #[arg(long, value_name = "TEST")]
    survey: Vec<String>,
    /// The same for its reduced input
    #[arg(long, value_name = "TEST")]
    survey_reduced: Vec<String>,
    /// In a survey, only count the visits to this point. Repeatable
    #[arg(long, value_name = "N")]
    point: Vec<u32>,
    /// In a survey, find when a thread of this test last writes some memory before an epoch. Repeatable
    #[arg(long, value_name = "THREAD,EPOCH,ADDRESS,SIZE,TEST", value_parser = watch)]
    watch: Vec<(String, Watch)>,
    /// Record surveyed tests in windows. The failing version's survey comes first. Repeatable
    #[arg(long, value_name = "FILE", conflicts_with_all = ["survey", "survey_reduced"])]
    windows: Vec<PathBuf>,
    /// Have one window, at this visit to the points that the surveys have counted
    #[arg(long, value_name = "N", requires = "windows")]
    visit: Option<u64>,
}

impl Long {
    pub(crate) fn surveys(&self) -> Result<Surveys> {
        Surveys::open(&self.windows)
    }

    pub(crate) fn is_surveying(&self) -> bool {
        !self.survey.is_empty() || !self.survey_reduced.is_empty()
    }

    /// `None` for a run that is left out. `functions` gives those of the test's culprit.
    pub(crate) fn coverage(
        &self,
        subject: &mut Subject,
        surveys: &Surveys,
        functions: impl FnOnce() -> Result<BTreeSet<String>>,
    ) -> Result<Option<Coverage>> {
        let (test, is_reduced) = (&subject.outcome.test.name, subject.reduction.is_some());
        if self.is_surveying() {
            let is_wanted =
                if is_reduced { &self.survey_reduced } else { &self.survey }.contains(test);
            let functions = if self.point.is_empty() { functions()? } else { BTreeSet::new() };
            let own = self.watch.iter().filter(|(name, _)| name == test).map(|(_, it)| it.clone());
            let (points, watches) = (self.point.clone(), own.take(WATCH_LIMIT).collect());
            return Ok(is_wanted.then_some(Coverage::Survey { functions, points, watches }));
        }
        let Some(pair) = surveys.of(test, is_reduced)? else {
            return Ok(self.visit.is_none().then_some(Coverage::Whole));
        };
        let side = if subject.is_own { Side::Bad } else { Side::Good };
        subject.is_pinned = pair.runs[side].extent.is_pinned;
        let mut spans =
            self.visit.map_or_else(|| pair.spans(), |it| Vec::from_iter(pair.span_of_visit(it)));
        spans.extend(Side::BOTH.into_iter().flat_map(|it| pair.origins(it)));
        let endless = pair.endless().filter(|_| side == Side::Bad);
        let (slots, watched) = (slots(spans, side), pair.watched(side).to_vec());
        Ok(Some(Coverage::Windows(Schedule { slots, endless, watched })))
    }
}

fn watch(text: &str) -> Result<(String, Watch)> {
    let [thread, before, address, size, test] = Vec::from_iter(text.splitn(5, ','))[..] else {
        bail!("expected five fields");
    };
    let cell = MemoryCell { address: address.parse()?, size: size.parse()? };
    Ok((test.to_owned(), Watch { thread: thread.to_owned(), cell, before: before.parse()? }))
}
