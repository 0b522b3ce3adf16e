//! What a touch of a file would find now.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{LazyLock, Mutex};

use whybroke_schemas::Digest;
use whybroke_schemas::footprint::{Access, Dependency, Touch};

/// Outside the tree, a larger file is known by its size and time, as a compiler is.
const HASHED_SIZE: u64 = 16 << 20;

/// Relative paths lie below `root`.
pub fn dependencies(root: &Path, touches: impl IntoIterator<Item = Touch>) -> Vec<Dependency> {
    let touches = crate::by_library(Vec::from_iter(touches));
    let read = touches.into_iter().filter(|it| it.access != Access::Write);
    read.map(|touch| Dependency { state: state(root, &touch), touch }).collect()
}

pub fn hold<'d>(root: &Path, dependencies: impl IntoIterator<Item = &'d Dependency>) -> bool {
    dependencies.into_iter().all(|it| state(root, &it.touch) == it.state)
}

pub fn state(root: &Path, touch: &Touch) -> Digest {
    if let Some(state) = crate::library_state(touch) {
        return state;
    }
    let path = root.join(touch.path());
    let link = path.read_link().ok();
    let link = link.as_ref().map(|it| it.strip_prefix(root).unwrap_or(it).as_os_str());
    // What a link leads to is a touch of its own.
    let Some(file) = path.symlink_metadata().ok().filter(|_| link.is_none()) else {
        return Digest::of_value(&link);
    };
    // The kernel makes up the sizes and the times of its own files.
    let is_kernels = path.starts_with("/proc") || path.starts_with("/sys");
    let content = match touch.access {
        Access::List => {
            let mut names = Vec::from_iter(
                fs::read_dir(&path).into_iter().flatten().flatten().map(|it| it.file_name()),
            );
            names.sort();
            Digest::of_parts(names.iter().map(|it| it.as_bytes()))
        }
        Access::Read if is_kernels => Digest::of_file(&path).unwrap_or_default(),
        _ if !file.is_file() => Digest::default(),
        Access::Read if file.len() <= HASHED_SIZE => content(&path, &file),
        // The times in a copy mean nothing, but Make takes a file that has changed for a newer one.
        _ if !touch.is_outside() => content(&path, &file),
        _ => Digest::default(),
    };
    let is_plain = file.is_file() && !is_kernels;
    let time = (is_plain && touch.is_outside()).then(|| (file.mtime(), file.mtime_nsec()));
    Digest::of_value(&(is_plain.then_some(file.len()), file.mode(), time, content))
}

/// Each test reads the same few programs, so a file is hashed once for as long as it stays as it is.
fn content(path: &Path, file: &Metadata) -> Digest {
    type Stamp = ([u64; 3], [i64; 2]);
    static KNOWN: LazyLock<Mutex<HashMap<Stamp, Digest>>> = LazyLock::new(Mutex::default);
    let stamp = ([file.dev(), file.ino(), file.len()], [file.ctime(), file.ctime_nsec()]);
    let mut known = KNOWN.lock().expect("hashing does not panic");
    *known.entry(stamp).or_insert_with(|| Digest::of_file(path).unwrap_or_default())
}
