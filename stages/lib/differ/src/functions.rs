//! Which functions each hunk affects, and who calls them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use whybroke_schemas::changes::{Function, Hunk, Side, Sides};
use whybroke_syntax::DefinitionKind;

use crate::program::Program;

/// Fills in each hunk's functions, and returns the table that they index.
pub(crate) fn affected(program: &Program, hunks: &mut [Hunk]) -> Vec<Function> {
    let mut table = Table { program, indexes: BTreeMap::new(), functions: Vec::new() };
    hunks.iter_mut().for_each(|hunk| table.add_hunk(hunk));
    for (id, index) in table.indexes.clone() {
        let one_sided = Side::BOTH.iter().any(|&side| program.definition(id, side).is_none());
        for caller in program.callers(id) {
            let caller = table.index(caller);
            table.functions[index].callers.push(caller);
            if one_sided {
                table.functions[caller].one_sided_callees.push(index);
            }
        }
    }
    table.functions
}

struct Table<'a> {
    program: &'a Program,
    /// From the program's numbering to the table's.
    indexes: BTreeMap<usize, usize>,
    functions: Vec<Function>,
}

impl Table<'_> {
    fn add_hunk(&mut self, hunk: &mut Hunk) {
        let program = self.program;
        let source = &program.sources[hunk.file];
        let holds = |&id: &usize| {
            Side::BOTH.iter().any(|&side| {
                program
                    .definition(id, side)
                    .is_some_and(|it| overlaps(&it.lines, &hunk.lines[side]))
            })
        };
        let holders: Vec<usize> = source.functions.clone().filter(holds).collect();
        hunk.function = holders.first().map(|&id| program.latest(id).qualified.clone());
        if hunk.inert {
            return;
        }

        let mut affected = BTreeSet::new();
        for id in holders {
            let index = self.index(id);
            self.functions[index].edited = true;
            affected.insert(index);
        }
        for side in Side::BOTH {
            for definition in &source.outlines[side].definitions {
                let has_value = matches!(
                    definition.kind,
                    DefinitionKind::Macro
                        | DefinitionKind::Enumerator
                        | DefinitionKind::Global
                        | DefinitionKind::Field
                );
                if has_value && overlaps(&definition.lines, &hunk.lines[side]) {
                    affected.extend(
                        program.users(hunk.file, definition).into_iter().map(|id| self.index(id)),
                    );
                }
            }
        }
        hunk.affects = affected.into_iter().collect();
    }

    fn index(&mut self, id: usize) -> usize {
        *self.indexes.entry(id).or_insert_with(|| {
            self.functions.push(Function {
                name: self.program.latest(id).qualified.clone(),
                places: Sides::from_fn(|side| self.program.place(id, side)),
                edited: false,
                callers: Vec::new(),
                one_sided_callees: Vec::new(),
            });
            self.functions.len() - 1
        })
    }
}

/// `changed` counts from 0 and `lines` from 1. An empty change counts when it lies between lines.
pub(crate) fn overlaps(lines: &RangeInclusive<u32>, changed: &Range<u32>) -> bool {
    changed.start < *lines.end() && *lines.start() <= changed.end
}
