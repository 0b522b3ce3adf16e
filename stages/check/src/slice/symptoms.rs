//! Where a slice may start: what the failing run has done wrong, as far as its test can see.

use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::facts::Usage;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::dependences::Operation;
use whybroke_schemas::trace::effects::{Channel, Effects, Ending, Output};

use super::misuses::Story;
use super::outputs::{WINDOW, is_noise, line_at, wrong_offsets};
use crate::graph::Vertex;
use crate::runs::Runs;

const SIGKILL: i32 = 9;
const SIGPIPE: i32 = 13;

#[derive(Clone)]
pub(crate) struct Symptom<'r> {
    pub sign: Sign,
    /// What has made it, in each run that has it.
    pub vertices: Sides<Option<Vertex<'r>>>,
    /// What has made the bytes just before it, which may have ended too soon.
    pub before: Vec<Vertex<'r>>,
    /// Whether the test is known to look at it.
    pub is_judged: bool,
    /// The process that ends or writes, by its name.
    pub process: String,
    /// The uses of resources that belong to it.
    pub story: Story<'r>,
}

#[derive(Clone)]
pub(crate) enum Sign {
    /// The lines or the strings that hold a wrong byte. `is_part` says that the failing run's line is the
    /// work of several calls, and `is_noise` that a second failing run has other bytes there.
    Bytes {
        channel: Channel,
        lines: Sides<Option<Bytes>>,
        is_part: bool,
        is_noise: bool,
    },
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

impl<'r> Symptom<'r> {
    fn new(sign: Sign, vertices: Sides<Option<Vertex<'r>>>) -> Symptom<'r> {
        let (before, process, story) = Default::default();
        Symptom { sign, vertices, before, is_judged: true, process, story }
    }

    pub(super) fn at(sign: Sign, vertex: Vertex<'r>) -> Symptom<'r> {
        Symptom::new(sign, Sides::of(vertex.side, Some(vertex), None))
    }

    /// Whether it is known to be the failure, so that no other can stand in for it.
    pub(crate) fn is_named(&self) -> bool {
        match &self.sign {
            Sign::Complaint(complaint) => complaint.source != Source::Check,
            sign => matches!(sign, Sign::Use(_)),
        }
    }

    /// The vertices that a search starts at, the most direct first.
    pub(super) fn starts(&self) -> Vec<Vertex<'r>> {
        self.vertices.bad.into_iter().chain(self.vertices.good).chain(self.before.clone()).collect()
    }

    /// The vertex at which a run shows it. A line that ends too soon is told by its last byte.
    pub(crate) fn shown_at(&self, side: Side) -> Option<Vertex<'r>> {
        let has_line = matches!(&self.sign, Sign::Bytes { lines, .. } if lines[side].is_some());
        self.vertices[side].or(self.before.iter().copied().find(|own| has_line && own.side == side))
    }

    /// The vertex at which it is told.
    pub(crate) fn ending(&self) -> Option<Vertex<'r>> {
        self.shown_at(Side::Bad).or(self.shown_at(Side::Good))
    }
}

