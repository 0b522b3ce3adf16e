//! An event: its point, its call, and where the other run is at that time.

use std::iter::successors;

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::Moment;
use whybroke_schemas::points::{Function, Point, PointKind, Points};
use whybroke_schemas::trace::dependences::Position;
use whybroke_schemas::trace::extent::Window;

use super::STATEMENT_SIZE;
use crate::runs::Runs;
use crate::trail::Trail;

/// One that was recorded. Those of a stream are ordered by their time.
#[derive(Clone, Copy)]
pub(crate) struct Event<'r> {
    pub runs: &'r Runs<'r>,
    pub side: Side,
    pub position: Position,
}

super::keyed!(Event);

impl<'r> Runs<'r> {
    pub(crate) fn event(&'r self, side: Side, position: Position) -> Option<Event<'r>> {
        self.trails[side].get(position.stream as usize)?.points.get(position.event as usize)?;
        Some(Event { runs: self, side, position })
    }

    /// Stream by stream.
    pub(crate) fn events(&'r self, side: Side) -> impl DoubleEndedIterator<Item = Event<'r>> {
        self.trails[side].iter().enumerate().flat_map(move |(stream, trail)| {
            let at = move |event| Position { stream: stream as u32, event };
            (0..trail.points.len() as u32).map(move |n| Event { runs: self, side, position: at(n) })
        })
    }

    /// `None` unless the moment was recorded.
    pub(crate) fn event_at(&'r self, side: Side, moment: &Moment) -> Option<Event<'r>> {
        let mut visits = self.events(side).filter(|event| event.point_index() == moment.point);
        visits.find(|event| event.moment().as_ref() == Some(moment))
    }
}

impl<'r> Event<'r> {
    fn key(self) -> (Side, Position) {
        (self.side, self.position)
    }

    pub(crate) fn is_failing(self) -> bool {
        self.side == Side::Bad
    }

    fn trail(self) -> &'r Trail {
        &self.runs.trails[self.side][self.position.stream as usize]
    }

    pub(crate) fn window(self) -> Option<&'r Window> {
        self.runs.traced[self.side].run().window(self.position.stream)
    }

    /// The name of its thread, which all windows of that share.
    pub(crate) fn thread(self) -> &'r str {
        &self.runs.traced[self.side].run().streams[self.position.stream as usize]
    }

    /// `None` for a call that was made before its window opened.
    pub(crate) fn moment(self) -> Option<Moment> {
        let hit = self.trail().hit(self.window(), self.position.event)?;
        Some(Moment { stream: self.thread().to_owned(), point: self.point_index(), hit })
    }

