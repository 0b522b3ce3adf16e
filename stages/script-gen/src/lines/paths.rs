//! Names the memory at an address, as `p->items[i].size`.

use std::cell::OnceCell;

use whybroke_schemas::expr::Expr;

use super::terms::{LinearSum, SourceExpr, TermKind};
use crate::containers::is_library;
use crate::context::FunctionContext;
use crate::debug::functions::covers;
use crate::debug::types::{DwarfType, Field, NESTING_LIMIT, RecordType, TypeId, Types};
use crate::words::Words;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    /// What an access of this many bytes touches.
    Scalar(i64),
    /// A library object or an array of characters that starts at the address.
    Object,
}

/// How well a path accounts for an access, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// The access does not match any single scalar of the object.
    Bytes,
    /// The path goes through a field that the source never mentions.
    Unmentioned,
    Named,
}

#[derive(Clone)]
pub(super) struct Path {
    name: SourceExpr,
    /// Whether `name` is that of a pointer to the object.
    is_pointer: bool,
    pub type_of: Option<TypeId>,
    /// How to compute its address again.
    pub address: Option<Expr>,
    pub fit: Fit,
    /// The first bit of a bit field, counted from the access, and its width.
    pub bits: Option<(u8, u8)>,
}

impl Path {
    fn new(name: SourceExpr, type_of: impl Into<Option<TypeId>>, address: Option<Expr>) -> Path {
        let type_of = type_of.into();
        Path { name, is_pointer: false, type_of, address, fit: Fit::Named, bits: None }
    }

    pub(super) fn name(&self) -> SourceExpr {
        if self.is_pointer { self.name.prefixed("*") } else { self.name.clone() }
    }

    pub(super) fn member(&self, field: &str) -> SourceExpr {
        self.name.member(if self.is_pointer { "->" } else { "." }, field)
    }
}

/// Resolves the addresses of one instruction.
pub(super) struct PathResolver<'r> {
    context: &'r FunctionContext<'r>,
    types: &'r Types,
    at: u64,
    epoch: u32,
    goal: Goal,
    statement: OnceCell<Words<'r>>,
}

