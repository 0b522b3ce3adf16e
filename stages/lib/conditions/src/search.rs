//! Chooses the simplest claims that part the samples of one half, and checks them on the other.

use fixedbitset::FixedBitSet;
use whybroke_schemas::conditions::{Condition, Fact, Statement, Support, VisitedRun};

use crate::ChangedCode;
use crate::candidates::{Candidate, candidates};
use crate::samples::{HARMLESS, Judge, Sample, Samples, Source, tally};

const CLAIM_LIMIT: usize = 3;
/// How many conditions of each length are extended.
const BEAM: usize = 12;
/// What each further claim costs besides its own cost.
const CONJUNCTION_COST: f64 = 1.0;
/// What it costs to hold, within the failing runs, only at visits where both versions agree. Such a
/// claim goes with the harm in the samples, but does not name it.
const ASTRAY_COST: f64 = 2.0;
/// What the errors cost. It grows with the root of the samples, as their noise does.
const ERROR_WEIGHT: f64 = 4.0;
/// The share of the tests' own harmless samples in which a condition may hold, as harm may be masked.
const TOLERANCE: f64 = 0.05;
/// Derived inputs crowd at the boundary, where real ones are rare.
const DERIVED_TOLERANCE: f64 = 0.1;
/// The greatest chance that a condition does so well on the other half by accident.
const SIGNIFICANCE: f64 = 0.01;
/// With no passing test, and more failing inputs than this for each that passes, a fault always shows.
const FAILURES_TO_A_PASS: usize = 9;
/// The harmless samples that come from the tests' own inputs.
const OWN: [Source; 2] = [Source::PassingTest, Source::AgreeingVisit];

#[derive(Clone)]
struct Conjunction {
    /// Indexes of candidates.
    claims: Vec<usize>,
    holds: FixedBitSet,
    loss: f64,
}

/// `None` with too little evidence, and for a fault that always shows.
pub fn find(code: &ChangedCode, runs: &[VisitedRun]) -> Option<Condition> {
    let by_verdict = Samples::of(runs, Judge::Verdict).filter(|samples| !always_shows(samples))?;
    learn(code, &by_verdict).or_else(|| learn(code, &Samples::of(runs, Judge::Parting)?))
}

/// Even then some rounds of a loop do no harm, and a mangled input may stop short of the fault.
fn always_shows(runs: &Samples) -> bool {
    let count = |source| runs.all.iter().filter(|sample| sample.source == source).count();
    count(Source::PassingTest) == 0
        && count(Source::Harm) > FAILURES_TO_A_PASS * count(Source::PassingInput).max(1)
}

fn learn(code: &ChangedCode, samples: &Samples) -> Option<Condition> {
    let (all, [training, unseen]) = (Vec::from_iter(&samples.all), samples.halves());
    let candidates = candidates(code, samples, &training);
    let best = finalists(&candidates, &training, &samples.agreeing).into_iter().find(
        |Conjunction { holds, .. }| {
            let check = support(&unseen, holds);
            whybroke_odds::chance_of_split(check.harmful, check.harmless) <= SIGNIFICANCE
                && [check, support(&all, holds)].into_iter().all(predicts)
                && OWN.into_iter().all(|source| is_within(tally(&all, source, holds), TOLERANCE))
        },
    )?;

    let mut facts = Vec::<(Fact, FixedBitSet)>::new();
    for Candidate { side, point, statement, holds, .. } in
        best.claims.iter().map(|&index| &candidates[index])
    {
        let known = facts.iter_mut().find(|(fact, _)| (fact.side, fact.point) == (*side, *point));
        match (known, statement) {
            (
                Some((Fact { statement: Statement::Values(claims), support: own, .. }, joint)),
                Statement::Values(more),
            ) => {
                joint.intersect_with(holds);
                claims.extend_from_slice(more);
                *own = support(&all, joint);
            }
            _ => {
                let (place, statement, support) =
                    (code.place(*side, *point)?, statement.clone(), support(&all, holds));
                facts.push((
                    Fact { side: *side, point: *point, place, statement, support },
                    holds.clone(),
                ));
            }
        }
    }
    let mut facts = Vec::from_iter(facts.into_iter().map(|(fact, _)| fact));
    facts.sort_by_key(|fact| fact.support.harmless[0]);
    Some(Condition { facts, support: support(&all, &best.holds) })
}

