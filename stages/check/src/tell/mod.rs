//! Tells a slice as a short chain of steps.

mod choice;
mod facts;
mod folding;
mod loops;
mod omissions;
mod operands;
mod places;
mod pointers;
mod steps;
mod strands;
pub(crate) mod values;
mod ways;

use std::cmp::Reverse;

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::{Deed, Doer, Fact, Link, Usage};
use whybroke_schemas::findings::{Chain, Finding, Flaw};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::trace::dependences::{Node, NodeId, Operation, Position};

use self::choice::{Candidate, GOOD_WORTH, LEAST_WORTH, PLAIN_STEPS};
use self::strands::Strand;
use self::values::Values;
use crate::compare::Contrast;
use crate::models::Judge;
use crate::runs::{Handle, Runs, Standing};
use crate::slice::{Member, Part, Slice, Symptom};

/// The most steps in a chain, and in each strand but the first.
pub(crate) const STEP_LIMIT: usize = 10;
const SIDE_STEPS: usize = 2;
/// The most chains that start at different places, where a gap hides which one leads to the symptom.
const HEAD_LIMIT: usize = 3;
/// The most folded steps of a strand that are kept for a reader to unfold.
const FOLDED_LIMIT: usize = 20;

/// A step whose `follows` counts within its own strand, with when it happens in the failing run.
type Timed = (NodeId, Finding);

struct Told {
    steps: Vec<Timed>,
    /// How many steps were folded into the links of those, and the best of them.
    omitted: u64,
    folded: Vec<Timed>,
}

