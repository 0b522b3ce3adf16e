//! The list of the files that whybroke has written in an output folder. Others may write there too,
//! so no file is replaced or removed unless it is on the list.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use whybroke_schemas::write_atomically;

/// The paths from the folder, each before a zero.
const LIST: &str = ".whybroke-files";

/// A folder with no list is one that a user has given to a stage, and each name in it is theirs to choose.
#[derive(Clone, Copy)]
pub struct Outputs<'f>(pub &'f Path);

impl Outputs<'_> {
    pub fn has_list(self) -> bool {
        self.0.join(LIST).exists()
    }

    pub fn start_list(self, names: impl IntoIterator<Item = String>) -> Result<()> {
        write_atomically(
            &self.0.join(LIST),
            String::from_iter(names.into_iter().map(|it| it + "\0")).as_bytes(),
        )
    }

    /// Refuses a name that a stranger's file has.
    pub fn check(self, name: &str) -> Result<()> {
        let path = self.0.join(name);
        ensure!(
            path.symlink_metadata().is_err() || !self.has_list() || self.names().contains(name),
            "{} is not whybroke's; move it, or name another folder with --out",
            path.display()
        );
        Ok(())
    }

    /// Returns the path of a file that is about to be written.
    pub fn claim(self, name: &str) -> Result<PathBuf> {
        self.check(name)?;
        if self.has_list() {
            let list = File::options().append(true).open(self.0.join(LIST));
            list.and_then(|mut it| it.write_all(format!("{name}\0").as_bytes()))
                .with_context(|| format!("cannot write in {}", self.0.display()))?;
        }
        Ok(self.0.join(name))
    }

    pub fn write(self, name: &str, bytes: &[u8]) -> Result<()> {
        write_atomically(&self.claim(name)?, bytes)
    }

    /// Removes these of our files, and the folders that they leave empty.
    pub fn clear(self, is_due: impl Fn(&str) -> bool) -> Result<()> {
        let (due, others): (Vec<_>, Vec<_>) = self.names().into_iter().partition(|it| is_due(it));
        for name in due.iter().map(Path::new) {
            let path = self.0.join(name);
            if path.symlink_metadata().is_ok_and(|it| !it.is_dir()) {
                fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
            let folders = name.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
            folders.for_each(|it| _ = fs::remove_dir(self.0.join(it)));
        }
        self.start_list(others)
    }

    fn names(self) -> BTreeSet<String> {
        let list = fs::read_to_string(self.0.join(LIST)).unwrap_or_default();
        list.split_terminator('\0').map(str::to_owned).collect()
    }
}

#[test]
fn a_strangers_file_is_neither_replaced_nor_removed() {
    let folder = tempfile::tempdir().unwrap();
    let outputs = Outputs(folder.path());
    outputs.start_list([]).unwrap();
    ["logs/ours", "logs/ours", "steps/1.gdb"].iter().for_each(|it| outputs.write(it, b"").unwrap());
    fs::write(folder.path().join("logs/theirs"), "kept").unwrap();
    assert!(outputs.write("logs/theirs", b"").is_err());
    outputs.clear(|_| true).unwrap();
    let exists = ["logs/ours", "steps", "logs/theirs"].map(|it| folder.path().join(it).exists());
    assert_eq!(exists, [false, false, true]);
}
