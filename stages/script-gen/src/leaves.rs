//! Breaks a variable into the scalars that are worth recording.

use std::collections::HashSet;

use anyhow::Result;
use gimli::UnitOffset;
use whybroke_schemas::plan::Layout;

use crate::types::{self, Scalar, Type};
use crate::unit::Unit;

/// How many fields deep a name may go, as `a->b.c->d` goes three.
const DEPTH_LIMIT: usize = 3;
/// Bounds the chains of base classes and anonymous members, which add no depth.
const STEP_LIMIT: usize = 16;

#[derive(Clone, Copy)]
pub(crate) enum Step {
    /// An offset in bytes.
    Field(i64),
    Follow,
}

#[derive(Clone)]
pub(crate) struct Leaf {
    /// An expression that starts with the variable's name.
    pub name: String,
    /// From the variable's place to this scalar's.
    pub steps: Vec<Step>,
    pub scalar: Scalar,
    /// Whether the function's source has every word of the name.
    pub mentioned: bool,
    pub depth: usize,
}

impl Leaf {
    /// The offset, within the variable itself, of the first thing that is read.
    pub(crate) fn first_read(&self) -> i64 {
        let field = |step: &Step| if let Step::Field(offset) = step { Some(*offset) } else { None };
        self.steps.iter().map_while(field).sum()
    }
}

/// A variable's own fields are all taken. Further down, only those that the function mentions are,
/// or one pointer would bring in the whole heap.
pub(crate) fn leaves(
    unit: &Unit,
    name: &str,
    type_of: Option<UnitOffset>,
    words: &HashSet<String>,
) -> Result<Vec<Leaf>> {
    let last_word = name.rsplit("::").next().unwrap_or(name);
    let mentioned = name == "this" || words.contains(last_word);
    let root = Leaf {
        name: name.to_owned(),
        steps: Vec::new(),
        scalar: Scalar::POINTER,
        mentioned,
        depth: 0,
    };
    let mut walk = Walk { unit, words, found: Vec::new(), names: HashSet::new() };
    walk.value(root, type_of, None)?;
    Ok(walk.found)
}

struct Walk<'w, 'u, 'a> {
    unit: &'w Unit<'u, 'a>,
    words: &'w HashSet<String>,
    found: Vec<Leaf>,
    names: HashSet<String>,
}

impl Walk<'_, '_, '_> {
    /// `bit_field` is a shift and a width.
    fn value(
        &mut self,
        mut leaf: Leaf,
        type_of: Option<UnitOffset>,
        bit_field: Option<(u8, u8)>,
    ) -> Result<()> {
        if leaf.steps.len() > STEP_LIMIT {
            return Ok(());
        }
        match types::resolve(self.unit, type_of)? {
            Type::Scalar(mut scalar) => {
                if let (Layout::Integer { shift, bits, .. }, Some(field)) =
                    (&mut scalar.layout, bit_field)
                {
                    (*shift, *bits) = field;
                }
                self.found.push(Leaf { scalar, ..leaf });
            }
            Type::Pointer(target) => {
                self.found.push(leaf.clone());
                if let Type::Record(record) = types::resolve(self.unit, target)? {
                    leaf.steps.push(Step::Follow);
                    self.fields(&leaf, record, "->")?;
                }
            }
            Type::Reference(target) => {
                leaf.steps.push(Step::Follow);
                self.value(leaf, target, None)?;
            }
            Type::Record(record) => self.fields(&leaf, record, ".")?,
            Type::Unsupported => {}
        }
        Ok(())
    }

    fn fields(&mut self, owner: &Leaf, record: UnitOffset, separator: &str) -> Result<()> {
        if !owner.mentioned || owner.depth == DEPTH_LIMIT || owner.steps.len() > STEP_LIMIT {
            return Ok(());
        }
        for field in types::fields(self.unit, record)? {
            let mut leaf = owner.clone();
            leaf.steps.push(Step::Field(field.offset as i64 / 8));
            let Some(name) = field.name else {
                if let Type::Record(inner) = types::resolve(self.unit, field.type_of)? {
                    self.fields(&leaf, inner, separator)?;
                }
                continue;
            };
            leaf.name = format!("{}{separator}{name}", owner.name);
            leaf.mentioned = self.words.contains(&name);
            leaf.depth += 1;
            if (leaf.mentioned || owner.depth == 0)
                && !is_reserved(&name)
                && self.names.insert(leaf.name.clone())
            {
                self.value(
                    leaf,
                    field.type_of,
                    field.bits.map(|bits| (field.offset as u8 % 8, bits)),
                )?;
            }
        }
        Ok(())
    }
}

/// Such names belong to the compiler and the standard library.
pub(crate) fn is_reserved(name: &str) -> bool {
    matches!(name.as_bytes(), [b'_', b'_' | b'A'..=b'Z', ..]) || name.starts_with("_vptr")
}
