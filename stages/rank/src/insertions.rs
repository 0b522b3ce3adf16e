//! The assignments that may be missing before a line: a reset, a flag, or a step of a counter.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::points::{PointKind, Role, ValueKind};
use whybroke_tracer::{Edit, Formula, Scope};

use crate::lines::{Lines, Slot};
use crate::replacements::{Alteration, Replacement};

/// The most variables that are tried before one line.
const VARIABLE_LIMIT: usize = 12;

pub(crate) struct Insertions<'i> {
    lines: &'i Lines<'i>,
    /// A read of each variable, the most suspect first. A local one has its function.
    variables: Vec<(Option<u32>, Slot)>,
    /// For each line, the points at which it starts.
    starts: FxHashMap<u32, Vec<u32>>,
}

impl<'i> Insertions<'i> {
    /// `slots` are those on the lines that the wrong output depends on, the most suspect first.
    pub(crate) fn new(
        plan: &Plan,
        lines: &'i Lines<'i>,
        slots: impl Iterator<Item = Slot>,
    ) -> Insertions<'i> {
        let probes =
            plan.modules.iter().flat_map(|module| module.probes.iter().map(move |it| (module, it)));
        let scopes = FxHashMap::from_iter(probes.filter_map(|(module, it)| {
            Some(((it.point, it.purpose.variable()? as u16), Scope::of(module.capture(it))?))
        }));
        let mut seen = FxHashSet::default();
        let variable = |slot: Slot| {
            let (own, scope) = (lines.variable(slot), scopes.get(&(slot.point, slot.index))?);
            let function = (*scope == Scope::Function)
                .then(|| lines.points.points[slot.point as usize].function);
            let is_number =
                !matches!(own.kind, ValueKind::Pointer | ValueKind::Text | ValueKind::Untyped);
            (own.role == Role::Read && is_number && seen.insert((function, &own.name)))
                .then_some((function, slot))
        };
        let mut starts = FxHashMap::<_, Vec<_>>::default();
        for (index, _) in (0..).zip(&lines.points.points).filter(|it| it.1.kind == PointKind::Line)
        {
            starts.entry(lines.numbers[index as usize]).or_default().push(index);
        }
        Insertions { variables: slots.filter_map(variable).collect(), lines, starts }
    }

    /// A `for` starts before its loop, and again at the end of its body.
    pub(crate) fn before(&self, line: u32) -> Vec<Replacement> {
        let function = self.lines.function(line);
        let visible = self.variables.iter().filter(|it| it.0.is_none_or(|it| it == function));
        let mut all = Vec::new();
        for &(_, slot) in visible.take(VARIABLE_LIMIT) {
            let formulas: &[Formula] = match self.lines.variable(slot).kind {
                ValueKind::Integer => &[
                    Formula::Constant(0),
                    Formula::Plus(1),
                    Formula::Plus(-1),
                    Formula::Constant(1),
                ],
                _ => &[Formula::Constant(0), Formula::Constant(1)],
            };
            for &start in self.starts.get(&line).into_iter().flatten().take(2) {
                let edit = |&formula| Edit {
                    point: slot.point,
                    variable: slot.index,
                    formula,
                    before: Some(start),
                };
                all.extend(formulas.iter().map(|it| Replacement {
                    slot: Slot { line, ..slot },
                    alteration: Alteration::Edit(edit(it)),
                }));
            }
        }
        all
    }
}
