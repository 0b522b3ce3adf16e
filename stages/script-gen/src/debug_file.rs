//! Finds the debug information that a build has moved out of a binary.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use object::{Object, ObjectSection};
use whybroke_schemas::build::Build;

/// Whether the file is only the debug information of another.
pub(crate) fn is_separate(bytes: &[u8]) -> Result<bool> {
    let file = object::File::parse(bytes)?;
    Ok(file.section_by_name(".text").is_some_and(|text| text.file_range().is_none()))
}

/// Finds the file in the build that has the binary's build id, or else the name in its debug link,
/// and returns its contents.
pub(crate) fn find(build: &Build, binary: &Path, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    let file = object::File::parse(bytes)?;
    let (id, link) = (file.build_id()?, file.gnu_debuglink()?);
    if file.has_debug_symbols() || (id.is_none() && link.is_none()) {
        return Ok(None);
    }
    let linked = link.map(|(name, _)| OsStr::from_bytes(name));
    let mut others: Vec<_> = build.binaries.iter().filter(|it| *it != binary).collect();
    others.sort_by_key(|it| {
        (it.file_name() != linked, !it.starts_with(binary.parent().unwrap_or(binary)))
    });
    for path in others.into_iter().filter(|it| id.is_some() || it.file_name() == linked) {
        let bytes = fs::read(build.root.join(path))?;
        let fits = |other: object::File| other.has_debug_symbols() && other.build_id() == Ok(id);
        if object::File::parse(&bytes[..]).is_ok_and(fits) {
            return Ok(Some(bytes));
        }
    }
    Ok(None)
}
