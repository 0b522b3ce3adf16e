//! Finds the first bad commit of a flaky test, by running it where `belief` says.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use whybroke_schemas::bisection::{Mark, Observation};
use whybroke_schemas::culprits::{Trial, TrialResult};
use whybroke_schemas::measures::Tally;
use whybroke_schemas::outcomes::Outcome;
use whybroke_variants::{batch_size, runs_for};
use whybroke_wording::count;

use crate::belief::{Belief, choose};
use crate::bisector::{Bisector, Boundary, Halt};
use crate::choice::Prior;
use crate::news::listed;
use crate::range::Range;
use crate::trials::Trials;

/// The search gives up after as many runs as the bad version needs for so many failures.
const PATIENCE: f64 = 400.0;
/// A run that is expected to tell fewer bits than this share of a failure is not worth making.
const LEAST_GAIN: f64 = 1e-3;
/// How many commits stay built besides the one that is run.
const SPARED: usize = 2;

impl Bisector<'_> {
    pub(crate) fn sample(
        &self,
        trials: &Trials,
        range: &Range,
        prior: &Prior,
        target: &Outcome,
        only_asks: bool,
    ) -> Result<Result<Boundary, Halt>> {
        let (graph, ends) = (&range.graph, target.rates.unwrap_or_default());
        let id = |it: usize| range.id(it);
        let mut building = (trials.builder.base.time / 4, 1);
        let mut running = (target.good_run().time.max(Duration::from_millis(1)), 1);
        let mut order = Vec::new();
        loop {
            let tallies =
                (1..graph.inside).filter_map(|it| Some((it, trials.tally(id(it), target)?)));
            let tallies = BTreeMap::from_iter(tallies);
            let belief = Belief::new(graph, &prior.chances, ends, &tallies);
            let is_skipped = |it: usize| {
                trials
                    .recall(id(it), target)
                    .is_some_and(|it| matches!(it, Mark::NoBuild | Mark::CannotTell))
            };
            if let Some(commit) = belief.found {
                order.extend(tallies.keys().filter(|_| only_asks));
                return Ok(Ok(boundary(
                    trials,
                    range,
                    target,
                    commit,
                    belief.chances[commit],
                    &order,
                )));
            }
            let mut gains = belief.gains();
            (0..graph.inside)
                .filter(|&it| it == 0 || is_skipped(it))
                .for_each(|it| gains[it] = 0.0);
            let seconds = |(time, count): (Duration, u32)| time.as_secs_f64() / f64::from(count);
            let is_built = |it: usize| trials.built.borrow().values().any(|own| own == id(it));
            let commit = choose(&gains, is_built, seconds(building) / seconds(running));
            let runs: u64 = tallies.values().map(|it| it.runs).sum();
            let candidates = belief.candidates();
            if self.is_spent() {
                return Ok(Err(Halt::Spent(candidates.len())));
            } else if runs > runs_for(target, PATIENCE) as u64
                || gains[commit] * (runs_for(target, 1.0) as f64) < LEAST_GAIN
            {
                let doubt = format!(
                    "after {}, it may be any of {}",
                    count(runs, "run"),
                    listed(range, &candidates)
                );
                return Ok(Err(Halt::Uncertain(doubt)));
            } else if only_asks {
                let wanted = spread(&belief, &gains, self.width).into_iter().chain([commit]);
                let wanted = std::collections::BTreeSet::from_iter(wanted);
                return Ok(Err(Halt::Wanted(
                    wanted.into_iter().map(|it| id(it).to_owned()).collect(),
                )));
            }
            if !is_built(commit) {
                let mut spared = Vec::from_iter(tallies.keys().copied().filter(|&it| is_built(it)));
                spared.sort_by(|&a, &b| gains[b].total_cmp(&gains[a]));
                let (spared, start) =
                    (Vec::from_iter(spared.into_iter().take(SPARED).map(id)), Instant::now());
                whybroke_cli::announce(&format!(
                    "sampling commit {}; {} left after {}",
                    range.name(commit),
                    count(candidates.len(), "commit"),
                    count(runs, "run")
                ));
                trials.build_for_sampling(&range.checkout, id(commit), target, &spared)?;
                building = (building.0 + start.elapsed(), building.1 + 1);
                order.push(commit);
            }
            let start = Instant::now();
            trials.sample(id(commit), target, batch_size(target))?;
            running = (running.0 + start.elapsed(), running.1 + 1);
        }
    }
}

/// Up to `width` commits that cut the chances into equal parts.
fn spread(belief: &Belief, gains: &[f64], width: usize) -> Vec<usize> {
    let cuts = belief.cuts();
    let nearest = |part: usize| {
        let distance = |it: usize| (cuts[it] - part as f64 / width as f64).abs();
        (0..cuts.len())
            .filter(|&it| gains[it] > 0.0)
            .min_by(|&a, &b| distance(a).total_cmp(&distance(b)))
    };
    (1..width).filter_map(nearest).collect()
}

/// Also notes the verdicts that the runs together have given. `order` has the commits that were built.
fn boundary(
    trials: &Trials,
    range: &Range,
    target: &Outcome,
    commit: usize,
    confidence: f64,
    order: &[usize],
) -> Boundary {
    let (parent, heirs) = (range.graph.parents[commit][0], range.graph.progeny([commit]));
    trials.learn([(parent, Mark::Passes), (commit, Mark::SameFailure)].into_iter().filter_map(
        |(number, mark)| {
            Some(Observation {
                commit: range.ids[number].clone()?,
                test: target.test.name.clone(),
                mark,
                tally: Tally::default(),
            })
        },
    ));
    let trial = |&it: &usize| Trial {
        hunks: None,
        result: if heirs[it] { TrialResult::Fails } else { TrialResult::Passes },
    };
    Boundary {
        commit,
        parent,
        mark: Some(Mark::SameFailure),
        confidence: Some(confidence),
        trials: order.iter().map(trial).collect(),
    }
}
