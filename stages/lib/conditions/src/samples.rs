//! Sorts the visits of all runs into harmful and harmless samples.
//!
//! A failing run only says that one of its visits does harm, and a passing run that none does. So a
//! sample is a set of visits, and a condition holds in it if it holds in any of them.

use std::hash::BuildHasher;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use whybroke_schemas::conditions::{Agreement, History, Row, Visit, VisitedRun};

/// No more runs are taken in once there are so many distinct visits.
const VISIT_LIMIT: usize = 1 << 15;
/// A sample counts once for each run that has it, up to this. Most mutations leave a visit as it is.
const COPY_LIMIT: usize = 4;
/// With fewer harmless samples, each visit of a passing run counts by itself, and so do the other rounds
/// of a harmful call. Those come last, since a wrong round may show only when its loop has ended.
const FEW_HARMLESS: usize = 8;

/// Each is judged apart, so that many of one kind do not outweigh the few of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Source {
    Harm,
    PassingTest,
    PassingInput,
    /// A visit of a test's own failing run, at which both versions agree.
    AgreeingVisit,
    /// The same on a derived input.
    DerivedVisit,
}

pub(crate) const HARMLESS: [Source; 4] =
    [Source::PassingTest, Source::PassingInput, Source::AgreeingVisit, Source::DerivedVisit];

/// What says that a visit does harm.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Judge {
    /// Its run's verdict alone.
    Verdict,
    /// That the twin does something else there. It needs few runs, but is blind to what is not recorded.
    Parting,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Sample {
    pub source: Source,
    /// Indexes into [`Samples::visits`].
    pub visits: Vec<usize>,
    /// How many earlier runs have had the same.
    copy: usize,
}

#[derive(Default)]
pub(crate) struct Samples<'r> {
    pub rows: IndexSet<&'r Row, FxBuildHasher>,
    /// Each has indexes into the rows, and what came before it.
    pub visits: IndexSet<(Vec<usize>, Option<&'r History>), FxBuildHasher>,
    /// Distinct, and ordered by source.
    pub all: IndexSet<Sample, FxBuildHasher>,
}

impl<'r> Samples<'r> {
    /// `None` if the versions part in no failing run, or also in a passing one, so that parting says nothing.
    pub(crate) fn of(runs: &'r [VisitedRun], judge: Judge) -> Option<Samples<'r>> {
        // A mutation that changes nothing in the visits has only hidden the harm, if it passes.
        let failing =
            Vec::from_iter(runs.iter().filter(|run| !run.is_derived && run.fails == Some(true)));
        let hides = |run: &VisitedRun| {
            let is_alike = |test: &&VisitedRun| test.rows == run.rows && test.visits == run.visits;
            run.is_derived && run.fails == Some(false) && failing.iter().any(is_alike)
        };
        let mut runs = Vec::from_iter(runs.iter().filter(|run| !hides(run)));
        let parts =
            |run: &VisitedRun| run.visits.iter().any(|visit| visit.agreement == Agreement::Parts);
        let any_parts = |fails| runs.iter().any(|run| run.fails == Some(fails) && parts(run));
        if judge == Judge::Parting && (!any_parts(true) || any_parts(false)) {
            return None;
        }
        let (mut samples, mut reserve) = (Samples::default(), Vec::new());
        runs.sort_by_cached_key(|run| {
            (run.is_derived || run.fails != Some(true), FxBuildHasher.hash_one(&run.name))
        });
        for run in runs {
            if samples.visits.len() > VISIT_LIMIT {
                break;
            }
            let those = |agreements: &'static [Agreement]| {
                run.visits.iter().filter(|visit| agreements.contains(&visit.agreement))
            };
            let (passing, agreeing) = match run.is_derived {
                true => (Source::PassingInput, Source::DerivedVisit),
                false => (Source::PassingTest, Source::AgreeingVisit),
            };
            match run.fails {
                Some(false) => {
                    samples.add(passing, run, &run.visits);
                    let own = those(&[Agreement::Same]).filter(|_| judge == Judge::Parting);
                    reserve.extend(own.map(|visit| (agreeing, run, visit)));
                }
                Some(true) if judge == Judge::Verdict || !parts(run) => {
                    let own = run.visits.iter().filter(|visit| !visit.avoids_change);
                    samples.add(Source::Harm, run, own)
                }
                None if judge == Judge::Verdict => {}
                _ => {
                    those(&[Agreement::Parts])
                        .for_each(|visit| samples.add(Source::Harm, run, [visit]));
                    those(&[Agreement::Same]).for_each(|visit| samples.add(agreeing, run, [visit]));
                    reserve
                        .extend(those(&[Agreement::SameRound]).map(|visit| (agreeing, run, visit)));
                }
            }
        }
        if samples.all.iter().filter(|sample| sample.source != Source::Harm).count() < FEW_HARMLESS
        {
            reserve.into_iter().for_each(|(source, run, visit)| samples.add(source, run, [visit]));
        }
        samples
            .all
            .sort_by(|a, b| (a.source, &a.visits, a.copy).cmp(&(b.source, &b.visits, b.copy)));
        Some(samples)
    }

    fn add(
        &mut self,
        source: Source,
        run: &'r VisitedRun,
        visits: impl IntoIterator<Item = &'r Visit>,
    ) {
        let mut numbers = Vec::new();
        for visit in visits {
            let rows =
                visit.rows.iter().map(|&row| self.rows.insert_full(&run.rows[row as usize]).0);
            let mut rows = Vec::from_iter(rows);
            rows.sort_unstable();
            let history = visit.history.map(|history| &run.histories[history as usize]);
            numbers.push(self.visits.insert_full((rows, history)).0);
        }
        numbers.sort_unstable();
        numbers.dedup();
        let mut copies =
            (0..COPY_LIMIT).map(|copy| Sample { source, visits: numbers.clone(), copy });
        // Harm with no visit lies elsewhere, and refutes every condition.
        let counts = source == Source::Harm || !numbers.is_empty();
        let new = copies.find(|sample| counts && !self.all.contains(sample));
        self.all.extend(new);
    }

    /// Each has half of every source.
    pub(crate) fn halves(&self) -> [Vec<&Sample>; 2] {
        [0, 1].map(|start| self.all.iter().skip(start).step_by(2).collect())
    }
}

/// In how many samples of a source a condition holds, and how many there are. `holds` has its visits.
pub(crate) fn tally(samples: &[&Sample], source: Source, holds: &FixedBitSet) -> [usize; 2] {
    let start = samples.partition_point(|sample| sample.source < source);
    let own = &samples[start..samples.partition_point(|sample| sample.source <= source)];
    [own.iter().filter(|sample| sample.visits.iter().any(|&visit| holds[visit])).count(), own.len()]
}
