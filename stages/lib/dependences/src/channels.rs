//! The pipes and files that a run writes, with the tag of each byte.

use rustc_hash::FxHashMap;
use whybroke_schemas::Bytes;
use whybroke_schemas::trace::dependences::NodeId;
use whybroke_schemas::trace::effects::{Channel, Output};

/// The most bytes that are kept of all outputs together.
const BYTE_LIMIT: usize = 64 << 20;

/// A device and an inode.
pub(crate) type FileId = (u64, u64);

/// What a descriptor leads to.
#[derive(Clone, Copy)]
pub struct OpenFile {
    pub id: (u64, u64),
    /// Where the next byte is read or written; `None` in a pipe.
    pub position: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Channels {
    all: Vec<Written>,
    /// For each file, what was last written to it without a seek.
    latest: FxHashMap<FileId, usize>,
    /// The standard output and error of the test and of each outermost program of the project.
    /// These have the same names in any run.
    pub standard: FxHashMap<FileId, (String, i32)>,
    /// Those of the test's that its verdict looks at.
    pub judged: Vec<FileId>,
    bytes: usize,
}

struct Written {
    output: Output,
    /// The position of its first byte in the file, and how far it has been read.
    start: u64,
    read: u64,
    is_ours: bool,
}

impl Channels {
    /// `writer` is the process's name and its descriptor.
    pub(crate) fn write(
        &mut self,
        file: OpenFile,
        writer: (&str, i32),
        is_ours: bool,
        bytes: &[u8],
        runs: &[(u64, NodeId)],
    ) {
        let goes_on = |&index: &usize| {
            let own = &self.all[index];
            file.position.is_none_or(|it| it == own.start + own.output.bytes.len() as u64)
        };
        let index = self.latest.get(&file.id).copied().filter(goes_on).unwrap_or_else(|| {
            let (writer, descriptor) =
                self.standard.get(&file.id).cloned().unwrap_or((writer.0.to_owned(), writer.1));
            self.latest.insert(file.id, self.all.len());
            self.open(
                Channel::Descriptor(descriptor),
                writer,
                self.judged.contains(&file.id),
                file.position.unwrap_or(0),
            )
        });
        self.append(index, is_ours, bytes, runs);
    }

    pub(crate) fn command(
        &mut self,
        exec: NodeId,
        process: &str,
        bytes: &[u8],
        runs: &[(u64, NodeId)],
    ) {
        let index = self.open(Channel::Command(exec), process.to_owned(), false, 0);
        self.append(index, true, bytes, runs);
    }

    /// The runs of the bytes that were read, if this run has written them. A reader that `judges`
    /// is one of the test's own programs.
    pub(crate) fn read(
        &mut self,
        file: OpenFile,
        count: u64,
        judges: bool,
    ) -> Option<Vec<(u64, NodeId)>> {
        let own = &mut self.all[*self.latest.get(&file.id)?];
        own.output.is_judged |= judges;
        let start = file.position.map_or(Some(own.read), |it| it.checked_sub(own.start))?;
        own.read = start + count;
        let pieces = &own.output.pieces;
        let (mut runs, mut next) = (Vec::new(), start);
        for &(end, tag) in pieces[pieces.partition_point(|it| u64::from(it.0) <= start)..].iter() {
            let end = own.read.min(end.into());
            if end == next {
                break;
            }
            runs.push((end - std::mem::replace(&mut next, end), tag));
        }
        Some(runs)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes >= BYTE_LIMIT
    }

    pub(crate) fn finish(self) -> Vec<Output> {
        self.all.into_iter().filter(|it| it.is_ours).map(|it| it.output).collect()
    }

    fn open(&mut self, channel: Channel, writer: String, is_judged: bool, start: u64) -> usize {
        let output =
            Output { channel, writer, is_judged, bytes: Bytes::default(), pieces: Vec::new() };
        self.all.push(Written { output, start, read: 0, is_ours: false });
        self.all.len() - 1
    }

    fn append(&mut self, index: usize, is_ours: bool, bytes: &[u8], runs: &[(u64, NodeId)]) {
        let Written { output, is_ours: was_ours, .. } = &mut self.all[index];
        *was_ours |= is_ours;
        self.bytes += bytes.len();
        let mut end = output.bytes.len() as u32;
        output.bytes.0.extend_from_slice(bytes);
        for &(length, tag) in runs.iter().filter(|it| it.0 > 0) {
            end += length as u32;
            output.pieces.pop_if(|it| it.1 == tag);
            output.pieces.push((end, tag));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_the_tags_of_its_own_bytes_and_a_rewritten_file_starts_anew() {
        let mut channels = Channels::default();
        let (pipe, file) =
            (OpenFile { id: (0, 1), position: None }, OpenFile { id: (0, 2), position: Some(0) });
        channels.write(pipe, ("0", 1), true, b"abcde", &[(2, 7), (3, 8)]);
        assert_eq!(channels.read(pipe, 3, false), Some(vec![(2, 7), (1, 8)]));
        assert_eq!(channels.read(pipe, 2, false), Some(vec![(2, 8)]));
        channels.write(file, ("0", 3), true, b"old", &[(3, 1)]);
        channels.write(file, ("0", 3), true, b"new", &[(3, 2)]);
        assert_eq!(channels.read(file, 3, true), Some(vec![(3, 2)]));
        assert_eq!(
            Vec::from_iter(channels.finish().iter().map(|it| it.is_judged)),
            [false, false, true]
        );
    }
}
