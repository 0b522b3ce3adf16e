//! Shadow memory: remembers which event of a stream last wrote each byte, so that a read can be
//! linked to the write that it depends on.

use rustc_hash::FxHashMap;

const PAGE: usize = 4096;
/// The most pages that are shadowed, which cover 32 MiB of the program's memory. When it is
/// reached, all writers are forgotten.
const PAGE_LIMIT: usize = 1 << 13;

/// Addresses are truncated to 32 bits. That is enough to keep a test's stack, heap and mappings
/// apart.
#[derive(Default)]
pub(crate) struct ShadowMemory(FxHashMap<u32, Box<ShadowPage>>);

struct ShadowPage {
    /// The event that last wrote each byte. Events count from 1, so 0 means none.
    writers: [u32; PAGE],
    /// The byte that each event wrote, if it is known. It reveals when code without probes has
    /// since written something else.
    bytes: [Option<u8>; PAGE],
}

impl ShadowMemory {
    /// Notes that `event` wrote `size` bytes, of which `word` holds the first 8.
    pub(crate) fn write(&mut self, address: u32, size: u8, word: u64, event: u32) {
        if self.0.len() == PAGE_LIMIT {
            self.0.clear();
        }
        let new = || Box::new(ShadowPage { writers: [0; PAGE], bytes: [None; PAGE] });
        let page = self.0.entry(address / PAGE as u32).or_insert_with(new);
        let start = address as usize % PAGE;
        let end = PAGE.min(start + usize::from(size));
        page.writers[start..end].fill(event);
        let mut written = word.to_le_bytes().into_iter();
        page.bytes[start..end].fill_with(|| written.next());
    }

    /// The latest event that wrote any of the bytes. Returns 0 if none did, or if `first_byte`
    /// shows that code without probes has overwritten them since.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_depends_on_the_latest_write_to_any_of_its_bytes() {
        let mut shadow = ShadowMemory::default();
        shadow.write(0x1000, 4, 7, 1);
        shadow.write(0x1002, 1, 9, 2);
        assert_eq!(shadow.writer(0x1000, 2, Some(7)), 1);
        assert_eq!(shadow.writer(0x1000, 4, Some(7)), 2);
        assert_eq!(shadow.writer(0x1004, 4, None), 0);
    }

    #[test]
    fn a_value_that_unprobed_code_has_changed_has_no_writer() {
        let mut shadow = ShadowMemory::default();
        shadow.write(0x1000, 4, 7, 1);
        assert_eq!(shadow.writer(0x1000, 4, Some(8)), 0);
    }

    #[test]
    fn all_writers_are_forgotten_at_the_limit() {
        let mut shadow = ShadowMemory::default();
        for page in 0..PAGE_LIMIT {
            shadow.write((page * PAGE) as u32, 1, 0, 1);
        }
        assert_eq!(shadow.writer(0, 1, None), 1);
        shadow.write(8, 1, 0, 2);
        assert_eq!((shadow.writer(0, 1, None), shadow.writer(8, 1, None)), (0, 2));
    }
}
