//! The cache as a whole: where it lies, how large it is, and `whybroke cache`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use walkdir::WalkDir;
use whybroke_cache::RESULTS;
use whybroke_schemas::Digest;
use whybroke_sources::{OWN_FOLDER_MARK, remove};
use whybroke_wording::count;

/// Has one folder of built copies for each project and output folder.
pub(crate) const TREES: &str = "trees";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cache [default: as in whybroke.toml, or whybroke in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Remove what has lain unused the longest, until the cache has this size, such as 500MB
    #[arg(long, value_name = "SIZE")]
    trim: Option<ByteSize>,
    /// Remove all that no running analysis uses
    #[arg(long, conflicts_with = "trim")]
    clear: bool,
}

/// One result, or one folder of copies.
struct Item {
    used: SystemTime,
    bytes: u64,
    path: PathBuf,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let folder = folder(args.cache.or(crate::config::options(&[])?.running.cache))?;
    if let Some(size) = args.trim.or(args.clear.then_some(ByteSize(0))) {
        trim(&folder, size)?;
    }
    println!("{}", folder.display());
    for (items, noun) in [(results(&folder), "result"), (copies(&folder), "built project")] {
        println!(
            "  {:>10}  {}",
            ByteSize(items.iter().map(|it| it.bytes).sum()).display().si().to_string(),
            count(items.len(), noun)
        );
    }
    Ok(())
}

pub(crate) fn folder(given: Option<PathBuf>) -> Result<PathBuf> {
    given
        .or_else(|| Some(dirs::cache_dir()?.join("whybroke")))
        .context("there is no home folder for the cache; name one with --cache")
}

pub(crate) fn trim(folder: &Path, size: ByteSize) -> Result<()> {
    let mut items = Vec::from_iter(results(folder).into_iter().chain(copies(folder)));
    items.sort_by_key(|it| it.used);
    let mut total: u64 = items.iter().map(|it| it.bytes).sum();
    for item in items {
        if total <= size.0 {
            break;
        }
        // A running analysis holds the lock of its copies.
        let mark = File::options().write(true).open(item.path.join(OWN_FOLDER_MARK));
        let is_anothers = item.path.is_dir() && mark.is_err();
        if !is_anothers && mark.as_ref().map_or(true, |it| it.try_lock().is_ok()) {
            // Another run may be trimming too.
            remove(&item.path)
                .or_else(|error| if item.path.exists() { Err(error) } else { Ok(()) })?;
            total -= item.bytes;
        }
    }
    Ok(())
}

fn results(folder: &Path) -> Vec<Item> {
    let is_ours = |it: &Item| {
        let name = it.path.file_name().unwrap_or_default().to_string_lossy();
        Digest::is_spelt_by(&name) || name.starts_with(".tmp")
    };
    files(&own(folder, RESULTS), 2).filter(is_ours).collect()
}

fn copies(folder: &Path) -> Vec<Item> {
    let item = |path: PathBuf| {
        let used = path.join(OWN_FOLDER_MARK).metadata().and_then(|it| it.modified()).ok()?;
        Some(Item { used, bytes: files(&path, 0).map(|it| it.bytes).sum(), path })
    };
    fs::read_dir(own(folder, TREES))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|it| item(it.path()))
        .collect()
}

/// A wrong `--cache` must not cost the user a folder of theirs that has this name.
fn own(folder: &Path, name: &str) -> PathBuf {
    Some(folder.join(name)).filter(|it| it.join(OWN_FOLDER_MARK).exists()).unwrap_or_default()
}

fn files(folder: &Path, depth: usize) -> impl Iterator<Item = Item> + use<> {
    WalkDir::new(folder).min_depth(depth).into_iter().flatten().filter_map(|entry| {
        let file = entry.metadata().ok().filter(|it| it.is_file())?;
        Some(Item { used: file.modified().ok()?, bytes: file.len(), path: entry.into_path() })
    })
}
