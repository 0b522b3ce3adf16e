//! Decides which invariants the evidence justifies.
//!
//! Each kind has a chance that one sample fits it by accident. An invariant is kept when the chance
//! that all its samples did is below 1%.

use whybroke_schemas::invariants::{Claim, Evidence, Extreme, Invariant, Orderings, Relation};
use whybroke_schemas::points::Value;

const CONFIDENCE: f64 = 0.99;
/// A bound must have been reached this often.
const BOUND_HITS: u64 = 3;

pub(crate) fn invariants(
    variables: &[(String, Evidence)],
    pairs: &[(u16, u16, Orderings)],
) -> Vec<Invariant> {
    let mut invariants: Vec<Invariant> =
        variables.iter().flat_map(|(name, it)| about_one(name, it)).collect();
    for (first, second, orderings) in pairs {
        invariants.extend(about_two(
            &variables[usize::from(*first)],
            &variables[usize::from(*second)],
            orderings,
        ));
    }
    invariants
}

fn about_one(name: &str, evidence: &Evidence) -> Vec<Invariant> {
    let justified = |claim, accident: f64| keep(name, claim, evidence.samples, accident);
    let coin_tosses = 0.5f64.powf(evidence.samples as f64);
    let mut claims = Vec::new();
    // Had there been one more value, as likely as the others, it would have shown.
    let set = evidence.distinct.as_ref().and_then(|values| {
        let size = values.len() as f64;
        justified(Claim::OneOf(values.clone()), (size / (size + 1.0)).powf(evidence.samples as f64))
    });
    if let Some([least, greatest]) = &evidence.extremes {
        let zero =
            if let Value::Float(_) = least.value { Value::Float(0) } else { Value::Integer(0) };
        // Excluding zero as well takes enough samples to have met it.
        let sign = |near: &Extreme, far: &Extreme, [strict, loose]: [Relation; 2]| {
            let side = near.value.compare(&zero).filter(|&it| loose.allows(it))?;
            let accident = spread_accident(&zero, &far.value, evidence.samples)
                .filter(|_| strict.allows(side));
            (accident.and_then(|it| justified(Claim::Bound(strict, zero.clone()), it)))
                .or_else(|| justified(Claim::Bound(loose, zero.clone()), coin_tosses))
        };
        let bound = |extreme: &Extreme, relation| {
            let accident = spread_accident(&least.value, &greatest.value, evidence.samples)
                .filter(|_| set.is_none() && extreme.hits >= BOUND_HITS)?;
            justified(Claim::Bound(relation, extreme.value.clone()), accident)
        };
        claims.extend(sign(least, greatest, [Relation::Greater, Relation::AtLeast]));
        claims.extend(sign(greatest, least, [Relation::Less, Relation::AtMost]));
        for bound in [bound(least, Relation::AtLeast), bound(greatest, Relation::AtMost)]
            .into_iter()
            .flatten()
        {
            if claims.iter().all(|sign: &Invariant| sign.claim != bound.claim) {
                claims.push(bound);
            }
        }
    } else if evidence.non_nulls == evidence.samples {
        claims.extend(justified(Claim::NotNull, coin_tosses));
    }
    claims.extend(set);
    claims
}

/// The chance that integers spread evenly over a range one wider would all have missed its end.
fn spread_accident(from: &Value, to: &Value, samples: u64) -> Option<f64> {
    let (Value::Integer(from), Value::Integer(to)) = (from, to) else { return None };
    let width = (from.abs_diff(*to) + 1) as f64;
    Some((width / (width + 1.0)).powf(samples as f64))
}

fn about_two(
    first: &(String, Evidence),
    second: &(String, Evidence),
    seen: &Orderings,
) -> Option<Invariant> {
    let relation = match (seen.less > 0, seen.equal > 0, seen.greater > 0, seen.unordered > 0) {
        (true, false, false, false) => Relation::Less,
        (true, true, false, false) => Relation::AtMost,
        (false, true, false, false) => Relation::Equal,
        (false, true, true, false) => Relation::AtLeast,
        (false, false, true, false) => Relation::Greater,
        _ => return None,
    };
    // Where the ranges at most touch, the comparison says nothing that they do not.
    let (own, other) = (first.1.extremes.as_ref()?, second.1.extremes.as_ref()?);
    let reaches_past = |a: &[Extreme; 2], b: &[Extreme; 2]| {
        a[1].value.compare(&b[0].value).is_some_and(|it| it.is_gt())
    };
    let varies = |ends| reaches_past(ends, ends);
    if !(varies(own) && varies(other) && reaches_past(own, other) && reaches_past(other, own)) {
        return None;
    }
    let samples = seen.less + seen.equal + seen.greater;
    keep(
        &first.0,
        Claim::Compares(relation, second.0.clone()),
        samples,
        0.5f64.powf(samples as f64),
    )
}

fn keep(name: &str, claim: Claim, samples: u64, accident: f64) -> Option<Invariant> {
    let confidence = 1.0 - accident;
    (confidence >= CONFIDENCE).then(|| Invariant {
        variable: name.to_owned(),
        claim,
        samples,
        confidence,
    })
}
