//! The tag of each byte of an address space, and the byte itself where it is known.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use whybroke_schemas::trace::dependences::{NONE, NodeId};

const PAGE: usize = 4096;
/// The most pages, which cover 64 MiB of the program's memory in six times that.
const PAGE_LIMIT: usize = 1 << 14;
/// Marks a byte as known.
const KNOWN: u16 = 1 << 8;

/// A fork shares the pages until they are written.
#[derive(Clone, Default)]
pub(crate) struct Shadow {
    pages: FxHashMap<u64, Rc<Page>>,
    /// Whether a write was dropped at the limit.
    pub is_full: bool,
}

#[derive(Clone)]
struct Page {
    tags: [NodeId; PAGE],
    /// These show when code that is not followed has written something else.
    bytes: [u16; PAGE],
}

/// Cuts bytes at the ends of pages: each page's number, the range in it, and how many bytes precede.
#[inline]
fn pieces(address: u64, size: usize) -> impl Iterator<Item = (u64, Range<usize>, usize)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let next = address.wrapping_add(done as u64);
        let (start, before) = (next as usize % PAGE, done);
        let end = PAGE.min(start.saturating_add(size - done));
        done += end - start;
        (end > start).then_some((next / PAGE as u64, start..end, before))
    })
}

impl Shadow {
    #[inline]
    pub(crate) fn read(&self, address: u64, tags: &mut [NodeId]) {
        for (page, range, done) in pieces(address, tags.len()) {
            let tags = &mut tags[done..done + range.len()];
            match self.pages.get(&page) {
                Some(page) => tags.copy_from_slice(&page.tags[range]),
                None => tags.fill(NONE),
            }
        }
    }

    /// The length and the tag of each stretch of bytes with one tag.
    pub(crate) fn runs(&self, address: u64, size: u64) -> Vec<(u64, NodeId)> {
        let mut runs: Vec<(u64, NodeId)> = Vec::new();
        let mut add = |length: usize, tag| match runs.last_mut() {
            Some(last) if last.1 == tag => last.0 += length as u64,
            _ => runs.push((length as u64, tag)),
        };
        for (page, range, _) in pieces(address, bounded(size)) {
            match self.pages.get(&page) {
                Some(page) => {
                    page.tags[range].chunk_by(PartialEq::eq).for_each(|it| add(it.len(), it[0]))
                }
                None => add(range.len(), NONE),
            }
        }
        runs
    }

    /// `byte` is the value of all, if it is known.
    #[inline]
    pub(crate) fn fill(&mut self, address: u64, size: u64, tag: NodeId, byte: Option<u8>) {
        for (number, range, _) in pieces(address, bounded(size)) {
            if let Some(page) = self.page(number, tag != NONE) {
                page.tags[range.clone()].fill(tag);
                page.bytes[range].fill(byte.map_or(0, |it| KNOWN | u16::from(it)));
            }
        }
    }

    /// Notes the bytes that were seen, and returns whether they are what was known of them.
    #[inline]
    pub(crate) fn observe(&mut self, address: u64, bytes: &[u8]) -> bool {
        let mut agrees = true;
        for (number, range, done) in pieces(address, bytes.len()) {
            let known = self.page(number, false).map(|it| &mut it.bytes[range]);
            for (known, &byte) in known.into_iter().flatten().zip(&bytes[done..]) {
                let seen = KNOWN | u16::from(byte);
                agrees &= [0, seen].contains(&std::mem::replace(known, seen));
            }
        }
        agrees
    }

    /// Copies bytes as `memmove` does, and gives them these runs of tags.
    pub(crate) fn copy(&mut self, to: u64, from: u64, runs: &[(u64, NodeId)]) {
        let known = self.known(from, runs.iter().map(|it| it.0).sum());
        self.restore(to, runs, &known);
    }

    /// What is known of some bytes, for [`Shadow::restore`].
    pub(crate) fn known(&self, from: u64, size: u64) -> Vec<u16> {
        let mut known = vec![0; bounded(size)];
        for (number, range, done) in pieces(from, known.len()) {
            if let Some(page) = self.pages.get(&number) {
                known[done..done + range.len()].copy_from_slice(&page.bytes[range]);
            }
        }
        known
    }

    /// The pointer at an address, if it has been recorded.
    pub(crate) fn known_word(&self, address: u64) -> Option<u64> {
        let bytes = self.known(address, 8);
        let word = bytes.iter().rev().fold(0, |word, &it| word << 8 | u64::from(it as u8));
        bytes.iter().all(|it| it & KNOWN != 0).then_some(word)
    }

    pub(crate) fn restore(&mut self, to: u64, runs: &[(u64, NodeId)], known: &[u16]) {
        self.lay(to, runs);
        for (number, range, done) in pieces(to, known.len()) {
            if let Some(page) = self.page(number, false) {
                page.bytes[range.clone()].copy_from_slice(&known[done..done + range.len()]);
            }
        }
    }

    pub(crate) fn lay(&mut self, mut address: u64, runs: &[(u64, NodeId)]) {
        for &(length, tag) in runs {
            self.fill(address, length, tag, None);
            address = address.wrapping_add(length);
        }
    }

    #[inline]
    fn page(&mut self, number: u64, creates: bool) -> Option<&mut Page> {
        if creates && self.pages.len() < PAGE_LIMIT {
            let new = || Rc::new(Page { tags: [NONE; PAGE], bytes: [0; PAGE] });
            return Some(Rc::make_mut(self.pages.entry(number).or_insert_with(new)));
        }
        let page = self.pages.get_mut(&number);
        self.is_full |= creates && page.is_none();
        page.map(Rc::make_mut)
    }
}

/// A size comes from the traced program, and may be wild.
fn bounded(size: u64) -> usize {
    size.min((PAGE_LIMIT * PAGE) as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_has_its_last_writer_also_across_pages_and_after_a_fork() {
        let mut shadow = Shadow::default();
        shadow.fill(0x7fff_0000_0ffe, 4, 1, None);
        let before = shadow.clone();
        shadow.fill(0x7fff_0000_1000, 1, 2, None);
        assert_eq!(
            shadow.runs(0x7fff_0000_0ffd, 6),
            [(1, NONE), (2, 1), (1, 2), (1, 1), (1, NONE)]
        );
        assert_eq!(before.runs(0x7fff_0000_0ffe, 4), [(4, 1)]);
        assert_eq!(shadow.runs(0xffe, 4), [(4, NONE)]);
    }

    #[test]
    fn a_copy_keeps_the_known_bytes_that_reveal_an_unseen_write() {
        let mut shadow = Shadow::default();
        shadow.fill(0x1000, 2, 1, Some(7));
        shadow.copy(0x1001, 0x1000, &[(2, 3)]);
        assert!(shadow.observe(0x1000, &[7, 7, 7]));
        assert!(!shadow.observe(0x1002, &[8]));
    }
}
