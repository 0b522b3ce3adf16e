//! Remembers which event of a stream last wrote each byte of memory.

use rustc_hash::FxHashMap;

const PAGE: usize = 4096;
/// Past this many pages, 32 MiB of the subject's memory, all are forgotten.
const PAGE_LIMIT: usize = 1 << 13;

/// Addresses are cut to 32 bits, which keeps a stack, a heap and the mappings of a test apart.
#[derive(Default)]
pub(crate) struct Shadow(FxHashMap<u32, Box<Page>>);

struct Page {
    /// Counted from 1.
    writers: [u32; PAGE],
    /// What they wrote, if that is known. Code without probes may since have written something else.
    bytes: [Option<u8>; PAGE],
}

impl Shadow {
    /// `word` holds the first 8 bytes.
    pub(crate) fn write(&mut self, address: u32, size: u8, word: u64, event: u32) {
        if self.0.len() == PAGE_LIMIT {
            self.0.clear();
        }
        let new = || Box::new(Page { writers: [0; PAGE], bytes: [None; PAGE] });
        let page = self.0.entry(address / PAGE as u32).or_insert_with(new);
        let start = address as usize % PAGE;
        let end = PAGE.min(start + usize::from(size));
        page.writers[start..end].fill(event);
        let mut written = word.to_le_bytes().into_iter();
        page.bytes[start..end].fill_with(|| written.next());
    }

    /// The latest event that wrote any of the bytes; 0 if none did, or the first has changed since.
    pub(crate) fn writer(&self, address: u32, size: usize, first_byte: Option<u8>) -> u32 {
        let Some(page) = self.0.get(&(address / PAGE as u32)) else { return 0 };
        let start = address as usize % PAGE;
        let writers = page.writers[start..PAGE.min(start + size)].iter().copied();
        writers
            .max()
            .filter(|_| page.bytes[start].zip(first_byte).is_none_or(|(old, new)| old == new))
            .unwrap_or(0)
    }
}
