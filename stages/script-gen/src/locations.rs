//! Turns DWARF location expressions into recipes that a tracer can follow without DWARF.

use std::ops::Range;

use anyhow::Result;
use gimli::{AttributeValue, Expression, Operation};
use whybroke_schemas::plan::{Capture, Layout, Origin};

use crate::binary::{Binary, Slice};
use crate::leaves::Step;
use crate::unit::Unit;

/// A [`Capture`] without its layout.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub origin: Origin,
    pub hops: Vec<i64>,
    pub offset: Option<i64>,
}

impl Place {
    /// The value is the word itself.
    pub(crate) fn word(origin: Origin) -> Place {
        Place { origin, hops: Vec::new(), offset: None }
    }

    /// The value is in memory, at the word plus `offset`.
    pub(crate) fn memory(origin: Origin, offset: i64) -> Place {
        Place { origin, hops: Vec::new(), offset: Some(offset) }
    }

    pub(crate) fn step(mut self, step: Step) -> Place {
        match (step, self.offset) {
            (Step::Field(field), Some(offset)) => self.offset = Some(offset + field),
            (Step::Field(0), None) => {}
            (Step::Field(_), None) => return Place::word(Origin::OptimizedOut),
            (Step::Follow, offset) => {
                self.hops.extend(offset);
                self.offset = Some(0);
            }
        }
        self
    }

    pub(crate) fn capture(self, layout: Layout) -> Capture {
        Capture { origin: self.origin, hops: self.hops, offset: self.offset, layout }
    }
}

/// Where a variable is, over the addresses of its function.
pub(crate) enum Location<'a> {
    Fixed(Place),
    Everywhere(Expression<Slice<'a>>),
    List(Vec<(Range<u64>, Expression<Slice<'a>>)>),
}

impl<'a> Location<'a> {
    pub(crate) fn read(
        unit: &Unit<'_, 'a>,
        attribute: Option<AttributeValue<Slice<'a>>>,
    ) -> Result<Location<'a>> {
        if let Some(expression) = attribute.and_then(|it| it.exprloc_value()) {
            return Ok(Location::Everywhere(expression));
        }
        let mut list = Vec::new();
        if let Some(mut entries) =
            attribute.map(|it| unit.dwarf.attr_locations(it)).transpose()?.flatten()
        {
            while let Some(entry) = entries.next()? {
                list.push((entry.range.begin..entry.range.end, entry.data));
            }
        }
        Ok(Location::List(list))
    }
}

/// What an expression may refer to, at one address.
pub(crate) struct Context<'c, 'b, 'a> {
    pub binary: &'c Binary<'b>,
    pub unit: &'c Unit<'c, 'a>,
    pub address: u64,
    pub frame_address: Option<Origin>,
    pub frame_base: &'c Location<'a>,
}

impl<'a> Context<'_, '_, 'a> {
    /// `None` when the value is gone here, or takes more than additions and loads to find.
    pub(crate) fn place(&self, location: &Location<'a>) -> Option<Place> {
        let expression = match location {
            Location::Fixed(place) => return Some(place.clone()),
            Location::Everywhere(expression) => *expression,
            Location::List(list) => list.iter().find(|it| it.0.contains(&self.address))?.1,
        };
        let mut operations = expression.operations(self.unit.dwarf.encoding());
        let mut top: Option<Place> = None;
        let module = |address| Place::memory(Origin::Module(self.binary.offset(address)), 0);
        while let Some(operation) = operations.next().ok()? {
            top = Some(match (operation, top) {
                (Operation::Register { register }, None) => {
                    Place::word(Origin::Register(register.0, 0))
                }
                (Operation::RegisterOffset { register, offset, .. }, None) => {
                    Place::memory(Origin::Register(register.0, 0), offset)
                }
                (Operation::CallFrameCFA, None) => match self.frame_address? {
                    Origin::Register(register, offset) => {
                        Place::memory(Origin::Register(register, 0), offset)
                    }
                    _ => return None,
                },
                (Operation::FrameOffset { offset }, None)
                    if !std::ptr::eq(location, self.frame_base) =>
                {
                    let base = self.place(self.frame_base)?;
                    Place { offset: Some(base.offset.unwrap_or(0) + offset), ..base }
                }
                (Operation::Address { address }, None) => module(address),
                (Operation::AddressIndex { index }, None) => {
                    module(self.unit.dwarf.address(index).ok()?)
                }
                (Operation::UnsignedConstant { value }, None) => {
                    Place::memory(Origin::Constant(value), 0)
                }
                (Operation::SignedConstant { value }, None) => {
                    Place::memory(Origin::Constant(value as u64), 0)
                }
                (Operation::PlusConstant { value }, Some(place)) => {
                    place.step(Step::Field(value as i64))
                }
                (Operation::Deref { size: 8, .. }, Some(place)) => place.step(Step::Follow),
                (Operation::StackValue, Some(place)) if place.hops.is_empty() => {
                    match (place.origin, place.offset?) {
                        (Origin::Register(register, _), offset) => {
                            Place::word(Origin::Register(register, offset))
                        }
                        (origin, 0) => Place::word(origin),
                        _ => return None,
                    }
                }
                _ => return None,
            });
        }
        top
    }
}
