//! The variables and blocks that the pointers of a run lead into.

use serde::{Deserialize, Serialize};

use super::dependences::NodeId;

/// It holds its addresses until a later object of the same process takes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Object {
    /// A stream of its process.
    pub stream: u32,
    pub address: u64,
    pub size: u64,
    /// The latest node when it was noted. For a block, that is the node of its allocation.
    pub since: NodeId,
    /// `None` for a block of the heap, and empty for memory that has no known name.
    pub variable: Option<Box<str>>,
}
