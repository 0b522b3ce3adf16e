//! Writes the sources into a slot's tree, and tells what has become of the files there.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use walkdir::WalkDir;
use whybroke_schemas::changes::Mode;
use whybroke_sources::{Tree, remove};

use crate::listing::Listing;

/// The oldest source is so much older than its clean build.
const SPAN: Duration = Duration::from_secs(3600);

/// The time and size of each file; `None` if it is not there.
pub(crate) type Stamps = BTreeMap<OsString, Option<(SystemTime, u64)>>;

pub(crate) fn stamps<'p>(root: &Path, paths: impl IntoIterator<Item = &'p OsStr>) -> Stamps {
    let stamp = |path| {
        root.join(path).symlink_metadata().ok().and_then(|it| Some((it.modified().ok()?, it.len())))
    };
    paths.into_iter().map(|path| (path.to_owned(), stamp(path))).collect()
}

/// The files that are no longer as they were.
pub(crate) fn changed<'s>(
    root: &Path,
    then: &'s Stamps,
) -> impl Iterator<Item = &'s OsString> + use<'s> {
    let now = stamps(root, then.keys().map(AsRef::as_ref));
    then.iter().zip(now).filter(|(then, now)| *then.1 != now.1).map(|it| it.0.0)
}

/// Turns a copy of `old` into one of `new`, with times in order of age and all before `start`.
pub(crate) fn update(
    root: &Path,
    old: &Listing,
    new: &Listing,
    tree: &Tree,
    start: SystemTime,
) -> Result<()> {
    let gone = old.files.keys().filter(|it| !old.has_same(new, it));
    gone.into_iter().try_for_each(|it| remove(&root.join(it)))?;
    fs::create_dir_all(root)?;
    new.folders.keys().try_for_each(|it| fs::create_dir_all(root.join(it)))?;
    // Some tools compare whole seconds.
    let ages = new.files.values().map(|it| it.age + 1).max().unwrap_or(1);
    let step = (SPAN / ages).min(Duration::from_secs(1));
    for (path, source) in new.files.iter().filter(|(path, it)| old.files.get(*path) != Some(it)) {
        let (place, time) = (root.join(path), start - SPAN + step * source.age);
        match old.has_same(new, path) {
            true => set_time(&place, time),
            false => write(&place, source.mode, &tree.read(path)?, time),
        }
        .with_context(|| format!("cannot write {}", place.display()))?;
    }
    Ok(())
}

pub(crate) fn set_time(path: &Path, time: SystemTime) -> io::Result<()> {
    if path.is_symlink() { Ok(()) } else { File::open(path)?.set_modified(time) }
}

fn write(path: &Path, mode: Mode, bytes: &[u8], time: SystemTime) -> io::Result<()> {
    // A build may have left a file of this name.
    whybroke_footprint::remove_all(path)?;
    if mode == Mode::Symlink {
        return std::os::unix::fs::symlink(OsStr::from_bytes(bytes), path);
    }
    let permissions = if mode == Mode::Executable { 0o777 } else { 0o666 };
    let mut file = OpenOptions::new().write(true).create_new(true).mode(permissions).open(path)?;
    file.write_all(bytes)?;
    // An object left in the user's tree may be stale. Looking old, it is rebuilt if it can be.
    let is_compiled = bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"!<arch>\n");
    file.set_modified(if is_compiled { time - 2 * SPAN } else { time })
}

/// The executables and shared libraries.
pub(crate) fn binaries(root: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(root).sort_by_file_name().into_iter().flatten();
    entries
        .filter(|entry| entry.file_type().is_file() && is_loadable(entry.path()))
        .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()))
        .filter(|path| !crate::flags::is_probe(path.as_os_str()))
        .collect()
}

/// Whether the file is an ELF executable or shared library, as opposed to an object.
fn is_loadable(path: &Path) -> bool {
    let mut header = [0; 18];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && matches!(header, [0x7f, b'E', b'L', b'F', .., 2 | 3, 0])
}
