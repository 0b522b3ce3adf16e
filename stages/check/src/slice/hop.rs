//! One hop of the slice: from a difference back to the nearest one that it depends on, or else to
//! changed code.
//!
//! The search runs through both runs. It passes what has no value to compare, and stops at each
//! value that they agree on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::{PointKind, Role, ValueKind};
use whybroke_schemas::trace::dependences::{Dependence, NONE, Node, Operation, Position};

use crate::compare::Contrast;
use crate::runs::{Handle, Runs, Standing};

/// What it costs to follow a dependence. A value explains more than the address that it came
/// through, and that more than a write which did not happen.
const DATA: u32 = 1;
const ADDRESS: u32 = 4;
const CONTROL: u32 = 2;
const OMISSION: u32 = 6;
/// Unchanged code that only one run comes to is explained by why it ran, before what it read.
const DETOUR: u32 = 12;
const NOISE: u32 = 40;
/// Past changed code, an earlier difference must lie this close to count as its cause.
const PAST_CHANGE: u32 = 12;
/// The most nodes that one hop visits.
const VISIT_LIMIT: usize = 500_000;

/// Each node with how the one before it in the list depends on it.
pub(super) type Path = Vec<(Handle, Link)>;

#[derive(Default)]
pub(super) struct Hop {
    /// To the nearest difference.
    pub difference: Option<Path>,
    /// To the nearest changed code of each version, with the cost.
    pub changes: Sides<Option<(u32, Path)>>,
    /// To a node that only one run has, since changed code at this event has led it another way.
    pub parting: Option<(Path, Side, Position)>,
}

/// The cost of a way to a node, that node, and the one before it. Of two that cost the same, the later node comes first.
type Arrival = (u32, Reverse<Handle>, Option<Handle>, Link);

pub(super) struct Search<'s> {
    runs: &'s Runs<'s>,
    /// The nodes that are known to lead nowhere.
    dead: &'s FxHashSet<Handle>,
    /// Whether to go past pointers that agree. They may do so only because both are new.
    doubts_pointers: bool,
    queue: BinaryHeap<Reverse<Arrival>>,
    reached: FxHashMap<Handle, (Option<Handle>, Link)>,
    /// The nodes in changed code, and those that were reached through one.
    past_change: FxHashSet<Handle>,
    hop: Hop,
}

