//! Lists, copies and removes the files of a folder.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;
use whybroke_footprint::OWN_FOLDER_MARK;
use whybroke_schemas::Digest;

/// A configured build folder names its source by absolute path: a copy would build the original.
const BUILD_FOLDER_MARKS: &[&str] = &["CMakeCache.txt", "meson-private"];

/// The time of each file that nobody has edited. A checkout writes them in no meaningful order.
pub(crate) const CHECKOUT_TIME: SystemTime = SystemTime::UNIX_EPOCH;

/// Gives these files one time, before that of any edit.
pub fn mark_unedited(root: &Path, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    for place in paths.into_iter().map(|it| root.join(it)) {
        if place.symlink_metadata().is_ok_and(|it| it.is_file()) {
            fs::File::open(place)?.set_modified(CHECKOUT_TIME)?;
        }
    }
    Ok(())
}

/// The files, links and folders below `root/start` that belong to a version, relative to `root`.
pub(crate) fn list(root: &Path, start: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(root.join(start)).sort_by_file_name().into_iter();
    let mut paths = Vec::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_foreign(entry.path())) {
        let entry = entry.with_context(|| format!("cannot list {}", root.display()))?;
        paths.push(entry.path().strip_prefix(root)?.to_owned());
    }
    Ok(paths)
}

/// Whether it belongs to no version.
pub fn is_foreign(path: &Path) -> bool {
    let named = |name: &str| path.file_name().is_some_and(|own| own == name);
    named(".git")
        || named(crate::surroundings::FOLDER)
        || path.file_name().is_some_and(|it| is_editors(it.as_encoded_bytes()))
        || path.join(OWN_FOLDER_MARK).exists()
        || BUILD_FOLDER_MARKS.iter().any(|&mark| {
            named(mark) || path.join(mark).exists() && !path.join("CMakeLists.txt").exists()
        })
}

/// The swap, lock, autosave and backup files of Vim and Emacs.
fn is_editors(name: &[u8]) -> bool {
    matches!(
        name,
        [b'.', .., b'.', b's', b'w', b'n'..=b'p' | b'x']
            | [b'.', b'#', ..]
            | [b'#', .., b'#']
            | [_, .., b'~']
    )
}

/// Changes when one of these files is written, and does not read them.
pub fn stamp(root: &Path, paths: &[PathBuf]) -> Digest {
    let own = |path: &PathBuf| {
        let file = root.join(path).symlink_metadata().ok().filter(|it| !it.is_dir());
        let times = file.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        Digest::of_value(&(path.as_os_str(), times)).0
    };
    Digest::of_parts(paths.iter().map(own))
}

/// Copies `paths`, relative to `from`, with their times and modes, over whatever `to` holds.
/// Sockets and devices are left out.
pub fn copy_files(from: &Path, paths: &[PathBuf], to: &Path) -> Result<()> {
    let mut linked = HashMap::new();
    for path in paths {
        let source = from.join(path);
        copy_one(&source, &make_way(to, path)?, &mut linked)
            .with_context(|| format!("cannot copy {}", source.display()))?;
    }
    let folders = BTreeSet::from_iter(paths.iter().flat_map(|it| it.ancestors()));
    folders.into_iter().try_for_each(|it| copy_folder_mode(&from.join(it), &to.join(it)))
}

/// Its owner must still be able to fill the copy. It does nothing unless both are folders.
pub fn copy_folder_mode(from: &Path, to: &Path) -> Result<()> {
    let mode =
        |path: &Path| path.symlink_metadata().ok().filter(|it| it.is_dir()).map(|it| it.mode());
    if let Some((wanted, _)) = mode(from).zip(mode(to)).filter(|(wanted, own)| wanted != own) {
        fs::set_permissions(to, Permissions::from_mode(wanted | 0o700))?;
    }
    Ok(())
}

/// On the file system of `target`, so that what is made there can be moved into place.
pub(crate) fn scratch_beside(target: &Path) -> Result<tempfile::TempDir> {
    let parent = target.parent().unwrap_or(target);
    fs::create_dir_all(parent)?;
    Ok(tempfile::tempdir_in(parent)?)
}

/// Returns `root/path`, with folders above it that lie in `root`. A link that leads out of `root`
/// becomes a folder of links, so that writing there never touches the user's own files.
pub fn make_way(root: &Path, path: &Path) -> Result<PathBuf> {
    let mut folder = root.to_owned();
    for name in path.parent().into_iter().flatten() {
        ensure!(name != ".." && name != "/", "{} is not in the project", path.display());
        folder.push(name);
        let real = folder.is_symlink().then(|| folder.canonicalize().unwrap_or_default());
        if let Some(real) = real
            && !real.starts_with(root.canonicalize()?)
        {
            fs::remove_file(&folder)?;
            fs::create_dir(&folder)?;
            for entry in fs::read_dir(real).into_iter().flatten().flatten() {
                symlink(entry.path(), folder.join(entry.file_name()))?;
            }
        }
    }
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(root.join(path))
}

/// `linked` has the copy of each file with several names, by its device and inode.
fn copy_one(source: &Path, target: &Path, linked: &mut HashMap<(u64, u64), PathBuf>) -> Result<()> {
    let metadata = source.symlink_metadata()?;
    let (kind, identity) = (metadata.file_type(), (metadata.dev(), metadata.ino()));
    if kind.is_dir() {
        return Ok(fs::create_dir_all(target)?);
    }
    remove(target)?;
    if kind.is_symlink() {
        symlink(source.read_link()?, target)?;
    } else if let Some(first) = linked.get(&identity).filter(|it| *it != target) {
        fs::hard_link(first, target)?;
    } else if kind.is_file() {
        fs::copy(source, target)?;
        fs::File::open(target)?.set_modified(metadata.modified()?)?;
        linked.extend((metadata.nlink() > 1).then(|| (identity, target.to_owned())));
    }
    Ok(())
}

/// Removes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    whybroke_footprint::remove_all(path)
        .with_context(|| format!("cannot remove {}", path.display()))
}
