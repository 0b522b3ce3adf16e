//! Finds each point of one version in the other.
//!
//! The map comes from the points themselves, not from the diff. So it also holds for sources that
//! the build generates, for functions that have moved, and for lines whose macros have changed.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use imara_diff::{Algorithm, Diff, InternedInput};
use rustc_hash::{FxBuildHasher, FxHashMap};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::{Point, PointKind, Points, Role};

use super::renames::{distance, renamed};

/// What two points must share, from the closest likeness to the loosest. The number stands for the
/// point's kind.
const LIKENESSES: [fn(&Point, u64) -> u64; 4] = [
    |point, kind| FxBuildHasher.hash_one((point.text, kind, names(point, |_| true))),
    |point, kind| FxBuildHasher.hash_one((point.text, kind)),
    |point, kind| {
        let names = names(point, |role| !matches!(role, Role::Test | Role::Result));
        // A bare line says too little to be known by.
        let is_bare =
            matches!(point.kind, PointKind::Line | PointKind::Returned) && names.is_empty();
        FxBuildHasher.hash_one((kind, names, is_bare.then_some(point.text)))
    },
    |point, kind| {
        let written = names(point, |role| role == Role::Write);
        FxBuildHasher.hash_one((kind, written.is_empty().then_some(point.text), written))
    },
];

/// The values at an entry or an exit depend on the plan, and not only on the source.
fn names(point: &Point, counts: fn(Role) -> bool) -> Vec<(&str, Role)> {
    let has_state = matches!(point.kind, PointKind::Entry | PointKind::Exit);
    let counted = point.variables.iter().filter(|it| counts(it.role) && !has_state);
    counted.map(|it| (&it.name[..], it.role)).collect()
}

pub(crate) struct Matching {
    /// For each point, its counterpart.
    partners: Sides<Vec<Option<u32>>>,
    /// For each point of the bad version, whether its counterpart is only like it.
    loose: Vec<bool>,
    /// For each function, whether either version of it has a point of its own.
    pub changed_functions: Sides<Vec<bool>>,
}

struct Versions<'v> {
    points: Sides<&'v Points>,
    /// The bad version's name for a function of the other.
    renamed: FxHashMap<&'v str, &'v str>,
}

impl<'v> Versions<'v> {
    fn name(&self, side: Side, name: &'v str) -> &'v str {
        self.renamed.get(name).filter(|_| side == Side::Good).unwrap_or(&name)
    }

    fn kind(&self, side: Side, point: &'v Point) -> u64 {
        match &point.kind {
            PointKind::Call(name) | PointKind::LibraryCall(name) => {
                FxBuildHasher.hash_one(self.name(side, name))
            }
            kind => FxBuildHasher.hash_one(kind),
        }
    }
}

impl Matching {
    pub(crate) fn new(points: Sides<&Points>) -> Matching {
        let partners = Sides::from_fn(|side| vec![None; points[side].points.len()]);
        let mut matching = Matching {
            partners,
            loose: vec![false; points.bad.points.len()],
            changed_functions: Sides::default(),
        };
        let versions = &Versions { points, renamed: renamed(points) };
        // Overloads share a name, and are matched as one run of points.
        let mut functions: BTreeMap<&str, BTreeMap<&str, Sides<Vec<u32>>>> = BTreeMap::new();
        for side in Side::BOTH {
            let all = &points[side].points;
            let mut order: Vec<u32> = (0..all.len() as u32).collect();
            order.sort_by_key(|&it| {
                let point = &all[it as usize];
                (point.function, &point.included, point.line, point.part)
            });
            let mut runs: Vec<&[u32]> = order
                .chunk_by(|&a, &b| all[a as usize].function == all[b as usize].function)
                .collect();
            let function = |run: &[u32]| points[side].function_of(&all[run[0] as usize]);
            runs.sort_by_key(|run| function(run).line);
            for run in runs {
                let files = functions.entry(versions.name(side, &function(run).name)).or_default();
                files.entry(&function(run).file).or_default()[side].extend(run);
            }
        }
        for files in functions.into_values() {
            let mut moved: Sides<Vec<u32>> = Sides::default();
            for own in files.into_values() {
                if own.good.is_empty() || own.bad.is_empty() {
                    Side::BOTH.into_iter().for_each(|side| moved[side].extend(&own[side]));
                } else {
                    matching.pair(versions, Sides::from_fn(|side| &own[side][..]), 0);
                }
            }
            // A function of another file may have no more than its name in common with the old one.
            let texts = Sides::from_fn(|side| {
                moved[side].iter().map(|&point| points[side].points[point as usize].text).collect()
            });
            if distance(&texts.good, &texts.bad).is_some() {
                matching.pair(versions, Sides::from_fn(|side| &moved[side][..]), 0);
            }
        }
        matching.changed_functions =
            Sides::from_fn(|side| matching.find_changed_functions(side, points));
        matching
    }

