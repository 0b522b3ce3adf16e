//! Loads and stores, and where the bytes come from that no replayed instruction has written.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use whybroke_schemas::trace::dependences::{Dependence, NONE, NodeId, Operation};
use whybroke_schemas::trace::watches::{Inherited, MemoryCell};

use crate::binding::Binding;
use crate::code::{Access, Op, Place, slot};
use crate::machine::{Machine, Named, Run};
use crate::races::Sharing;
use crate::registers::WIDTH;
use crate::resources::{Block, Touch};
use crate::shadow::Shadow;

/// How far past a pointer a library is taken to write, unless that is to memory not yet written.
const HANDED_REACH: u64 = 1024;
/// How many of the pointers below a byte are asked whether they lead to it.
const HANDED_TRIES: usize = 8;
/// The most pointers that are remembered as handed to a library.
const HANDED_LIMIT: usize = 1 << 20;

#[derive(Clone, Default)]
pub(crate) struct Space {
    pub shadow: Shadow,
    /// Where each module is mapped.
    pub bases: Vec<u64>,
    /// Where its shared libraries have the allocator's functions.
    pub allocators: Vec<(u64, &'static str)>,
    /// The blocks of the heap by their addresses. One that is freed stays until its memory is used again.
    pub blocks: BTreeMap<u64, Block>,
    /// The pointers that calls without a summary were given, each with the latest such call.
    pub handed: BTreeMap<u64, NodeId>,
    pub latest_handing: NodeId,
    pub sharing: Sharing,
    /// What each thread that has ended leaves for `pthread_join`, by its `pthread_t`.
    pub thread_results: FxHashMap<u64, NodeId>,
    /// The variables that were noted, and that nothing noted since overlaps. By their starts, with
    /// their ends and the addresses of their names.
    pub homes: BTreeMap<u64, (u64, usize)>,
    /// Whether some of its threads have run unrecorded, so that no byte is known to be unwritten.
    pub has_gaps: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Node(NodeId),
    /// A part of a block or of a frame that nothing has written.
    Unwritten,
    /// The program's own data, or a library's.
    Unknown,
}

impl Space {
    /// After a gap, only the layout still holds, and the cells that a watch has found untouched.
    pub(crate) fn forget(&mut self, untouched: &[MemoryCell]) {
        let old = std::mem::take(&mut self.shadow);
        let (bases, allocators) =
            (std::mem::take(&mut self.bases), std::mem::take(&mut self.allocators));
        *self = Space { bases, allocators, ..Space::default() };
        for &MemoryCell { address, size } in untouched {
            self.shadow.restore(
                address,
                &old.runs(address, size.into()),
                &old.known(address, size.into()),
            );
        }
    }

    pub(crate) fn live_block(&self, address: u64) -> Option<Block> {
        self.blocks.get(&address).copied().filter(|it| it.release == NONE)
    }

    pub(crate) fn hand(&mut self, pointer: u64, call: NodeId) {
        if self.handed.len() == HANDED_LIMIT {
            self.handed.clear();
        }
        self.handed.insert(pointer, call);
        self.latest_handing = self.latest_handing.max(call);
    }
}

impl Machine<'_, '_> {
    /// How many of the characters at an address were written. The rest is garbage.
    pub fn written_length(&self, address: u64, length: usize) -> usize {
        if self.space.shadow.is_all_tagged(address, length) {
            return length;
        }
        let mut offset = 0;
        for (run, tag) in self.space.shadow.runs(address, length as u64) {
            if tag == NONE && self.origin(address + offset, NONE) == Origin::Unwritten {
                break;
            }
            offset += run;
        }
        offset as usize
    }

    #[inline]
    pub(crate) fn address(&self, access: Access, run: Run) -> u64 {
        match access.place {
            Place::Frame(offset) => run.frame_pointer.wrapping_add_signed(offset.into()),
            Place::Module(offset) => self.space.bases[run.module].wrapping_add(offset),
            Place::Recorded => self.thread.words[slot::ADDRESS],
        }
    }

