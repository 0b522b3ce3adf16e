//! Where a slice may start: what the failing run has done wrong, as far as its test can see.

use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::facts::Usage;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::dependences::{NONE, NodeId};
use whybroke_schemas::trace::effects::{Channel, Effects, Ending, Output};

use super::misuses::{Story, bad};
use super::outputs::{WINDOW, is_noise, line_at, wrong_offsets};
use crate::runs::{Handle, Runs};

#[derive(Clone)]
pub(crate) struct Symptom {
    pub sign: Sign,
    /// What has made it, in each run that has it.
    pub nodes: Sides<Option<NodeId>>,
    /// What has made the bytes just before it, which may have ended too soon.
    pub before: Vec<Handle>,
    /// Whether the test is known to look at it.
    pub is_judged: bool,
    /// Whether the failing run's line of output is the work of several calls.
    pub is_part: bool,
    /// Whether a second failing run has other bytes there.
    pub is_noise: bool,
    /// The process that ends or writes, by its name.
    pub process: String,
    /// The uses of resources that belong to it.
    pub story: Story,
}

impl Symptom {
    /// Whether it is known to be the failure, so that no other can stand in for it.
    pub(crate) fn is_named(&self) -> bool {
        match &self.sign {
            Sign::Complaint(complaint) => complaint.source != Source::Check,
            sign => matches!(sign, Sign::Use(_)),
        }
    }

    /// The nodes that a search starts at, the most direct first.
    pub(super) fn starts(&self) -> Vec<Handle> {
        let own = |side: Side| Some(Handle { side, id: self.nodes[side]? });
        own(Side::Bad).into_iter().chain(own(Side::Good)).chain(self.before.clone()).collect()
    }

    /// The node at which a run shows it. A line that ends too soon is told by its last byte.
    pub(crate) fn shown_at(&self, side: Side) -> Option<Handle> {
        let has_line = matches!(&self.sign, Sign::Bytes(_, lines) if lines[side].is_some());
        let last = || self.before.iter().copied().find(|it| has_line && it.side == side);
        self.nodes[side].map(|id| Handle { side, id }).or_else(last)
    }

