//! Plans and traces of format version 2.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::plan::{self, Capture, Probe, Routine};
use crate::points::Points;
use crate::trace::effects::Effects;
use crate::trace::{self, Columns, RunEnd};
use crate::v1::converted;
use crate::{Bytes, Digest};

#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    tree: Digest,
    points: Points,
    modules: Vec<Module>,
    first_hit_only: bool,
    leak_sanitizer: bool,
    warnings: Vec<String>,
}

impl From<Plan> for plan::Plan {
    fn from(
        Plan { tree, points, modules, first_hit_only, leak_sanitizer, warnings }: Plan,
    ) -> Self {
        Self { tree, points, modules: converted(modules), first_hit_only, leak_sanitizer, warnings }
    }
}

#[derive(Serialize, Deserialize)]
struct Module {
    path: PathBuf,
    aliases: Vec<PathBuf>,
    digest: Digest,
    probes: Vec<Probe>,
    captures: Vec<Capture>,
    routines: Vec<Routine>,
    symbols: Vec<(u64, String)>,
    foreign: Vec<Routine>,
    imports: Vec<(u64, String)>,
}

impl From<Module> for plan::Module {
    fn from(old: Module) -> Self {
        let Module { path, aliases, digest, probes, captures, routines, symbols, foreign, imports } =
            old;
        let (locals, atomics, labels) = Default::default();
        Self {
            path,
            aliases,
            digest,
            probes,
            captures,
            routines,
            symbols,
            foreign,
            imports,
            locals,
            atomics,
            labels,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Entry {
    Run(String),
    NewStream(String),
    Events(u32, Columns),
    EndStream(u32),
    End(RunEnd),
    Nodes(Bytes),
    Effects(Effects),
}

impl From<Entry> for trace::Entry {
    fn from(entry: Entry) -> Self {
        match entry {
            Entry::Run(test) => Self::Run(test),
            Entry::NewStream(name) => Self::NewStream(name),
            Entry::Events(stream, columns) => Self::Events(stream, columns),
            Entry::EndStream(stream) => Self::EndStream(stream),
            Entry::End(end) => Self::End(end),
            Entry::Nodes(nodes) => Self::Nodes(nodes),
            Entry::Effects(effects) => Self::Effects(effects),
        }
    }
}
