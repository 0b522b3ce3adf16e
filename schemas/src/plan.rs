//! Where to stop one build, and how to read its values there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::points::Points;
use crate::{Artifact, Digest, Kind};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The digest of the sources that were built.
    pub tree: Digest,
    pub points: Points,
    pub modules: Vec<Module>,
    /// For coverage: each probe is lifted when a process first reaches it.
    pub first_hit_only: bool,
    /// The same plan as a GDB script.
    pub script: String,
    pub warnings: Vec<String>,
}

impl Artifact for Plan {
    const KIND: Kind = Kind::Plan;
}

/// An executable or shared library. Addresses are offsets from where its first byte is mapped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module {
    /// Relative to the build's root.
    pub path: PathBuf,
    /// The plan fits only the file with this digest.
    pub digest: Digest,
    /// Ordered by address. Probes at one address fire in their order here.
    pub probes: Vec<Probe>,
    /// The project's functions and globals, ordered by address.
    pub symbols: Vec<(u64, String)>,
}

impl Module {
    pub fn probes_at(&self, address: u64) -> &[Probe] {
        let start = self.probes.partition_point(|probe| probe.address < address);
        let count =
            self.probes[start..].iter().take_while(|probe| probe.address == address).count();
        &self.probes[start..start + count]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub address: u64,
    /// An index into [`Points::points`].
    pub point: u32,
    /// The canonical frame address, which tells one call from another.
    pub frame: Origin,
    /// An entry probe that a loop at the top of the function reaches again.
    pub loop_head: bool,
    /// One for each of the point's variables.
    pub captures: Vec<Capture>,
}

/// How to read one variable: take a word from `origin`, follow `hops`, then read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capture {
    pub origin: Origin,
    /// Each hop replaces the word with the pointer that is stored at the word plus this offset.
    pub hops: Vec<i64>,
    /// The value is stored at the word plus this offset. Without one, the word is the value.
    pub offset: Option<i64>,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// A register, by its DWARF number, plus an offset.
    Register(u16, i64),
    /// An address in the module.
    Module(u64),
    Constant(u64),
    OptimizedOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// `bits` bits, starting at bit `shift` of the first byte.
    Integer {
        shift: u8,
        bits: u8,
        signed: bool,
    },
    Float {
        bytes: u8,
    },
    Pointer,
    /// A pointer to a C string.
    Text,
    /// An array of characters.
    Characters {
        length: u32,
    },
}
