//! The stretches of a long run that are not replayed. What happens there is unknown, so nothing that
//! was known before a gap is relied on after it.

use whybroke_schemas::trace::dependences::{NONE, NodeId, Operation, Position};
use whybroke_schemas::trace::watches::MemoryCell;

use crate::library::Inspector;
use crate::machine::{Machine, Thread};

const STANDARD_OUTPUT: i32 = 1;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Attention {
    #[default]
    Recorded,
    /// All that the thread does is the work of its present epoch.
    Surveyed,
    /// What it does has no known cause.
    Skipped,
}

impl Machine<'_, '_> {
    /// The thread is stopped where a gap starts or ends. Nothing in it has written the `untouched`.
    pub fn attend(
        &mut self,
        attention: Attention,
        memory: &impl Inspector,
        untouched: &[MemoryCell],
    ) {
        if self.thread.attention == Attention::Recorded {
            self.reach(u64::MAX);
            let waiting = memory.standard_output().and_then(|it| memory.waiting_bytes(it));
            waiting
                .into_iter()
                .for_each(|it| self.process.buffer(STANDARD_OUTPUT, it, Vec::new(), NONE));
            self.process.forget_printing();
        }
        *self.thread = Thread { attention, position: self.thread.position, ..Thread::default() };
        if attention == Attention::Recorded {
            self.space.forget(untouched);
        }
        self.space.has_gaps = true;
    }

    /// In a survey: the thread is in this epoch, which may have just ended with so many bytes in the
    /// buffer of the standard output.
    pub fn pass_epoch(&mut self, epoch: Position, waiting: Option<u64>) {
        self.thread.position = epoch;
        if let Some(waiting) = waiting.filter(|&it| it > self.process.buffered(STANDARD_OUTPUT)) {
            let (length, node) =
                (waiting - self.process.buffered(STANDARD_OUTPUT), self.add(Operation::Temporary));
            self.process.buffer(STANDARD_OUTPUT, waiting - length, vec![(length, node)], NONE);
        }
    }

    /// Within a gap of the project's code, the node of all that the thread does.
    pub(crate) fn gap(&mut self) -> Option<NodeId> {
        match self.thread.attention {
            _ if !self.process.is_own => None,
            Attention::Recorded => None,
            Attention::Surveyed => Some(self.add(Operation::Temporary)),
            Attention::Skipped => Some(NONE),
        }
    }
}