    pub(super) fn at(sign: Sign, side: Side, id: NodeId) -> Symptom {
        let nodes = Sides::from_fn(|it| (it == side).then_some(id));
        Symptom {
            sign,
            nodes,
            before: Vec::new(),
            is_judged: true,
            is_part: false,
            is_noise: false,
            process: String::new(),
            story: Story::new(),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Sign {
    /// The lines or the strings that hold a wrong byte.
    Bytes(Channel, Sides<Option<Bytes>>),
    End {
        ends: Sides<Option<End>>,
        is_crash: bool,
    },
    Use(Usage),
    Complaint(Complaint),
    /// How often each run comes to its point.
    Excess {
        counts: Sides<u64>,
        is_partial: bool,
    },
}

impl Runs<'_> {
    /// The most direct first.
    pub(crate) fn symptoms(&self, complaint: Option<&Complaint>) -> Vec<Symptom> {
        if self.effects.bad.regression == Regression::Slower {
            return Vec::from_iter(self.excess());
        }
        let is_cut = Sides::from_fn(|side| self.is_cut_short(side));
        let is_ours = |it: &&Ending| {
            !is_cut.bad || !matches!(it.end, End::TimedOut | End::Signalled(SIGKILL))
        };
        let endings = self.effects.bad.endings.iter().filter(is_ours);
        let mut endings =
            Vec::from_iter(endings.filter_map(|it| Some((it, self.wrong_ending(it)?))));
        endings.sort_by_key(|it| (!it.0.is_crash, it.0.is_inner));
        let is_death = |it: &Ending| {
            it.is_crash
                || !it.is_inner && !matches!(it.end, End::Exited(_) | End::Signalled(SIGPIPE))
        };
        let (deaths, statuses): (Vec<_>, Vec<_>) =
            endings.into_iter().partition(|it| is_death(it.0));

        let unpaired = self
            .effects
            .good
            .outputs
            .iter()
            .filter(|it| self.counterpart(Side::Good, it).is_none());
        let outputs = self
            .effects
            .bad
            .outputs
            .iter()
            .map(|it| Sides { bad: Some(it), good: self.counterpart(Side::Bad, it) });
        let outputs = outputs.chain(unpaired.map(|it| Sides { bad: None, good: Some(it) }));
        let is_written = |it: &Sides<Option<&Output>>| {
            it.bad.or(it.good).is_some_and(|it| matches!(it.channel, Channel::Descriptor(_)))
        };
        let wrong = outputs.filter(is_written).flat_map(|it| self.wrong_places(it));
        // What a run has not written by the end of its recording, it may have written later.
        let is_known =
            |it: &Symptom| Side::BOTH.iter().all(|&side| !is_cut[side] || it.nodes[side].is_some());
        let (noise, wrong): (Vec<_>, Vec<_>) = wrong.filter(is_known).partition(|it| it.is_noise);
        let (judged, others): (Vec<_>, Vec<_>) = wrong.into_iter().partition(|it| it.is_judged);
        // A value that varies is the failure only if nothing else is, as when memory was never written.
        let noise = noise.into_iter().filter(|it| it.is_judged && judged.is_empty());
        let noise = Vec::from_iter(noise);
        let statuses = statuses.into_iter().filter(|it| !it.0.is_inner).map(|it| it.1);
        let has_crashed = deaths.iter().any(|it| it.0.is_crash);
        let double_free = || {
            self.heap_story(|it| {
                it.usage == Usage::FreesAgain
                    && deaths.iter().any(|death| self.is_same_event(death.0.node, it.node))
            })
        };
        let story = if has_crashed {
            double_free()
        } else {
            self.deadlock_story().filter(|_| !deaths.is_empty())
        };
        let named = complaint.and_then(|it| self.symptom_of(it)).or(story.map(Symptom::of_story));
        named
            .into_iter()
            .chain(deaths.into_iter().map(|it| it.1))
            .chain(judged)
            .chain(statuses)
            .chain(noise)
            .chain(others)
            .collect()
    }

    /// Whether the tracer has ended a run that would have gone on to an end of its own.
    pub(crate) fn is_cut_short(&self, side: Side) -> bool {
        let run = self.traced[side].run();
        let is_stopped = |end| matches!(end, End::TimedOut | End::Flooded);
        // A survey has seen that a run with windows hangs.
        let is_limited = if run.extent.windows.is_some() {
            run.extent.limit.is_some()
        } else {
            run.end.truncated
        };
        (is_limited || is_stopped(run.end.end)) && !is_stopped(run.end.untraced_end)
    }

    /// If the node is an `exec`: the first difference of its command from the other run's.
    pub(crate) fn wrong_command(&self, exec: Handle) -> Option<Symptom> {
        let own = self.effects[exec.side]
            .outputs
            .iter()
            .find(|it| it.channel == Channel::Command(exec.id))?;
        let other = self.counterpart(exec.side, own)?;
        self.wrong_places(Sides::from_fn(|side| Some(if side == exec.side { own } else { other })))
            .into_iter()
            .next()
    }

    /// If the failing run makes the other's write at another time, then that write is not at fault:
    /// one that only the failing run makes has put it off.
    fn without_displaced(
        &self,
        mut symptom: Symptom,
        output: Option<&Output>,
        offset: usize,
    ) -> Symptom {
        let position =
            |side: Side, id: NodeId| self.node(Handle { side, id }).map(|it| it.position);
        let extra = || {
            let (own, other) = (
                position(Side::Bad, symptom.nodes.bad?)?,
                position(Side::Good, symptom.nodes.good?)?,
            );
            self.aligned(Side::Good, other).filter(|it| it.bad > own)?;
            let pieces =
                &output?.pieces[..=output?.pieces.partition_point(|it| it.0 as usize <= offset)];
            let mut nodes = pieces.iter().rev().take(WINDOW).map(|it| it.1);
            nodes.find(|&it| {
                position(Side::Bad, it).is_some_and(|it| self.aligned(Side::Bad, it).is_none())
            })
        };
        if let Some(extra) = extra() {
            (symptom.nodes.good, symptom.before) = (None, vec![bad(extra)]);
        }
        symptom
    }

    fn is_same_event(&self, one: NodeId, other: NodeId) -> bool {
        let [one, other] = [one, other].map(|it| self.node(bad(it)).map(|it| it.position));
        one == other
    }

    fn wrong_ending(&self, own: &Ending) -> Option<Symptom> {
        let other = self.effects.good.endings.iter().find(|it| it.process == own.process);
        let other =
            other.filter(|it| !self.is_cut_short(Side::Good) || matches!(it.end, End::Exited(_)));
        let differs =
            other.map_or(own.is_crash || own.end == End::TimedOut, |it| it.end != own.end);
        let ends = Sides { bad: Some(own.end), good: other.map(|it| it.end) };
        differs.then(|| Symptom {
            // Where a process dies says nothing of how the other goes on to end.
            nodes: Sides {
                bad: Some(own.node),
                good: other
                    .filter(|_| matches!(own.end, End::Exited(_)) && !own.is_crash)
                    .map(|it| it.node),
            },
            process: own.process.clone(),
            ..Symptom::at(Sign::End { ends, is_crash: own.is_crash }, Side::Bad, own.node)
        })
    }

    /// The output that has the same place among those of its writer and its channel.
    fn counterpart(&self, side: Side, own: &Output) -> Option<&Output> {
        self.counterpart_in(&self.effects[side.other()], side, own)
    }

    fn counterpart_in<'e>(
        &self,
        others: &'e Effects,
        side: Side,
        own: &Output,
    ) -> Option<&'e Output> {
        let is_alike = |it: &&Output| match (it.channel, own.channel) {
            (Channel::Command(_), Channel::Command(_)) => it.writer == own.writer,
            (one, other) => one == other && it.writer == own.writer,
        };
        let place = self.effects[side]
            .outputs
            .iter()
            .filter(is_alike)
            .position(|it| std::ptr::eq(it, own))?;
        others.outputs.iter().filter(is_alike).nth(place)
    }

