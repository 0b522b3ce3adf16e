//! The library calls that acquire and release blocks, descriptors and locks, and the check of the
//! blocks that the others are given.

use whybroke_schemas::facts::{Resource, Usage};
use whybroke_schemas::trace::dependences::Dependence::{Address, Data};
use whybroke_schemas::trace::dependences::{NONE, NodeId};

use super::summaries::Content;
use super::{LibraryCall, Summary};
use crate::machine::Machine;
use crate::resources::Touch;

pub const ALLOCATORS: [&str; 4] = ["malloc", "calloc", "realloc", "free"];

impl LibraryCall {
    /// With the tag of its address.
    pub(crate) fn awaited_lock(&self) -> Option<(u64, NodeId)> {
        (self.summary == Summary::Lock).then(|| (self.words[0], self.arguments[0]))
    }

    /// Whether only another thread can end it.
    pub(crate) fn is_blocking(&self) -> bool {
        matches!(self.summary, Summary::Lock | Summary::Await)
    }

    pub(crate) fn is_of_allocator(&self) -> bool {
        use Summary::{Allocate, AllocateZeroed, Duplicate, Free, Reallocate};
        matches!(self.summary, Allocate(_) | AllocateZeroed | Reallocate | Free | Duplicate { .. })
    }
}

impl Machine<'_, '_> {
    /// Many libraries call the allocator through pointers, so that their users can replace it.
    pub(super) fn allocator_at(&self, address: u64) -> Option<Summary> {
        let linked = || {
            self.programs
                .iter()
                .zip(&self.space.bases)
                .find_map(|(it, &base)| it.name_at(address.checked_sub(base)?))
        };
        let shared = self.space.allocators.iter().find(|it| it.0 == address).map(|it| it.1);
        let name = (address != 0).then(|| shared.or_else(linked))??;
        ALLOCATORS.contains(&name.trim_start_matches("__interceptor_")).then(|| Summary::of(name))
    }

    /// Runs before the call, which may never return.
    pub(super) fn check_arguments(&mut self, call: &LibraryCall) {
        let [first, second, third, ..] = call.words;
        let text = |index: usize, is_bounded: bool| {
            (call.length(index) + 1).min(if is_bounded { third } else { u64::MAX })
        };
        let touches: &[(usize, u64, bool)] = match call.summary {
            Summary::Copy { to, from } => &[(from.into(), third, false), (to.into(), third, true)],
            Summary::CopyText { is_bounded, appends: false } => {
                &[(1, 1, false), (0, if is_bounded { third } else { text(1, false) }, true)]
            }
            Summary::CopyText { is_bounded, .. } => {
                &[(1, 1, false), (0, call.length(0) + text(1, is_bounded), true)]
            }
            Summary::Fill { is_zero } => &[(0, if is_zero { second } else { third }, true)],
            Summary::CompareBytes => &[(0, third, false), (1, third, false)],
            Summary::CompareText { is_bounded: false } => &[(0, 1, false), (1, 1, false)],
            Summary::Measure | Summary::Read(_) | Summary::Print(_, Content::Text) => {
                &[(0, 1, false)]
            }
            Summary::Report { is_write, size } => {
                &[(0, if size == 0 { second } else { size.into() }, is_write)]
            }
            Summary::Free | Summary::Reallocate => {
                let freed = self.space.blocks.get(&first).copied().filter(|it| it.release != NONE);
                freed.into_iter().for_each(|it| {
                    self.misuse(Usage::FreesAgain, it, |it| {
                        it.thread.depend(Address, call.arguments[0])
                    })
                });
                &[]
            }
            _ => &[],
        };
        touches
            .iter()
            .for_each(|&(index, size, is_write)| self.check_argument(call, index, size, is_write));
    }

    pub(super) fn check_argument(
        &mut self,
        call: &LibraryCall,
        index: usize,
        size: u64,
        is_write: bool,
    ) {
        self.check(Touch { address: call.words[index], size, is_write }, |machine| {
            for (other, &tag) in call.arguments.iter().enumerate() {
                machine.thread.depend(if other == index { Address } else { Data }, tag);
            }
        });
    }

    pub(super) fn manage_heap(&mut self, call: &LibraryCall, result: u64) -> NodeId {
        let [first, second, ..] = call.words;
        // Where a block lies is the allocator's choice, and depends on nothing of the program's.
        let (sizes, pointer) = match call.summary {
            Summary::Free => (&[Address][..], &[][..]),
            Summary::Reallocate => (&[Address, Data][..], &[Data][..]),
            _ => (&[Data; 2][..], &[][..]),
        };
        let nodes @ [sized, allocation] = [sizes, pointer].map(|it| self.summarise(call, it));
        match call.summary {
            Summary::Allocate(size) => {
                self.allocate(result, call.words[usize::from(size)], nodes, false)
            }
            Summary::AllocateZeroed => {
                self.allocate(result, first.wrapping_mul(second), nodes, true)
            }
            Summary::Reallocate if result == 0 && second > 0 => {}
            Summary::Reallocate => {
                let old = self.space.live_block(first);
                let zeroed = old.filter(|it| it.is_zeroed).map_or(NONE, |it| it.allocation);
                let kept =
                    old.map_or(if first == 0 { 0 } else { second }, |it| it.size.min(second));
                let mut runs = self.space.shadow.runs(first, kept);
                let unseen = self.space.handed.get(&first).copied().unwrap_or(zeroed);
                runs.iter_mut().filter(|it| it.1 == NONE).for_each(|it| it.1 = unseen);
                let bytes = self.space.shadow.known(first, kept);
                self.free(first, sized);
                self.allocate(result, second, nodes, false);
                self.space.shadow.restore(result, &runs, &bytes);
            }
            _ => self.free(first, sized),
        }
        allocation
    }

    pub(super) fn manage_handles(&mut self, call: &LibraryCall, result: u64) {
        let (first, node) = (call.words[0], self.summarise(call, &[Address]));
        // An `int` leaves the upper half of its register undefined.
        let handle =
            |word: u64, is_stream: bool| if is_stream { word } else { u64::from(word as u32) };
        let released = match call.summary {
            Summary::Lock if result as u32 == 0 => {
                return self
                    .thread
                    .locks
                    .push((first, self.resources.acquire(Resource::Lock, node)));
            }
            Summary::Unlock => self
                .thread
                .locks
                .iter()
                .rposition(|it| it.0 == first)
                .map(|it| self.thread.locks.remove(it).1),
            Summary::Open { is_stream }
                if if is_stream { result != 0 } else { result as i32 >= 0 } =>
            {
                self.process.handles.insert(
                    handle(result, is_stream),
                    self.resources.acquire(Resource::Descriptor, node),
                );
                None
            }
            Summary::Close { is_stream } => self.process.handles.remove(&handle(first, is_stream)),
            _ => None,
        };
        released.into_iter().for_each(|it| self.resources.release(it, node));
    }
}
