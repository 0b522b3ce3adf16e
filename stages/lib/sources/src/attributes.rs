//! Turns a file of the working tree into the form that git stores, to which `git apply` applies a patch.

use std::fs::{self, File};

use anyhow::Result;

use crate::Repository;
use crate::git::run;

impl Repository {
    /// `path` is relative to the project. Line ends stay as they are, since `git apply` allows for those.
    pub fn stored_form(&self, path: &str, content: Vec<u8>) -> Result<Vec<u8>> {
        let attributes = self.ask(&[
            "check-attr",
            "-z",
            "ident",
            "filter",
            "working-tree-encoding",
            "--",
            path,
        ])?;
        let mut values = attributes.split(|&it| it == 0).skip(2).step_by(3);
        if values.all(|it| it == b"unspecified" || it == b"unset") {
            return Ok(content);
        }
        let scratch = tempfile::tempdir()?;
        let (file, objects) = (scratch.path().join("file"), scratch.path().join("objects"));
        fs::write(&file, content)?;
        fs::create_dir(&objects)?;
        let mut store = self.git()?;
        store.env("GIT_OBJECT_DIRECTORY", &objects).stdin(File::open(file)?);
        let id =
            String::from_utf8(run(store.args(["hash-object", "-w", "--stdin", "--path", path]))?)?;
        run(self.git()?.env("GIT_OBJECT_DIRECTORY", &objects).args(["cat-file", "blob", id.trim()]))
    }
}
