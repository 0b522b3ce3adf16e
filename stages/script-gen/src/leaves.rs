//! Breaks an object into the scalars that are worth recording.

use rustc_hash::FxHashSet;
use whybroke_schemas::expr::{Expr, Operator};
use whybroke_schemas::plan::{Capture, Layout};
use whybroke_schemas::points::{Role, ValueKind};

use crate::containers::{self, Contents, Element, FIRST_ELEMENTS};
use crate::debug::locations::Storage;
use crate::debug::types::{DwarfType, NESTING_LIMIT, RecordType, Scalar, TypeId, Types};
use crate::names::is_reserved;
use crate::value_probe::ValueProbe;
use crate::words::Words;

/// How many fields deep a name may go, as `a->b.c->d` goes three.
const DEPTH_LIMIT: usize = 3;

/// How far a walk goes from the object.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WalkDepth {
    /// The walk goes only through references and into containers.
    Near,
    /// The walk also goes into structs and through pointers. It takes all of the object's own
    /// fields. Further down it takes only those that the function mentions, since one pointer could
    /// otherwise bring in the whole heap.
    Far,
}

#[derive(Clone)]
pub(crate) struct Object {
    pub name: String,
    /// `None` when it is optimised out.
    pub place: Option<Storage>,
    pub type_of: Option<TypeId>,
    /// Whether a debugger can find it by its name.
    pub by_name: bool,
    pub mentioned: bool,
    depth: usize,
    guard: Option<Expr>,
}

impl Object {
    pub(crate) fn new(name: String, place: Option<Storage>, type_of: TypeId) -> Object {
        let (type_of, guard) = (Some(type_of), None);
        Object { name, place, type_of, by_name: false, mentioned: true, depth: 0, guard }
    }

    fn address(&self) -> Option<Expr> {
        match &self.place {
            Some(Storage::Memory(address)) => Some(address.clone()),
            _ => None,
        }
    }

    fn word(&self, bytes: u8) -> Option<Expr> {
        Some(match self.place.clone()? {
            Storage::Memory(address) => address.load(bytes),
            Storage::Word(word) => word,
        })
    }

    fn at(&self, address: Option<Expr>, type_of: Option<TypeId>) -> Object {
        Object { place: address.map(Storage::Memory), type_of, ..self.clone() }
    }

    fn named(&self, name: String) -> Object {
        Object { name, by_name: false, ..self.clone() }
    }

    fn guarded(mut self, guard: Expr) -> Object {
        let outer = self.guard.take().unwrap_or(Expr::Constant(1));
        Object { guard: Some(guard.with(Operator::Multiply, outer)), ..self }
    }
}

pub(crate) struct LeafWalk<'w> {
    types: &'w Types,
    words: &'w Words<'w>,
    reach: WalkDepth,
    names: FxHashSet<String>,
    /// The probes found so far, each with the depth of its field.
    pub found: Vec<(usize, ValueProbe)>,
}

