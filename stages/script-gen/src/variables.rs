//! The variables that a function can see, and which of them to record at an address.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use anyhow::Result;
use gimli::UnitOffset;
use iced_x86::Instruction;
use whybroke_schemas::plan::{Capture, Layout, Origin};
use whybroke_schemas::points::RETURN;

use crate::assigned::Assigned;
use crate::binary::Binary;
use crate::code::{RAX, RBP, XMM0};
use crate::leaves::{Leaf, Step, is_reserved, leaves};
use crate::locations::{Context, Location, Place};
use crate::types::{self, Scalar, Type};
use crate::unit::{Entry, Function, Global, Unit};

/// The most values at one point, and the most when those that the function never mentions count.
const MENTIONED_LIMIT: usize = 48;
const UNMENTIONED_LIMIT: usize = 24;

/// One value at one address.
pub(crate) struct Reading {
    pub name: String,
    /// The same value for GDB.
    pub expression: String,
    pub mentioned: bool,
    pub scalar: Scalar,
    pub capture: Capture,
}

/// The words of a function's source, and of its whole file.
pub(crate) struct Words<'w> {
    pub function: &'w HashSet<String>,
    pub file: &'w HashSet<String>,
}

struct Variable<'a> {
    name: String,
    /// Where a local is in scope. Parameters and globals always are.
    scope: Option<Vec<Range<u64>>>,
    location: Location<'a>,
    leaves: Vec<Leaf>,
    size: i64,
    declared_on: u32,
}

pub(crate) struct Variables<'v, 'b, 'a> {
    binary: &'v Binary<'b>,
    unit: &'v Unit<'v, 'a>,
    frame_rules: Vec<(u64, Option<Origin>)>,
    frame_base: Location<'a>,
    /// Outer scopes come first.
    all: Vec<Variable<'a>>,
    result: Option<Scalar>,
}

impl<'v, 'b, 'a> Variables<'v, 'b, 'a> {
    pub(crate) fn read(
        binary: &'v Binary<'b>,
        unit: &'v Unit<'v, 'a>,
        function: &Function,
        words: Option<&Words>,
    ) -> Result<Self> {
        let entry = unit.entry(function.entry)?;
        let frame_base = Location::read(unit, unit.attribute(&entry, gimli::DW_AT_frame_base))?;
        let mut frame_rules = Vec::new();
        for range in &function.ranges {
            frame_rules.extend(binary.frame_rules(range.start)?);
        }
        frame_rules.sort_by_key(|rule| rule.0);
        let result = match types::resolve(unit, unit.type_of(&entry))? {
            Type::Scalar(scalar) => Some(scalar),
            Type::Pointer(_) => Some(Scalar::POINTER),
            _ => None,
        };
        let mut variables =
            Variables { binary, unit, frame_rules, frame_base, all: Vec::new(), result };
        let Some(words) = words else { return Ok(variables) };
        for global in unit.globals.iter().filter(|global| words.file.contains(&global.name)) {
            variables.add_global(global, words)?;
        }
        variables.add_scope(function.entry, &function.ranges, words)?;
        Ok(variables)
    }

    fn add_global(&mut self, global: &Global, words: &Words) -> Result<()> {
        let (binary, unit) = (self.binary, self.unit);
        let entry = unit.entry(global.entry)?;
        let symbol = unit.text(&entry, gimli::DW_AT_linkage_name).unwrap_or(global.name.clone());
        let module = |address| Place::memory(Origin::Module(binary.offset(address)), 0);
        let is_external = unit.attribute(&entry, gimli::DW_AT_external).is_some();
        let location =
            match (binary.slot_of(&symbol), unit.attribute(&entry, gimli::DW_AT_location)) {
                (Some(slot), _) if is_external => Location::Fixed(module(slot).step(Step::Follow)),
                (_, None) => match binary.address_of(&symbol).filter(|_| is_external) {
                    Some(address) => Location::Fixed(module(address)),
                    None => return Ok(()),
                },
                (_, own) => Location::read(unit, own)?,
            };
        self.add(&global.qualified, &entry, None, location, words)
    }

