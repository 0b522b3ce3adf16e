//! How the work on one file is dealt out to threads, and its runs to folds.

use whybroke_schemas::Digest;
use whybroke_schemas::invariants::FOLDS;

/// One thread's part of the work on a file. Every thread reads the whole file, but learns only from
/// its part.
#[derive(Clone, Copy)]
pub(crate) struct WorkShare {
    pub index: usize,
    pub total: usize,
}

impl WorkShare {
    pub(crate) fn has(self, item: usize) -> bool {
        item % self.total == self.index
    }
}

/// Assigns a run to a fold. It uses another part of the hash than sharding does, so that every
/// shard has runs of every fold.
pub(crate) fn fold_of(run: &[u8]) -> usize {
    usize::from(Digest::of(run).0[31]) % FOLDS
}
