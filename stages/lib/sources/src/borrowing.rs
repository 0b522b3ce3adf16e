//! Gives a copy a git directory of its own, which borrows the objects of the user's.
//!
//! Nothing that is done to it reaches the original. `git clone` would refuse another user's
//! repository, and one that is both shallow and partial.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::Repository;
use crate::facts::Store;

/// These follow the user's own settings, which would point at their working tree or run a daemon.
const OVERRIDES: &str = "[core]\n\tbare = false\n\tfsmonitor = false\n\tuntrackedCache = false\n\
                         [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

impl Repository {
    /// Makes `working_tree/.git`. Its head and index are these, or else those of the user's checkout.
    pub(crate) fn lend(&self, own: Option<(&str, &Path)>, working_tree: &Path) -> Result<()> {
        let Store { common, private, has_sha256 } = self.store()?;

        let target = working_tree.join(".git");
        for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags", "info"] {
            fs::create_dir_all(target.join(folder))?;
        }
        let write = |name: &str, parts: &[&[u8]]| fs::write(target.join(name), parts.concat());
        let users = |folder: &Path, name: &str| fs::read(folder.join(name)).unwrap_or_default();
        let hashes: &[u8] = match has_sha256 {
            true => {
                b"[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
            }
            false => b"[core]\n\trepositoryformatversion = 0\n",
        };
        let settings = [common.join("config"), private.join("config.worktree")].map(include);
        write("config", &[hashes, &settings.concat(), OVERRIDES.as_bytes()])?;
        write("objects/info/alternates", &[common.join("objects").as_os_str().as_bytes()])?;
        write("packed-refs", &[self.references()?])?;
        write("info/exclude", &[&users(common, "info/exclude"), b"\n.whybroke-*\n"])?;
        for (folder, name) in
            [(common, "shallow"), (common, "info/attributes"), (private, "info/sparse-checkout")]
        {
            if folder.join(name).exists() {
                write(name, &[&users(folder, name)])?;
            }
        }
        if let Some((commit, index)) = own {
            write("HEAD", &[commit.as_bytes(), b"\n"])?;
            return Ok(fs::rename(index, target.join("index"))?);
        }
        let branch = self.line(&["symbolic-ref", "--quiet", "HEAD"]).map(|it| format!("ref: {it}"));
        let head = branch.or_else(|| self.commit("HEAD")).context("the repository has no head")?;
        write("HEAD", &[head.as_bytes(), b"\n"])?;
        for name in private.read_dir()?.flatten().flat_map(|it| it.file_name().into_string()) {
            if name == "index" || name.starts_with("sharedindex.") {
                write(&name, &[&users(private, &name)])?;
            }
        }
        Ok(())
    }
}

fn include(file: std::path::PathBuf) -> Vec<u8> {
    let escaped = file.as_os_str().as_bytes().iter().flat_map(|&byte| match byte {
        b'"' | b'\\' => vec![b'\\', byte],
        b'\n' => b"\\n".to_vec(),
        _ => vec![byte],
    });
    [&b"[include]\n\tpath = \""[..], &Vec::from_iter(escaped), b"\"\n"].concat()
}
