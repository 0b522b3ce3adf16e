//! Merges evidence by the names of points and variables.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use rayon::prelude::*;
use whybroke_schemas::invariants::{Evidence, Orderings, PointModel};

use crate::{evidence, justify};

/// One model for each function and spot, with the invariants that all its evidence justifies.
pub(crate) fn merge(mut parts: Vec<PointModel>) -> Vec<PointModel> {
    parts.sort_by(|a, b| (&a.function, a.spot).cmp(&(&b.function, b.spot)));
    parts
        .par_chunk_by(|a, b| (&a.function, a.spot) == (&b.function, b.spot))
        .map(merge_point)
        .collect()
}

fn merge_point(parts: &[PointModel]) -> PointModel {
    let mut by_name: BTreeMap<&String, Evidence> = BTreeMap::new();
    for (name, own) in parts.iter().flat_map(|part| &part.variables) {
        by_name
            .entry(name)
            .and_modify(|all| evidence::merge(all, own))
            .or_insert_with(|| own.clone());
    }
    let variables: Vec<(String, Evidence)> =
        by_name.into_iter().map(|(name, it)| (name.clone(), it)).collect();

    let mut pairs: BTreeMap<(u16, u16), Orderings> = BTreeMap::new();
    for part in parts {
        let position =
            |own: &(String, Evidence)| variables.partition_point(|it| it.0 < own.0) as u16;
        let positions: Vec<u16> = part.variables.iter().map(position).collect();
        for &(first, second, own) in &part.pairs {
            let (first, second) = (positions[usize::from(first)], positions[usize::from(second)]);
            let all = pairs.entry((first.min(second), first.max(second))).or_default();
            evidence::count(all, Some(first.cmp(&second)), own.less);
            evidence::count(all, Some(Ordering::Equal), own.equal);
            evidence::count(all, Some(second.cmp(&first)), own.greater);
            evidence::count(all, None, own.unordered);
        }
    }
    let pairs: Vec<_> =
        pairs.into_iter().map(|((first, second), it)| (first, second, it)).collect();
    let invariants = justify::invariants(&variables, &pairs);
    PointModel {
        function: parts[0].function.clone(),
        spot: parts[0].spot,
        variables,
        pairs,
        invariants,
    }
}

#[cfg(test)]
mod tests {
    use whybroke_schemas::invariants::{Claim, Spot};
    use whybroke_schemas::points::{Function, Role, Value, ValueKind, Variable};

    use super::*;
    use crate::sampler::Sampler;

    /// Out of order, as a point's variables may be.
    const NAMES: [&str; 6] = ["return", "index", "length", "mode", "next", "ratio"];

    fn samples(seed: u64, count: usize) -> Vec<Vec<Value>> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sample = || {
            let length = random.i128(1..1000);
            let ratio =
                [0.0, -0.0, 2.5, random.f64(), if seed.is_multiple_of(2) { f64::NAN } else { 1.0 }];
            vec![
                random
                    .choice([
                        Value::Unreadable,
                        Value::Integer(u64::MAX.into()),
                        Value::Integer(-5),
                    ])
                    .unwrap(),
                Value::Integer(random.i128(0..length)),
                Value::Integer(length),
                Value::Integer(random.i128(7..9)),
                Value::Address(random.u64(1..50)),
                Value::Float(random.choice(ratio).unwrap().to_bits()),
            ]
        };
        (0..count).map(|_| sample()).collect()
    }

    fn infer(samples: &[Vec<Value>]) -> PointModel {
        let variable = |name: &str| {
            let kind = match name {
                "next" => ValueKind::Pointer,
                "ratio" => ValueKind::Float,
                _ => ValueKind::Integer,
            };
            Variable { name: name.to_owned(), kind, role: Role::State }
        };
        let variables = NAMES.map(variable);
        let mut sampler = Sampler::new(&variables);
        samples.iter().for_each(|sample| sampler.add(sample, &[0, 1, 2, 3, 4, 5]));
        let function = Function { file: "a.c".into(), line: 1, name: "f".into(), one_sided: false };
        merge(vec![sampler.into_model(function, Spot::Exit, &variables)]).remove(0)
    }

    fn conditions(model: &PointModel) -> Vec<String> {
        model.invariants.iter().map(|it| it.condition(Value::to_string)).collect()
    }

    #[test]
    fn planted_relations_are_found() {
        let found = conditions(&infer(&samples(1, 200)));
        for planted in [
            "index < length",
            "index >= 0",
            "mode > 0",
            "mode in {7, 8}",
            "next != null",
            "ratio >= 0.0",
        ] {
            assert!(found.iter().any(|it| it == planted), "{planted} is not in {found:?}");
        }
        assert!(
            !found.iter().any(|it| it.starts_with("length <=") || it == "index > 0"),
            "an accidental bound is in {found:?}"
        );
    }

    #[test]
    fn a_few_samples_justify_nothing() {
        assert_eq!(conditions(&infer(&samples(1, 6))), [""; 0]);
    }

    #[test]
    fn every_invariant_holds_on_every_sample() {
        for samples in (0..100).map(|seed| samples(seed, 1 + seed as usize)) {
            for invariant in infer(&samples).invariants {
                for sample in &samples {
                    let value =
                        |name: &String| &sample[NAMES.iter().position(|it| it == name).unwrap()];
                    let other = if let Claim::Compares(_, name) = &invariant.claim {
                        Some(value(name))
                    } else {
                        None
                    };
                    assert!(
                        invariant.claim.holds(value(&invariant.variable), other),
                        "{invariant:?} on {sample:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn any_split_merges_to_the_same_model() {
        for seed in 0..100 {
            let mut samples = samples(seed, 60);
            let whole = infer(&samples);
            let mut random = fastrand::Rng::with_seed(seed);
            random.shuffle(&mut samples);
            assert_eq!(
                merge(samples.chunks(random.usize(1..40)).map(infer).collect()),
                [whole],
                "seed {seed}"
            );
        }
    }
}
