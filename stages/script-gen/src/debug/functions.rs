//! A function of the project: its code, lines and variables, and the calls that were inlined in it.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use gimli::{AttributeValue, UnitOffset};
use whybroke_schemas::expr::Expr;

use super::locations::{Location, Storage};
use super::unit::{CompilationUnit, Die, LineRow, TypeId};
use crate::names::readable;

pub(crate) struct Subprogram {
    pub unit: usize,
    /// Whether the compiler says that it optimised the unit.
    pub optimised: bool,
    pub is_borrowed: bool,
    /// The address ranges of the code. The first holds the entry point.
    pub ranges: Vec<Range<u64>>,
    pub result: Option<TypeId>,
    /// The function itself, and then each inlined call after the one that holds it.
    pub bodies: Vec<Body>,
    /// Outer scopes come first.
    pub variables: Vec<LocalVariable>,
    /// Ordered by address.
    pub rows: Vec<LineRow>,
    pub labels: Vec<u64>,
}

pub(crate) struct Body {
    pub name: String,
    pub file: Arc<str>,
    pub line: u32,
    pub entry: u64,
    pub ranges: Arc<[Range<u64>]>,
    /// How deeply the body is nested in inlined calls.
    pub depth: u8,
    /// The body that it was inlined in, and the file and the line of the call there.
    pub call: Option<(usize, Arc<str>, u32)>,
    /// The library code that was inlined in it, with the line of each call.
    pub foreign: Vec<(Range<u64>, u32)>,
}

pub(crate) struct LocalVariable {
    pub name: String,
    pub type_of: TypeId,
    pub location: Location,
    /// An index into [`Subprogram::bodies`].
    pub body: usize,
    pub scope: Arc<[Range<u64>]>,
    pub is_parameter: bool,
    pub line: u32,
}

pub(crate) fn covers(ranges: &[Range<u64>], address: u64) -> bool {
    ranges.iter().any(|range| range.contains(&address))
}

/// The scope whose children are being read.
#[derive(Clone)]
struct LexicalScope<'s> {
    body: usize,
    ranges: Arc<[Range<u64>]>,
    /// Whether it lies in inlined library code.
    is_foreign: bool,
    frame_base: Option<&'s Expr>,
}

