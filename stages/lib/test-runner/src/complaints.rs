//! Reads the complaints in a test's output, and finds the files that they name in its tree.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;
use whybroke_schemas::complaints::Complaint;
use whybroke_schemas::outcomes::Test;

/// The outputs have `.` in place of the root.
pub(crate) fn complaints(test: &Test, [stdout, stderr]: [&[u8]; 2], root: &Path) -> Vec<Complaint> {
    let files = LazyCell::new(|| {
        let mut files = HashMap::<_, Vec<PathBuf>>::new();
        for entry in WalkDir::new(root).into_iter().flatten().filter(|it| it.file_type().is_file())
        {
            files.entry(entry.file_name().to_owned()).or_default().push(entry.into_path());
        }
        files
    });
    // Valgrind gives only a file's name, and a compiler its path from wherever it ran.
    let locate = |printed: &str| {
        let path = Path::new(printed.rsplit("../").next()?.trim_start_matches("./"));
        let all = files.get::<OsStr>(path.file_name()?)?;
        let fitting = Vec::from_iter(all.iter().filter(|it| it.ends_with(path)));
        let own = fitting.iter().find(|it| fitting.len() == 1 || ***it == root.join(path))?;
        Some(own.strip_prefix(root).ok()?.to_str()?.to_owned())
    };
    let mut all = if test.is_of_build() {
        whybroke_complaints::build_errors(stderr, &locate)
    } else {
        whybroke_complaints::read(&[stderr, stdout], &locate)
    };
    for Complaint { kind, details, .. } in &mut all {
        details.iter_mut().chain([kind]).for_each(|it| *it = whybroke_secrets::mask_text(it));
    }
    all
}
