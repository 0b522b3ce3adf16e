//! Which pointer of one run stands for which of the other. Their numbers drift apart once the runs
//! have.

use rustc_hash::FxHashMap;

/// Past this many pairs, all are forgotten.
const REMEMBERED: usize = 1 << 19;

#[derive(Default)]
pub(super) struct Pointers {
    forward: FxHashMap<u64, u64>,
    backward: FxHashMap<u64, u64>,
}

impl Pointers {
    /// Two that are both new are taken for the same.
    #[inline]
    pub(super) fn agree(&mut self, bad: u64, good: u64) -> bool {
        match self.forward.get(&bad) {
            Some(&known) => known == good,
            None if self.backward.contains_key(&good) => false,
            None => {
                self.pair(bad, good);
                true
            }
        }
    }

    /// For memory that has been freed and handed out again.
    pub(super) fn pair(&mut self, bad: u64, good: u64) {
        if self.forward.len().max(self.backward.len()) >= REMEMBERED {
            *self = Pointers::default();
        }
        self.forward.insert(bad, good);
        self.backward.insert(good, bad);
    }
}