impl<'r> PathResolver<'r> {
    pub(super) fn new(
        context: &'r FunctionContext<'r>,
        at: u64,
        epoch: u32,
        goal: Goal,
    ) -> PathResolver<'r> {
        let types = &context.program.types;
        PathResolver { context, types, at, epoch, goal, statement: OnceCell::new() }
    }

    /// The paths to `address` plus `displacement`: one, or one for each bit field there.
    pub(super) fn resolve(&self, address: &LinearSum, displacement: i64) -> Vec<Path> {
        let mut rest = address.clone().plus(LinearSum::constant(displacement));
        let whole = |is: &dyn Fn(TermKind) -> bool| {
            rest.parts.iter().position(|it| it.1 == 1 && is(it.0.sort))
        };
        let base = whole(&|sort| sort.is_address(self.types));
        // A program that is not position-independent has the addresses of its globals as numbers.
        if base.is_none() && self.context.binary.holds(rest.constant as u64) {
            rest.constant = self.context.binary.offset(rest.constant as u64) as i64;
            return self.global(rest);
        }
        let Some(base) = base.or_else(|| whole(&|_| true)) else { return Vec::new() };
        let base = rest.parts.remove(base).0;
        let object = Path::new(base.name.clone(), None, base.recipe.clone());
        let pointer = Path { is_pointer: true, ..object.clone() };
        let typed = match base.sort {
            TermKind::Stack(register) => return self.local(register, rest),
            TermKind::Module => return self.global(rest),
            TermKind::Thread => return self.thread_local(rest),
            TermKind::Address(type_of) => {
                self.descend(Path { type_of: Some(type_of), ..object.clone() }, &rest, 0)
            }
            TermKind::Value(type_of) => match self.types.get(type_of) {
                DwarfType::Pointer(Some(target)) => {
                    self.pointee(pointer.clone(), *target, &rest, address.constant)
                }
                _ => Vec::new(),
            },
            TermKind::Computed => return Vec::new(),
            _ => Vec::new(),
        };
        if fit(&typed) == Some(Fit::Named) || self.goal == Goal::Object {
            return typed;
        }
        let root = if matches!(base.sort, TermKind::Address(_)) { object } else { pointer };
        let found = self.cast(&root, &rest).unwrap_or(typed);
        if found.is_empty() { self.bytes(root, &rest) } else { found }
    }

    fn local(&self, register: u16, rest: LinearSum) -> Vec<Path> {
        let FunctionContext { function, frames, sizes, .. } = self.context;
        let frame = frames.rule(self.at);
        let epoch = self.context.is_plain().then_some(self.epoch);
        let variables =
            function.variables.iter().zip(sizes).rev().filter_map(|(variable, size)| {
                let (own, start) = variable.location.slot(self.at, frame)?;
                (own == register && covers(&variable.scope, self.at))
                    .then_some((start, (variable, *size)))
            });
        self.choose(
            variables,
            &rest,
            |(_, size)| size,
            |(variable, _), start, rest| {
                let address = Expr::Register(register).plus(start);
                let path = Path::new(
                    SourceExpr::new(&variable.name, epoch),
                    variable.type_of,
                    Some(address),
                );
                self.descend(path, rest, 0)
            },
        )
    }

    fn global(&self, rest: LinearSum) -> Vec<Path> {
        let (statics, offset) = (&self.context.program.statics, rest.constant as u64);
        let near = statics.range(..=offset).next_back().into_iter();
        let near = near.chain(statics.range(offset.saturating_add(1)..).next());
        let here = near.filter(|(_, global)| matches!(global.address, Expr::Module(_)));
        // What lies beside a global may have no name, as the jump table of a `switch` has none.
        let here = here.filter(|&(&start, global)| {
            let size = self.types.size(global.type_of).unwrap_or(i64::MAX);
            let name = global.name.rsplit("::").next().unwrap_or_default();
            (0..size).contains(&offset.wrapping_sub(start).cast_signed())
                || self.statement().all.contains(name)
        });
        let epoch = self.context.is_plain().then_some(self.epoch);
        let here = here.map(|(&start, global)| (start as i64, global));
        self.choose(
            here,
            &rest,
            |it| self.types.size(it.type_of),
            |global, _, rest| {
                let name = SourceExpr::new(&global.name, epoch);
                self.descend(Path::new(name, global.type_of, Some(global.address.clone())), rest, 0)
            },
        )
    }

    fn thread_local(&self, rest: LinearSum) -> Vec<Path> {
        let all = &self.context.program.thread_locals;
        let next = all.partition_point(|it| it.offset <= rest.constant);
        let near = all.iter().take(next + 1).skip(next.saturating_sub(1));
        self.choose(
            near.map(|it| (it.offset, it)),
            &rest,
            |it| self.types.size(it.type_of),
            |it, _, rest| {
                self.descend(Path::new(SourceExpr::new(&it.name, None), it.type_of, None), rest, 0)
            },
        )
    }

    /// Descends into the part that contains the offset. With an index, the constant part of the
    /// offset may lie just outside the array, as it does for `a[i - 1]`.
    fn choose<T: Copy>(
        &self,
        parts: impl Iterator<Item = (i64, T)>,
        rest: &LinearSum,
        size_of: impl Fn(T) -> Option<i64>,
        enter: impl Fn(T, i64, &LinearSum) -> Vec<Path>,
    ) -> Vec<Path> {
        const STRAY_ELEMENTS: i64 = 2;
        let slack = rest.parts.iter().map(|it| it.1.saturating_abs()).max().unwrap_or(0);
        let distance = |(start, part): (i64, T)| {
            let offset = rest.constant.wrapping_sub(start);
            let size = || size_of(part).unwrap_or(i64::MAX);
            let distance =
                if offset < 0 { offset.saturating_neg() } else { (offset - size() + 1).max(0) };
            (distance <= slack.saturating_mul(STRAY_ELEMENTS)).then_some((distance, start, part))
        };
        let mut near: Vec<_> = parts.filter_map(distance).collect();
        near.sort_by_key(|it| it.0);
        let mut best = Vec::new();
        for (_, start, part) in near {
            let found =
                enter(part, start, &rest.clone().plus(LinearSum::constant(start.wrapping_neg())));
            if fit(&found) > fit(&best) {
                best = found;
            }
            if fit(&best) == Some(Fit::Named) {
                break;
            }
        }
        best
    }

    /// `added` is what the code has added to the pointer itself, as for `(p + 1)->x`. Any other
    /// offset past a struct's end belongs to a flexible array, or to a cast.
    fn pointee(&self, pointer: Path, target: TypeId, rest: &LinearSum, added: i64) -> Vec<Path> {
        let pointer = Path { type_of: Some(target), ..pointer };
        let Some(size) = self.types.size(target) else { return self.descend(pointer, rest, 0) };
        let is_indexed_within = rest.parts.iter().any(|it| it.1 % size != 0);
        let steps = match self.types.get(target) {
            DwarfType::Record(_) if is_indexed_within => 0,
            DwarfType::Record(_) if rest.constant >= 0 => {
                added / size * i64::from(added % size == 0)
            }
            _ => rest.constant.div_euclid(size),
        };
        match self.index(rest, size, steps) {
            Some((index, rest)) if index.text != "0" => {
                let address = pointer.address.filter(|_| index.epoch == Some(u32::MAX));
                let address = address.map(|it| it.plus(steps.wrapping_mul(size)));
                self.descend(Path::new(pointer.name.element(&index), target, address), &rest, 0)
            }
            _ => self.descend(pointer, rest, 0),
        }
    }

    /// Splits an offset into the index of an element of `size` bytes, and the offset within it.
    fn index(&self, rest: &LinearSum, size: i64, steps: i64) -> Option<(SourceExpr, LinearSum)> {
        let (outer, parts): (Vec<_>, _) =
            rest.parts.iter().cloned().partition(|it| it.1 % size == 0);
        let outer = outer.into_iter().map(|(term, factor)| (term, factor / size)).collect();
        let index = LinearSum { parts: outer, constant: steps }.name(self.types)?;
        Some((
            index,
            LinearSum { parts, constant: rest.constant.wrapping_sub(steps.wrapping_mul(size)) },
        ))
    }

    fn descend(&self, path: Path, rest: &LinearSum, depth: usize) -> Vec<Path> {
        let is_start = rest.as_constant() == Some(0);
        match (self.types.get(path.type_of), self.goal) {
            _ if depth == NESTING_LIMIT => Vec::new(),
            (DwarfType::Record(record), Goal::Object) if is_library(record) => {
                Vec::from_iter(is_start.then_some(path))
            }
            (DwarfType::Array(element, _), Goal::Object) if self.types.is_character(*element) => {
                Vec::from_iter(is_start.then_some(path))
            }
            (DwarfType::Array(element, _), _) => {
                let Some(size) = self.types.size(*element) else { return Vec::new() };
                let steps = rest.constant.div_euclid(size);
                let Some((index, inner)) = self.index(rest, size, steps) else { return Vec::new() };
                let address = path.address.clone().filter(|_| rest.parts.is_empty());
                let address = address.map(|it| it.plus(steps.wrapping_mul(size)));
                let own = Path::new(path.name().element(&index), *element, address);
                self.descend(Path { fit: path.fit, ..own }, &inner, depth + 1)
            }
            (DwarfType::Record(record), _) => {
                let found = self.field(&path, record, rest, depth);
                let is_inside = |offset| (0..record.size.unwrap_or(0) as i64).contains(&offset);
                match found.is_empty() && rest.as_constant().is_some_and(is_inside) {
                    true => self.bytes(path, rest),
                    false => found,
                }
            }
            (_, Goal::Object) => Vec::new(),
            (_, Goal::Scalar(bytes)) => match (self.types.size(path.type_of), rest.as_constant()) {
                (Some(size), Some(0)) if bytes <= size => vec![path],
                (Some(size), Some(offset)) if (0..size).contains(&offset) => self.bytes(path, rest),
                _ => Vec::new(),
            },
        }
    }

    fn field(
        &self,
        owner: &Path,
        record: &RecordType,
        rest: &LinearSum,
        depth: usize,
    ) -> Vec<Path> {
        let bit_fields = self.bit_fields(owner, record, rest);
        if !bit_fields.is_empty() {
            return bit_fields;
        }
        let mut fields: Vec<&Field> = record.fields.iter().filter(|it| it.bits.is_none()).collect();
        let last = fields.iter().map(|it| it.offset).max();
        if record.is_union {
            let members = &self.statement().members;
            fields.retain(|it| it.name.as_ref().is_none_or(|name| members.contains(&name[..])));
        }
        let enter = |field: &Field, start: i64, rest: &LinearSum| {
            let address = owner.address.clone().map(|it| it.plus(start));
            let mut path = Path { type_of: Some(field.type_of), address, ..owner.clone() };
            if let Some(name) = &field.name {
                (path.name, path.is_pointer) = (owner.member(name), false);
                if !self.is_mentioned(name) {
                    path.fit = path.fit.min(Fit::Unmentioned);
                }
            }
            self.descend(path, rest, depth + 1)
        };
        let placed = fields.iter().map(|&field| (field.offset as i64 / 8, field));
        let found = self.choose(placed.clone(), rest, |it| self.types.size(it.type_of), enter);
        // Older C writes a flexible array member as an array of one element at the end of a struct.
        let is_flexible = |(_, field): &(i64, &Field)| {
            Some(field.offset) == last
                && matches!(self.types.get(field.type_of), DwarfType::Array(..))
        };
        match placed.into_iter().find(is_flexible) {
            Some((start, field)) if found.is_empty() && rest.constant >= start => {
                enter(field, start, &rest.clone().plus(LinearSum::constant(-start)))
            }
            _ => found,
        }
    }

    /// The bit fields that the statement mentions and that lie wholly within the access.
    fn bit_fields(&self, owner: &Path, record: &RecordType, rest: &LinearSum) -> Vec<Path> {
        let (Goal::Scalar(bytes @ ..=8), Some(offset)) = (self.goal, rest.as_constant()) else {
            return Vec::new();
        };
        let path = |field: &Field| {
            let (name, width) = (field.name.as_ref()?, field.bits?);
            let shift = (field.offset as i64).checked_sub(offset.checked_mul(8)?)?;
            let is_inside = shift >= 0 && shift + i64::from(width) <= 8 * bytes;
            (is_inside && self.statement().all.contains(&name[..])).then(|| Path {
                bits: Some((shift as u8, width)),
                ..Path::new(owner.member(name), field.type_of, None)
            })
        };
        record.fields.iter().filter_map(path).collect()
    }

    /// Guesses the field behind a pointer cast, which leaves no trace in machine code. It succeeds
    /// if the statement mentions exactly one field that lies at this offset in any struct.
    fn cast(&self, root: &Path, rest: &LinearSum) -> Option<Vec<Path>> {
        let members = &self.statement().members;
        let mut owners: Vec<TypeId> =
            members.iter().flat_map(|it| self.types.owners_of(it)).copied().collect();
        owners.sort();
        owners.dedup();
        let name = root.name.clone().inexact();
        let as_owner = |owner| Path { name: name.clone(), type_of: Some(owner), ..root.clone() };
        let is_meant = |paths: &Vec<Path>| {
            let last = |path: &Path| {
                let text = &path.name.text[path.name.text.floor_char_boundary(name.text.len())..];
                let word = text.split('[').next()?.rsplit(['.', '>']).next()?;
                Some(members.contains(word))
            };
            fit(paths) == Some(Fit::Named) && last(&paths[0]) == Some(true)
        };
        let is_struct =
            |it: &TypeId| matches!(self.types.get(*it), DwarfType::Record(it) if !it.is_union);
        let found =
            owners.into_iter().filter(is_struct).map(|it| self.descend(as_owner(it), rest, 0));
        let mut found: Vec<_> = found.filter(is_meant).collect();
        // Prefer the longest path, since `p->a.b` also matches as `->b` of the type of `a`.
        found.sort_by_key(|paths| std::cmp::Reverse(paths[0].name.text.len()));
        let field =
            |paths: &Vec<Path>| paths[0].name.text.rsplit(['.', '>']).next().map(str::to_owned);
        found
            .iter()
            .all(|other| field(other) == field(&found[0]))
            .then(|| found.into_iter().next())?
    }

    fn bytes(&self, path: Path, rest: &LinearSum) -> Vec<Path> {
        let (Goal::Scalar(size), Some(offset)) = (self.goal, rest.name(self.types)) else {
            return Vec::new();
        };
        let start = if path.is_pointer { path.name.clone() } else { path.name.prefixed("&") };
        let cast = ["char", "short", "int", "long", "__int128"][size.ilog2().min(4) as usize];
        let name = match &offset.text[..] {
            "0" if self.types.size(path.type_of) == Some(size) => path.name(),
            "0" => start.read_as(cast),
            _ => start.prefixed("(char *)").infix("+", &offset).read_as(cast),
        };
        vec![Path { fit: Fit::Bytes, ..Path::new(name.inexact(), None, None) }]
    }

    fn is_mentioned(&self, field: &str) -> bool {
        let words = self.context.words(self.context.function.place(self.at).0);
        words.all.contains(field)
            || field.strip_prefix("__").is_some_and(|it| words.all.contains(it))
    }

    fn statement(&self) -> &Words<'r> {
        self.statement.get_or_init(|| {
            let (_, file, line) = self.context.function.place(self.at);
            self.context.sources.statement(file, line)
        })
    }
}

fn fit(paths: &[Path]) -> Option<Fit> {
    paths.first().map(|path| path.fit)
}
