//! A built tree as it was before any test, for the tests whose writes no watch has seen.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use whybroke_schemas::{Artifact, Private};

use crate::{Places, copy_all, remove_all};

/// A file that is there while a test runs unwatched.
const IN_USE: &str = "in-use";

pub struct Snapshot {
    top: PathBuf,
    folder: PathBuf,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Stamp {
    Folder,
    Link(OsString),
    File { mode: u32, size: u64, time: SystemTime },
}

/// By the paths below the top.
#[derive(Serialize, Deserialize)]
struct Stamps(BTreeMap<OsString, Stamp>);

impl Private for Stamps {}

impl Snapshot {
    pub fn of(places: &Places) -> Snapshot {
        Snapshot { top: places.top(), folder: places.slot.join("snapshot") }
    }

    /// Notes which files there are. The contents are only copied for a test that needs that.
    pub fn take(&self) -> Result<()> {
        let now = self.stamps();
        if Stamps::read(&self.folder.join("stamps")).is_ok_and(|it| it.0 == now.0) {
            return Ok(());
        }
        remove_all(&self.folder)?;
        now.write(&self.folder.join("stamps"), &[])
    }

    pub(crate) fn keep_contents(&self) -> Result<()> {
        let (contents, partial) = (self.folder.join("contents"), self.folder.join("partial"));
        // A test that was killed may have left its files.
        if self.folder.join(IN_USE).exists() || !contents.exists() {
            self.restore()?;
        }
        if !contents.exists() {
            self.take()?;
            remove_all(&partial)?;
            copy_all(&self.top, &partial)?;
            fs::rename(partial, contents)?;
        }
        Ok(fs::write(self.folder.join(IN_USE), "")?)
    }

    /// Removes the files that are new, and puts back the others if their contents were kept. The
    /// builder notices a source that stays changed.
    pub fn restore(&self) -> Result<()> {
        let Ok(Stamps(then)) = Stamps::read(&self.folder.join("stamps")) else { return Ok(()) };
        let (Stamps(now), contents) = (self.stamps(), self.folder.join("contents"));
        for path in now.keys().filter(|it| !then.contains_key(*it)) {
            remove_all(&self.top.join(path))?;
        }
        let changed = then.iter().filter(|(path, stamp)| now.get(*path) != Some(stamp));
        for (path, _) in changed.filter(|_| contents.exists()) {
            remove_all(&self.top.join(path))?;
            copy_all(&contents.join(path), &self.top.join(path))?;
        }
        Ok(remove_all(&self.folder.join(IN_USE))?)
    }

    fn stamps(&self) -> Stamps {
        let entry = |path: &Path| {
            let file = path.symlink_metadata().ok()?;
            let stamp = match file.file_type() {
                kind if kind.is_dir() => Stamp::Folder,
                kind if kind.is_symlink() => Stamp::Link(path.read_link().ok()?.into()),
                _ => {
                    Stamp::File { mode: file.mode(), size: file.len(), time: file.modified().ok()? }
                }
            };
            Some((path.strip_prefix(&self.top).ok()?.into(), stamp))
        };
        let all = WalkDir::new(&self.top).min_depth(1).into_iter().flatten();
        Stamps(all.filter_map(|it| entry(it.path())).collect())
    }
}
