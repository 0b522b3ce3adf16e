//! What a run has done that its test can see: what it wrote, and how its programs ended.

use serde::{Deserialize, Serialize};

use super::dependences::NodeId;
use crate::Bytes;
use crate::complaints::Complaint;
use crate::facts::{Resource, Usage};
use crate::measures::Regression;
use crate::outcomes::End;

/// Only the project's programs count, and those that they start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Effects {
    /// In the order of their first bytes.
    pub outputs: Vec<Output>,
    /// In the order of time.
    pub endings: Vec<Ending>,
    /// For each stream, a number that the threads of one process share.
    pub processes: Vec<u32>,
    /// In the order of their acquisitions.
    pub tenures: Vec<Tenure>,
    /// In the order of time. Those of the heap are suspicions, since a library may have allocated
    /// the same memory unseen. The pointer's own dependences decide.
    pub misuses: Vec<Misuse>,
    /// The calls that join a thread, or that give or await a signal.
    pub synchronisations: Vec<NodeId>,
    /// For each set of instructions, the first and the last time that they race.
    pub races: Vec<Race>,
    pub regression: Regression,
    /// That of the untraced run, whose tool may not run under the tracer.
    pub complaint: Option<Complaint>,
}

/// Accesses to one address, each with a node at its event. The last has the clash, with the one
/// before it. Threads go by their streams.
pub type Race = Vec<(NodeId, Usage)>;

/// The time for which a run holds a resource.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tenure {
    pub resource: Resource,
    /// For a block, it depends on the size.
    pub acquisition: NodeId,
    /// [`super::dependences::NONE`] if it lasts to the end.
    pub release: NodeId,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Misuse {
    pub usage: Usage,
    /// It depends on its pointer as an address, and on the tenure's nodes as data.
    pub node: NodeId,
    /// As it stood then.
    pub tenure: Option<Tenure>,
}

/// All that was written to one pipe or file, or handed to one new program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub channel: Channel,
    /// The name of the process that wrote first, by which the other run's output is found.
    pub writer: String,
    /// Whether the test's verdict looks at it, or one of the test's own programs has read it.
    pub is_judged: bool,
    pub bytes: Bytes,
    /// The end of each stretch of bytes, and the node that made it.
    pub pieces: Vec<(u32, NodeId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    /// With the descriptor through which it was first written.
    Descriptor(i32),
    /// The arguments and then the environment, each string with its zero, and the node of the `exec`.
    Command(NodeId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// The name of the process.
    pub process: String,
    pub end: End,
    /// The status, the operand that crashed, or the place where the process was killed.
    pub node: NodeId,
    /// Whether it has brought its signal on itself.
    pub is_crash: bool,
    /// Whether one of the project's own programs has started it.
    pub is_inner: bool,
    /// Whether it has crashed within `malloc` or its kin, whose own data lies between the blocks.
    pub is_in_allocator: bool,
}

impl Output {
    pub fn node_at(&self, offset: usize) -> Option<NodeId> {
        let index = self.pieces.partition_point(|it| it.0 as usize <= offset);
        self.pieces.get(index).map(|it| it.1)
    }
}
