//! Writes outside a slot that are meant to be shared: to a log, a database, a lock or a cache.
//!
//! They are neither locked nor undone. That is harmless for as long as no test takes such a file
//! from a build as its input.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::Places;
use crate::calls::Effect;

/// In a slot: each such path that its build has written, before a zero.
const LIST: &str = "shared-writes";

pub(crate) fn is_shared(path: &Path, effect: Effect) -> bool {
    matches!(effect, Effect::Append | Effect::Update | Effect::Mark) || is_cache(path)
}

pub(crate) fn is_cache(path: &Path) -> bool {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(dirs::cache_dir);
    FOLDER.as_ref().is_some_and(|it| path.starts_with(it))
        || path.iter().any(|it| it == "__pycache__")
}

#[derive(Default)]
pub struct SharedWrites(BTreeSet<PathBuf>);

impl SharedWrites {
    /// Those of the build in this slot.
    pub fn of(places: &Places) -> SharedWrites {
        let list = fs::read(places.slot.join(LIST)).unwrap_or_default();
        SharedWrites(list.split(|&it| it == 0).map(|it| OsStr::from_bytes(it).into()).collect())
    }

    /// Whether a test that reads this file may get it from whichever version was built last. A
    /// cache tells its entries apart by itself, but a program there is run by its name.
    pub fn may_mislead(&self, file: &Path) -> bool {
        let is_program = || file.metadata().is_ok_and(|it| it.mode() & 0o111 != 0);
        file.ancestors().any(|it| self.0.contains(it)) && (!is_cache(file) || is_program())
    }

    pub(crate) fn add(&mut self, path: &Path) {
        self.0.insert(path.to_owned());
    }

    pub(crate) fn append_to(&self, places: &Places) -> io::Result<()> {
        let lasting = self.0.iter().filter(|it| it.exists());
        let list = Vec::from_iter(lasting.map(|it| [it.as_os_str().as_bytes(), b"\0"].concat()));
        let mut file = OpenOptions::new().create(true).append(true).open(places.slot.join(LIST))?;
        file.write_all(&list.concat())
    }
}
