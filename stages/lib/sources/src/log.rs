//! What a repository's history says: its graph, and what each commit changed.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use crate::Repository;

/// The user's settings must not change what we parse.
const LOG: [&str; 12] = [
    "-c",
    "core.quotePath=false",
    "--literal-pathspecs",
    "log",
    "--format=%x00%H",
    "--relative",
    "--no-renames",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-show-signature",
    "--no-follow",
];

/// A submodule that a commit has moved from one commit to another.
pub struct Bump {
    pub path: String,
    pub repository: Repository,
    pub old: String,
    pub new: String,
}

impl Repository {
    /// The commits that `tip` has and `base` lacks, each with its parents; children come first.
    pub fn commits_since(&self, base: &str, tip: &str) -> Result<Vec<(String, Vec<String>)>> {
        if base == tip {
            return Ok(Vec::new());
        }
        let listing =
            self.ask(&["rev-list", "--topo-order", "--parents", tip, "--not", base, "--"])?;
        let commit = |line: &str| {
            let mut ids = line.split(' ').map(str::to_owned);
            Some((ids.next()?, ids.collect()))
        };
        Ok(String::from_utf8(listing)?.lines().filter_map(commit).collect())
    }

    /// `None` when the two share no history.
    pub fn merge_base(&self, first: &str, second: &str) -> Option<String> {
        if first == second { self.commit(first) } else { self.line(&["merge-base", first, second]) }
    }

    pub fn subject(&self, commit: &str) -> Result<String> {
        let subject =
            self.ask(&["log", "-1", "--no-show-signature", "--format=%s", commit, "--"])?;
        Ok(String::from_utf8_lossy(subject.trim_ascii()).into_owned())
    }

    /// As git stores it. `None` if the commit lacks it.
    pub fn file(&self, commit: &str, path: &str) -> Option<Vec<u8>> {
        self.ask(&["cat-file", "blob", &format!("{commit}:./{path}")]).ok()
    }

    /// For each of those commits, the paths that it changed, one a line.
    pub fn changed_paths(&self, base: &str, tip: &str) -> Result<HashMap<String, Vec<u8>>> {
        self.log(&["--name-only", tip, "--not", base, "--"])
    }

    /// For each of those commits, its patch to these files.
    pub fn patches(
        &self,
        base: &str,
        tip: &str,
        paths: &[&str],
    ) -> Result<HashMap<String, Vec<u8>>> {
        self.log(
            &[&["--patch", "--unified=2", "--full-history", tip, "--not", base, "--"], paths]
                .concat(),
        )
    }

    fn log(&self, arguments: &[&str]) -> Result<HashMap<String, Vec<u8>>> {
        let log = self.ask(&[&LOG, arguments].concat())?;
        let entry = |text: &[u8]| {
            let (id, rest) = text.split_at(text.iter().position(|&it| it == b'\n')?);
            Some((String::from_utf8_lossy(id).into_owned(), rest.to_vec()))
        };
        Ok(log.split(|&it| it == 0).filter_map(entry).collect())
    }

    /// Only of the submodules that are checked out.
    pub fn bumps(&self, parent: &str, commit: &str) -> Result<Vec<Bump>> {
        let listing = self.ask(&[
            "diff-tree",
            "-r",
            "-z",
            "--relative",
            "--ignore-submodules=none",
            parent,
            commit,
        ])?;
        let listing = String::from_utf8_lossy(&listing);
        let fields = Vec::from_iter(listing.split('\0'));
        let bump = |&[change, path]: &[&str; 2]| {
            let mut ids = change.strip_prefix(":160000 160000 ")?.split(' ').map(str::to_owned);
            Some(Bump {
                path: path.to_owned(),
                repository: self.nested(Path::new(path))?,
                old: ids.next()?,
                new: ids.next()?,
            })
        };
        Ok(fields.as_chunks().0.iter().filter_map(bump).collect())
    }
}
