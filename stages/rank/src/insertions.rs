//! The assignments that may be missing before a line: a reset, a flag, a step of a counter, or a copy
//! or a sum of what the code there uses.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::points::{PointKind, Role, ValueKind, Variable};
use whybroke_tracer::{Edit, Formula, Scope};

use crate::lines::{Lines, Slot};
use crate::replacements::{Alteration, Replacement};

/// The most variables that are tried before one line.
const VARIABLE_LIMIT: usize = 12;
/// An operand is a variable that is read within so many lines.
const NEARBY: u32 = 2;

/// A formula, and perhaps its operand.
type Assignment = (Formula, Option<(u32, u16)>);

pub(crate) struct Insertions<'i> {
    lines: &'i Lines<'i>,
    /// A read of each variable, the most suspect first. A local one has its function.
    variables: Vec<(Option<u32>, Slot)>,
    /// All reads of variables that can be reached from another line.
    reads: Vec<Slot>,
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
        let mut reads = Vec::from_iter(scopes.keys().map(|&(point, index)| Slot {
            line: lines.numbers[point as usize],
            point,
            index,
        }));
        reads.retain(|&it| lines.variable(it).role == Role::Read);
        reads.sort_unstable();
        Insertions { variables: slots.filter_map(variable).collect(), reads, lines, starts }
    }

    /// Those of a constant, and steps by one.
    pub(crate) fn simple(&self, line: u32) -> Vec<Replacement> {
        self.before(line, |slot| {
            let steps = [Formula::Plus(1), Formula::Plus(-1)]
                .into_iter()
                .filter(|_| self.lines.variable(slot).kind == ValueKind::Integer);
            [Formula::Constant(0), Formula::Constant(1)]
                .into_iter()
                .chain(steps)
                .map(|it| (it, None))
                .collect()
        })
    }

    /// `=`, `+=` and `-=` of another variable.
    pub(crate) fn with_operands(&self, line: u32) -> Vec<Replacement> {
        let (lines, mut names) = (self.lines, FxHashSet::default());
        let is_near = |it: &&Slot| {
            lines.function(it.line) == lines.function(line)
                && lines.places[it.line as usize].line.abs_diff(lines.places[line as usize].line)
                    <= NEARBY
        };
        let near = Vec::from_iter(
            self.reads.iter().filter(is_near).filter(|&&it| names.insert(&lines.variable(it).name)),
        );
        self.before(line, |slot| {
            let fits = |it: &Variable| {
                it.kind == lines.variable(slot).kind && it.name != lines.variable(slot).name
            };
            let formulas = [Formula::Times(1.0), Formula::Accumulate(1), Formula::Accumulate(-1)];
            let operands = near.iter().filter(|&&&it| fits(lines.variable(it)));
            operands
                .flat_map(|it| formulas.map(|formula| (formula, Some((it.point, it.index)))))
                .collect()
        })
    }

    /// A `for` starts before its loop, and again at the end of its body.
    fn before(&self, line: u32, assignments: impl Fn(Slot) -> Vec<Assignment>) -> Vec<Replacement> {
        let function = self.lines.function(line);
        let visible = self.variables.iter().filter(|it| it.0.is_none_or(|it| it == function));
        let mut all = Vec::new();
        for &(_, slot) in visible.take(VARIABLE_LIMIT) {
            for &start in self.starts.get(&line).into_iter().flatten().take(2) {
                all.extend(assignments(slot).into_iter().map(|(formula, operand)| {
                    let edit = Edit {
                        point: slot.point,
                        variable: slot.index,
                        formula,
                        before: Some(start),
                        operand,
                    };
                    Replacement { slot: Slot { line, ..slot }, alteration: Alteration::Edit(edit) }
                }));
            }
        }
        all
    }
}
