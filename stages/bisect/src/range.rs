//! The commits between two versions, in the project's repository or in a submodule, and their trees.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use whybroke_cache::Cache;
use whybroke_schemas::bisection::Commit;
use whybroke_schemas::changes::FileVersion;
use whybroke_schemas::{Bytes, Digest};
use whybroke_sources::{Repository, Tree, Version};

use crate::choice::{Clue, MENDS, Tier};
use crate::clues::Reader;
use crate::graph::Graph;
use crate::reverts::Edits;

/// Turns commits into the trees that are tested.
#[derive(Clone)]
pub(crate) struct Checkout<'c> {
    pub repository: &'c Repository,
    /// If that is a submodule: its path, and the project's repository and commit around it.
    pub host: Option<(&'c str, &'c Repository, &'c str)>,
    pub bad: &'c Tree,
    /// The files that every version takes from the bad one.
    pub kept: &'c [PathBuf],
    /// Keeps the digests of trees, since a checkout takes long.
    pub cache: &'c Cache,
}

impl Checkout<'_> {
    /// A tree stays readable until its `folder` is used again.
    pub(crate) fn tree(&self, id: &str, folder: &Path) -> Result<Tree> {
        if let Some((path, repository, commit)) = self.host {
            repository.export(commit, folder)?;
            self.repository.export(id, &folder.join(path))?;
        } else {
            self.repository.export(id, folder)?;
        }
        let mut tree = Tree::scan(folder)?;
        self.kept().try_for_each(|path| tree.take_from(self.bad, &path))?;
        self.cache.put(self.key(id)?, tree.digest());
        Ok(tree)
    }

    /// That of a commit's tree, if it has been checked out before.
    pub(crate) fn known_digest(&self, id: &str) -> Result<Option<Digest>> {
        Ok(self.cache.get(self.key(id)?))
    }

    pub(crate) fn digest(&self, id: &str, folder: &Path) -> Result<Digest> {
        self.known_digest(id)?.map_or_else(|| Ok(self.tree(id, folder)?.digest()), Ok)
    }

    fn key(&self, id: &str) -> Result<Digest> {
        let stamp = |repository: &Repository, id: &str| {
            Version::Commit(repository.clone(), id.to_owned()).stamp()
        };
        let host =
            self.host.map(|(_, repository, commit)| stamp(repository, commit)).transpose()?;
        let kept = self
            .kept()
            .map(|path| (self.bad.files.get(&path).map(|it| (it.mode, it.digest)), path));
        let own = (self.repository.folder().as_os_str(), stamp(self.repository, id)?);
        Ok(self.cache.key(&("tree", own, host, Vec::from_iter(kept))))
    }

    fn kept(&self) -> impl Iterator<Item = OsString> {
        let plain = |path: &PathBuf| PathBuf::from_iter(path.iter().filter(|&it| it != "."));
        self.kept.iter().map(move |path| plain(path).into())
    }
}

pub(crate) struct Range<'r> {
    pub checkout: Checkout<'r>,
    pub graph: Graph,
    /// By their numbers in the graph. `None` stands for the edits that are not committed.
    pub ids: Vec<Option<String>>,
    base: String,
    tip: String,
}

