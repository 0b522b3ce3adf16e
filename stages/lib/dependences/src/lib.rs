//! Works out the dynamic dependences of a run. It does no I/O.
//!
//! A [`Program`] says which few words must be recorded to know the path that a thread takes and the
//! addresses that it touches. A [`Machine`] then replays the instructions on *tags*: each byte of
//! a register or of memory holds the node of the graph that made it.

mod binding;
mod calls;
mod channels;
mod code;
mod gaps;
mod library;
mod machine;
mod memory;
mod objects;
mod races;
mod registers;
mod resources;
mod shadow;
mod system;
mod tracker;

pub use binding::Binding;
pub use channels::OpenFile;
pub use code::{FS_BASE, FlowProbe, Program, Reading, sanitizer_checks};
pub use gaps::Attention;
pub use library::{ALLOCATORS, Inspector, WRITE_BASE, WRITE_POINTER};
pub use machine::Machine;
pub use system::Command;
pub use tracker::Tracker;