impl<'r> Runs<'r> {
    /// The most direct first.
    pub(crate) fn symptoms(&'r self, complaint: Option<&Complaint>) -> Vec<Symptom<'r>> {
        if self.effects.bad.regression == Regression::Slower {
            return Vec::from_iter(self.excess());
        }
        let is_cut = Sides::from_fn(|side| self.is_cut_short(side));
        let mut endings = Vec::from_iter(&self.effects.bad.endings);
        endings.retain(|own| {
            !is_cut.bad || !matches!(own.end, End::TimedOut | End::Signalled(SIGKILL))
        });
        endings.retain(|own| own.is_crash || !own.is_inner);
        endings.sort_by_key(|own| (!own.is_crash, own.is_inner));
        let is_death = |own: &Ending| {
            own.is_crash || !matches!(own.end, End::Exited(_) | End::Signalled(SIGPIPE))
        };
        let [deaths, statuses] = [true, false].map(|wanted| {
            let own = endings.iter().filter(|ending| is_death(ending) == wanted);
            Vec::from_iter(own.filter_map(|ending| self.wrong_ending(ending)))
        });
        // What a run has not written by the end of its recording, it may have written later.
        let is_known = |own: &Symptom| {
            Side::BOTH.iter().all(|&side| !is_cut[side] || own.vertices[side].is_some())
        };
        let is_noise = |own: &Symptom| matches!(own.sign, Sign::Bytes { is_noise: true, .. });
        let (mut noise, wrong): (Vec<_>, Vec<_>) =
            self.wrong_outputs().filter(is_known).partition(is_noise);
        let (judged, others): (Vec<_>, Vec<_>) = wrong.into_iter().partition(|own| own.is_judged);
        // A value that varies is the failure only if nothing else is, as when memory was never written.
        noise.retain(|own| own.is_judged && judged.is_empty());
        let is_fatal = |free: Vertex| {
            deaths.iter().any(|own| own.ending().is_some_and(|end| end.event == free.event))
        };
        let story = match deaths.first().map(|death| &death.sign) {
            Some(Sign::End { is_crash: true, .. }) => {
                self.heap_story(|free, usage| usage == Usage::FreesAgain && is_fatal(free))
            }
            death => death.and_then(|_| self.deadlock_story()),
        };
        let named = complaint.and_then(|own| self.symptom_of(own)).or(story.map(Symptom::of_story));
        [Vec::from_iter(named), deaths, judged, statuses, noise, others].concat()
    }

    fn wrong_ending(&'r self, own: &Ending) -> Option<Symptom<'r>> {
        let is_exit = |ending: &Ending| matches!(ending.end, End::Exited(_));
        let other = self.effects.good.endings.iter().find(|other| other.process == own.process);
        let other = other.filter(|other| !self.is_cut_short(Side::Good) || is_exit(other));
        let differs =
            other.map_or(own.is_crash || own.end == End::TimedOut, |other| other.end != own.end);
        let ends = Sides { bad: Some(own.end), good: other.map(|other| other.end) };
        // Where a process dies says nothing of how the other goes on to end.
        let good = other.filter(|_| is_exit(own) && !own.is_crash);
        let good = good.and_then(|other| self.vertex(Side::Good, other.node));
        let (sign, bad) =
            (Sign::End { ends, is_crash: own.is_crash }, self.vertex(Side::Bad, own.node));
        differs.then(|| Symptom {
            process: own.process.clone(),
            ..Symptom::new(sign, Sides { bad, good })
        })
    }

    fn wrong_outputs(&'r self) -> impl Iterator<Item = Symptom<'r>> {
        let pairs = [Side::Bad, Side::Good].into_iter().flat_map(move |side| {
            let own = self.effects[side].outputs.iter();
            let own = own.filter(|output| matches!(output.channel, Channel::Descriptor(_)));
            let pairs = own.map(move |output| self.in_each_run(side, output));
            pairs.filter(move |pair| side == Side::Bad || pair.bad.is_none())
        });
        pairs.filter_map(|pair| self.wrong_places(pair)).flatten()
    }

    fn in_each_run(&'r self, side: Side, output: &'r Output) -> Sides<Option<&'r Output>> {
        Sides::of(
            side,
            Some(output),
            counterpart(output, &self.effects[side], &self.effects[side.other()]),
        )
    }

    fn wrong_places(&'r self, outputs: Sides<Option<&Output>>) -> Option<Vec<Symptom<'r>>> {
        let Output { channel, writer, .. } = outputs.bad.or(outputs.good)?;
        let mut bytes = outputs.map(|output| output.map_or(Vec::new(), |own| own.bytes.0.clone()));
        // The two versions run in different folders, whose paths have one length.
        if self.roots.bad.len() == self.roots.good.len() && !self.roots.bad.is_empty() {
            for start in Vec::from_iter(memchr::memmem::find_iter(&bytes.good, &self.roots.good)) {
                bytes.good[start..][..self.roots.bad.len()].copy_from_slice(&self.roots.bad);
            }
        }
        let end = if matches!(channel, Channel::Command(_)) { 0 } else { b'\n' };
        let again = outputs.bad.zip(self.effects_again.as_ref());
        let again =
            again.and_then(|(own, all)| Some(&counterpart(own, &self.effects.bad, all)?.bytes[..]));
        let writer_of =
            |side: Side, offset: usize| self.vertex(side, outputs[side]?.node_at(offset)?);
        let symptom = |offsets: Sides<usize>| {
            let lines = Sides::from_fn(|side| line_at(&bytes[side], offsets[side], end));
            let start = memchr::memrchr(end, &bytes.bad[..offsets.bad]).map_or(0, |at| at + 1);
            let size = lines.bad.as_ref().map_or(0, |line| line.trim_ascii_end().len());
            let [first, last] =
                [start, start + size.saturating_sub(1)].map(|at| writer_of(Side::Bad, at));
            let is_part = first.zip(last).is_some_and(|(first, last)| first.event != last.event);
            let is_noise = again.is_some_and(|again| is_noise(&bytes.bad, again, offsets.bad));
            let sign = Sign::Bytes { channel: *channel, lines, is_part, is_noise };
            let before = Side::BOTH.map(|side| writer_of(side, offsets[side].checked_sub(1)?));
            let mut symptom = Symptom {
                before: before.into_iter().flatten().collect(),
                is_judged: outputs.bad.into_iter().chain(outputs.good).any(|own| own.is_judged),
                process: writer.clone(),
                ..Symptom::new(sign, Sides::from_fn(|side| writer_of(side, offsets[side])))
            };
            if let Some(extra) = outputs.bad.and_then(|own| displacer(&symptom, own, offsets.bad)) {
                (symptom.vertices.good, symptom.before) = (None, vec![extra]);
            }
            symptom
        };
        let offsets = wrong_offsets(Sides::from_fn(|side| &bytes[side][..]), again);
        Some(offsets.into_iter().map(symptom).collect())
    }
}

impl<'r> Vertex<'r> {
    /// If it is an `exec`: the first difference of its command from the other run's.
    pub(crate) fn wrong_command(self) -> Option<Symptom<'r>> {
        (self.operation == Operation::Opaque).then_some(())?;
        let mut outputs = self.runs.effects[self.side].outputs.iter();
        let command = outputs.find(|output| output.channel == Channel::Command(self.id))?;
        let commands = self.runs.in_each_run(self.side, command);
        commands[self.side.other()]
            .and_then(|_| self.runs.wrong_places(commands))?
            .into_iter()
            .next()
    }
}

/// The output of another run that has the same place among those of its writer and its channel.
fn counterpart<'e>(output: &Output, own: &Effects, other: &'e Effects) -> Option<&'e Output> {
    let is_alike = |another: &&Output| match (another.channel, output.channel) {
        (Channel::Command(_), Channel::Command(_)) => another.writer == output.writer,
        (one, other) => one == other && another.writer == output.writer,
    };
    let place = own.outputs.iter().filter(is_alike).position(|own| std::ptr::eq(own, output))?;
    other.outputs.iter().filter(is_alike).nth(place)
}

/// If the failing run makes the other's write at another time, then that write is not at fault.
/// This is the one that only the failing run makes, and that has put it off.
fn displacer<'r>(symptom: &Symptom<'r>, output: &Output, offset: usize) -> Option<Vertex<'r>> {
    let (own, other) = symptom.vertices.bad.zip(symptom.vertices.good)?;
    other.counterpart().filter(|&later| later > own.event)?;
    let pieces =
        &output.pieces[..=output.pieces.partition_point(|&(end, _)| end as usize <= offset)];
    let mut writers =
        pieces.iter().rev().take(WINDOW).filter_map(|&(_, id)| own.runs.vertex(Side::Bad, id));
    writers.find(|writer| !writer.is_shared())
}
