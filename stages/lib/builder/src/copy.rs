//! Writes the sources into a slot's tree, and tells what has become of the files there.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use walkdir::WalkDir;
use whybroke_schemas::changes::Mode;
use whybroke_sources::{Tree, remove};

use crate::listing::Listing;

/// The oldest source is at most so much older than the newest.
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

/// Turns a copy of `old` into one of `new`, with times in order of age. The newest files have the
/// time `start`, so that what an earlier build has left elsewhere is older, as after a checkout.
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
    for folder in new.folders.keys().filter(|it| !old.folders.contains_key(*it)) {
        fs::create_dir_all(root.join(folder))?;
        whybroke_sources::copy_folder_mode(&tree.root.join(folder), &root.join(folder))?;
    }
    // Some tools compare whole seconds.
    let (ages, is_shifted) = (new.ages(), new.ages() != old.ages());
    let step = (SPAN / ages).min(Duration::from_secs(1));
    let due = new.files.iter().filter(|(path, it)| is_shifted || old.files.get(*path) != Some(it));
    for (path, source) in due {
        let (place, time) = (root.join(path), start - step * (ages - 1 - source.age));
        match (old.has_same(new, path), source.mode) {
            (true, _) => set_time(&place, time),
            (_, Mode::Symlink) => link(&place, &tree.read(path)?, root, tree.surroundings.origin()),
            _ => write(&place, source.permissions, &tree.read(path)?, time),
        }
        .with_context(|| format!("cannot write {}", place.display()))?;
    }
    Ok(())
}

pub(crate) fn set_time(path: &Path, time: SystemTime) -> io::Result<()> {
    if !path.symlink_metadata()?.is_file() {
        return Ok(());
    }
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&mut file).take(8).read_to_end(&mut start)?;
    file.set_modified(backdated(&start, time))
}

/// An object left in the user's tree may be stale. Looking old, it is rebuilt if it can be.
fn backdated(content: &[u8], time: SystemTime) -> SystemTime {
    let is_compiled = content.starts_with(b"\x7fELF") || content.starts_with(b"!<arch>\n");
    if is_compiled { time - 2 * SPAN } else { time }
}

/// A link to the user's own checkout leads to the copy. One to a build folder that is empty, or
/// configured for that checkout, becomes a folder of the copy's own.
fn link(path: &Path, target: &[u8], root: &Path, origin: &Path) -> io::Result<()> {
    whybroke_footprint::remove_all(path)?;
    let target = Path::new(OsStr::from_bytes(target));
    let original =
        origin.join(path.strip_prefix(root).unwrap_or(path)).with_file_name("").join(target);
    let leads_out = original.canonicalize().is_ok_and(|it| !it.starts_with(origin));
    let is_empty = original.read_dir().is_ok_and(|mut it| it.next().is_none());
    match target.strip_prefix(origin) {
        Ok(inside) => symlink(root.join(inside), path),
        Err(_)
            if leads_out
                && (is_empty || original.is_dir() && whybroke_sources::is_foreign(&original)) =>
        {
            fs::create_dir(path)
        }
        Err(_) => symlink(target, path),
    }
}

fn write(path: &Path, permissions: u32, bytes: &[u8], time: SystemTime) -> io::Result<()> {
    // A build may have left a file of this name.
    whybroke_footprint::remove_all(path)?;
    let mut file = OpenOptions::new().write(true).create_new(true).mode(permissions).open(path)?;
    if permissions & whybroke_process::umask() != 0 {
        file.set_permissions(Permissions::from_mode(permissions))?;
    }
    file.write_all(bytes)?;
    file.set_modified(backdated(bytes, time))
}

/// The plain files of a copy, by their paths in it.
pub(crate) fn files(root: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(root).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|it| it.file_name() != ".git").flatten();
    entries
        .filter(|entry| entry.file_type().is_file())
        .filter_map(move |entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()))
}

/// The executables and shared libraries.
pub(crate) fn binaries(root: &Path) -> Vec<PathBuf> {
    let is_probe = |path: &PathBuf| crate::flags::is_probe(path.as_os_str());
    files(root).filter(|path| is_loadable(&root.join(path)) && !is_probe(path)).collect()
}

/// Whether the file is an ELF executable or shared library, as opposed to an object.
pub(crate) fn is_loadable(path: &Path) -> bool {
    let mut header = [0; 18];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && matches!(header, [0x7f, b'E', b'L', b'F', .., 2 | 3, 0])
}
