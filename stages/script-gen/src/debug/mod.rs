//! A binary's debug information, read once into plain data that threads can share.

pub(crate) mod functions;
pub(crate) mod locations;
pub(crate) mod types;
mod unit;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use gimli::UnitOffset;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use whybroke_schemas::build::Build;
use whybroke_schemas::expr::Expr;

use self::functions::Subprogram;
use self::locations::{Location, Storage};
use self::types::{DwarfType, TypeId, Types};
pub(crate) use self::unit::LineRow;
use self::unit::{CompilationUnit, Die, ProjectFiles};
use crate::binary::Binary;

pub(crate) struct DebugInfo {
    pub types: Types,
    /// The functions from the project's own sources, in order of address.
    pub functions: Vec<Subprogram>,
    /// The code of each function that was compiled from other sources, in order.
    pub foreign: Vec<Vec<Range<u64>>>,
    /// The globals from the project's own sources, for each compilation unit.
    pub globals: Vec<Vec<Global>>,
    /// Globals and static locals by their offset in the module, and those in another module by the
    /// offset of the slot that holds their address.
    pub statics: BTreeMap<u64, Global>,
    /// In order of their offsets.
    pub thread_locals: Vec<ThreadLocal>,
    /// What each function returns, by its symbol.
    pub results: FxHashMap<String, Option<TypeId>>,
    pub files: BTreeSet<Arc<str>>,
}

#[derive(Clone)]
pub(crate) struct Global {
    /// The name, qualified with its namespaces and classes.
    pub name: String,
    pub type_of: TypeId,
    pub address: Expr,
}

pub(crate) struct ThreadLocal {
    pub name: String,
    pub type_of: TypeId,
    /// From the thread pointer.
    pub offset: i64,
}

/// What one unit holds.
#[derive(Default)]
struct UnitContents {
    types: Vec<(TypeId, DwarfType)>,
    functions: Vec<Subprogram>,
    foreign: Vec<Vec<Range<u64>>>,
    globals: Vec<Global>,
    static_locals: Vec<Global>,
    thread_locals: Vec<ThreadLocal>,
    results: Vec<(String, Option<TypeId>)>,
    files: Vec<Arc<str>>,
    /// The qualified names of the variables that are declared.
    declared: FxHashMap<UnitOffset, String>,
}

impl DebugInfo {
    pub(crate) fn read(binary: &Binary, build: &Build) -> Result<DebugInfo> {
        let dwarf = binary.dwarf();
        let mut units = dwarf.units();
        let headers: Vec<_> =
            std::iter::from_fn(|| units.next().transpose()).collect::<Result<_, _>>()?;
        let project = ProjectFiles::new(build);
        let read_unit = |(index, header)| {
            let parsed = dwarf.unit(header)?;
            let unit = CompilationUnit::read(parsed.unit_ref(&dwarf), binary, index, &project)?;
            let mut found = UnitContents { files: unit.project_files(), ..UnitContents::default() };
            // Values pass through a linked library's units too, but a sanitizer's own code must not be touched.
            if !found.files.is_empty()
                || binary.address_of("__sanitizer_print_stack_trace").is_none()
            {
                found.scope(&unit, unit.root()?.offset(), Some(""))?;
            }
            Ok(found)
        };
        let mut found: Vec<UnitContents> =
            headers.into_par_iter().enumerate().map(read_unit).collect::<Result<_>>()?;

        let mut functions: Vec<_> =
            found.iter_mut().flat_map(|it| it.functions.drain(..)).collect();
        functions.sort_by_key(|it| it.ranges[0].start);
        functions.dedup_by_key(|it| it.ranges[0].start);
        let mut foreign = Vec::from_iter(found.iter_mut().flat_map(|it| it.foreign.drain(..)));
        foreign.retain(|it| {
            functions.binary_search_by_key(&it[0].start, |it| it.ranges[0].start).is_err()
        });
        foreign.sort_by_key(|it| it[0].start);
        foreign.dedup_by_key(|it| it[0].start);
        let statics = found.iter().flat_map(|it| it.globals.iter().chain(&it.static_locals));
        let by_offset = |global: &Global| match &global.address {
            Expr::Module(offset) => Some((*offset, global.clone())),
            Expr::Load(slot, _) => match **slot {
                Expr::Module(offset) => Some((offset, global.clone())),
                _ => None,
            },
            _ => None,
        };
        let statics = statics.filter_map(by_offset).collect();
        let mut thread_locals =
            Vec::from_iter(found.iter_mut().flat_map(|it| it.thread_locals.drain(..)));
        thread_locals.sort_by_key(|it| it.offset);
        Ok(DebugInfo {
            thread_locals,
            types: Types::new(found.iter_mut().flat_map(|it| it.types.drain(..)).collect()),
            results: found.iter_mut().flat_map(|it| it.results.drain(..)).collect(),
            files: found.iter_mut().flat_map(|it| it.files.drain(..)).collect(),
            globals: found.into_iter().map(|it| it.globals).collect(),
            functions,
            foreign,
            statics,
        })
    }
}

