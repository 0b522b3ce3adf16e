//! What the supervisor knows about one traced thread.

use std::cell::RefCell;
use std::rc::Rc;

use nix::libc::siginfo_t;

use super::forcing::Poke;
use super::jumps::ThreadBuffer;
use super::space::AddressSpace;
use super::system_calls::AwaitedCall;

#[derive(Default)]
pub(super) struct TraceeState {
    pub process: i32,
    /// Shared by the threads of a process, and with a child of vfork.
    pub space: Rc<RefCell<AddressSpace>>,
    pub slot: Option<ThreadBuffer>,
    /// Whether the stop that the kernel gives each new tracee is still to come.
    pub is_new: bool,
    /// Whether it has ever had the project's code in its address space.
    pub has_run_own_code: bool,
    pub last_signal: i32,
    pub held: Option<DeferredSignal>,
    /// Values to force once its next instruction has run.
    pub pokes: Vec<Poke>,
    /// The system call whose result is awaited.
    pub call: Option<AwaitedCall>,
}

/// A signal that arrived while its thread was in a copied function, and whose delivery is
/// postponed. The thread is single-stepped to the next place from which it can be sent back to the
/// original code. There no probe is half done, and the handler finds a stack that it can unwind.
pub(super) struct DeferredSignal {
    pub info: siginfo_t,
    pub mask: u64,
}