    /// Those of its run's version.
    pub(crate) fn points(self) -> &'r Points {
        self.runs.points[self.side]
    }

    pub(crate) fn point_index(self) -> u32 {
        self.trail().points[self.position.event as usize]
    }

    pub(crate) fn point(self) -> &'r Point {
        &self.points().points[self.point_index() as usize]
    }

    /// The index of the same point in the other version.
    pub(crate) fn other_point(self) -> Option<u32> {
        self.runs.matching.partner(self.side, self.point_index())
    }

    pub(crate) fn function(self) -> &'r Function {
        self.points().function_of(self.point())
    }

    pub(crate) fn is_entry(self) -> bool {
        self.point().kind == PointKind::Entry
    }

    pub(crate) fn is_exit(self) -> bool {
        self.point().kind == PointKind::Exit
    }

    pub(crate) fn is_call(self) -> bool {
        self.point().kind.is_call()
    }

    pub(crate) fn is_library_call(self) -> bool {
        matches!(self.point().kind, PointKind::LibraryCall(_))
    }

    /// Whether the other version lacks its line.
    pub(crate) fn is_changed(self) -> bool {
        self.runs.matching.is_changed(self.side, self.point_index())
    }

    pub(crate) fn is_in_changed_function(self) -> bool {
        self.runs.matching.changed_functions[self.side][self.point().function as usize]
    }

    /// Another of its stream.
    pub(crate) fn at(self, event: u32) -> Option<Event<'r>> {
        self.runs.event(self.side, Position { event, ..self.position })
    }

    /// The events after it in its stream, be they of other calls.
    pub(crate) fn following(self) -> impl Iterator<Item = Event<'r>> + Clone {
        (self.position.event + 1..).map_while(move |event| self.at(event))
    }

    /// The events before it in its stream, latest first.
    pub(crate) fn preceding(self) -> impl Iterator<Item = Event<'r>> + Clone {
        (0..self.position.event).rev().map_while(move |event| self.at(event))
    }

    /// In events, from another of its stream.
    pub(crate) fn distance(self, other: Event) -> u32 {
        self.position.event.abs_diff(other.position.event)
    }

    pub(crate) fn depth(self) -> u16 {
        self.trail().depths[self.position.event as usize]
    }

    /// The first event of the call that holds it.
    pub(crate) fn entry(self) -> Event<'r> {
        let event = self.trail().entries[self.position.event as usize];
        Event { position: Position { event, ..self.position }, ..self }
    }

    /// Whether the call of `outer`, which comes before it, is still open.
    pub(crate) fn is_during(self, outer: Event) -> bool {
        self.depth() > outer.depth() || self.entry() == outer.entry()
    }

    /// The events after it in its own call.
    pub(crate) fn later(self) -> impl Iterator<Item = Event<'r>> {
        let inside = self.following().take_while(move |event| event.is_during(self));
        inside.filter(move |event| event.depth() == self.depth())
    }

    /// The events before it in its own call, latest first.
    pub(crate) fn earlier(self) -> impl Iterator<Item = Event<'r>> {
        let entry = self.entry();
        let inside = self.preceding().take_while(move |&event| event >= entry);
        inside.filter(move |event| event.depth() == self.depth())
    }

    /// The latest event of each open call around it, innermost first.
    pub(crate) fn callers(self) -> impl Iterator<Item = Event<'r>> {
        let before_call = |inner: &Event<'r>| inner.entry().preceding().next();
        // A library may call back several times in a row.
        let caller = move |inner: &Event<'r>| {
            let depth = Some(inner.depth()).filter(|&depth| depth > 1)?;
            successors(before_call(&inner.beginning()), before_call)
                .find(|event| event.depth() < depth)
        };
        successors(caller(&self), caller)
    }

    /// As [`Event::entry`], but past what an optimiser has moved into an inlined call from its caller.
    pub(crate) fn beginning(self) -> Event<'r> {
        let first = self.entry();
        let is_resumed = first.point().inlined > 0 && !first.is_entry();
        let mut earlier = first.preceding().take(if is_resumed { STATEMENT_SIZE } else { 0 });
        let is_same =
            |own: &Event| own.function() == first.function() && own.depth() == first.depth();
        earlier.find(|own| own.is_entry() && is_same(own)).unwrap_or(first)
    }

    /// The latest event up to this one that both runs have.
    pub(crate) fn anchor(self) -> Option<Sides<Event<'r>>> {
        let (streams, alignment) = self.runs.alignment(self.side, self.position.stream)?;
        Some(self.pair(*streams, alignment.anchor(self.side, self.position.event)?))
    }

    /// For an event that only its own run has: the next one that both have.
    pub(crate) fn rejoining(self) -> Option<Sides<Event<'r>>> {
        let (streams, alignment) = self.runs.alignment(self.side, self.position.stream)?;
        Some(self.pair(*streams, alignment.next_pair(self.side, self.position.event)?))
    }

    fn pair(self, streams: Sides<u32>, events: Sides<u32>) -> Sides<Event<'r>> {
        let position = |side: Side| Position { stream: streams[side], event: events[side] };
        Sides::from_fn(|side| Event { side, position: position(side), ..self })
    }

    /// The same event in the other run.
    pub(crate) fn counterpart(self) -> Option<Event<'r>> {
        self.anchor().filter(|both| both[self.side] == self).map(|both| both[self.side.other()])
    }

    pub(crate) fn is_shared(self) -> bool {
        self.counterpart().is_some()
    }

    /// Itself, and its counterpart.
    pub(crate) fn in_each_run(self) -> Sides<Option<Event<'r>>> {
        Sides::of(self.side, Some(self), self.counterpart())
    }

    /// The failing run's event, or else its last one before the passing run went its own way.
    pub(crate) fn failing_event(self) -> Option<Event<'r>> {
        if self.is_failing() { Some(self) } else { Some(self.anchor()?.bad) }
    }
}