    fn add_scope(&mut self, scope: UnitOffset, ranges: &[Range<u64>], words: &Words) -> Result<()> {
        let children = self.unit.children(scope)?;
        for entry in &children {
            let scope = match entry.tag() {
                gimli::DW_TAG_formal_parameter => None,
                gimli::DW_TAG_variable if entry.attr(gimli::DW_AT_declaration)?.is_none() => {
                    Some(ranges.to_vec())
                }
                _ => continue,
            };
            if let Some(name) = self.unit.name(entry).filter(|name| !is_reserved(name)) {
                let location = Location::read(self.unit, entry.attr_value(gimli::DW_AT_location)?)?;
                self.add(&name, entry, scope, location, words)?;
            }
        }
        for block in children.iter().filter(|it| it.tag() == gimli::DW_TAG_lexical_block) {
            self.add_scope(block.offset(), &self.unit.ranges(block)?, words)?;
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: &str,
        entry: &Entry<'_, 'a>,
        scope: Option<Vec<Range<u64>>>,
        location: Location<'a>,
        words: &Words,
    ) -> Result<()> {
        let type_of = self.unit.type_of(entry);
        self.all.push(Variable {
            name: name.to_owned(),
            scope,
            location,
            leaves: leaves(self.unit, name, type_of, words.function)?,
            size: types::size(self.unit, type_of)?.unwrap_or(1) as i64,
            declared_on: self.unit.number(entry, gimli::DW_AT_decl_line).unwrap_or(0) as u32,
        });
        Ok(())
    }

    pub(crate) fn frame_address(&self, address: u64) -> Option<Origin> {
        self.frame_rules[..self.frame_rules.partition_point(|rule| rule.0 <= address)].last()?.1
    }

    /// Follows the assignments of the locals that live in the frame, as it is at `body`.
    pub(crate) fn assignments(&self, code: &[Instruction], body: u64) -> Assigned {
        let (mut offsets, mut extents) = (BTreeSet::new(), Vec::new());
        for variable in self.all.iter().filter(|variable| variable.scope.is_some()) {
            if let Some(start) = self.place(variable, body).as_ref().and_then(frame_offset) {
                offsets.extend(variable.leaves.iter().map(|leaf| start + leaf.first_read()));
                extents.push(start..start + variable.size);
            }
        }
        Assigned::analyse(code, offsets, &extents)
    }

    /// What to record at `address`. Locals count only with the line and what is `assigned` there.
    pub(crate) fn readings(&self, address: u64, locals: Option<(u32, &Assigned)>) -> Vec<Reading> {
        let written = locals.map(|(line, assigned)| (line, assigned.at(address)));
        let mut hidden = HashSet::new();
        let mut candidates: Vec<(&Leaf, Place)> = Vec::new();
        for variable in self.all.iter().rev() {
            let in_scope =
                variable.scope.as_ref().is_none_or(|it| it.iter().any(|it| it.contains(&address)));
            if !in_scope || !hidden.insert(&variable.name) {
                continue;
            }
            let place = match (self.place(variable, address), &variable.location) {
                (Some(place), _) => place,
                (None, Location::List(_)) => Place::word(Origin::OptimizedOut),
                (None, _) => continue,
            };
            let has_value = |leaf: &&Leaf| match (&variable.scope, &written, frame_offset(&place)) {
                (None, ..) => true,
                (_, None, _) => false,
                (_, Some((_, written)), Some(start)) => written(start + leaf.first_read()),
                (_, Some((line, _)), None) => *line > variable.declared_on,
            };
            candidates
                .extend(variable.leaves.iter().filter(has_value).map(|leaf| (leaf, place.clone())));
        }
        candidates.sort_by_key(|(leaf, _)| (!leaf.mentioned, leaf.depth));
        let mentioned = candidates.partition_point(|(leaf, _)| leaf.mentioned);
        candidates.truncate(mentioned.clamp(UNMENTIONED_LIMIT, MENTIONED_LIMIT));
        candidates.sort_by_key(|(leaf, _)| &leaf.name);
        let reading = |(leaf, place): (&Leaf, Place)| Reading {
            name: leaf.name.clone(),
            expression: leaf.name.clone(),
            mentioned: leaf.mentioned,
            scalar: leaf.scalar.clone(),
            capture: leaf
                .steps
                .iter()
                .fold(place, |place, &step| place.step(step))
                .capture(leaf.scalar.layout),
        };
        candidates.into_iter().map(reading).collect()
    }

    /// The value that the function returns, where the calling convention puts it.
    pub(crate) fn result(&self) -> Option<Reading> {
        let scalar = self.result.clone()?;
        let (register, expression) = match scalar.layout {
            Layout::Float { bytes: 4 } => (XMM0, "$xmm0.v4_float[0]".to_owned()),
            Layout::Float { .. } => (XMM0, "$xmm0.v2_double[0]".to_owned()),
            Layout::Integer { bits, signed, .. } => {
                let size = ["char", "short", "int", "long"].get(bits.ilog2() as usize - 3)?;
                (RAX, format!("({} {size}) $rax", if signed { "signed" } else { "unsigned" }))
            }
            Layout::Text => (RAX, "(char *) $rax".to_owned()),
            Layout::Pointer | Layout::Characters { .. } => (RAX, "(void *) $rax".to_owned()),
        };
        let capture = Place::word(Origin::Register(register, 0)).capture(scalar.layout);
        Some(Reading { name: RETURN.to_owned(), expression, mentioned: true, scalar, capture })
    }

    fn place(&self, variable: &Variable<'a>, address: u64) -> Option<Place> {
        let Variables { binary, unit, frame_base, .. } = self;
        let frame_address = self.frame_address(address);
        Context { binary, unit, address, frame_address, frame_base }.place(&variable.location)
    }
}

fn frame_offset(place: &Place) -> Option<i64> {
    place.offset.filter(|_| place.origin == Origin::Register(RBP, 0) && place.hops.is_empty())
}
