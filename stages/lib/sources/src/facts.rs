//! What git says of a repository as a whole. It is asked once, since each question costs a process.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result};

use crate::Repository;
use crate::git::path;

#[derive(Debug, Default)]
pub(crate) struct Facts {
    store: OnceLock<Store>,
    settings: OnceLock<Vec<u8>>,
    references: OnceLock<Vec<u8>>,
    /// Their ids, by the revisions that name them.
    pub commits: Mutex<HashMap<String, String>>,
}

/// Where the repository keeps its data.
#[derive(Debug)]
pub(crate) struct Store {
    /// The git directory that all working trees share, and that of this one.
    pub common: PathBuf,
    pub private: PathBuf,
    pub has_sha256: bool,
}

fn once<T>(cell: &OnceLock<T>, ask: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => ask().map(|answer| cell.get_or_init(|| answer)),
    }
}

impl Repository {
    pub(crate) fn store(&self) -> Result<&Store> {
        once(&self.facts.store, || {
            let asked =
                ["rev-parse", "--git-common-dir", "--absolute-git-dir", "--show-object-format"];
            let answer = self.ask(&asked)?;
            let mut lines = answer.split(|&it| it == b'\n');
            let mut line = || lines.next().context("git rev-parse has not answered");
            let (common, private) = (self.folder.join(path(line()?)), path(line()?));
            Ok(Store { common, private, has_sha256: line()? == b"sha256" })
        })
    }

    /// As `git config --list -z` prints them.
    pub(crate) fn settings(&self) -> Result<&Vec<u8>> {
        once(&self.facts.settings, || self.ask(&["config", "--list", "-z"]))
    }

    /// In the form of `packed-refs`.
    pub(crate) fn references(&self) -> Result<&Vec<u8>> {
        let format = "--format=%(objectname) %(refname)";
        let asked = ["for-each-ref", format, "refs/tags", "refs/heads", "refs/remotes"];
        once(&self.facts.references, || self.ask(&asked))
    }

    pub fn is_shallow(&self) -> bool {
        self.store().is_ok_and(|it| it.common.join("shallow").exists())
    }

    /// `None` if the setting is absent, or is no boolean.
    pub(crate) fn is_on(&self, setting: &str) -> Option<bool> {
        let mut all = switches(self.settings().ok()?);
        all.rfind(|(name, _)| name.eq_ignore_ascii_case(setting))?.1
    }

    /// The remote from which a partial clone gets what it lacks.
    pub(crate) fn promisor(&self) -> Option<&str> {
        let mut on = switches(self.settings().ok()?).filter(|(_, value)| *value == Some(true));
        on.find_map(|(name, _)| name.strip_prefix("remote.")?.strip_suffix(".promisor"))
    }
}

/// Each setting, with its value as a boolean by the rules of git-config(1).
fn switches(settings: &[u8]) -> impl DoubleEndedIterator<Item = (&str, Option<bool>)> {
    let entries = settings.split(|&it| it == 0).flat_map(str::from_utf8);
    entries.map(|entry| {
        let (name, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        let is_on = match &value.to_ascii_lowercase()[..] {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" | "" => Some(false),
            number => number.parse().ok().map(|it: i64| it != 0),
        };
        (name, is_on)
    })
}

#[test]
fn a_bare_name_is_on_and_an_empty_value_is_off() {
    let values = switches(b"a.bare\0a.empty\n\0a.word\nYes\0a.zero\n0\0core.autocrlf\ninput");
    let expected = [Some(true), Some(false), Some(true), Some(false), None];
    assert_eq!(Vec::from_iter(values.map(|(_, value)| value)), expected);
}
