//! Numbers the source lines that the points lie on.

use rustc_hash::FxHashMap;
use whybroke_schemas::findings::Place;
use whybroke_schemas::points::{Points, Variable};

pub(crate) struct Lines<'l> {
    pub points: &'l Points,
    /// The number of each point's line, as an index into `places`.
    pub numbers: Vec<u32>,
    pub places: Vec<Place>,
    /// The first point of each line.
    pub firsts: Vec<u32>,
}

/// A variable at a point, with the line that is held responsible for its value. For an argument
/// that is the caller's line, and for a result it is the line of the `return`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot {
    pub line: u32,
    pub point: u32,
    pub index: u16,
}

impl<'l> Lines<'l> {
    pub(crate) fn new(points: &'l Points) -> Lines<'l> {
        let (mut known, mut places, mut firsts) = (FxHashMap::default(), Vec::new(), Vec::new());
        let number = |(index, point)| {
            *known.entry((points.file_of(point), point.line)).or_insert_with(|| {
                places.push(Place::of(points, point));
                firsts.push(index);
                places.len() as u32 - 1
            })
        };
        Lines { numbers: (0..).zip(&points.points).map(number).collect(), points, places, firsts }
    }

    pub(crate) fn function(&self, line: u32) -> u32 {
        self.points.points[self.firsts[line as usize] as usize].function
    }

    pub(crate) fn variable(&self, slot: Slot) -> &'l Variable {
        &self.points.points[slot.point as usize].variables[usize::from(slot.index)]
    }
}
