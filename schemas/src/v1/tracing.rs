//! Plans and traces of format version 1.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::converted;
use crate::Digest;
use crate::plan::{self, Capture, Probe, Routine};
use crate::points::{self, Enumerators, Function, Point};
use crate::trace::{self, Columns, RunEnd};

#[derive(Serialize, Deserialize)]
struct Points {
    functions: Vec<Function>,
    points: Vec<Point>,
    enums: Vec<Enumerators>,
    constants: Vec<Enumerators>,
}

impl From<Points> for points::Points {
    fn from(Points { functions, points, enums, constants }: Points) -> Self {
        Self { functions, points, enums, constants, spellings: Vec::new() }
    }
}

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
        let (points, modules) = (points.into(), converted(modules));
        Self { tree, points, modules, first_hit_only, leak_sanitizer, warnings }
    }
}

#[derive(Serialize, Deserialize)]
struct Module {
    path: PathBuf,
    digest: Digest,
    probes: Vec<Probe>,
    captures: Vec<Capture>,
    routines: Vec<Routine>,
    symbols: Vec<(u64, String)>,
}

impl From<Module> for plan::Module {
    fn from(Module { path, digest, probes, captures, routines, symbols }: Module) -> Self {
        let (aliases, foreign, imports, locals, atomics, labels) = Default::default();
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
pub(crate) struct Preamble {
    tree: Digest,
    origins: bool,
    randomised: bool,
    points: Points,
}

impl From<Preamble> for trace::Preamble {
    fn from(Preamble { tree, origins, randomised, points }: Preamble) -> Self {
        Self { tree, origins, dependences: false, randomised, points: points.into() }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Entry {
    Run(String),
    NewStream(String),
    Events(u32, Columns),
    EndStream(u32),
    End(RunEnd),
}

impl From<Entry> for trace::Entry {
    fn from(entry: Entry) -> Self {
        match entry {
            Entry::Run(test) => Self::Run(test),
            Entry::NewStream(name) => Self::NewStream(name),
            Entry::Events(stream, columns) => Self::Events(stream, columns),
            Entry::EndStream(stream) => Self::EndStream(stream),
            Entry::End(end) => Self::End(end),
        }
    }
}