impl<'s> Search<'s> {
    pub(super) fn new(
        runs: &'s Runs,
        dead: &'s FxHashSet<Handle>,
        doubts_pointers: bool,
    ) -> Search<'s> {
        let (queue, reached, past_change, hop) = Default::default();
        Search { runs, dead, doubts_pointers, queue, reached, past_change, hop }
    }

    /// Each start comes with a cost. Also returns the nodes that were visited.
    pub(super) fn run(mut self, starts: &[(Handle, u32)]) -> (Hop, Vec<Handle>) {
        self.queue.extend(
            starts.iter().map(|&(it, cost)| Reverse((cost, Reverse(it), None, Link::Data))),
        );
        let mut limit = u32::MAX;
        while let Some(Reverse((cost, Reverse(handle), from, link))) = self.queue.pop() {
            if cost > limit || self.reached.len() >= VISIT_LIMIT {
                break;
            }
            let Some(node) = self.runs.node(handle).filter(|_| !self.reached.contains_key(&handle))
            else {
                continue;
            };
            self.reached.insert(handle, (from, link));
            let (side, is_start) = (handle.side, from.is_none());
            let is_pointer = self
                .runs
                .variable(side, &node)
                .is_some_and(|it| matches!(it.kind, ValueKind::Pointer | ValueKind::Text));
            let standing = match self.runs.standing(side, &node) {
                Standing::Agrees if is_pointer && self.doubts_pointers => {
                    Standing::Differs(Contrast::Address)
                }
                Standing::Agrees if is_start => self.runs.mutual_standing(side, &node),
                standing => standing,
            };
            let is_changed = self.runs.is_changed(side, node.position);
            let is_past_change = from.is_some_and(|it| self.past_change.contains(&it));
            if standing == Standing::Differs(Contrast::Plain) && !is_start {
                // Deep in old code the runs are aligned by chance, and the new code tells more.
                if side == Side::Good && is_changed && is_past_change {
                    continue;
                }
                self.hop.difference = Some(self.path(handle));
                break;
            }
            // A value that changed code has written is the same for all that.
            let is_innocent = standing == Standing::Agrees
                && self.runs.variable(side, &node).is_some_and(|it| it.role != Role::Read);
            if is_changed && !is_innocent && self.hop.changes[side].is_none() {
                self.hop.changes[side] = Some((cost, self.path(handle)));
                limit = limit.min(cost + PAST_CHANGE);
            }
            if is_changed || is_past_change {
                self.past_change.insert(handle);
            }
            self.expand(handle, &node, standing, is_changed, cost);
        }
        (self.hop, self.reached.into_keys().collect())
    }

    fn expand(
        &mut self,
        handle: Handle,
        node: &Node,
        standing: Standing,
        is_changed: bool,
        cost: u32,
    ) {
        let (runs, side) = (self.runs, handle.side);
        let mut toll = match standing {
            Standing::Differs(Contrast::Noise) => NOISE,
            Standing::Alone if !is_changed => DETOUR,
            _ if node.operation == Operation::Opaque => ADDRESS,
            _ => 0,
        };
        if node.operation == Operation::Opaque
            && let Some(command) = runs.wrong_command(handle)
        {
            for side in Side::BOTH {
                command.nodes[side]
                    .into_iter()
                    .for_each(|id| self.follow(handle, Handle { side, id }, Link::Data, cost));
            }
            command
                .before
                .into_iter()
                .for_each(|it| self.follow(handle, it, Link::Data, cost + CONTROL));
            toll += DETOUR;
        }
        for &(dependence, id) in &node.inputs {
            let (link, step) = match (dependence, standing) {
                // The same value may still have gone to another place.
                (Dependence::Target, Standing::Differs(Contrast::Plain))
                    if self.reached[&handle].0.is_none() =>
                {
                    continue;
                }
                (Dependence::Target, _) => (Link::Address, ADDRESS),
                (_, Standing::Agrees) => continue,
                (Dependence::Data, _) => (Link::Data, DATA),
                (Dependence::Address, _) => (Link::Address, ADDRESS),
                (Dependence::Omitted, _) => (Link::Omitted, OMISSION),
            };
            self.follow(handle, Handle { side, id }, link, cost + toll + step);
        }
        let control = Handle { side, id: node.control };
        match standing {
            Standing::Differs(_) => {
                runs.partner(side, node).into_iter().for_each(|it| self.cross(handle, it, cost))
            }
            Standing::Alone if is_changed => {
                self.follow(handle, control, Link::Control, cost + CONTROL);
                // The failing run has another test in the place of an edited one.
                if side == Side::Good
                    && runs.is_test(side, node)
                    && runs.aligned(side, node.position).is_some()
                {
                    self.follow_parting(handle, node.position, cost + CONTROL);
                }
            }
            // That changed code reads what only its own run has written is no news.
            Standing::Alone
                if self.past_change.contains(&handle)
                    && self.reached[&handle].1 != Link::Control => {}
            Standing::Alone => {
                let (control, parent) = self.climb(control);
                self.follow(handle, control, Link::Control, cost);
                if matches!(parent, None | Some(Standing::Agrees | Standing::Unnamed)) {
                    self.follow_parting(handle, node.position, cost + OMISSION);
                }
            }
            // A choice of a `?:`, or one in code that has no probes.
            Standing::Unnamed
                if runs.node(control).is_some_and(|it| {
                    it.position == node.position || it.operation == Operation::Branch
                }) =>
            {
                self.follow(handle, control, Link::Control, cost + CONTROL);
            }
            _ => {}
        }
    }

    /// Goes up past the branches of unchanged code that only one run has, which may be millions.
    fn climb(&self, mut control: Handle) -> (Handle, Option<Standing>) {
        while let Some(node) = self.runs.node(control) {
            let standing = self.runs.standing(control.side, &node);
            if standing != Standing::Alone
                || matches!(node.operation, Operation::Call | Operation::Jump | Operation::Opaque)
                || self.runs.is_changed(control.side, node.position)
            {
                return (control, Some(standing));
            }
            control.id = node.control;
        }
        (control, None)
    }

    /// No branch above the node differs. So the other run has left by a way that never comes back,
    /// or changed code has led the runs apart.
    fn follow_parting(&mut self, from: Handle, position: Position, cost: u32) {
        let runs = self.runs;
        let Some(anchor) = runs.anchor(from.side, position) else { return };
        for side in [from.side.other(), from.side] {
            let events = (anchor[side].event..).map(|event| Position { event, ..anchor[side] });
            // A line that has moved is the same in both versions, and new to this run all the same.
            let is_beside = |it: Position| {
                runs.is_in_changed_function(side, it)
                    && runs.depth(side, it) == runs.depth(side, anchor[side])
            };
            let is_own = |&it: &Position| {
                it == anchor[side]
                    || (runs.is_changed(side, it) || is_beside(it))
                        && runs.aligned(side, it).is_none()
            };
            let own = Vec::from_iter(events.take_while(is_own).take(64));
            let values = own
                .iter()
                .rev()
                .flat_map(|&it| runs.graphs[side].values_at(it))
                .map(|(_, id)| Handle { side, id });
            let decides = |it: &Handle| {
                runs.node(*it).is_some_and(|it| {
                    runs.is_test(side, &it) && runs.standing(side, &it) != Standing::Agrees
                })
            };
            let leaving = own.last().and_then(|&it| self.cause_of_return(side, it));
            let leaving = leaving.filter(|it| values.clone().any(|own| own == *it));
            match (
                leaving.into_iter().chain(values).find(decides),
                own.last().filter(|&&it| runs.is_changed(side, it)),
            ) {
                (Some(test), _) => self.follow(from, test, Link::Omitted, cost),
                (None, Some(&last)) if self.hop.parting.is_none() => {
                    self.hop.parting = Some((self.path(from), side, last))
                }
                _ => {}
            }
        }
    }

    /// If the call returns a value right after this event, the branch that has chosen that `return`.
    fn cause_of_return(&self, side: Side, position: Position) -> Option<Handle> {
        let runs = self.runs;
        let is_exit =
            |&it: &Position| runs.point(side, it).is_some_and(|it| it.kind == PointKind::Exit);
        let exit = runs.later(side, position).take(2).find(is_exit)?;
        let result =
            runs.node(Handle { side, id: runs.graphs[side].values_at(exit).first()?.1 })?;
        let made = runs.node(Handle { side, id: result.inputs.first()?.1 })?;
        Some(Handle { side, id: made.control })
    }

    fn follow(&mut self, from: Handle, to: Handle, link: Link, cost: u32) {
        if to.id != NONE && !self.reached.contains_key(&to) && !self.dead.contains(&to) {
            self.queue.push(Reverse((cost, Reverse(to), Some(from), link)));
        }
    }

    /// Goes on at the same value in the other run, as if it had been reached in place of `own`.
    fn cross(&mut self, own: Handle, other: Handle, cost: u32) {
        let (from, link) = self.reached[&own];
        self.queue.push(Reverse((cost + DATA, Reverse(other), from, link)));
    }

    fn path(&self, last: Handle) -> Path {
        let back = std::iter::successors(Some(last), |it| self.reached[it].0);
        let mut path = Vec::from_iter(back.map(|it| (it, self.reached[&it].1)));
        path.reverse();
        path
    }
}
