//! The files that a command has touched, and the state that they were in.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Bytes, Digest, Private};

/// The paths in the built tree and around it are relative to its root, and all others are absolute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Footprint {
    pub touches: Vec<Touch>,
    /// Whether the watch has accounted for all that it did. A socket, a signal to another's process
    /// and an unknown system call can each stand for any file.
    pub is_complete: bool,
    /// Whether it has changed a file outside the tree that it also depends on.
    pub is_volatile: bool,
    /// If it was stopped before it could disturb another command, or be disturbed: the room that it needs.
    pub clash: Option<Room>,
    /// Whether it has run a script, which may read any variable of the environment.
    pub has_run_script: bool,
    /// Whether a signal came while a call was held, which may have made that call fail.
    pub was_interrupted: bool,
    /// Of a test: whether a program of the project ended without calling `exit`.
    pub has_killed_process: bool,
    /// Of a test: whether a program of the project printed a sanitizer's report.
    pub has_sanitizer_report: bool,
    /// Of all its processes, in user and in kernel mode.
    pub cpu_time: std::time::Duration,
    /// The programs of the tree that it has run.
    pub executed: BTreeSet<OsString>,
    /// Of a build: the files of the tree that each command line has read, the build's own
    /// products included.
    pub readers: BTreeMap<Digest, BTreeSet<OsString>>,
}

impl Private for Footprint {}

/// Which other commands must wait while one runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Room {
    /// None, for as long as it writes nothing that they touch.
    Shared,
    /// Those of its own copy.
    Copy,
    /// Those of all versions.
    AllCopies,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Touch {
    path: Bytes,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Access {
    /// Asks whether the file exists, and what it is.
    Probe,
    List,
    Read,
    Write,
}

impl Touch {
    pub fn new(path: &Path, access: Access) -> Touch {
        Touch { path: Bytes(path.as_os_str().as_bytes().to_vec()), access }
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    pub fn is_outside(&self) -> bool {
        self.path().is_absolute()
    }

    /// Whether it is of a neighbour of the tree or of a git directory, which no source decides.
    pub fn is_around(&self) -> bool {
        !self.is_outside() && self.path().iter().any(|it| it == ".." || it == ".git")
    }
}

/// A result holds while this touch would find the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dependency {
    pub touch: Touch,
    pub state: Digest,
}
