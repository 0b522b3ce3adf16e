//! Goes back for the origin of a value that a window has read, and that was written before it.
//!
//! The window notes the memory. A survey then watches it, and finds the epoch of the last write.

use serde::{Deserialize, Serialize};

use super::dependences::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryCell {
    pub address: u64,
    pub size: u8,
}

/// A read of memory that its window has not written.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Inherited {
    pub node: NodeId,
    pub cell: MemoryCell,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    pub thread: String,
    pub cell: MemoryCell,
    /// The first epoch of the window that reads it.
    pub before: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watched {
    pub watch: Watch,
    /// The epoch of the last write before that window, if one is known.
    pub last: Option<u32>,
    /// That of the first write from there on.
    pub next: Option<u32>,
}

/// As many as x86-64 has debug registers.
pub const WATCH_LIMIT: usize = 4;
