//! Finds the files that a user's pattern names.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::GlobBuilder;

use crate::folder;

/// The files below `root` that match `pattern`, or lie in a folder that does, in order.
pub fn matching_files(root: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let given = Path::new(pattern);
    let relative: PathBuf = (given.strip_prefix(root).unwrap_or(given).components())
        .filter(|part| *part != Component::CurDir)
        .collect();
    ensure!(
        relative.components().all(|part| matches!(part, Component::Normal(_))),
        "the pattern {pattern} leaves the project; name files below {}",
        root.display()
    );
    let glob = GlobBuilder::new(&relative.to_string_lossy())
        .literal_separator(true)
        .build()
        .with_context(|| format!("the pattern {pattern} is not valid"))?
        .compile_matcher();
    let literal = |part: &Component| {
        !part.as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[{\\".contains(byte))
    };
    let start: PathBuf = relative.components().take_while(literal).collect();
    if !root.join(&start).exists() {
        return Ok(Vec::new());
    }
    let mut paths = folder::list(root, &start)?;
    paths.retain(|path| path.ancestors().any(|p| glob.is_match(p)) && !root.join(path).is_dir());
    Ok(paths)
}
