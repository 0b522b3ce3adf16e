//! Turns the events of a trace into rows.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use whybroke_schemas::invariants::{Column, Site, Sort, Spot};
use whybroke_schemas::points::{Point, PointKind, Points, Role, Value, ValueKind, Variable};
use whybroke_schemas::trace::Event;

use crate::{CallStack, SiteLayout, Surroundings};

/// The values of one sample, by column.
pub struct Row<'r> {
    pub own: &'r [Value],
    pub derived: &'r [Value],
    /// The columns whose value differs from the point's last visit: first the own ones, and then
    /// the derived ones.
    pub fresh: [&'r [u16]; 2],
}

impl<'r> Row<'r> {
    #[inline]
    pub fn get(&self, column: usize) -> &'r Value {
        self.own.get(column).unwrap_or_else(|| &self.derived[column - self.own.len()])
    }
}

pub struct Sampler<'s> {
    points: &'s Points,
    /// The name of each function.
    names: Vec<Arc<str>>,
    /// For each function, whether its exits use the values at its entry.
    recalls: Vec<bool>,
    /// The state of each point, or `None` if the point is not watched.
    watched: Vec<Option<Box<Watched>>>,
    stacks: Vec<CallStack>,
    run: u64,
    fresh: Vec<u16>,
}

struct Watched {
    spot: Spot,
    layout: SiteLayout,
    function: u32,
    /// The run of the last visit.
    run: u64,
}

impl<'s> Sampler<'s> {
    /// The calling context counts only watched functions, so that it means the same whatever else a
    /// plan probes.
    pub fn new(points: &'s Points, is_watched: impl Fn(u32) -> bool) -> Sampler<'s> {
        let names = Vec::from_iter(points.functions.iter().map(|it| Arc::from(&it.name[..])));
        let columns = |point: &Point| point.variables.iter().map(|it| column(points, it)).collect();
        // The instances of a template count as one function, but their variables may differ.
        let mut entries: FxHashMap<u32, Option<&Point>> = FxHashMap::default();
        for point in points.points.iter().filter(|it| it.kind == PointKind::Entry) {
            let known = entries.entry(point.function).or_insert(Some(point));
            *known = known.filter(|it| it.variables == point.variables);
        }
        let watch = |point: &Point| {
            let spot = Spot::of(point).filter(|_| is_watched(point.function))?;
            let entry =
                entries.get(&point.function).copied().flatten().filter(|_| spot == Spot::Exit);
            let layout =
                SiteLayout::new(spot, columns(point), &entry.map(columns).unwrap_or_default());
            Some(Box::new(Watched { spot, layout, function: point.function, run: 0 }))
        };
        let watched = points.points.iter().map(watch).collect();
        let mut recalls = vec![false; names.len()];
        for exit in points.points.iter().filter(|it| it.kind == PointKind::Exit) {
            recalls[exit.function as usize] |= !exit.variables.is_empty();
        }
        Sampler { points, names, recalls, watched, stacks: Vec::new(), run: 0, fresh: Vec::new() }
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

    /// Returns the event's row, or `None` if its point is not watched. It must be called for every
    /// event of a run, to keep track of the calls.
    #[inline]
    pub fn row<'r>(&'r mut self, event: &Event<'r>) -> Option<Row<'r>> {
        let Watched { spot, layout, function, run } =
            self.watched[event.point as usize].as_deref_mut()?;
        let own = event.values;
        if layout.columns.len() == own.len() {
            return Some(Row { own, derived: &[], fresh: [event.changed, &[]] });
        }
        let (stream, depth) = (event.stream as usize, u64::from(event.depth));
        if self.stacks.len() <= stream {
            self.stacks.resize_with(stream + 1, CallStack::default);
        }
        let stack = &mut self.stacks[stream];
        stack.unwind(depth - u64::from(*spot == Spot::Entry));
        let around = match spot {
            Spot::Entry if self.recalls[*function as usize] => stack.enter(*function, depth, own),
            Spot::Entry => stack.enter(*function, depth, &[]),
            Spot::Exit => stack.exit(*function, depth),
            _ => Surroundings::default(),
        };
        if std::mem::replace(run, self.run) != self.run {
            layout.forget();
        }
        self.fresh.clear();
        layout.derive(own, &around, &self.names, |it| self.fresh.push(it));
        Some(Row { own, derived: layout.derived(), fresh: [event.changed, &self.fresh] })
    }
}

fn column(points: &Points, variable: &Variable) -> Column {
    let (sort, labels) = match variable.kind {
        // The automata already model branches, and untyped bytes may mean nothing.
        _ if variable.role == Role::Test => (Sort::Ignored, Vec::new()),
        ValueKind::Untyped => (Sort::Ignored, Vec::new()),
        ValueKind::Integer if variable.name.ends_with(".size()") => (Sort::Count, Vec::new()),
        ValueKind::Integer => (Sort::Integer, Vec::new()),
        ValueKind::Boolean => (Sort::Label, SiteLayout::truths()),
        ValueKind::Enum(index) => (Sort::Label, points.enums[index as usize].clone()),
        ValueKind::Float => (Sort::Float, Vec::new()),
        ValueKind::Pointer => (Sort::Pointer, Vec::new()),
        ValueKind::Text => (Sort::Text, Vec::new()),
    };
    // A variable that the function never mentions does not explain its behaviour, and comparing it
    // would multiply the pairs.
    let class = Some(-1).filter(|_| variable.role != Role::Unmentioned);
    Column { labels, class, ..SiteLayout::scalar(variable.key(), sort) }
}