/// The best of each length, the best of those first.
fn finalists(
    candidates: &[Candidate],
    training: &[&Sample],
    agreeing: &FixedBitSet,
) -> Vec<Conjunction> {
    let harmful = training.iter().filter(|sample| sample.source == Source::Harm);
    let suspect = FixedBitSet::from_iter(harmful.flat_map(|sample| sample.visits.iter().copied()));
    let innocent = &suspect & agreeing;
    let extended = |known: Option<&Conjunction>, index: usize| {
        let mut claims = known.map_or(Vec::new(), |known| known.claims.clone());
        claims.push(index);
        claims.sort_unstable();
        let mut holds = candidates[index].holds.clone();
        known.into_iter().for_each(|known| holds.intersect_with(&known.holds));
        let cost: f64 = claims.iter().map(|&index| candidates[index].cost + CONJUNCTION_COST).sum();
        let astray = holds.intersection_count(&innocent) as f64
            / holds.intersection_count(&suspect).max(1) as f64;
        Conjunction { loss: errors(training, &holds) + cost + ASTRAY_COST * astray, claims, holds }
    };
    let mut found = Vec::<Conjunction>::new();
    let mut beam = Vec::<Conjunction>::new();
    for length in 1..=CLAIM_LIMIT {
        let starts = beam.iter().map(Some).chain((length == 1).then_some(None));
        let mut next = Vec::new();
        for known in starts {
            next.extend((0..candidates.len()).map(|index| extended(known, index)));
            next.sort_by(|a, b| a.loss.total_cmp(&b.loss));
            // Many claims say the same, and would fill the beam.
            let mut seen = rustc_hash::FxHashSet::default();
            next.retain(|own| seen.len() < BEAM && seen.insert(own.holds.clone()));
        }
        found.extend(next.first().cloned());
        beam = next;
    }
    found.sort_by(|a, b| a.loss.total_cmp(&b.loss));
    found
}

/// Weighs the harmful and the harmless side alike.
fn errors(samples: &[&Sample], holds: &FixedBitSet) -> f64 {
    let [hits, harmful] = tally(samples, Source::Harm, holds);
    let (mut wrong, mut weight) = (0.0, 0.0);
    for [hits, all] in HARMLESS.map(|source| tally(samples, source, holds)) {
        // A source counts for more as it grows, but not in proportion.
        wrong += hits as f64 / (all.max(1) as f64).sqrt();
        weight += (all as f64).sqrt();
    }
    let rates = (harmful - hits) as f64 / harmful.max(1) as f64 + wrong / weight.max(1.0);
    rates * (samples.len() as f64).sqrt() * ERROR_WEIGHT
}

/// One harmful sample in which it does not hold refutes it.
fn predicts(Support { harmful: [hits, harmful], harmless }: Support) -> bool {
    hits == harmful && is_within(harmless, DERIVED_TOLERANCE)
}

/// To the nearest whole count.
fn is_within([wrong, all]: [usize; 2], share: f64) -> bool {
    wrong as f64 <= (all as f64 * share).round()
}

/// A run counts as one visit: that in which the condition holds, if there is one.
fn support(samples: &[&Sample], holds: &FixedBitSet) -> Support {
    let harmless = HARMLESS.map(|source| tally(samples, source, holds));
    Support {
        harmful: tally(samples, Source::Harm, holds),
        harmless: [0, 1].map(|part| harmless.iter().map(|counts| counts[part]).sum()),
    }
}
