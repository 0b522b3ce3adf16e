//! Chooses the simplest claims that part the samples of each half, and checks them on the other.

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
/// What the errors cost. It grows with the root of the samples, as their noise does.
const ERROR_WEIGHT: f64 = 4.0;
/// The share of the harmless samples in which a condition may hold, as harm may be masked.
const TOLERANCE: f64 = 0.05;
/// The greatest chance that any of the conditions does so well on its other half by accident.
const SIGNIFICANCE: f64 = 0.05;
/// With no passing test, and more failing inputs than this for each that passes, a fault always shows.
const FAILURES_TO_A_PASS: usize = 9;
/// The harmless samples that come from the tests' own inputs. Many mutations must not outweigh them.
const OWN: [Source; 2] = [Source::PassingTest, Source::AgreeingVisit];

#[derive(Clone)]
struct Conjunction<'c> {
    claims: Vec<&'c Candidate>,
    holds: FixedBitSet,
    /// That of its claims alone.
    cost: f64,
    /// With its errors, at first on the half that it is learned from.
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
    let (all, halves) = (Vec::from_iter(&samples.all), samples.halves());
    let candidates = halves.each_ref().map(|half| candidates(code, samples, half));
    let confirmed = [(0, 1), (1, 0)].into_iter().flat_map(|(training, unseen)| {
        let ranked = (1..).zip(finalists(&candidates[training], &halves[training]));
        let unseen = &halves[unseen];
        ranked.filter(|(rank, own)| is_confirmed(unseen, &own.holds, *rank)).map(|(_, own)| own)
    });
    let best = confirmed
        .filter(|own| predicts(&all, &own.holds))
        .map(|own| Conjunction { loss: errors(&all, &own.holds) + own.cost, ..own })
        .min_by(|a, b| a.loss.total_cmp(&b.loss))?;

    let mut facts = Vec::<(Fact, FixedBitSet)>::new();
    for Candidate { side, point, statement, holds, .. } in best.claims {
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

/// The beams of all lengths, the best first.
fn finalists<'c>(candidates: &'c [Candidate], training: &[&Sample]) -> Vec<Conjunction<'c>> {
    let extended = |known: Option<&Conjunction<'c>>, new: &'c Candidate| {
        let mut holds = new.holds.clone();
        known.into_iter().for_each(|known| holds.intersect_with(&known.holds));
        let is_narrower = known.is_none_or(|known| known.holds != holds);
        is_narrower.then(|| {
            let claims = [known.map_or(&[][..], |known| &known.claims), &[new]].concat();
            let cost = claims.iter().map(|claim| claim.cost + CONJUNCTION_COST).sum();
            Conjunction { loss: errors(training, &holds) + cost, claims, holds, cost }
        })
    };
    let (mut found, mut beam) = (Vec::new(), Vec::new());
    for length in 1..=CLAIM_LIMIT {
        let mut next = Vec::new();
        for known in beam.iter().map(Some).chain((length == 1).then_some(None)) {
            next.extend(candidates.iter().filter_map(|new| extended(known, new)));
            next.sort_by(|a, b| a.loss.total_cmp(&b.loss));
            // Many claims say the same, and would fill the beam.
            let mut seen = rustc_hash::FxHashSet::default();
            next.retain(|own| seen.len() < BEAM && seen.insert(own.holds.clone()));
        }
        found.extend_from_slice(&next);
        beam = next;
    }
    found.sort_by(|a, b| a.loss.total_cmp(&b.loss));
    found
}

/// `rank` is its place on the half that it was learned from. The shares of the significance that
/// all ranks of both halves get add up to less than 1.
fn is_confirmed(unseen: &[&Sample], holds: &FixedBitSet, rank: u32) -> bool {
    let Support { harmful, harmless } = support(unseen, holds);
    let allowed = SIGNIFICANCE / f64::from(2 * rank * (rank + 1));
    is_within(harmless) && whybroke_odds::chance_of_split(harmful, harmless) <= allowed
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
fn predicts(samples: &[&Sample], holds: &FixedBitSet) -> bool {
    let Support { harmful: [hits, harmful], harmless } = support(samples, holds);
    hits == harmful
        && is_within(harmless)
        && OWN.into_iter().all(|source| is_within(tally(samples, source, holds)))
}

/// To the nearest whole count.
fn is_within([wrong, all]: [usize; 2]) -> bool {
    wrong as f64 <= (all as f64 * TOLERANCE).round()
}

/// A run counts as one visit: that in which the condition holds, if there is one.
fn support(samples: &[&Sample], holds: &FixedBitSet) -> Support {
    let harmless = HARMLESS.map(|source| tally(samples, source, holds));
    Support {
        harmful: tally(samples, Source::Harm, holds),
        harmless: [0, 1].map(|part| harmless.iter().map(|counts| counts[part]).sum()),
    }
}
