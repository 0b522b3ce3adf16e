//! Where a slice may start: what the failing run has done wrong, as far as its test can see.

use imara_diff::{Algorithm, Diff, InternedInput};
use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::facts::Usage;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::dependences::{NONE, NodeId};
use whybroke_schemas::trace::effects::{Channel, Ending, Output};

use super::misuses::{Story, bad};
use crate::runs::{Handle, Runs};

/// How many wrong places of one output are tried, since the first may be a time or a process id.
const WRONG_PLACES: usize = 6;
/// How many bytes past the first wrong one are compared.
const WINDOW: usize = 1 << 16;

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

    pub(super) fn at(sign: Sign, side: Side, id: NodeId) -> Symptom {
        let nodes = Sides::from_fn(|it| (it == side).then_some(id));
        Symptom {
            sign,
            nodes,
            before: Vec::new(),
            is_judged: true,
            is_part: false,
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
        let end = &self.traced.bad.run().end;
        // A run that goes on to the limit where the other has long ended is taken for a hang.
        let is_cut = end.truncated
            && end.untraced_end != End::TimedOut
            && self.traced.good.run().end.events > end.events / 2;
        let endings =
            self.effects.bad.endings.iter().filter(|it| !is_cut || it.end != End::TimedOut);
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
        let (judged, others): (Vec<_>, Vec<_>) =
            wrong.filter(|it| !is_cut || it.nodes.bad.is_some()).partition(|it| it.is_judged);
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
            .chain(others)
            .collect()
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
        let differs =
            other.map_or(own.is_crash || own.end == End::TimedOut, |it| it.end != own.end);
        differs.then(|| Symptom {
            sign: Sign::End {
                ends: Sides { bad: Some(own.end), good: other.map(|it| it.end) },
                is_crash: own.is_crash,
            },
            // Where a process dies says nothing of how the other goes on to end.
            nodes: Sides {
                bad: Some(own.node),
                good: other.filter(|_| matches!(own.end, End::Exited(_))).map(|it| it.node),
            },
            before: Vec::new(),
            is_judged: true,
            is_part: false,
            story: Story::new(),
        })
    }

    /// The output that has the same place among those of its writer and its channel.
    fn counterpart(&self, side: Side, own: &Output) -> Option<&Output> {
        let is_alike = |it: &&Output| match (it.channel, own.channel) {
            (Channel::Command(_), Channel::Command(_)) => it.writer == own.writer,
            (one, other) => one == other && it.writer == own.writer,
        };
        let place = self.effects[side]
            .outputs
            .iter()
            .filter(is_alike)
            .position(|it| std::ptr::eq(it, own))?;
        self.effects[side.other()].outputs.iter().filter(is_alike).nth(place)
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
                story: Story::new(),
            }
        };
        wrong_offsets(Sides::from_fn(|side| &bytes[side][..]))
            .into_iter()
            .map(|it| self.without_displaced(symptom(it), outputs.bad, it.bad))
            .collect()
    }
}

const SIGPIPE: i32 = 13;

/// The first wrong byte, and that of each later run of wrong words.
fn wrong_offsets(bytes: Sides<&[u8]>) -> Vec<Sides<usize>> {
    let common = |starts: Sides<usize>| {
        bytes.bad[starts.bad..]
            .iter()
            .zip(&bytes.good[starts.good..])
            .take_while(|(a, b)| a == b)
            .count()
    };
    let first = common(Sides::default());
    if bytes.bad == bytes.good {
        return Vec::new();
    }
    let words = Sides::from_fn(|side| {
        let window = &bytes[side][first..bytes[side].len().min(first + WINDOW)];
        Vec::from_iter(
            window.chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric()),
        )
    });
    let mut input = InternedInput::default();
    input.update_before(words.good.iter().copied());
    input.update_after(words.bad.iter().copied());
    let diff = Diff::compute(Algorithm::Myers, &input);
    let later = diff.hunks().skip(1).map(|hunk| {
        let counts = Sides { good: hunk.before.start, bad: hunk.after.start };
        let starts = Sides::from_fn(|side| {
            first + words[side][..counts[side] as usize].iter().map(|it| it.len()).sum::<usize>()
        });
        Sides::from_fn(|side| starts[side] + common(starts))
    });
    [Sides::from_fn(|_| first)].into_iter().chain(later).take(WRONG_PLACES).collect()
}

/// `None` if the bytes end before that line.
fn line_at(bytes: &[u8], offset: usize, end: u8) -> Option<Bytes> {
    let start = memchr::memrchr(end, &bytes[..offset]).map_or(0, |it| it + 1);
    let line = bytes[start..].split_inclusive(|&it| it == end).next()?;
    // A newline is output, but the NUL after an argument of a command is no part of it.
    let line = line.strip_suffix(&[0]).filter(|_| end == 0).unwrap_or(line);
    Some(Bytes(line.iter().copied().take(offset - start + WINDOW / 64).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_run_of_wrong_words_gives_its_first_wrong_byte() {
        let offsets =
            wrong_offsets(Sides { bad: b"at 125 ms: 41 ok\n", good: b"at 1300 ms: 42 ok\n" });
        assert_eq!(Vec::from_iter(offsets.iter().map(|it| (it.bad, it.good))), [(4, 4), (12, 13)]);
        assert!(wrong_offsets(Sides { bad: b"a", good: b"a" }).is_empty());
    }

    #[test]
    fn output_that_has_ended_has_no_line() {
        assert_eq!(line_at(b"a\nbc\nd", 3, b'\n'), Some(Bytes(b"bc\n".into())));
        assert_eq!(line_at(b"a\n", 2, b'\n'), None);
    }

    #[test]
    fn a_nul_ends_an_argument_and_is_part_of_an_output() {
        assert_eq!(line_at(b"ls\0-l\0", 3, 0), Some(Bytes(b"-l".into())));
        assert_eq!(line_at(b"a\n\0\0", 2, b'\n'), Some(Bytes(b"\0\0".into())));
    }
}