impl Runs<'_> {
    /// `chain` with its steps and differences. There are several if only a rerun can tell which is right.
    pub(crate) fn tell(&self, chain: Chain, judge: &Judge) -> Result<Vec<Chain>> {
        let extents = Sides::from_fn(|side| &self.traced[side].run().extent);
        let chain = Chain {
            differences: self.differences()?,
            complaint: self.complaint(),
            pinned: Sides::from_fn(|side| extents[side].is_pinned),
            has_windows: extents.bad.windows.is_some(),
            limit: Side::BOTH
                .into_iter()
                .filter(|&it| self.is_cut_short(it))
                .find_map(|it| extents[it].limit),
            ..chain
        };
        let strands = self.strands(chain.complaint.as_ref());
        let inherited = strands.first().map(|it| self.watches(&it.slice)).unwrap_or_default();
        let chain = Chain { inherited, ..chain };
        let is_open = |it: &&Strand| it.slice.is_cut || chain.has_windows && !it.slice.is_rooted;
        let mut chains = Vec::new();
        if let Some(tail) = strands.first().filter(is_open).filter(|it| it.symptom.is_some()) {
            for slice in self.heads().into_iter().take(HEAD_LIMIT) {
                chains.push(self.bridged(
                    chain.clone(),
                    &Strand { symptom: None, slice },
                    tail,
                    judge,
                )?);
            }
        }
        if chains.is_empty() {
            chains.push(self.woven(chain, &strands, judge)?);
        }
        Ok(chains)
    }

    fn bridged(
        &self,
        mut chain: Chain,
        head: &Strand,
        tail: &Strand,
        judge: &Judge,
    ) -> Result<Chain> {
        let [head, tail] = [head, tail].map(|it| self.strand(it, STEP_LIMIT / 2, true, judge));
        let (head, tail) = (head?, tail?);
        let first = head.steps.len() as u32;
        chain.steps.extend(head.steps.into_iter().map(|(_, step)| step));
        // Undoing a step past the gap would prove nothing of those before it.
        chain.steps.extend(tail.steps.into_iter().map(|(_, step)| Finding {
            follows: step.follows.map(|(index, link)| (index + first, link)),
            remedies: Vec::new(),
            ..step
        }));
        Ok(Chain {
            omitted: head.omitted + tail.omitted,
            flaw: Some(Flaw::Unbridged(first)),
            ..chain
        })
    }

    /// The steps of all strands, in the order of time.
    fn woven(&self, mut chain: Chain, strands: &[Strand], judge: &Judge) -> Result<Chain> {
        let Some(first) = strands.first() else { return Ok(chain) };
        let is_garbage = |it: &Member| {
            let own = if it.handle.side == Side::Good {
                Some(it.node.clone())
            } else {
                self.partner(Side::Bad, &it.node).and_then(|it| self.node(it))
            };
            it.part == Part::Trunk
                && own.is_some_and(|it| {
                    matches!(it.operation, Operation::Value { is_unwritten: true, .. })
                })
        };
        chain.flaw = match first {
            _ if first.slice.members.iter().rev().take(1000).any(is_garbage) => {
                Some(Flaw::UnsoundTwin)
            }
            _ if !first.slice.is_rooted => Some(Flaw::Unrooted),
            Strand { symptom, .. } => {
                symptom.as_ref().is_none_or(|it| !it.is_judged).then_some(Flaw::Unanchored)
            }
        };
        let (mut all, mut folded) = (Vec::new(), Vec::new());
        for (number, strand) in strands.iter().enumerate() {
            let room = if number == 0 {
                STEP_LIMIT - SIDE_STEPS * (strands.len() - 1)
            } else {
                SIDE_STEPS
            };
            let Told { steps, omitted, folded: own } =
                self.strand(strand, room, number == 0, judge)?;
            chain.omitted += omitted;
            folded.extend(own);
            all.extend(
                steps
                    .into_iter()
                    .enumerate()
                    .map(|(index, (time, step))| (time, number, index, step)),
            );
        }
        all.sort_by_key(|it| (it.0, it.1, it.2));
        folded.sort_by_key(|it| it.0);
        let next = |time: NodeId| {
            all.partition_point(|it| it.0 <= time).min(all.len().saturating_sub(1)) as u32
        };
        chain.folded = folded.into_iter().map(|(time, step)| (next(time), step)).collect();
        let places = Vec::from_iter(all.iter().map(|it| (it.1, it.2)));
        for (_, number, _, mut step) in all {
            let index = |own: u32| places.iter().position(|&it| it == (number, own as usize));
            step.follows = step.follows.and_then(|(own, link)| Some((index(own)? as u32, link)));
            // No forced value is known to make a run cheaper.
            step.remedies.retain(|_| self.effects.bad.regression != Regression::Slower);
            chain.steps.push(step);
        }
        Ok(chain)
    }

    /// At most `room` steps, in their order.
    fn strand(
        &self,
        Strand { symptom, slice }: &Strand,
        room: usize,
        is_main: bool,
        judge: &Judge,
    ) -> Result<Told> {
        let ending =
            symptom.as_ref().filter(|_| is_main).and_then(|it| Some((it, self.ending(it)?)));
        let mut places = self.places(slice);
        // The symptom's own step tells its call.
        places.retain(|&(index, _)| {
            let Member { handle, node: own, usage, .. } = &slice.members[index];
            !ending.iter().any(|(_, (side, node))| match usage {
                _ if (*side, node.position) != (handle.side, own.position) => false,
                Some(_) => own == node,
                None => self.point(*side, node.position).is_some_and(|it| it.kind.is_call()),
            })
        });
        let nodes =
            places.iter().map(|it| &slice.members[it.0]).map(|it| (it.handle.side, &it.node));
        let nodes = nodes.chain(ending.iter().map(|(_, (side, node))| (*side, node)));
        let events = nodes.flat_map(|(side, node)| {
            self.cells(side, node)
                .into_iter()
                .map(|it| it.0)
                .chain([node.position])
                .chain(self.line_reads(side, node.position).into_values().map(|(event, _)| event))
                .map(move |it| (side, it))
        });
        let loops = places.iter().map(|it| &slice.members[it.0]).filter(|it| it.part == Part::Loop);
        let cells = loops.flat_map(|it| self.cells(Side::Bad, &it.node));
        let rounds = cells.flat_map(|it| self.last_rounds(it.0)).map(|it| (Side::Bad, it));
        let values = Values::fetch(self, events.chain(rounds))?;
        let candidate = |&(member, count): &(usize, u64)| {
            Some(Candidate { member, count, fact: values.fact(slice, member)?, worth: 0 })
        };
        let mut candidates = Vec::from_iter(places.iter().filter_map(candidate));
        self.weigh(slice, &mut candidates);
        values.weigh_sources(slice, &mut candidates);
        let mut last = ending.and_then(|(symptom, (side, node))| {
            let mut step =
                values.step(side, node.position, values.symptom(symptom, side, &node))?;
            values.add_symptom(&mut step, symptom);
            Some(step)
        });
        last.iter_mut().for_each(|it| self.fold_into(it, slice, &mut candidates));

        let key = self.key_step(slice, &candidates);
        let worthy = candidates.iter().filter(|it| it.worth >= LEAST_WORTH).count();
        candidates.sort_by_key(|it| (Some(it.member) != key, Reverse(it.worth)));
        candidates.retain(|it| it.worth >= LEAST_WORTH || Some(it.member) == key);
        let good = candidates.iter().filter(|it| it.worth >= GOOD_WORTH).count();
        let shown =
            good.max(PLAIN_STEPS).min(room - usize::from(last.is_some())).min(candidates.len());
        let others = Vec::from_iter(candidates.drain(shown..).take(FOLDED_LIMIT));
        let folded = values.folded(slice, others);
        let times = self.times(slice, &candidates);
        candidates.sort_by_key(|it| (times[it.member], Reverse(it.member)));

        let repeats = candidates
            .iter()
            .flat_map(|it| self.repeats(&slice.members[it.member]))
            .map(|it| (Side::Bad, it.0));
        let own = candidates
            .iter()
            .map(|it| &slice.members[it.member])
            .map(|it| (it.handle.side, it.node.position));
        let contexts = own.clone().flat_map(|(side, position)| {
            self.context_cells(side, position).into_iter().map(move |it| (side, it.0))
        });
        let reads = own.clone().flat_map(|(side, position)| {
            let (side, failing) =
                self.aligned(side, position).map_or((side, position), |it| (Side::Bad, it.bad));
            self.line_reads(side, failing).into_values().map(move |(event, _)| (side, event))
        });
        let details = Values::fetch(self, repeats.chain(own).chain(contexts).chain(reads))?;
        let (mut steps, mut members) = (Vec::new(), Vec::new());
        for Candidate { member: index, count, fact, .. } in candidates {
            let member = &slice.members[index];
            let Some(mut step) = details.step(member.handle.side, member.node.position, fact)
            else {
                continue;
            };
            details.complete(&mut step, member, judge);
            details.add_tests(&mut step, member);
            let mut uses = slice.members.iter().filter_map(|it| Some((it.handle, it.usage?)));
            step.evidence.allocation =
                member.usage.and_then(|_| uses.find_map(|it| self.allocation(&it)));
            step.context = details.context(member, &step.fact).filter(|it| {
                steps.iter().all(|(_, step): &Timed| step.context.as_ref() != Some(it))
            });
            steps.push((
                times[index],
                Finding { count, is_key: is_main && Some(index) == key && slice.is_rooted, ..step },
            ));
            members.push(Some(index));
        }
        let omitted = worthy.saturating_sub(steps.len()) as u64;
        if let Some(step) = last {
            steps.push((NodeId::MAX, step));
            members.push(None);
        }
        self.link(slice, &members, &mut steps);
        Ok(Told { steps, omitted, folded })
    }

    /// The node at which the symptom is told.
    fn ending(&self, symptom: &Symptom) -> Option<(Side, Node)> {
        let own = |side: Side| Some((side, self.node(symptom.shown_at(side)?)?));
        own(Side::Bad).or_else(|| own(Side::Good))
    }

    /// The member to look at first: the best in the changed code where the slice ends, or else its first.
    fn key_step(&self, slice: &Slice, candidates: &[Candidate]) -> Option<usize> {
        if slice.members.iter().any(|it| matches!(it.usage, Some(Usage::Shares { .. }))) {
            return slice.members.iter().rposition(|it| it.part == Part::Trunk);
        }
        let last = slice
            .members
            .iter()
            .rposition(|it| {
                it.part == Part::Trunk && matches!(it.standing, Standing::Differs(Contrast::Plain))
            })
            .unwrap_or(0);
        let is_changed = |it: &&Candidate| {
            let member = &slice.members[it.member];
            it.member >= last && member.part != Part::Origin && self.is_in_change(member)
        };
        let rank = |it: &&Candidate| {
            (
                it.worth
                    - 3 * i32::from(matches!(
                        it.fact,
                        Fact::Observed { doer: Doer::Passing { .. }, .. }
                    )),
                Reverse(it.member),
            )
        };
        let first = || {
            candidates
                .iter()
                .find(|it| slice.members[it.member].part == Part::Trunk && it.worth > 0)
        };
        let changed = || candidates.iter().filter(is_changed).filter(|it| it.worth > 0);
        let best = changed().max_by_key(rank).or_else(first)?;
        // A wrong result only asks why. A branch that went past the write of it is an answer.
        let is_result = matches!(best.fact, Fact::Observed { deed: Deed::Return { .. }, .. });
        let omissions = changed().filter(|it| {
            let Member { handle, part, link, .. } = slice.members[it.member];
            is_result && (handle.side, part, link) == (Side::Bad, Part::Decision, Link::Omitted)
        });
        Some(omissions.max_by_key(rank).unwrap_or(best).member)
    }

    /// For each member, a node of the failing run at about its time. None is later than its effect.
    fn times(&self, slice: &Slice, chosen: &[Candidate]) -> Vec<NodeId> {
        let mut times = Vec::<NodeId>::new();
        for (index, member) in slice.members.iter().enumerate() {
            let anchor = || {
                let position = self.failing_position(member.handle.side, member.node.position)?;
                let mut earlier =
                    (0..=position.event).rev().take(64).map(|event| Position { event, ..position });
                earlier.find_map(|it| self.graphs.bad.values_at(it).last().map(|it| it.1))
            };
            let own = match member.handle {
                Handle { side: Side::Bad, id: id @ 1.. } => Some(id),
                _ => chosen.iter().any(|it| it.member == index).then(anchor).flatten(),
            };
            times.push(
                own.into_iter()
                    .chain(member.effect.map(|it| times[it]))
                    .min()
                    .unwrap_or(NodeId::MAX - 1),
            );
        }
        times
    }

    /// Gives each step the nearest earlier one that it depends on. `members` has each step's, and
    /// `None` for the symptom.
    fn link(&self, slice: &Slice, members: &[Option<usize>], steps: &mut [Timed]) {
        let mut causes = Vec::from_iter(
            members.iter().enumerate().filter_map(|(step, it)| Some((step, (*it)?))),
        );
        // A cause on the trunk, or else the one nearest to it, has the last word.
        causes.sort_by_key(|&(_, it)| (slice.members[it].part == Part::Trunk, Reverse(it)));
        for (cause, start) in causes {
            let (mut member, mut link) = (&slice.members[start], Link::Data);
            let effect = loop {
                let next = member.effect.map(|it| &slice.members[it]);
                link = link.max(self.link_between(member, next));
                match (members.iter().position(|it| *it == member.effect), next) {
                    (None, Some(next)) => member = next,
                    (step, _) => break step,
                }
            };
            effect.into_iter().for_each(|it| steps[it].1.follows = Some((cause as u32, link)));
        }
    }

    fn link_between(&self, cause: &Member, effect: Option<&Member>) -> Link {
        let side = cause.handle.side;
        let stream = |it: &Member| {
            if it.handle.side == side {
                Some(it.node.position.stream)
            } else {
                Some(self.alignment(it.handle.side, it.node.position.stream)?.0[side])
            }
        };
        let process = |stream: u32| self.effects[side].processes.get(stream as usize);
        // Each window of a thread is a stream.
        let thread = |stream: u32| self.traced[side].run().streams.get(stream as usize);
        let is_elsewhere = |&it: &u32| thread(it) != thread(cause.node.position.stream);
        let own = match effect.and_then(stream).filter(is_elsewhere) {
            Some(other) if process(other) == process(cause.node.position.stream) => Link::Thread,
            Some(_) => Link::Process,
            None if self.is_started(side, &cause.node) => Link::Process,
            None if cause.node.operation == Operation::Opaque => Link::Library,
            None if side == Side::Good && cause.standing == Standing::Alone => Link::Omitted,
            None => Link::Data,
        };
        own.max(cause.link)
    }
}

impl Values<'_> {
    fn folded(&self, slice: &Slice, candidates: Vec<Candidate>) -> Vec<Timed> {
        let times = self.runs.times(slice, &candidates);
        let step = |Candidate { member, count, fact, .. }| {
            let Member { handle, node, .. } = &slice.members[member];
            Some((times[member], Finding { count, ..self.step(handle.side, node.position, fact)? }))
        };
        candidates.into_iter().filter_map(step).collect()
    }
}
