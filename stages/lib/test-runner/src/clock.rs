//! Whether a program may read the clock. That takes no system call, so no watch can see it.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use object::read::ReadCache;
use object::{Object, ObjectKind, ObjectSymbol};

const FUNCTIONS: &[&str] = &["time", "ftime", "gettimeofday", "clock_gettime", "timespec_get"];
/// Part of the name of `std::chrono::system_clock::now`, in libstdc++ and in libc++.
const METHOD: &str = "12system_clock3now";

/// `false` for a file that is no program or library.
pub(crate) fn may_be_read_by(file: &Path) -> bool {
    static KNOWN: LazyLock<Mutex<HashMap<PathBuf, bool>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    *known.entry(file.to_owned()).or_insert_with(|| imports_clock(file).unwrap_or(false))
}

fn imports_clock(path: &Path) -> Option<bool> {
    let bytes = ReadCache::new(File::open(Some(path).filter(|it| it.is_file())?).ok()?);
    let file = object::File::parse(&bytes).ok()?;
    let mut imports =
        file.dynamic_symbols().filter(|it| it.is_undefined()).flat_map(|it| it.name());
    // A static program has its own copy of those functions.
    let is_static =
        file.kind() != ObjectKind::Relocatable && file.dynamic_symbols().next().is_none();
    Some(is_static || imports.any(|it| FUNCTIONS.contains(&it) || it.contains(METHOD)))
}