impl<'r> Range<'r> {
    /// `base` is an ancestor of `tip`, and comes first of the commits that are not inside.
    pub(crate) fn new(
        checkout: Checkout<'r>,
        base: &str,
        tip: &str,
        has_edits: bool,
    ) -> Result<Range<'r>> {
        let commits = checkout.repository.commits_since(base, tip)?;
        let edits = has_edits.then(|| (None, vec![tip.to_owned()]));
        let commits = Vec::from_iter(
            edits.into_iter().chain(commits.into_iter().map(|(id, parents)| (Some(id), parents))),
        );
        let mut ids =
            Vec::from_iter(commits.iter().map(|it| it.0.clone()).chain([Some(base.to_owned())]));
        let mut numbers: HashMap<String, usize> =
            (0..).zip(&ids).filter_map(|(number, id)| Some((id.clone()?, number))).collect();
        let mut number = |id: &String| {
            *numbers.entry(id.clone()).or_insert_with(|| {
                ids.push(Some(id.clone()));
                ids.len() - 1
            })
        };
        let mut parents =
            Vec::from_iter(commits.iter().map(|it| Vec::from_iter(it.1.iter().map(&mut number))));
        // Where other branches have forked, they did so from ancestors of the base.
        parents.push((commits.len() + 1..ids.len()).collect());
        parents.resize(ids.len(), Vec::new());
        Ok(Range {
            checkout,
            graph: Graph { parents, inside: commits.len() },
            ids,
            base: base.to_owned(),
            tip: tip.to_owned(),
        })
    }

    /// One for each commit. A history that cannot be read gives none that tell anything.
    pub(crate) fn clues(&self, reader: &Reader) -> Vec<Clue> {
        let (Range { base, tip, .. }, repository) = (self, self.checkout.repository);
        let is_worth = self.checkout.host.is_none() && self.graph.inside > 2;
        let paths = is_worth
            .then(|| repository.changed_paths(base, tip).ok())
            .flatten()
            .unwrap_or_default();
        let files = Vec::from_iter(reader.paths.iter().copied());
        // The clues are optional, and so is this.
        let _ = (is_worth && !files.is_empty())
            .then(|| repository.fetch_missing(&[tip, "--not", base]));
        let patches =
            (is_worth && !files.is_empty()).then(|| repository.patches(base, tip, &files).ok());
        let patches = patches.flatten().unwrap_or_default();
        let clue = |id: &Option<String>| match id {
            Some(id) => reader
                .clue(paths.get(id).map_or(&[], |it| it), patches.get(id).map_or(&[], |it| it)),
            // What the user is working on is the likeliest cause.
            None => Clue { tier: Tier::Line, ..Clue::default() },
        };
        self.ids.iter().map(clue).collect()
    }

    /// The first few later commits that take back a part of this one, in any file; or, given a
    /// `revert`, a part of what that does.
    pub(crate) fn reverters(&self, commit: usize, revert: Option<&[u8]>) -> Vec<usize> {
        let (repository, later) = (self.checkout.repository, self.graph.progeny([commit]));
        let patches = || {
            let id = self.ids[commit].as_ref().filter(|_| commit > 1)?;
            let parents = format!("{id}^@");
            let paths = repository.changed_paths(&parents, id).ok()?.remove(id)?;
            let paths = String::from_utf8_lossy(&paths);
            let paths = Vec::from_iter(paths.lines().filter(|it| !it.is_empty()));
            (!paths.is_empty()).then(|| repository.patches(&parents, &self.tip, &paths).ok())?
        };
        let patches = patches().unwrap_or_default();
        let patch = |number: usize| patches.get(self.ids[number].as_ref()?);
        let made = revert
            .map_or_else(|| Edits::of(patch(commit).map_or(&[], |own| own)), Edits::reverted_by);
        let reverts = |&number: &usize| {
            later[number] && patch(number).is_some_and(|it| made.are_taken_back_by(it))
        };
        (1..commit).rev().filter(reverts).take(MENDS).collect()
    }

    /// The bad version, less what this commit did to the files that are compiled. `None` if later
    /// edits are in the way.
    pub(crate) fn reverting(&self, commit: usize, reader: &Reader) -> Result<Option<Tree>> {
        let (Checkout { repository, bad, .. }, id) = (&self.checkout, self.id(commit));
        if commit == 0 {
            return Ok(None);
        }
        let (parent, mut tree) = (self.id(self.graph.parents[commit][0]), (*bad).clone());
        let paths = repository.changed_paths(parent, id)?.remove(id).unwrap_or_default();
        for path in String::from_utf8_lossy(&paths).lines().filter(|it| reader.is_compiled(it)) {
            let (Some(before), Some(after), Some(file)) = (
                repository.file(parent, path),
                repository.file(id, path),
                bad.files.get(OsStr::new(path)),
            ) else {
                continue;
            };
            let Ok(merged) = diffy::merge_bytes(&after, &bad.read(&path.into())?, &before) else {
                return Ok(None);
            };
            tree.put(&FileVersion { path: path.to_owned(), mode: file.mode, bytes: Bytes(merged) });
        }
        Ok((tree.digest() != bad.digest()).then_some(tree))
    }

    /// Empty for the edits that are not committed.
    pub(crate) fn id(&self, number: usize) -> &str {
        self.ids[number].as_deref().unwrap_or_default()
    }

    pub(crate) fn commit(&self, number: usize) -> Result<Option<Commit>> {
        let commit = |id: &String| {
            Ok(Commit { id: id.clone(), subject: self.checkout.repository.subject(id)? })
        };
        self.ids[number].as_ref().map(commit).transpose()
    }

    pub(crate) fn name(&self, number: usize) -> String {
        self.ids[number].as_ref().map_or("your edits".to_owned(), |id| format!("{id:.10}"))
    }
}
