//! Slices two runs back from a symptom. It does no I/O.
//!
//! The slice is cut down to a tree. Its trunk leads from the symptom, by way of the values that
//! differ, to changed code. Its twigs hold what has decided within that code.

mod bridges;
mod complaints;
mod excess;
mod hop;
mod inside;
mod misuses;
mod origins;
mod outputs;
mod provenance;
mod races;
mod stories;
mod symptoms;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashSet;
use whybroke_schemas::changes::Side;
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::facts::{Link, Usage};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::{NONE, Node, Operation, Position};

use self::hop::{Hop, Path, Search};
pub(crate) use self::symptoms::{Sign, Symptom};
use crate::compare::Contrast;
use crate::runs::{Handle, Runs, Standing};

/// The most nodes that the hops of one slice visit.
const VISIT_LIMIT: usize = 1_000_000;

#[derive(Clone, Default)]
pub(crate) struct Slice {
    /// Each comes after the one that depends on it, so the symptom's are first.
    pub members: Vec<Member>,
    /// Whether its trunk ends in changed code, or in code that computes otherwise from the same values.
    pub is_rooted: bool,
    /// Whether its trunk goes on past the start of a window, or past the limit on visits.
    pub is_cut: bool,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub handle: Handle,
    pub node: Node,
    pub standing: Standing,
    /// The index of the member that depends on it, and how. `None` stands for the symptom.
    pub effect: Option<usize>,
    pub link: Link,
    pub part: Part,
    /// What it does with a resource, if that is part of the story.
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Trunk,
    /// Within changed code: where a value was made, and a branch that decided on it.
    Making,
    Decision,
    /// A write that both runs make, and that only this member's run goes by.
    Origin,
    /// The way of a value on which the run crashes.
    Operand,
    /// The test of the loop that does not end.
    Loop,
    /// A use of the resource that is misused.
    Resource,
}