impl<'w> LeafWalk<'w> {
    pub(crate) fn new(types: &'w Types, words: &'w Words<'w>, reach: WalkDepth) -> LeafWalk<'w> {
        LeafWalk { types, words, reach, names: FxHashSet::default(), found: Vec::new() }
    }

    pub(crate) fn object(&mut self, object: &Object) {
        self.visit(object, 0);
    }

    fn visit(&mut self, object: &Object, nesting: usize) {
        if nesting == NESTING_LIMIT {
            return;
        }
        match self.types.get(object.type_of) {
            DwarfType::Reference(target) => {
                self.visit(&object.at(object.word(8), *target), nesting + 1)
            }
            DwarfType::Array(element, count) if self.types.is_character(*element) => {
                self.add(object, object.address(), Scalar::text(*count));
            }
            DwarfType::Array(element, Some(count)) if object.mentioned => {
                let Some(start) = object.address() else { return };
                let count = FIRST_ELEMENTS.min(*count as i64);
                for element in containers::elements(self.types, &start, *element, count) {
                    self.element(object, element, nesting);
                }
            }
            DwarfType::Record(record) if containers::is_library(record) => {
                self.library(object, record, nesting);
            }
            DwarfType::Record(record) => self.fields(object, record, ".", nesting),
            other => {
                let Some(scalar) = self.types.scalar(object.type_of) else { return };
                self.add(object, object.word(scalar.bytes), scalar);
                if let DwarfType::Pointer(target) = other {
                    self.follow(object, *target, nesting);
                }
            }
        }
    }

    fn follow(&mut self, pointer: &Object, target: Option<TypeId>, nesting: usize) {
        if let (DwarfType::Record(record), Some(address)) =
            (self.types.get(target), pointer.word(8))
            && !containers::is_library(record)
        {
            self.fields(&pointer.at(Some(address), target), record, "->", nesting);
        }
    }

    /// Unions are left out, since nothing here tells which member is live.
    fn fields(&mut self, owner: &Object, record: &RecordType, separator: &str, nesting: usize) {
        let is_open = self.reach == WalkDepth::Far && owner.mentioned && owner.depth < DEPTH_LIMIT;
        let is_whole = is_open && !record.is_union && nesting < NESTING_LIMIT;
        let Some(start) = owner.address().filter(|_| is_whole) else { return };
        for field in &record.fields {
            let address = start.clone().plus(field.offset as i64 / 8);
            let mut object = owner.at(Some(address.clone()), Some(field.type_of));
            let Some(name) = &field.name else {
                if let DwarfType::Record(inner) = self.types.get(field.type_of) {
                    self.fields(&object, inner, separator, nesting + 1);
                }
                continue;
            };
            object.name = format!("{}{separator}{name}", owner.name);
            object.mentioned = self.words.all.contains(&name[..]);
            object.depth += 1;
            if !(object.mentioned || owner.depth == 0) || is_reserved(name) {
                continue;
            }
            match field.bits.zip(self.types.scalar(field.type_of)) {
                Some((bits, scalar)) => {
                    let shift = field.offset as u8 % 8;
                    let word = address.load((shift + bits).div_ceil(8).next_power_of_two().min(8));
                    let word = word.with(Operator::ShiftRight, Expr::Constant(shift.into()));
                    self.add(&object, Some(word), scalar.narrowed(bits));
                }
                None => self.visit(&object, nesting + 1),
            }
        }
    }

    fn library(&mut self, object: &Object, record: &RecordType, nesting: usize) {
        let Some(address) = object.address() else { return };
        let (name, same) = (&object.name, object.named(object.name.clone()));
        let size_of = object.named(format!("{name}.size()"));
        match containers::contents(self.types, record, &address) {
            Some(Contents::Text { data, length }) => {
                let layout = Layout::CountedText(length.clone());
                self.add(&same, Some(data), Scalar::new(8, layout, ValueKind::Text));
                self.add(&size_of, Some(length), Scalar::SIZE);
            }
            Some(Contents::Elements { size, first }) => {
                self.add(&size_of, Some(size.clone()), Scalar::SIZE);
                for (index, element) in (0..).zip(first).filter(|_| object.mentioned) {
                    let exists = size.clone().with(Operator::Above, Expr::Constant(index));
                    self.element(&same.clone().guarded(exists), element, nesting);
                }
            }
            Some(Contents::Pointer(address, target)) => {
                let pointer = same.at(Some(address), None);
                self.add(&pointer, pointer.word(8), Scalar::POINTER);
                self.follow(&pointer, target, nesting);
            }
            Some(Contents::Inner(address, inner)) => {
                self.visit(&same.at(Some(address), Some(inner)), nesting + 1);
            }
            Some(Contents::Optional { engaged, value, type_of }) => {
                let flag = object.named(format!("{name}.has_value()"));
                self.add(&flag, Some(engaged.clone()), Scalar::BOOLEAN);
                let inner = object.named(format!("{name}.value()")).guarded(engaged);
                self.visit(&inner.at(Some(value), Some(type_of)), nesting + 1);
            }
            None => {}
        }
    }

    fn element(&mut self, owner: &Object, element: Element, nesting: usize) {
        let mut object = owner.at(Some(element.address), Some(element.type_of));
        object.name = match (element.name, self.types.scalar(element.type_of)) {
            (("", after), _) => format!("{}{after}", owner.name),
            ((before, after), Some(_)) => format!("{before}{}{after}", owner.name),
            ((before, after), None) => format!("({before}{}{after})", owner.name),
        };
        object.depth += 1;
        if object.depth <= DEPTH_LIMIT {
            self.visit(&object, nesting + 1);
        }
    }

    fn add(&mut self, object: &Object, word: Option<Expr>, scalar: Scalar) {
        if !self.names.insert(object.name.clone()) {
            return;
        }
        let (layout, guard) = (scalar.layout.clone(), object.guard.clone());
        let role = if object.mentioned { Role::State } else { Role::Unmentioned };
        let by_name = object.by_name && word.is_some();
        let capture = Capture { word, layout, guard, memory: None };
        let name = object.name.clone();
        let value_probe = ValueProbe { name, role, scalar, capture, by_name, is_after: false };
        self.found.push((object.depth, value_probe));
    }
}
