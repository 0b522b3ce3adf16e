//! Gathers the evidence in a file of our own traces.

use anyhow::Result;
use whybroke_invariants::Sampler;
use whybroke_schemas::invariants::Invariants;
use whybroke_schemas::trace::TraceFile;

use crate::learn::SiteLearner;
use crate::share::{WorkShare, fold_of};

/// If a share would get fewer runs than this, the threads divide the points among them, and not the
/// runs.
const RUNS_A_SHARE: usize = 4;

/// Learns from the passing runs of a file, and skips the failing ones.
pub(crate) fn learn(file: &TraceFile, share: WorkShare) -> Result<Invariants> {
    let (points, mut reader) = (&file.preamble.points, file.read()?);
    let is_by_run = file.runs.len() >= RUNS_A_SHARE * share.total;
    let mut sampler = Sampler::new(points, |it| !points.functions[it as usize].one_sided);
    let mut learners: Vec<Option<Box<SiteLearner>>> = points.points.iter().map(|_| None).collect();
    let mut is_due = Vec::from_iter((0..learners.len()).map(|it| is_by_run || share.has(it)));
    let mut part = Invariants { tree: Some(file.preamble.tree), ..Invariants::default() };
    for (index, run) in file.runs.iter().enumerate() {
        if run.end.regressed || (is_by_run && !share.has(index)) {
            reader.skip_run()?;
            continue;
        }
        let fold = fold_of(run.test.as_bytes());
        if share.has(index) {
            part.runs[fold] += 1;
            part.events += run.end.events;
        }
        sampler.start_run();
        reader.each_event(|event| {
            let learner = &mut learners[event.point as usize];
            if std::mem::take(&mut is_due[event.point as usize]) {
                let site = sampler.site(event.point).filter(|it| !it.columns.is_empty());
                *learner = site.map(|it| Box::new(SiteLearner::new(it)));
            }
            if let (Some(row), Some(learner)) = (sampler.row(event), learner) {
                learner.add(fold, &row);
            }
        })?;
    }
    part.points = learners.into_iter().flatten().map(|it| it.finish()).collect();
    Ok(part)
}
