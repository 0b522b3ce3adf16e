//! Merges the evidence of all inputs, and justifies it fold by fold.

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use whybroke_schemas::invariants::{FOLDS, Invariants, PointModel, Stage};

use crate::justify;
use crate::learn::{blank, merge};
use crate::shape::Shape;

/// Joins the evidence, and leaves the invariants to [`justify`].
pub(crate) fn join(mut whole: Invariants, part: Invariants) -> Result<Invariants> {
    if let Some(tree) = part.tree {
        whole.tree = Some(whybroke_cli::common_tree(whole.tree.into_iter().chain([tree]))?);
    }
    whole.runs.iter_mut().zip(part.runs).for_each(|(all, own)| *all += own);
    whole.events += part.events;
    whole.points.extend(part.points);
    whole.points.sort_by(|a, b| a.site.cmp(&b.site));
    whole.points.dedup_by(|own, all| {
        let is_same = own.site == all.site;
        if is_same {
            let shape = Shape::of(&all.site.columns);
            for (all, own) in all.evidence.iter_mut().zip(&mut own.evidence) {
                match (all, own.take()) {
                    (Some(all), Some(own)) => merge(all, &own, &shape),
                    (all, own) => *all = all.take().or(own),
                }
            }
        }
        is_same
    });
    Ok(whole)
}

pub(crate) fn justify(mut whole: Invariants) -> Invariants {
    let curves: Vec<_> = whole.points.par_iter_mut().map(justify_point).collect();
    whole.convergence.stages.clear();
    let mut runs = 0;
    for fold in (0..FOLDS).filter(|&it| whole.runs[it] > 0) {
        runs += whole.runs[fold];
        let mut stage = Stage { runs, ..Stage::default() };
        for own in curves.iter().map(|it| &it[fold]) {
            own.invariants
                .iter()
                .for_each(|(family, count)| *stage.invariants.entry(*family).or_default() += count);
            own.broken
                .iter()
                .for_each(|(family, count)| *stage.broken.entry(*family).or_default() += count);
        }
        whole.convergence.stages.push(stage);
    }
    whole
}

/// Justifies one point's invariants, and returns what it contributes to each stage of the
/// convergence curve.
fn justify_point(PointModel { site, evidence, invariants }: &mut PointModel) -> [Stage; FOLDS] {
    let shape = Shape::of(&site.columns);
    let nothing = blank(site.columns.len(), &shape);
    let mut so_far = nothing.clone();
    invariants.clear();
    evidence.each_mut().map(|own| {
        let mut stage = Stage::default();
        if let Some(own) = own {
            // Merging with nothing sorts the sets, which are still unsorted if no other part was
            // merged in.
            merge(own, &nothing, &shape);
            merge(&mut so_far, own, &shape);
            let before = std::mem::replace(invariants, justify::invariants(site, &shape, &so_far));
            let standing = FxHashSet::from_iter(invariants.iter().map(|it| &it.claim));
            for old in before.iter().filter(|it| !it.is_implied && !standing.contains(&it.claim)) {
                *stage.broken.entry(old.claim.family(site)).or_default() += 1;
            }
        }
        for own in invariants.iter().filter(|it| !it.is_implied) {
            *stage.invariants.entry(own.claim.family(site)).or_default() += 1;
        }
        stage
    })
}
