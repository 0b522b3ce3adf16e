//! Follows a path as the kernel does, and tells of each link on the way.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashMap;

/// The kernel gives up after so many.
const LINK_LIMIT: usize = 40;

#[derive(Default)]
pub(crate) struct Resolver {
    /// Where each folder's path leads. A compiler looks for hundreds of files in a few folders.
    folders: FxHashMap<OsString, PathBuf>,
}

impl Resolver {
    /// `path` is absolute, and need not exist. Returns it without links, though perhaps ending in
    /// one; and what else decides where it leads, unless that was told before.
    pub(crate) fn resolve(&mut self, path: &Path, follows_last: bool) -> (PathBuf, Vec<PathBuf>) {
        let mut passed = Vec::new();
        (self.walk(path, follows_last, &mut passed, 0), passed)
    }

    /// For when a link may have been made, moved or removed.
    pub(crate) fn forget(&mut self) {
        self.folders.clear();
    }

    fn walk(
        &mut self,
        path: &Path,
        follows: bool,
        passed: &mut Vec<PathBuf>,
        depth: usize,
    ) -> PathBuf {
        let (Some(above), Some(last)) = (path.parent(), path.components().next_back()) else {
            return path.to_owned();
        };
        let folder = self.folder(above, passed, depth);
        if last == Component::ParentDir {
            // The way back exists only if the folder does.
            passed.push(folder.clone());
            return folder.parent().unwrap_or(&folder).to_owned();
        }
        let place = folder.join(last);
        match (follows && depth < LINK_LIMIT).then(|| place.read_link().ok()).flatten() {
            Some(target) => {
                passed.push(place);
                self.walk(&folder.join(target), true, passed, depth + 1)
            }
            None => place,
        }
    }

    fn folder(&mut self, path: &Path, passed: &mut Vec<PathBuf>, depth: usize) -> PathBuf {
        if let Some(known) = self.folders.get(path.as_os_str()) {
            return known.clone();
        }
        let real = self.walk(path, true, passed, depth);
        // The links there follow a process as it moves.
        if !path.starts_with("/proc") {
            self.folders.insert(path.into(), real.clone());
        }
        real
    }
}

#[test]
fn each_link_on_the_way_is_told_and_a_loop_ends() {
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().canonicalize().unwrap();
    std::fs::create_dir_all(top.join("real/deep")).unwrap();
    for (link, target) in [("first", "second"), ("second", "real/deep"), ("loop", "loop")] {
        std::os::unix::fs::symlink(target, top.join(link)).unwrap();
    }
    let resolve = |path: &str, follows| Resolver::default().resolve(&top.join(path), follows);
    let passed = ["first", "second", "real/deep"].map(|it| top.join(it)).to_vec();
    assert_eq!(resolve("first/../missing", true), (top.join("real/missing"), passed));
    assert_eq!(resolve("first", false), (top.join("first"), Vec::new()));
    assert_eq!(resolve("loop/file", true).0, top.join("loop/file"));
}
