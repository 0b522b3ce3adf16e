//! Removes what tests and builds leave, which need not be writable.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use walkdir::WalkDir;

/// Removes a file or a whole folder, if it is there.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        Ok(metadata) if metadata.is_dir() => loop {
            match fs::remove_dir_all(path) {
                Err(_) if unlock_folders(path) > 0 => {}
                result => return result,
            }
        },
        _ => fs::remove_file(path),
    }
}

fn unlock_folders(root: &Path) -> usize {
    let entries = WalkDir::new(root).follow_root_links(false).into_iter().flatten();
    let locked = entries.filter(|entry| {
        entry.metadata().is_ok_and(|it| it.is_dir() && it.permissions().mode() & 0o700 != 0o700)
    });
    locked
        .filter(|it| fs::set_permissions(it.path(), Permissions::from_mode(0o700)).is_ok())
        .count()
}