    /// Gives the tags that the loaded bytes carry on.
    #[inline]
    pub(crate) fn load(&mut self, op: &Op, address: u64, tags: &mut [NodeId]) {
        self.share(op, address, false);
        self.space.shadow.read(address, tags);
        self.check_access(op, address, tags, false);
        let word = self.whole_word(false).map(u64::to_le_bytes);
        let is_unchanged =
            word.map(|it| self.space.shadow.observe(address, &it[..tags.len().min(8)]));
        let (mut is_unwritten, mut possible_writer) = (false, NONE);
        if is_unchanged == Some(Some(false)) {
            let writer = self.handed_since(address, tags[0]);
            tags.fill(writer);
            self.space.shadow.fill(address, tags.len() as u64, writer, None);
        } else if let Some(gap) = tags.iter().position(|&it| it == NONE) {
            match self.origin(address.wrapping_add(gap as u64), NONE) {
                Origin::Node(writer) => {
                    tags.iter_mut().filter(|it| **it == NONE).for_each(|it| *it = writer)
                }
                origin => {
                    is_unwritten = origin == Origin::Unwritten && tags.iter().all(|&it| it == NONE)
                }
            }
        } else if is_unchanged == Some(None) {
            // An initialiser's value is not recorded, so a library may have replaced it unnoticed.
            possible_writer = self.handed_since(address, tags[0]);
            if possible_writer != NONE {
                // That holds for the next read too, so the bytes stay unknown.
                self.space.shadow.write(address, tags);
            }
        }

        let mut parts = Vec::new();
        for index in 0..self.thread.named.len() {
            let named = self.thread.named[index];
            let Binding::Memory { is_written: false, is_whole, is_typed: true } = named.binding
            else {
                continue;
            };
            self.use_load(op, tags, Dependence::Address);
            self.thread.depend(Dependence::Data, possible_writer);
            let skipped = self.skipped(op, tags[0]);
            self.thread.depend(Dependence::Omitted, skipped);
            let node = self.value(named, is_unwritten);
            if is_whole {
                if self.space.has_gaps && tags.iter().all(|&it| it == NONE) {
                    let cell = MemoryCell { address, size: tags.len() as u8 };
                    self.resources.inherited.push(Inherited { node, cell });
                }
                self.thread.recent.push((address, node));
                return tags.fill(node);
            }
            parts.push(node);
        }
        let repeated = self
            .thread
            .recent
            .iter()
            .rfind(|it| it.0 == address && tags.iter().all(|&tag| tag < it.1));
        match repeated {
            Some(&(_, read)) if parts.is_empty() && tags.len() <= 8 => tags.fill(read),
            _ if parts.is_empty() && op.pointers.is_empty() || is_unwritten && parts.is_empty() => {
            }
            _ => {
                for run in tags.chunk_by_mut(|a, b| a == b) {
                    parts.iter().for_each(|&it| self.thread.depend(Dependence::Data, it));
                    self.use_load(op, run, Dependence::Address);
                    run.fill(self.merged());
                }
            }
        }
    }

    #[inline]
    pub(crate) fn store(&mut self, op: &Op, address: u64, tags: &[NodeId]) {
        self.share(op, address, true);
        if op.access.is_some_and(|it| it.place == Place::Recorded) {
            let last = &mut [NONE];
            self.space.shadow.read(address.wrapping_add(tags.len() as u64).wrapping_sub(1), last);
            if *last == [NONE] {
                self.check_access(op, address, &[NONE; 4 * WIDTH][..tags.len()], true);
            }
        }
        let mut parts = Vec::new();
        let mut whole = None;
        for index in 0..self.thread.named.len() {
            let named = self.thread.named[index];
            let Binding::Memory { is_written: true, is_whole, is_typed: true } = named.binding
            else {
                continue;
            };
            self.use_load(op, tags, Dependence::Target);
            let node = self.value(named, false);
            if is_whole { whole = Some(node) } else { parts.push(node) }
        }
        match whole {
            Some(node) => self.space.shadow.fill(address, tags.len() as u64, node, None),
            None => {
                let mut next = address;
                for run in tags.chunk_by(PartialEq::eq) {
                    parts.iter().for_each(|&it| self.thread.depend(Dependence::Data, it));
                    self.use_load(op, run, Dependence::Target);
                    let node = self.add(Operation::Store);
                    self.space.shadow.fill(next, run.len() as u64, node, None);
                    next = next.wrapping_add(run.len() as u64);
                }
            }
        }
        if let Some(word) = self.whole_word(true) {
            self.space.shadow.observe(address, &word.to_le_bytes()[..tags.len().min(8)]);
        }
    }

    /// `tags` are those that the bytes have so far. With tags they lie in a live block, or in none.
    #[inline]
    fn check_access(&mut self, op: &Op, address: u64, tags: &[NodeId], is_write: bool) {
        if tags.last() == Some(&NONE) && op.access.is_some_and(|it| it.place == Place::Recorded) {
            let touch = Touch { address, size: tags.len() as u64, is_write };
            self.check(touch, |it| it.use_load(op, &[], Dependence::Address));
        }
    }

    /// Takes as inputs the tags of some bytes, and the registers that have led to them.
    #[inline]
    fn use_load(&mut self, op: &Op, tags: &[NodeId], pointers: Dependence) {
        tags.chunk_by(PartialEq::eq).for_each(|it| self.thread.depend(Dependence::Data, it[0]));
        op.pointers.iter().for_each(|&it| self.use_register(pointers, it));
    }

