//! Chooses the functions to observe, as RADAR does.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use whybroke_schemas::changes::{Changes, Side};
use whybroke_schemas::culprits::Culprits;

pub(crate) struct TargetFunction {
    pub lines: RangeInclusive<u32>,
    /// Whether the other version lacks the function.
    pub one_sided: bool,
}

/// The target functions of one version, by file.
#[derive(Default)]
pub(crate) struct Targets(BTreeMap<String, Vec<TargetFunction>>);

impl Targets {
    /// The functions that the hunks affect, and the direct callers of those that they edit. Added
    /// and removed callees join them, since calls of those are replaced by the calls they make.
    pub(crate) fn choose(changes: &Changes, culprits: &Culprits, side: Side) -> Targets {
        let mut chosen: BTreeSet<usize> =
            culprits.hunks(changes).iter().flat_map(|it| &it.affects).copied().collect();
        for function in chosen.clone().into_iter().map(|index| &changes.functions[index]) {
            if function.edited || !culprits.culprits.is_empty() {
                chosen.extend(&function.callers);
            }
        }
        Targets::of(changes, changes.with_one_sided_callees(chosen), side)
    }

    /// Only the functions that some hunk affects.
    pub(crate) fn affected(changes: &Changes, side: Side) -> Targets {
        Targets::of(
            changes,
            changes.hunks.iter().flat_map(|it| &it.affects).copied().collect(),
            side,
        )
    }

    fn of(changes: &Changes, chosen: BTreeSet<usize>, side: Side) -> Targets {
        let mut files: BTreeMap<String, Vec<TargetFunction>> = BTreeMap::new();
        for places in chosen.into_iter().map(|index| &changes.functions[index].places) {
            if let Some(place) = &places[side] {
                let one_sided = places[side.other()].is_none();
                let target = TargetFunction { lines: place.lines.clone(), one_sided };
                files.entry(place.file.clone()).or_default().push(target);
            }
        }
        Targets(files)
    }

    pub(crate) fn at(&self, file: &str, line: u32) -> Option<&TargetFunction> {
        self.0.get(file)?.iter().find(|target| target.lines.contains(&line))
    }
}
