//! Turns the events of a trace into rows.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use whybroke_schemas::invariants::{Column, Site, Sort, Spot};
use whybroke_schemas::points::{Point, PointKind, Points, Role, Value, ValueKind, Variable};
use whybroke_schemas::trace::Event;

use crate::{CallStack, Layout, Surroundings};

/// The values of one sample, by column.
pub struct Row<'r> {
    pub own: &'r [Value],
    pub derived: &'r [Value],
    /// The columns that differ from the point's last visit, in order.
    pub fresh: &'r [u16],
}

impl<'r> Row<'r> {
    pub fn get(&self, column: usize) -> &'r Value {
        self.own.get(column).unwrap_or_else(|| &self.derived[column - self.own.len()])
    }
}

pub struct Sampler<'s> {
    points: &'s Points,
    /// By function; `None` for one that is not watched.
    names: Vec<Option<Arc<str>>>,
    /// By function: whether an exit speaks of the values at its entry.
    recalls: Vec<bool>,
    /// By point.
    watched: Vec<Option<Box<Watched>>>,
    stacks: Vec<CallStack>,
    run: u64,
    derived: Vec<Value>,
    fresh: Vec<u16>,
}

struct Watched {
    spot: Spot,
    layout: Layout,
    /// The run of the last visit, and the derived values then.
    last: (u64, Vec<Value>),
}

impl<'s> Sampler<'s> {
    /// The context is that among the functions that are watched, so that it means the same
    /// whatever else a plan probes.
    pub fn new(points: &'s Points, is_watched: impl Fn(u32) -> bool) -> Sampler<'s> {
        let name = |(index, it): (u32, _)| is_watched(index).then(|| Arc::from(it));
        let names: Vec<_> =
            (0..).zip(points.functions.iter().map(|it| &it.name[..])).map(name).collect();
        let columns = |point: &Point| point.variables.iter().map(|it| column(points, it)).collect();
        // The instances of a template share their function, and perhaps not their variables.
        let mut entries: FxHashMap<u32, Option<&Point>> = FxHashMap::default();
        for point in points.points.iter().filter(|it| it.kind == PointKind::Entry) {
            let known = entries.entry(point.function).or_insert(Some(point));
            *known = known.filter(|it| it.variables == point.variables);
        }
        let watch = |point: &Point| {
            let spot = Spot::of(point).filter(|_| names[point.function as usize].is_some())?;
            let entry =
                entries.get(&point.function).copied().flatten().filter(|_| spot == Spot::Exit);
            let layout = Layout::new(spot, columns(point), &entry.map(columns).unwrap_or_default());
            Some(Box::new(Watched { spot, layout, last: (0, Vec::new()) }))
        };
        let watched = points.points.iter().map(watch).collect();
        let mut recalls = vec![false; names.len()];
        for exit in points.points.iter().filter(|it| it.kind == PointKind::Exit) {
            recalls[exit.function as usize] |= !exit.variables.is_empty();
        }
        let (stacks, derived, fresh) = Default::default();
        Sampler { points, names, recalls, watched, stacks, run: 0, derived, fresh }
    }

    pub fn columns(&self, point: u32) -> Option<&[Column]> {
        Some(&self.watched[point as usize].as_ref()?.layout.columns)
    }

    pub fn site(&self, point: u32) -> Option<Site> {
        let Watched { spot, layout, .. } = self.watched[point as usize].as_deref()?;
        let function = self.points.points[point as usize].function as usize;
        Some(Site {
            function: self.points.functions[function].clone(),
            spot: *spot,
            columns: layout.columns.clone(),
            constants: self.points.constants[function].clone(),
        })
    }

    pub fn start_run(&mut self) {
        self.stacks.clear();
        self.run += 1;
    }

    /// Must see every event of a run. `None` for a point that is not watched.
    #[inline]
    pub fn row<'r>(&'r mut self, event: &Event<'r>) -> Option<Row<'r>> {
        let Watched { spot, layout, last } = self.watched[event.point as usize].as_deref_mut()?;
        let own = event.values;
        if layout.columns.len() == own.len() {
            return Some(Row { own, derived: &[], fresh: event.changed });
        }
        let (stream, depth) = (event.stream as usize, u64::from(event.depth));
        self.stacks.resize_with(self.stacks.len().max(stream + 1), CallStack::default);
        let function = self.points.points[event.point as usize].function as usize;
        let (stack, name) = (&mut self.stacks[stream], self.names[function].as_ref()?);
        stack.unwind(depth - u64::from(*spot == Spot::Entry));
        let around = match spot {
            Spot::Entry => stack.enter(name, depth, if self.recalls[function] { own } else { &[] }),
            Spot::Exit => stack.exit(name, depth),
            _ => Surroundings::default(),
        };
        layout.derive(own, around, &mut self.derived);
        event.changed.clone_into(&mut self.fresh);
        let is_fresh = |&it: &usize| last.0 != self.run || last.1[it] != self.derived[it];
        self.fresh
            .extend((0..self.derived.len()).filter(is_fresh).map(|it| (own.len() + it) as u16));
        last.0 = self.run;
        std::mem::swap(&mut last.1, &mut self.derived);
        Some(Row { own, derived: &last.1, fresh: &self.fresh })
    }
}

fn column(points: &Points, variable: &Variable) -> Column {
    let (sort, labels) = match variable.kind {
        // A branch is the automata's matter, and untyped bytes may mean nothing.
        _ if variable.role == Role::Test => (Sort::Ignored, Vec::new()),
        ValueKind::Untyped => (Sort::Ignored, Vec::new()),
        ValueKind::Integer if variable.name.ends_with(".size()") => (Sort::Count, Vec::new()),
        ValueKind::Integer => (Sort::Integer, Vec::new()),
        ValueKind::Boolean => (Sort::Label, Layout::truths()),
        ValueKind::Enum(index) => (Sort::Label, points.enums[index as usize].clone()),
        ValueKind::Float => (Sort::Float, Vec::new()),
        ValueKind::Pointer => (Sort::Pointer, Vec::new()),
        ValueKind::Text => (Sort::Text, Vec::new()),
    };
    // What a function never names does not explain it, and would multiply the pairs.
    let class = Some(-1).filter(|_| variable.role != Role::Unmentioned);
    Column { labels, class, ..Layout::scalar(variable.key(), sort) }
}