    fn wrong_places(&self, outputs: Sides<Option<&Output>>) -> Vec<Symptom> {
        let Some(channel) = outputs.bad.or(outputs.good).map(|it| it.channel) else {
            return Vec::new();
        };
        let mut bytes =
            Sides::from_fn(|side| outputs[side].map_or(Vec::new(), |it| it.bytes.0.clone()));
        // The two versions run in different folders, whose paths have one length.
        if self.roots.bad.len() == self.roots.good.len() && !self.roots.bad.is_empty() {
            for start in Vec::from_iter(memchr::memmem::find_iter(&bytes.good, &self.roots.good)) {
                bytes.good[start..][..self.roots.bad.len()].copy_from_slice(&self.roots.bad);
            }
        }
        let end = if matches!(channel, Channel::Command(_)) { 0 } else { b'\n' };
        let again = outputs
            .bad
            .zip(self.effects_again.as_ref())
            .and_then(|(own, all)| self.counterpart_in(all, Side::Bad, own));
        let again = again.map(|it| &it.bytes[..]);
        let symptom = |offsets: Sides<usize>| {
            let node =
                |side: Side, offset: usize| outputs[side]?.node_at(offset).filter(|&it| it != NONE);
            let before = Side::BOTH.into_iter().filter_map(|side| {
                Some(Handle { side, id: node(side, offsets[side].checked_sub(1)?)? })
            });
            Symptom {
                sign: Sign::Bytes(
                    channel,
                    Sides::from_fn(|side| line_at(&bytes[side], offsets[side], end)),
                ),
                nodes: Sides::from_fn(|side| node(side, offsets[side])),
                before: before.collect(),
                is_part: {
                    let start =
                        memchr::memrchr(end, &bytes.bad[..offsets.bad]).map_or(0, |it| it + 1);
                    let size = line_at(&bytes.bad, offsets.bad, end)
                        .map_or(0, |it| it.trim_ascii_end().len());
                    let [first, last] =
                        [start, start + size.saturating_sub(1)].map(|it| node(Side::Bad, it));
                    first.zip(last).is_some_and(|(first, last)| !self.is_same_event(first, last))
                },
                is_judged: Side::BOTH
                    .iter()
                    .any(|&side| outputs[side].is_some_and(|it| it.is_judged)),
                is_noise: again.is_some_and(|it| is_noise(&bytes.bad, it, offsets.bad)),
                process: outputs.bad.or(outputs.good).map_or(String::new(), |it| it.writer.clone()),
                story: Story::new(),
            }
        };
        wrong_offsets(Sides::from_fn(|side| &bytes[side][..]), again)
            .into_iter()
            .map(|it| self.without_displaced(symptom(it), outputs.bad, it.bad))
            .collect()
    }
}

const SIGKILL: i32 = 9;
const SIGPIPE: i32 = 13;