    /// Pairs the common subsequence, and then what lies between by a looser likeness.
    fn pair(&mut self, versions: &Versions, runs: Sides<&[u32]>, level: usize) {
        let Some(likeness) = LIKENESSES.get(level) else { return };
        if runs.good.is_empty() || runs.bad.is_empty() {
            return;
        }
        let keys = |side: Side| {
            runs[side].iter().map(move |&it| {
                let point = &versions.points[side].points[it as usize];
                likeness(point, versions.kind(side, point))
            })
        };
        let mut input = InternedInput::default();
        input.update_before(keys(Side::Good));
        input.update_after(keys(Side::Bad));
        let diff = Diff::compute(Algorithm::Myers, &input);
        let good = (0..).zip(runs.good).filter(|it| !diff.is_removed(it.0));
        for ((_, &good), (_, &bad)) in
            good.zip((0..).zip(runs.bad).filter(|it| !diff.is_added(it.0)))
        {
            self.partners.good[good as usize] = Some(bad);
            self.partners.bad[bad as usize] = Some(good);
            self.loose[bad as usize] = level > 0;
        }
        for hunk in diff.hunks() {
            let good = &runs.good[hunk.before.start as usize..hunk.before.end as usize];
            let bad = &runs.bad[hunk.after.start as usize..hunk.after.end as usize];
            self.pair(versions, Sides { good, bad }, level + 1);
        }
    }

    /// The bad version's number for a point that both versions have.
    #[inline]
    pub(crate) fn key(&self, side: Side, point: u32) -> Option<u32> {
        let partner = self.partners[side][point as usize]?;
        Some(if side == Side::Bad { point } else { partner })
    }

    fn find_changed_functions(&self, side: Side, points: Sides<&Points>) -> Vec<bool> {
        let lonely = Sides::from_fn(|side| {
            let mut lonely = vec![false; points[side].functions.len()];
            for (point, partner) in points[side].points.iter().zip(&self.partners[side]) {
                lonely[point.function as usize] |= partner.is_none();
            }
            lonely
        });
        let mut changed = lonely[side].clone();
        for (point, partner) in points[side].points.iter().zip(&self.partners[side]) {
            let other = partner.map(|it| points[side.other()].points[it as usize].function);
            changed[point.function as usize] |=
                other.is_some_and(|it| lonely[side.other()][it as usize]);
        }
        changed
    }

    pub(crate) fn partner(&self, side: Side, point: u32) -> Option<u32> {
        self.partners[side][point as usize]
    }

    /// Whether the other version lacks a point, or has it in another form.
    pub(crate) fn is_changed(&self, side: Side, point: u32) -> bool {
        self.key(side, point).is_none_or(|it| self.loose[it as usize])
    }

    /// A variable's index at the other version's point.
    #[inline]
    pub(crate) fn variable(
        &self,
        side: Side,
        point: u32,
        variable: usize,
        points: Sides<&Points>,
    ) -> Option<usize> {
        let (own, other) = (
            &points[side].points[point as usize],
            &points[side.other()].points[self.partner(side, point)? as usize],
        );
        if !self.is_changed(side, point) && !matches!(own.kind, PointKind::Entry | PointKind::Exit)
        {
            return Some(variable).filter(|&it| it < other.variables.len());
        }
        let own = own.variables.get(variable)?;
        other.variables.iter().position(|it| it.name == own.name && it.role == own.role)
    }
}
