//! Shrinks the revert of a rewrite, by bringing old definitions back beside the new ones.

use anyhow::Result;
use whybroke_differ::Cut;
use whybroke_schemas::changes::{Changes, Hunk, Sides};

use crate::dependencies::Dependencies;
use crate::experiment::VariantLab;
use crate::search::Search;
use crate::statements::merged;
use crate::variant::{Variants, overlap, same_functions};

/// The gains come early, and a group this large is never minimal within a budget.
const REWRITE_BUILDS: u64 = 24;

/// Searches again over the changes cut by definition. `None` unless that beats `group`.
pub(crate) fn recut(
    lab: &mut VariantLab,
    variants: Variants,
    group: &[Hunk],
    suspicion: impl Fn(&Changes, &Hunk) -> f64,
) -> Result<Option<Vec<Hunk>>> {
    if lab.is_spent() {
        return Ok(None);
    }
    let trees = Sides { good: variants.good().tree, bad: variants.bad.clone() };
    let changes = whybroke_differ::compare(&trees, Cut::ByDefinition)?;
    let mut dependencies = Dependencies::new(&changes);
    // A new definition goes only where an old one needs its name or its place.
    let restores = |hunk: &Hunk| !hunk.lines.good.is_empty() || hunk.defines.is_empty();
    let key = |hunk| {
        (restores(hunk) && group.iter().any(|old| overlap(old, hunk)), suspicion(&changes, hunk))
    };
    let keys: Vec<(bool, f64)> = changes.hunks.iter().map(key).collect();
    let ranking = dependencies.rank(&keys);

    let finer = Variants { changes: &changes, ..variants };
    let budget = lab.budget;
    lab.budget.trials = budget.trials.min(Some(lab.trials() + REWRITE_BUILDS));
    let mut search = Search { lab, variants: finer, dependencies: &mut dependencies };
    let found = search.isolate_within(&ranking, keys.iter().filter(|it| it.0).count())?;
    lab.budget = budget;
    let Some(found) = found else { return Ok(None) };

    let mut hunks = merged(finer.hunks(&found).into_iter());
    for hunk in &mut hunks {
        hunk.affects = same_functions(&hunk.affects, &changes, variants.changes);
    }
    let lines = |hunks: &[Hunk]| {
        hunks.iter().map(|it| it.lines.good.len() + it.lines.bad.len()).sum::<usize>()
    };
    Ok((hunks.len() < group.len() && lines(&hunks) < 2 * lines(group)).then_some(hunks))
}