impl UnitContents {
    /// `prefix` qualifies the names in the scope, and is `None` inside a function.
    fn scope(
        &mut self,
        unit: &CompilationUnit,
        scope: UnitOffset,
        prefix: Option<&str>,
    ) -> Result<()> {
        for entry in &unit.children(scope)? {
            let qualified = || {
                let name = unit.name(entry)?;
                Some(format!("{}{name}", prefix.unwrap_or_default()))
            };
            match entry.tag() {
                gimli::DW_TAG_subprogram => self.function(unit, entry)?,
                gimli::DW_TAG_lexical_block => self.scope(unit, entry.offset(), None)?,
                gimli::DW_TAG_variable | gimli::DW_TAG_member => {
                    self.variable(unit, entry, prefix)?;
                }
                gimli::DW_TAG_namespace
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type => {
                    let name = qualified();
                    let inner = name.as_ref().map(|name| format!("{name}::"));
                    self.scope(unit, entry.offset(), inner.as_deref().or(prefix))?;
                    self.types.extend(types::record(unit, entry, name)?);
                }
                _ => self.types.extend(types::read(unit, entry)?),
            }
        }
        Ok(())
    }

    fn function<'a>(&mut self, unit: &CompilationUnit<'_, 'a>, entry: &Die<'_, 'a>) -> Result<()> {
        let ranges = unit.ranges(entry)?;
        let symbol = match ranges.first() {
            Some(range) => unit.binary.symbol_at(range.start),
            None => unit.symbol(entry).filter(|symbol| unit.binary.knows(symbol)),
        };
        self.results.extend(symbol.map(|symbol| (symbol.to_owned(), unit.type_of(entry))));
        match Subprogram::read(unit, entry, ranges.clone())? {
            Some(function) => self.functions.push(function),
            None if symbol.is_some() && !ranges.is_empty() => self.foreign.push(ranges),
            None => {}
        }
        // Even a declaration may hold types, as that of a lambda's constructor does.
        self.scope(unit, entry.offset(), None)
    }

    fn variable<'a>(
        &mut self,
        unit: &CompilationUnit<'_, 'a>,
        entry: &Die<'_, 'a>,
        prefix: Option<&str>,
    ) -> Result<()> {
        let is_field = entry.tag() == gimli::DW_TAG_member && !unit.is_declaration(entry);
        if is_field || !unit.is_from_project(entry) {
            return Ok(());
        }
        let (Some(own_name), Some(type_of)) = (unit.name(entry), unit.type_of(entry)) else {
            return Ok(());
        };
        let declaration = unit.reference(entry, gimli::DW_AT_specification);
        let name = declaration.and_then(|it| self.declared.get(&it).cloned());
        let name = name.unwrap_or(format!("{}{own_name}", prefix.unwrap_or_default()));
        if let Some(offset) = locations::thread_offset(unit, entry) {
            let offset = unit.binary.thread_block.map(|it| it.wrapping_add_unsigned(offset));
            self.thread_locals.extend(offset.map(|offset| ThreadLocal { name, type_of, offset }));
            return Ok(());
        }
        let symbol = unit.symbol(entry).filter(|_| unit.has(entry, gimli::DW_AT_external));
        let module = |address| Expr::Module(unit.binary.offset(address));
        let location = Location::read(unit, entry, gimli::DW_AT_location, None)?;
        // The loader may bind a global to a copy in another module.
        let address = match (symbol.and_then(|it| unit.binary.slot_of(it)), location.fixed()) {
            (Some(slot), _) => Some(module(slot).load(8)),
            (None, Some(Storage::Memory(address @ Expr::Module(_)))) => Some(address.clone()),
            (None, _) => symbol.and_then(|it| unit.binary.address_of(it)).map(module),
        };
        if unit.is_declaration(entry) {
            self.declared.insert(entry.offset(), name.clone());
        }
        if let Some(address) = address {
            let list = if prefix.is_some() { &mut self.globals } else { &mut self.static_locals };
            // The definition replaces the declaration, since it knows the length of an array that
            // the declaration leaves open.
            if declaration.is_some() {
                list.retain(|it| it.name != name);
            }
            list.push(Global { name, type_of, address });
        }
        Ok(())
    }
}
