//! What the stages of one analysis share besides their artifacts. A stage that is run by hand has none.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use whybroke_cache::Cache;
use whybroke_schemas::{Digest, write_atomically};
use whybroke_secrets::Registry;

/// The option of each stage that names the folder.
pub const WORKSPACE: &str = "workspace";

const ANALYSIS: &str = "analysis";
const SECRETS: &str = "secrets";

static FOLDER: Mutex<Option<PathBuf>> = Mutex::new(None);

/// For the driver. The `readable` values of the environment are no secrets.
pub fn create_workspace(folder: &Path, readable: &[&str]) -> Result<()> {
    Registry::create(&folder.join(SECRETS), readable)?;
    join(folder);
    Ok(())
}

/// From now on, what the cache holds of the last analysis counts as that of an earlier one.
pub fn begin_analysis(folder: &Path) -> Result<()> {
    write_atomically(&folder.join(ANALYSIS), &whybroke_cache::new_analysis().0)
}

pub(crate) fn join(folder: &Path) {
    whybroke_secrets::join(Registry::open(&folder.join(SECRETS)));
    *FOLDER.lock().unwrap_or_else(PoisonError::into_inner) = Some(folder.to_owned());
}

pub fn open_cache(folder: Option<&Path>) -> Result<Cache> {
    let workspace = FOLDER.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let analysis = workspace.and_then(|it| std::fs::read(it.join(ANALYSIS)).ok()?.try_into().ok());
    Cache::open(folder, analysis.map(Digest))
}
