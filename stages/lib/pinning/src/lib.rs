//! Gives runs of a test the same clock, randomness and stack, so that a moment means the same in each.
//!
//! A preloaded library does that, and not the tracer, since GDB must be able to repeat the run.

// Only so that it is formatted and linted with the rest.
#[cfg(clippy)]
mod preload;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use whybroke_footprint::Places;

pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/pinning.so"));
pub const VARIABLE: &str = "LD_PRELOAD";

/// Where the library lies for the built tree at `root`. `None` if the loader would split that path.
pub fn path(root: &Path) -> Option<PathBuf> {
    let path = Places::of_root(root).slot.join("pinning.so");
    (!path.to_string_lossy().contains([' ', ':'])).then_some(path)
}

/// The value of [`VARIABLE`]. The user's own libraries come first, so that their clock stands.
pub fn preloads(library: &Path) -> OsString {
    let own = whybroke_process::user_variables().get(std::ffi::OsStr::new(VARIABLE));
    let all = Vec::from_iter(own.map(OsString::as_os_str).into_iter().chain([library.as_os_str()]));
    all.join(":".as_ref())
}

/// Puts the library at its [`path`].
pub fn install(library: &Path) -> Result<()> {
    match std::fs::read(library) {
        Ok(bytes) if bytes == LIBRARY => Ok(()),
        _ => whybroke_schemas::write_atomically(library, LIBRARY),
    }
}
