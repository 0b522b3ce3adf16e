//! Which points of the traced functions both versions have.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::Place;
use whybroke_schemas::points::{Point, PointKind, Points, Role, Variable};

pub struct ChangedCode<'p> {
    pub(crate) points: Sides<&'p Points>,
    /// For each point that the other version has too, a number that is the same in both.
    shared: Sides<Vec<Option<u32>>>,
    /// For each function, whether the other version has one of its name.
    has_function: Sides<Vec<bool>>,
    /// The functions whose lines differ. If only a macro or a constant does, all of them.
    pub(crate) edited: FxHashSet<&'p str>,
    pub(crate) has_changed_lines: bool,
}

impl<'p> ChangedCode<'p> {
    pub fn new(points: Sides<&'p Points>) -> ChangedCode<'p> {
        // An entry and an exit stay the same when their line is edited.
        let key = |side: Side, point: &'p Point| {
            let is_end = matches!(point.kind, PointKind::Entry | PointKind::Exit);
            let line = (!is_end).then_some((point.text, point.part));
            (&points[side].function_of(point).name, &point.kind, line)
        };
        let keys = |side: Side| points[side].points.iter().map(move |point| key(side, point));
        let in_twin = FxHashSet::from_iter(keys(Side::Good));
        let numbers =
            FxHashMap::from_iter(keys(Side::Bad).filter(|key| in_twin.contains(key)).zip(0..));
        let names = |side: Side| points[side].functions.iter().map(|function| &function.name);
        let shared =
            Sides::from_fn(|side| Vec::from_iter(keys(side).map(|key| numbers.get(&key).copied())));
        let has_changed_lines = Side::BOTH.into_iter().any(|side| shared[side].contains(&None));
        let edited = Side::BOTH.into_iter().flat_map(|side| {
            let all = points[side].points.iter().zip(&shared[side]);
            all.filter(|(_, number)| number.is_none() || !has_changed_lines)
                .map(move |(point, _)| points[side].function_of(point).name.as_str())
        });
        ChangedCode {
            points,
            edited: edited.collect(),
            has_changed_lines,
            shared,
            has_function: Sides::from_fn(|side| {
                let others = FxHashSet::from_iter(names(side.other()));
                names(side).map(|name| others.contains(name)).collect()
            }),
        }
    }

    pub(crate) fn point(&self, side: Side, point: u32) -> &'p Point {
        &self.points[side].points[point as usize]
    }

    pub(crate) fn shared(&self, side: Side, point: u32) -> Option<u32> {
        self.shared[side][point as usize]
    }

    pub(crate) fn is_in_shared_function(&self, side: Side, point: u32) -> bool {
        self.has_function[side][self.point(side, point).function as usize]
    }

    /// Whether it holds a result of a function: at its exit, or where one with changed lines has been called.
    pub(crate) fn is_result(&self, side: Side, point: u32) -> bool {
        let own = self.point(side, point);
        let is_its_call = |(other, _): (&Point, _)| {
            (other.line, other.part + 1) == (own.line, own.part)
                && matches!(&other.kind, PointKind::Call(name) if self.edited.contains(&name[..]))
        };
        match own.kind {
            PointKind::Returned => {
                self.has_changed_lines && self.siblings(side, own).any(is_its_call)
            }
            _ => own.kind == PointKind::Exit,
        }
    }

    /// Whether its values may be effects: a changed line stands above it in its function, or a call of
    /// a changed function. Within changed code, only a line that writes counts.
    pub(crate) fn follows_change(&self, side: Side, point: u32) -> bool {
        let (own, is_shared) = (self.point(side, point), self.shared(side, point).is_some());
        let writes =
            |other: &Point| other.variables.iter().any(|variable| variable.role == Role::Write);
        self.siblings(side, own).any(|(other, number)| match &other.kind {
            PointKind::Call(name) if self.edited.contains(&name[..]) => {
                (other.line, other.part) < (own.line, own.part)
            }
            _ => number.is_none() && other.line < own.line && (is_shared || writes(other)),
        })
    }

    /// Whether its function only ever reads it, as it does an argument or the text behind one.
    pub(crate) fn is_input(&self, side: Side, point: &Point, variable: &Variable) -> bool {
        let mut all = self.siblings(side, point).flat_map(|(other, _)| &other.variables);
        variable.role == Role::Read
            && !all.any(|other| other.role == Role::Write && other.name == variable.name)
    }

    /// In the bad version. The twin's own code stood below the last line that both have.
    pub(crate) fn place(&self, side: Side, point: u32) -> Option<Place> {
        let (own, bad) = (self.point(side, point), self.points.bad);
        if side == Side::Bad {
            return Some(Place::of(bad, own));
        }
        let above = self.siblings(side, own).filter(|(other, _)| other.line <= own.line);
        let (_, number) =
            above.filter(|(_, number)| number.is_some()).max_by_key(|(other, _)| other.line)?;
        let anchor = &bad.points[self.shared.bad.iter().position(|other| *other == number)?];
        if self.shared(side, point).is_some() {
            return Some(Place::of(bad, anchor));
        }
        let below = self.siblings(Side::Bad, anchor).map(|(other, _)| other);
        let next = below.filter(|other| other.line > anchor.line).min_by_key(|other| other.line);
        Some(Place::of(bad, next.unwrap_or(anchor)))
    }

    /// The points of its function, with their shared numbers.
    fn siblings(
        &self,
        side: Side,
        point: &Point,
    ) -> impl Iterator<Item = (&'p Point, Option<u32>)> {
        let all = self.points[side].points.iter().zip(self.shared[side].iter().copied());
        all.filter(|(other, _)| other.function == point.function)
    }
}
