//! The edges that lead from a difference between the runs to its causes. None leads on from a value on
//! which the runs agree.
//!
//! A read's data edge leads to the last write of its memory cell in its own run. The way from a value
//! that differs forks into both runs, and so finds a stale write as it finds a missing one.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::{Role, ValueKind};
use whybroke_schemas::trace::dependences::{Dependence, Operation};

use crate::compare::Contrast;
use crate::graph::{Event, STATEMENT_SIZE, Standing, Vertex, link_of};

/// That a pointer differs though it seems to agree counts as so many assumptions: it is the last resort.
pub(super) const AGREEMENT: u32 = 1000;

pub(super) struct Edge<'r> {
    pub cause: Vertex<'r>,
    pub link: Link,
    /// 0 if it is sure to carry a difference. One through a library may not.
    pub assumptions: u32,
}

#[derive(Default)]
pub(super) struct Causes<'r> {
    /// Where [`Causes::climb`] has led from each branch.
    climbed: RefCell<FxHashMap<Vertex<'r>, Option<Vertex<'r>>>>,
}

impl<'r> Causes<'r> {
    pub(super) fn of(&self, effect: Vertex<'r>) -> Vec<Edge<'r>> {
        let (standing, mut edges) = (effect.standing(), Vec::new());
        let mut add = |cause: Option<Vertex<'r>>, link, assumptions: u32| {
            let Some(cause) = cause else { return };
            let is_doubtful = cause.operation == Operation::Opaque || cause.is_noise();
            edges.push(Edge { cause, link, assumptions: assumptions.max(is_doubtful.into()) });
        };
        let command = effect.wrong_command();
        command.iter().flat_map(|own| own.starts()).for_each(|own| add(Some(own), Link::Data, 0));
        // Unchanged code that only one run comes to is explained by why it ran, before what it read.
        let is_detour = standing == Standing::Alone && !effect.is_changed() || command.is_some();
        for (dependence, input) in effect.inputs() {
            // A right value may have gone to a wrong place. Another needs no such excuse.
            let assumptions = match (standing, dependence == Dependence::Target) {
                (Standing::Agrees, false) if !is_pointer(effect) => continue,
                (Standing::Agrees, false) => AGREEMENT,
                (Standing::Differs(Contrast::Plain) | Standing::Alone, true) => 1,
                _ => is_detour.into(),
            };
            add(Some(input), link_of(dependence), assumptions);
        }
        let mut has_parted = false;
        match standing {
            Standing::Differs(_) => add(effect.partner(), Link::Data, 0),
            Standing::Alone if effect.is_changed() => {
                add(effect.control(), Link::Control, 0);
                // The failing run may have another test in the place of an edited one.
                has_parted = !effect.is_failing() && effect.is(Role::Test);
            }
            Standing::Alone => {
                let control = self.climb(effect);
                add(control, Link::Control, 0);
                has_parted = control.is_none_or(|own| !own.is_alone() && !own.differs());
            }
            // A choice of a `?:`, or one in code that has no probes.
            Standing::Unnamed => {
                let chooses =
                    |own: &Vertex| own.event == effect.event || own.operation == Operation::Branch;
                add(effect.control().filter(chooses), Link::Control, 0);
            }
            Standing::Agrees => {}
        }
        for side in Side::BOTH.into_iter().filter(|_| has_parted) {
            add(effect.anchor().and_then(|both| parting(both[side])), Link::Omitted, 0);
        }
        edges
    }

    /// Goes up past the branches of unchanged code that only one run has, which may be millions.
    fn climb(&self, effect: Vertex<'r>) -> Option<Vertex<'r>> {
        let (mut climbed, mut passed) = (self.climbed.borrow_mut(), Vec::new());
        let top = effect.controls().find_map(|control| {
            let is_leap =
                matches!(control.operation, Operation::Call | Operation::Jump | Operation::Opaque);
            if is_leap || control.is_changed() || !control.is_alone() {
                return Some(Some(control));
            }
            passed.push(control);
            climbed.get(&control).copied()
        });
        climbed.extend(passed.into_iter().step_by(STATEMENT_SIZE).map(|own| (own, top.flatten())));
        top.flatten()
    }
}

/// Two pointers may agree only because each is new.
pub(super) fn is_pointer(vertex: Vertex) -> bool {
    let kind = vertex.cell().map(|cell| cell.variable().kind);
    matches!(kind, Some(ValueKind::Pointer | ValueKind::Text))
}

/// The runs part after `anchor`, though no branch of both differs. So one has left by a way that never
/// comes back, or changed code has led them apart. This is the test or the line that has done so.
fn parting(anchor: Event) -> Option<Vertex> {
    // A line that has moved is the same in both versions, and new to this run all the same.
    let is_own = |event: &Event| {
        let has_moved = event.is_in_changed_function() && event.depth() == anchor.depth();
        (event.is_changed() || has_moved) && !event.is_shared()
    };
    let events = [anchor].into_iter().chain(anchor.following().take_while(is_own));
    let events = Vec::from_iter(events.take(STATEMENT_SIZE));
    let (last, mut values) = (*events.last()?, events.iter().rev().flat_map(|own| own.vertices()));
    let test = values.find(|value| value.is(Role::Test) && !value.agrees());
    test.or(last.is_changed().then(|| last.bare_vertex()))
}