    /// The recorded bytes of the op's memory operand, before it or after it.
    #[inline]
    fn whole_word(&self, written: bool) -> Option<u64> {
        let is_it = |it: &&Named| matches!(it.binding, Binding::Memory { is_written, is_whole: true, .. } if is_written == written);
        self.thread.named.iter().find(is_it)?.word
    }

    /// Takes the writers of some bytes as inputs.
    pub(crate) fn use_memory(&mut self, kind: Dependence, address: u64, size: u64) {
        for (_, tag) in self.writers(address, size) {
            self.thread.depend(kind, tag.unwrap_or(NONE));
        }
    }

    /// The runs that a copy of some bytes gets. `how` is the node of its pointers and its size.
    pub(crate) fn copied(&mut self, from: u64, size: u64, how: NodeId) -> Vec<(u64, NodeId)> {
        let writers = self.writers(from, size);
        let copy = |(length, tag)| match tag {
            None => (length, NONE),
            Some(NONE) => (length, how),
            Some(tag) => {
                self.thread.depend(Dependence::Data, tag);
                self.thread.depend(Dependence::Address, how);
                (length, self.add(Operation::Store))
            }
        };
        writers.into_iter().map(copy).collect()
    }

    /// The same for bytes that are printed, which have a cause even if they are garbage.
    pub(crate) fn sent(&mut self, from: u64, size: u64, how: NodeId) -> Vec<(u64, NodeId)> {
        let runs = self.copied(from, size, how).into_iter();
        runs.map(|(length, tag)| (length, if tag == NONE { how } else { tag })).collect()
    }

    pub(crate) fn copy(&mut self, to: u64, from: u64, size: u64, how: NodeId) {
        let runs = self.copied(from, size, how);
        self.space.shadow.copy(to, from, &runs);
    }

    /// As [`Shadow::runs`], with `None` for what was never written.
    fn writers(&self, start: u64, size: u64) -> Vec<(u64, Option<NodeId>)> {
        let mut address = start;
        let resolve = |(length, tag)| {
            let origin = if tag == NONE { self.origin(address, NONE) } else { Origin::Node(tag) };
            address = address.wrapping_add(length);
            match origin {
                Origin::Node(writer) => (length, Some(writer)),
                Origin::Unwritten => (length, None),
                Origin::Unknown => (length, Some(NONE)),
            }
        };
        self.space.shadow.runs(start, size).into_iter().map(resolve).collect()
    }

    /// The latest call without a summary that was given a byte after `writer` wrote it, if any.
    #[inline]
    pub(crate) fn handed_since(&self, address: u64, writer: NodeId) -> NodeId {
        match (self.space.latest_handing > writer).then(|| self.origin(address, writer)) {
            Some(Origin::Node(call)) if call > writer => call,
            _ => NONE,
        }
    }

    /// What has written a byte, later than the node `after`, if no replayed instruction has.
    fn origin(&self, address: u64, after: NodeId) -> Origin {
        if self.space.shadow.has_overflowed {
            return Origin::Unknown;
        }
        let block = self
            .space
            .blocks
            .range(..=address)
            .next_back()
            .filter(|it| address - it.0 < it.1.size && it.1.release == NONE);
        let nearby = address.saturating_sub(HANDED_REACH);
        let (start, born, fresh) = match (block, self.frame_at(address)) {
            (Some((&start, it)), _) if it.is_zeroed => {
                (start, it.allocation, Origin::Node(it.allocation))
            }
            (Some((&start, it)), _) => (start, it.allocation, Origin::Unwritten),
            (None, Some((start, born))) => (start, born, Origin::Unwritten),
            // The arguments and the environment lie above the frames, and no local leads there.
            (None, None) => {
                let top = self.top_of_frames().filter(|&top| top <= address);
                (nearby.max(top.unwrap_or(0)), NONE, Origin::Unknown)
            }
        };
        let handed = self.space.handed.range(start..=address).rev();
        // A pointer into what the program has written is an input, unless it is to a local or to a small block.
        let is_output = |pointer: u64| {
            after != NONE
                || block.map_or(fresh == Origin::Unwritten, |it| {
                    *it.0 == pointer && it.1.size <= HANDED_REACH
                })
                || self.space.shadow.runs(pointer, 1) == [(1, NONE)]
        };
        let reaches = |pointer: u64| {
            self.variable_at(pointer)
                .is_none_or(|(start, size, name)| name.is_empty() || address - start < size)
        };
        handed
            .take(HANDED_TRIES)
            .find(|it| *it.1 > born.max(after) && is_output(*it.0) && reaches(*it.0))
            .map_or(
                if fresh == Origin::Unwritten && self.space.has_gaps {
                    Origin::Unknown
                } else {
                    fresh
                },
                |it| Origin::Node(*it.1),
            )
    }
}
