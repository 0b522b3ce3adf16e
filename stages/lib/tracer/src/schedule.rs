//! When each thread of a long run is recorded.

use std::ops::Range;

use serde::Serialize;
use whybroke_schemas::trace::watches::{MemoryCell, Watched};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Schedule {
    /// Those of one thread are in order, and do not touch.
    pub slots: Vec<Slot>,
    /// The thread of a run that hangs. The run is ended with its last window.
    pub endless: Option<String>,
    /// The cells whose tags outlast a gap, as a survey has found them.
    pub watched: Vec<Watched>,
}

/// The time of one window.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Slot {
    pub thread: String,
    /// The same in the runs that are compared.
    pub number: u32,
    pub epochs: Range<u32>,
}

impl Schedule {
    /// The window that a thread is in at the start of an epoch, or else the next.
    pub(crate) fn next(&self, thread: &str, epoch: u32) -> Option<&Slot> {
        self.slots.iter().find(|it| it.thread == thread && it.epochs.end > epoch)
    }

    /// The cells that a window has written last, when a thread comes to this epoch.
    pub(crate) fn untouched(&self, thread: &str, epoch: u32) -> Vec<MemoryCell> {
        let is_recorded =
            |write: u32| self.next(thread, write).is_some_and(|it| it.epochs.contains(&write));
        let holds = |it: &&Watched| {
            it.watch.thread == thread
                && it.last.is_some_and(|last| last < epoch && is_recorded(last))
                && it.next.is_none_or(|next| epoch <= next)
        };
        self.watched.iter().filter(holds).map(|it| it.watch.cell).collect()
    }

    pub(crate) fn ends_with(&self, thread: &str) -> bool {
        self.endless.as_deref() == Some(thread)
    }
}