impl Runs<'_> {
    /// `avoided` are differences that another strand has explained.
    pub(crate) fn slice(&self, symptom: &Symptom, avoided: &FxHashSet<Handle>) -> Slice {
        let own = Side::BOTH.into_iter().filter_map(|side| {
            Some((Handle { side, id: symptom.nodes[side]? }, u32::from(side == Side::Good)))
        });
        let first = Vec::from_iter(own.chain(symptom.before.iter().map(|&it| (it, 3))));
        let mut slice = self.walk(&first, Vec::new(), avoided);
        if symptom.story.is_empty() {
            self.add_misuse(&mut slice, symptom);
        }
        self.add_story(&mut slice, None, &symptom.story);
        match (&symptom.sign, symptom.nodes.bad.map(|id| Handle { side: Side::Bad, id })) {
            (
                Sign::End { is_crash: true, .. }
                | Sign::Complaint(Complaint { source: Source::Sanitizer(_), .. }),
                Some(crash),
            ) => self.add_operand_sources(&mut slice, crash),
            (Sign::End { ends, .. }, Some(halt)) if !matches!(ends.bad, Some(End::Exited(_))) => {
                _ = self.add_loop(&mut slice, halt)
            }
            _ => {}
        }
        slice
    }

    /// Slices back from a difference.
    pub(crate) fn slice_from(&self, difference: Handle) -> Slice {
        self.walk(&[], vec![vec![(difference, Link::Data)]], &FxHashSet::default())
    }

    fn walk(
        &self,
        first: &[(Handle, u32)],
        mut trunk: Vec<Path>,
        avoided: &FxHashSet<Handle>,
    ) -> Slice {
        let (mut dead, mut fallback) = (avoided.clone(), None);
        let mut visits = 0;
        loop {
            let last = trunk.last().and_then(|it| it.last()).map(|it| it.0);
            let starts = last.map_or(first.to_vec(), |it| vec![(it, 0)]);
            let search = |doubts_pointers| Search::new(self, &dead, doubts_pointers).run(&starts);
            let (mut hop, visited) = search(false);
            let is_empty = |it: &Hop| {
                it.difference.is_none()
                    && it.changes.bad.is_none()
                    && it.changes.good.is_none()
                    && it.parting.is_none()
            };
            if is_empty(&hop) {
                hop = search(true).0;
            }
            visits += visited.len();
            let across = || self.across_rewrite(last.filter(|_| !is_empty(&hop))?, &dead);
            match hop.difference.clone().or_else(across) {
                Some(path) if visits < VISIT_LIMIT => trunk.push(path),
                path if path.is_some() || last.is_some_and(|it| self.is_inherited(it)) => {
                    return Slice { is_cut: true, ..self.grow(&trunk, Hop::default(), false) };
                }
                _ if !is_empty(&hop) || last.is_some_and(|it| self.is_computed(it)) => {
                    return self.grow(&trunk, hop, true);
                }
                _ => {
                    let slice = fallback.get_or_insert_with(|| {
                        let write = last.and_then(|it| self.lone_write(it));
                        self.grow(&[&trunk[..], write.as_slice()].concat(), hop, false)
                    });
                    if last.is_none() || visits >= VISIT_LIMIT {
                        return std::mem::take(slice);
                    }
                    dead.extend(visited);
                    trunk.pop();
                }
            }
        }
    }

    /// Whether a value that differs, though nothing before it does, is the work of its own line: of
    /// a macro or a table that has changed. A library may have reasons of its own.
    fn is_computed(&self, handle: Handle) -> bool {
        let Some(node) = self.node(handle) else { return false };
        let mut open = vec![node.clone()];
        for _ in 0..64 {
            let Some(next) = open.pop() else { break };
            let inputs =
                next.inputs.iter().filter_map(|&(_, id)| self.node(Handle { id, ..handle }));
            for input in inputs {
                match (input.operation, self.standing(handle.side, &input)) {
                    (Operation::Opaque, _) | (_, Standing::Differs(_) | Standing::Alone) => {
                        return false;
                    }
                    (Operation::Value { .. }, _) => {}
                    _ => open.push(input),
                }
            }
        }
        self.variable(handle.side, &node).is_some_and(|it| it.role != Role::Read)
    }

    /// Joins the hops, and adds what the last has found.
    fn grow(&self, trunk: &[Path], last: Hop, is_rooted: bool) -> Slice {
        let mut slice = Slice { is_rooted, ..Slice::default() };
        let mut end = None;
        for path in trunk {
            let start = end;
            end = self.attach(&mut slice, start, path, Part::Trunk);
            self.add_stale_write(&mut slice, start);
        }
        let mut changes =
            Vec::from_iter([last.changes.bad, last.changes.good].into_iter().flatten());
        // The failing run's own code tells more, unless the other's is much nearer.
        changes.sort_by_key(|(cost, path)| {
            cost + 4 * u32::from(path.last().is_some_and(|it| it.0.side == Side::Good))
        });
        for (index, (_, path)) in changes.iter().enumerate() {
            let first = slice.members.len();
            let change = self.attach(
                &mut slice,
                end,
                path,
                if index == 0 { Part::Trunk } else { Part::Making },
            );
            let Some(change) = change else { continue };
            // What only one run does on its way from changed code is as new as that code.
            let is_deed = |&it: &usize| {
                slice.members[it].standing == Standing::Alone
                    && matches!(slice.members[it].node.operation, Operation::Value { .. })
            };
            let deed = (first..change).find(is_deed).filter(|_| index == 0);
            deed.into_iter()
                .chain([change])
                .for_each(|it| self.go_inside(&mut slice, it, index == 0));
        }
        if let Some((path, side, position)) = last.parting.filter(|_| changes.is_empty()) {
            let effect = self.attach(&mut slice, end, &path, Part::Trunk);
            slice.members.push(Member::line(side, position, effect));
        }
        self.add_stale_write(&mut slice, end);
        // A pointer that leads elsewhere may stand between the last hop and changed code.
        let pointer = slice.members.iter().rposition(|it| {
            it.part == Part::Trunk && it.standing == Standing::Differs(Contrast::Address)
        });
        self.add_origins(&mut slice, end.max(pointer));
        self.add_neighbour(&mut slice, end);
        slice
    }

    /// Adds a path that starts at the member `start`, or at the symptom. Returns its last member.
    fn attach(
        &self,
        slice: &mut Slice,
        start: Option<usize>,
        path: &Path,
        part: Part,
    ) -> Option<usize> {
        let own = path.iter().skip(start.is_some().into());
        own.fold(start, |effect, &(handle, link)| {
            self.add(slice, effect, handle, link, part).or(effect)
        })
    }

    fn add(
        &self,
        slice: &mut Slice,
        effect: Option<usize>,
        handle: Handle,
        link: Link,
        part: Part,
    ) -> Option<usize> {
        let node = self.node(handle)?;
        let standing = self.mutual_standing(handle.side, &node);
        slice.members.push(Member { handle, node, standing, effect, link, part, usage: None });
        Some(slice.members.len() - 1)
    }
}

impl Slice {
    /// Goes on with another slice, whose symptom is the member `effect`.
    fn graft(&mut self, inner: Slice, effect: Option<usize>, link: Link) {
        let offset = self.members.len();
        self.members.extend(inner.members.into_iter().map(|it| match it.effect {
            Some(own) => Member { effect: Some(own + offset), ..it },
            None => Member { effect, link, ..it },
        }));
        (self.is_rooted, self.is_cut) = (inner.is_rooted, inner.is_cut);
    }
}

impl Member {
    /// Stands for a changed line that has no node.
    fn line(side: Side, position: Position, effect: Option<usize>) -> Member {
        let node =
            Node { operation: Operation::Branch, position, control: NONE, inputs: Vec::new() };
        Member {
            handle: Handle { side, id: NONE },
            node,
            standing: Standing::Alone,
            effect,
            link: Link::Omitted,
            part: Part::Trunk,
            usage: None,
        }
    }
}
