//! The files that a command has touched, and the state that they were in.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Bytes, Digest, Private};

/// The paths in the built tree are relative to its root, and all others are absolute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Footprint {
    pub touches: Vec<Touch>,
    /// Whether the touches are all there were.
    pub is_complete: bool,
    /// Whether it has changed a file outside the tree that it also depends on.
    pub is_volatile: bool,
    /// Whether it was stopped before it could disturb another command, or be disturbed.
    pub has_clashed: bool,
    /// Whether a signal came while a call was held, which may have made that call fail.
    pub was_interrupted: bool,
    /// Of a test: whether a program of the project ended without calling `exit`.
    pub has_killed_process: bool,
    /// Of a test: whether a program of the project printed a sanitizer's report.
    pub has_sanitizer_report: bool,
    /// Of all its processes, in user and in kernel mode.
    pub cpu_time: std::time::Duration,
    /// Of a build: the files of the tree that each command line has read, the build's own
    /// products included.
    pub readers: BTreeMap<Digest, BTreeSet<OsString>>,
}

impl Private for Footprint {}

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
}

/// A result holds while this touch would find the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dependency {
    pub touch: Touch,
    pub state: Digest,
}
