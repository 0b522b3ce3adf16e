//! The tag of each byte of an address space, and the byte itself where it is known.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use whybroke_schemas::trace::dependences::{NONE, NodeId};

const PAGE: usize = 1024;
/// The most pages, which cover 32 MiB of the program's memory in six times that.
const PAGE_LIMIT: usize = 1 << 15;
/// So many bytes that are filled at once get no pages of their own.
const LARGE: u64 = 16 * PAGE as u64;
/// A size comes from the traced program, and may be wild.
const SIZE_LIMIT: u64 = 1 << 32;
/// The most bytes of one copy whose values stay known.
const KNOWN_LIMIT: u64 = 1 << 20;
/// Marks a byte as known.
const KNOWN: u16 = 1 << 8;

/// A fork shares the pages until they are written.
#[derive(Clone, Default)]
pub(crate) struct Shadow {
    pages: FxHashMap<u64, Rc<Page>>,
    /// What the bytes without a page hold, by the number of the first page. The rest have no tag.
    stretches: BTreeMap<u64, Stretch>,
    /// Whether all was forgotten at the limit.
    pub has_overflowed: bool,
}

/// Whole pages that were filled at once.
#[derive(Clone, Copy, Default)]
struct Stretch {
    end: u64,
    tag: NodeId,
    byte: u16,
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
                None => tags.fill(self.stretch(page).tag),
            }
        }
    }

    /// Gives some bytes a tag each, and forgets their values.
    #[inline]
    pub(crate) fn write(&mut self, mut address: u64, tags: &[NodeId]) {
        for run in tags.chunk_by(PartialEq::eq) {
            self.fill_pages(address, run.len() as u64, run[0], 0);
            address = address.wrapping_add(run.len() as u64);
        }
    }

    #[inline]
    pub(crate) fn is_all_tagged(&self, address: u64, size: usize) -> bool {
        pieces(address, size).all(|(page, range, _)| match self.pages.get(&page) {
            Some(page) => !page.tags[range].contains(&NONE),
            None => self.stretch(page).tag != NONE,
        })
    }

    /// The length and the tag of each stretch of bytes with one tag.
    pub(crate) fn runs(&self, address: u64, size: u64) -> Vec<(u64, NodeId)> {
        let mut runs: Vec<(u64, NodeId)> = Vec::new();
        let mut add = |length: usize, tag| match runs.last_mut() {
            Some(last) if last.1 == tag => last.0 += length as u64,
            _ => runs.push((length as u64, tag)),
        };
        for (page, range, _) in pieces(address, size.min(SIZE_LIMIT) as usize) {
            match self.pages.get(&page) {
                Some(page) => {
                    page.tags[range].chunk_by(PartialEq::eq).for_each(|it| add(it.len(), it[0]))
                }
                None => add(range.len(), self.stretch(page).tag),
            }
        }
        runs
    }

    /// `byte` is the value of all, if it is known.
    #[inline]
    pub(crate) fn fill(&mut self, address: u64, size: u64, tag: NodeId, byte: Option<u8>) {
        let byte = byte.map_or(0, |it| KNOWN | u16::from(it));
        if size < LARGE {
            return self.fill_pages(address, size, tag, byte);
        }
        let (end, page) = (address.saturating_add(size.min(SIZE_LIMIT)), PAGE as u64);
        let whole = address.div_ceil(page)..end / page;
        self.fill_pages(address, address.wrapping_neg() % page, tag, byte);
        self.fill_pages(whole.end * page, end % page, tag, byte);
        self.cover(whole, tag, byte);
    }

    #[inline]
    fn fill_pages(&mut self, address: u64, size: u64, tag: NodeId, byte: u16) {
        for (number, range, _) in pieces(address, size as usize) {
            self.change(number, tag != NONE, |page| {
                page.tags[range.clone()].fill(tag);
                page.bytes[range].fill(byte);
            });
        }
    }

    /// Puts one stretch in the place of these pages.
    fn cover(&mut self, numbers: Range<u64>, tag: NodeId, byte: u16) {
        if numbers.is_empty() {
            return;
        } else if numbers.end - numbers.start < self.pages.len() as u64 {
            numbers.clone().for_each(|it| _ = self.pages.remove(&it));
        } else {
            self.pages.retain(|it, _| !numbers.contains(it));
        }
        let rest = self.stretch(numbers.end);
        if let Some((_, before)) = self.stretches.range_mut(..numbers.start).next_back() {
            before.end = before.end.min(numbers.start);
        }
        self.stretches.extract_if(numbers.clone(), |_, _| true).for_each(drop);
        let own = [(numbers.start, Stretch { end: numbers.end, tag, byte }), (numbers.end, rest)];
        self.stretches.extend(own.into_iter().filter(|(_, it)| it.tag != NONE));
    }

    #[inline]
    fn stretch(&self, page: u64) -> Stretch {
        let latest = self.stretches.range(..=page).next_back();
        latest.map(|(_, it)| *it).filter(|it| page < it.end).unwrap_or_default()
    }

    /// Notes the bytes that were seen, and returns whether they are what they were. That is `None`
    /// if some had not been seen since they were written, and the others agree.
    #[inline]
    pub(crate) fn observe(&mut self, address: u64, bytes: &[u8]) -> Option<bool> {
        let (mut agrees, mut is_known) = (true, true);
        for (number, range, done) in pieces(address, bytes.len()) {
            self.change(number, false, |page| {
                for (known, &byte) in page.bytes[range].iter_mut().zip(&bytes[done..]) {
                    let seen = KNOWN | u16::from(byte);
                    let before = std::mem::replace(known, seen);
                    agrees &= [0, seen].contains(&before);
                    is_known &= before != 0;
                }
            });
        }
        (is_known || !agrees).then_some(agrees)
    }

    /// Copies bytes as `memmove` does, and gives them these runs of tags.
    pub(crate) fn copy(&mut self, to: u64, from: u64, runs: &[(u64, NodeId)]) {
        let known = self.known(from, runs.iter().map(|it| it.0).sum());
        self.restore(to, runs, &known);
    }

    /// What is known of some bytes, for [`Shadow::restore`].
    pub(crate) fn known(&self, from: u64, size: u64) -> Vec<u16> {
        let mut known = vec![0; size.min(KNOWN_LIMIT) as usize];
        for (number, range, done) in pieces(from, known.len()) {
            if let Some(page) = self.pages.get(&number) {
                known[done..done + range.len()].copy_from_slice(&page.bytes[range]);
            }
        }
        known
    }

    /// The first words at an address, as far as they have been recorded.
    pub(crate) fn known_words(&self, address: u64) -> [Option<u64>; 4] {
        let known = self.known(address, 32);
        std::array::from_fn(|index| {
            let bytes = &known[8 * index..][..8];
            let word = bytes.iter().rev().fold(0, |word, &it| word << 8 | u64::from(it as u8));
            bytes.iter().all(|it| it & KNOWN != 0).then_some(word)
        })
    }

    pub(crate) fn restore(&mut self, to: u64, runs: &[(u64, NodeId)], known: &[u16]) {
        self.lay(to, runs);
        for (number, range, done) in pieces(to, known.len()) {
            self.change(number, false, |page| {
                page.bytes[range.clone()].copy_from_slice(&known[done..done + range.len()])
            });
        }
    }

    pub(crate) fn lay(&mut self, mut address: u64, runs: &[(u64, NodeId)]) {
        for &(length, tag) in runs {
            self.fill(address, length, tag, None);
            address = address.wrapping_add(length);
        }
    }

    #[inline]
    fn change(&mut self, number: u64, creates: bool, work: impl FnOnce(&mut Page)) {
        match self.pages.get_mut(&number) {
            Some(page) => work(Rc::make_mut(page)),
            None => _ = self.add_page(number, creates).map(work),
        }
    }

    /// A page of a stretch is made for any change, and another only if it `creates`.
    #[cold]
    fn add_page(&mut self, number: u64, creates: bool) -> Option<&mut Page> {
        (creates || self.stretch(number).tag != NONE).then_some(())?;
        if self.pages.len() == PAGE_LIMIT {
            *self = Shadow { has_overflowed: true, ..Shadow::default() };
        }
        let Stretch { tag, byte, .. } = self.stretch(number);
        let page = Rc::new(Page { tags: [tag; PAGE], bytes: [byte; PAGE] });
        Some(Rc::make_mut(self.pages.entry(number).or_insert(page)))
    }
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
    fn a_large_fill_takes_pages_only_where_it_is_changed() {
        const GIB: u64 = 1 << 30;
        let mut shadow = Shadow::default();
        shadow.fill(5000, 1, 1, None);
        shadow.fill(100, GIB, 2, Some(0));
        shadow.fill(GIB / 2, 1, 3, None);
        shadow.fill(LARGE, LARGE, NONE, None);
        assert_eq!(
            shadow.runs(99, GIB + 2),
            [
                (1, NONE),
                (LARGE - 100, 2),
                (LARGE, NONE),
                (GIB / 2 - 2 * LARGE, 2),
                (1, 3),
                (GIB / 2 + 99, 2),
                (1, NONE)
            ]
        );
        assert_eq!(shadow.pages.len(), 3);
        assert_eq!(shadow.observe(GIB / 4, &[1]), Some(false));
    }

    #[test]
    fn a_copy_keeps_the_known_bytes_that_reveal_an_unseen_write() {
        let mut shadow = Shadow::default();
        shadow.fill(0x1000, 2, 1, Some(7));
        shadow.copy(0x1001, 0x1000, &[(2, 3)]);
        assert_eq!(shadow.observe(0x1000, &[7, 7, 7]), Some(true));
        assert_eq!(shadow.observe(0x1002, &[7, 9]), None);
        assert_eq!(shadow.observe(0x1002, &[8]), Some(false));
    }
}
