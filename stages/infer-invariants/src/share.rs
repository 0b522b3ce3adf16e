//! How the work on one file is dealt out to threads, and its runs to folds.

use whybroke_schemas::Digest;
use whybroke_schemas::invariants::FOLDS;

/// Each share reads the whole file, and learns from its own part of it.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub index: usize,
    pub total: usize,
}

impl Share {
    pub(crate) fn has(self, item: usize) -> bool {
        item % self.total == self.index
    }
}

/// By another part of the hash than shards use, so that a shard has runs of each fold.
pub(crate) fn fold_of(run: &[u8]) -> usize {
    usize::from(Digest::of(run).0[31]) % FOLDS
}