impl Subprogram {
    pub(super) fn read<'a>(
        unit: &CompilationUnit<'_, 'a>,
        entry: &Die<'_, 'a>,
        ranges: Vec<Range<u64>>,
    ) -> Result<Option<Subprogram>> {
        let Some(LineRow { file: Some(file), line, .. }) =
            ranges.first().and_then(|range| unit.rows(range).first()).cloned()
        else {
            return Ok(None);
        };
        let start = ranges[0].start;
        let Some(name) = unit.binary.symbol_at(start).map(readable) else { return Ok(None) };
        // Inlined copies record only the line of the function's name. All copies must agree on the
        // line, to count as one function.
        let is_copy = unit.reference(entry, gimli::DW_AT_abstract_origin).is_some()
            && unit.file(entry, gimli::DW_AT_decl_file).as_ref() == Some(&file);
        let declared = unit.number(entry, gimli::DW_AT_decl_line).filter(|_| is_copy);
        let line = declared.map_or(line, |line| line as u32);
        let shared: Arc<[_]> = ranges.clone().into();
        let (depth, call, foreign) = Default::default();
        let body =
            Body { name, file, line, entry: start, ranges: shared.clone(), depth, call, foreign };
        let mut rows: Vec<LineRow> = ranges.iter().flat_map(|it| unit.rows(it)).cloned().collect();
        rows.sort_by_key(|row| row.address);
        let mut function = Subprogram {
            unit: unit.index,
            optimised: unit.optimised,
            is_borrowed: unit.is_borrowed,
            ranges,
            result: unit.type_of(entry),
            bodies: vec![body],
            variables: Vec::new(),
            rows,
            labels: Vec::new(),
        };
        let base = Location::read(unit, entry, gimli::DW_AT_frame_base, None)?;
        let frame_base = base.fixed().map(|(Storage::Memory(base) | Storage::Word(base))| base);
        let scope = LexicalScope { body: 0, ranges: shared, is_foreign: false, frame_base };
        function.read_scope(unit, entry.offset(), &scope)?;
        Ok(Some(function))
    }

    fn read_scope(
        &mut self,
        unit: &CompilationUnit,
        offset: UnitOffset,
        scope: &LexicalScope,
    ) -> Result<()> {
        let children = unit.children(offset)?;
        for entry in children.iter().filter(|_| !scope.is_foreign) {
            let is_parameter = entry.tag() == gimli::DW_TAG_formal_parameter;
            let is_local = entry.tag() == gimli::DW_TAG_variable && !unit.is_declaration(entry);
            if (is_parameter || is_local)
                && let (Some(name), Some(type_of)) = (unit.name(entry), unit.type_of(entry))
            {
                self.variables.push(LocalVariable {
                    name,
                    type_of,
                    location: Location::read(unit, entry, gimli::DW_AT_location, scope.frame_base)?,
                    body: scope.body,
                    scope: scope.ranges.clone(),
                    is_parameter,
                    line: unit.number(entry, gimli::DW_AT_decl_line).unwrap_or(0) as u32,
                });
            }
        }
        for entry in &children {
            let inner = match entry.tag() {
                gimli::DW_TAG_lexical_block => {
                    LexicalScope { ranges: unit.ranges(entry)?.into(), ..scope.clone() }
                }
                gimli::DW_TAG_inlined_subroutine => self.inlined(unit, entry, scope)?,
                // The parameters of a variadic template.
                gimli::DW_TAG_GNU_formal_parameter_pack => scope.clone(),
                gimli::DW_TAG_label => {
                    self.labels.extend(unit.address(entry)?);
                    continue;
                }
                _ => continue,
            };
            self.read_scope(unit, entry.offset(), &inner)?;
        }
        Ok(())
    }

    fn inlined<'s, 'a>(
        &mut self,
        unit: &CompilationUnit<'_, 'a>,
        entry: &Die<'_, 'a>,
        outer: &LexicalScope<'s>,
    ) -> Result<LexicalScope<'s>> {
        let ranges: Arc<[_]> = unit.ranges(entry)?.into();
        let line = |name| unit.number(entry, name).unwrap_or(0) as u32;
        let (Some(file), Some(symbol), Some(first)) =
            (unit.file(entry, gimli::DW_AT_decl_file), unit.symbol(entry), ranges.first())
        else {
            if !outer.is_foreign {
                let call = line(gimli::DW_AT_call_line);
                self.bodies[outer.body].foreign.extend(ranges.iter().map(|it| (it.clone(), call)));
            }
            return Ok(LexicalScope { is_foreign: true, ..outer.clone() });
        };
        let entry_point = match entry.attr_value(gimli::DW_AT_entry_pc)? {
            Some(AttributeValue::Addr(address)) if covers(&ranges, address) => address,
            _ => first.start,
        };
        let caller = unit.file(entry, gimli::DW_AT_call_file).filter(|_| !outer.is_foreign);
        self.bodies.push(Body {
            name: readable(symbol),
            file,
            line: line(gimli::DW_AT_decl_line),
            entry: entry_point,
            ranges: ranges.clone(),
            depth: self.bodies[outer.body].depth.saturating_add(1),
            call: caller.map(|file| (outer.body, file, line(gimli::DW_AT_call_line))),
            foreign: Vec::new(),
        });
        Ok(LexicalScope { body: self.bodies.len() - 1, ranges, is_foreign: false, ..outer.clone() })
    }

    /// Clang does not record its flags, but only its optimiser splits a function or moves a
    /// variable about.
    pub(crate) fn is_optimised(&self) -> bool {
        self.optimised
            || self.ranges.len() > 1
            || self.variables.iter().any(|it| it.location.moves())
    }

    /// The last line of each body.
    pub(crate) fn last_lines(&self) -> Vec<u32> {
        let mut ends: Vec<u32> = self.bodies.iter().map(|body| body.line).collect();
        for (body, file, line) in self.rows.iter().map(|row| self.place(row.address)) {
            if *file == self.bodies[body].file {
                ends[body] = ends[body].max(line);
            }
        }
        ends
    }

    /// The row of the line table that covers an address.
    pub(crate) fn row(&self, address: u64) -> Option<&LineRow> {
        self.rows[..self.rows.partition_point(|row| row.address <= address)].last()
    }

    /// The innermost body at an address, and the file and line in it.
    pub(crate) fn place(&self, address: u64) -> (usize, &Arc<str>, u32) {
        let index = self.bodies.iter().rposition(|it| covers(&it.ranges, address)).unwrap_or(0);
        let body = &self.bodies[index];
        match (body.foreign.iter().find(|it| it.0.contains(&address)), self.row(address)) {
            (Some((_, call)), _) => (index, &body.file, *call),
            (None, Some(LineRow { file: Some(file), line, .. })) => (index, file, *line),
            (None, _) => (index, &body.file, body.line),
        }
    }
}
