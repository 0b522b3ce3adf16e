//! Compares the values of each pair of aligned events.

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::invariants::Outcomes;
use whybroke_schemas::points::{PointKind, Points, Role, Value, ValueKind};
use whybroke_schemas::trace::StreamReader;

use super::pointers::Pointers;
use super::{Alignment, Contrast, Difference, Matching};

pub(super) struct Comparer<'c> {
    pub alignment: Alignment,
    points: Sides<&'c Points>,
    matching: &'c Matching,
    folder: &'c [u8],
    pointers: Pointers,
    /// The point of the latest pair.
    previous: u32,
}

impl<'c> Comparer<'c> {
    pub(super) fn new(points: Sides<&'c Points>, matching: &'c Matching, folder: &'c [u8]) -> Self {
        let (alignment, pointers, previous) = Default::default();
        Comparer { alignment, points, matching, folder, pointers, previous }
    }

    #[inline]
    pub(super) fn aligned(&mut self, readers: &Sides<StreamReader>) {
        let (point, event) = (readers.bad.point(), readers.bad.index());
        self.alignment.pair(Sides { bad: event, good: readers.good.index() });
        let previous = std::mem::replace(&mut self.previous, point);
        let own = &self.points.bad.points[point as usize];
        for (index, (variable, bad)) in own.variables.iter().zip(readers.bad.values()).enumerate() {
            let Some(other) = self.matching.variable(Side::Bad, point, index, self.points) else {
                continue;
            };
            let library = || match &self.points.bad.points[previous as usize].kind {
                PointKind::LibraryCall(name) if own.kind == PointKind::Returned => Some(name),
                _ => None,
            };
            let contrast = match (bad, &readers.good.values()[other]) {
                (&Value::Address(bad), &Value::Address(good)) if self.pointers.agree(bad, good) => {
                    continue;
                }
                // What a library returns may have been freed and handed out again.
                (&Value::Address(bad), &Value::Address(good)) if library().is_some() => {
                    self.pointers.pair(bad, good);
                    continue;
                }
                (Value::Address(_), Value::Address(_)) => Contrast::Address,
                // The bytes behind a pointer only show where it leads.
                _ if variable.role == Role::Unmentioned
                    && own.kind != PointKind::Entry
                    && own.kind != PointKind::Exit
                    && variable.kind == ValueKind::Text =>
                {
                    continue;
                }
                (bad, good) if bad == good || !bad.is_known() || !good.is_known() => continue,
                // Only the sign of `strcmp` and its kin means anything.
                (bad, good)
                    if library().is_some_and(|it| it.ends_with("cmp"))
                        && Outcomes::sign(bad) == Outcomes::sign(good) =>
                {
                    continue;
                }
                (Value::Text(bad), Value::Text(good)) => {
                    let common = bad.iter().zip(good.iter()).take_while(|(a, b)| a == b).count();
                    let is_path = !self.folder.is_empty() && bad[..common].ends_with(self.folder);
                    if is_path { Contrast::Noise } else { Contrast::Text(common as u8) }
                }
                _ if variable.kind == ValueKind::Untyped && own.kind != PointKind::Returned => {
                    continue;
                }
                _ => Contrast::Plain,
            };
            self.alignment.differences.push(Difference { event, variable: index as u16, contrast });
        }
    }
}
