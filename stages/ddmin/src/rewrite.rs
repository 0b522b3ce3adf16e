//! Shrinks the revert of a rewrite, by bringing old definitions back beside the new ones.

use anyhow::Result;
use whybroke_diff::Cut;
use whybroke_schemas::changes::{Changes, Hunk, Side, Sides};

use crate::dependencies::Dependencies;
use crate::history::meet;
use crate::search::Search;
use crate::statements::merged;
use crate::trial::Bench;
use crate::variant::Variants;

/// Searches again over the changes cut by definition. `None` unless that beats `group`.
pub(crate) fn recut(
    bench: &mut Bench,
    variants: Variants,
    group: &[Hunk],
    suspicion: impl Fn(&Changes, &Hunk) -> f64,
) -> Result<Option<Vec<Hunk>>> {
    if bench.is_spent() {
        return Ok(None);
    }
    let trees = Sides { good: variants.good().tree, bad: variants.bad.clone() };
    let changes = whybroke_diff::compare(&trees, Cut::ByDefinition)?;
    let mut dependencies = Dependencies::new(&changes);
    let keys: Vec<(bool, f64)> = changes
        .hunks
        .iter()
        .map(|it| (group.iter().any(|old| overlap(old, it)), suspicion(&changes, it)))
        .collect();
    let ranking = dependencies.rank(&keys);
    let finer = Variants { changes: &changes, ..variants };
    let found =
        Search { bench, variants: finer, dependencies: &mut dependencies, largest_verified: 0 }
            .isolate(&ranking)?;

    let mut hunks = merged(finer.hunks(&found.deltas).into_iter());
    for hunk in &mut hunks {
        let own = |&index: &usize| {
            variants
                .changes
                .functions
                .iter()
                .position(|it| it.places == changes.functions[index].places)
        };
        hunk.affects = hunk.affects.iter().filter_map(own).collect();
    }
    let lines = |hunks: &[Hunk]| {
        hunks.iter().map(|it| it.lines.good.len() + it.lines.bad.len()).sum::<usize>()
    };
    Ok((hunks.len() < group.len() && lines(&hunks) < 2 * lines(group)).then_some(hunks))
}

pub(crate) fn overlap(first: &Hunk, second: &Hunk) -> bool {
    first.file == second.file
        && Side::BOTH.iter().any(|&side| meet(&first.lines[side], &second.lines[side]))
}
