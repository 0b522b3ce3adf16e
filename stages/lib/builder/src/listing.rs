//! What a clean copy of some sources holds, and what a touch of a path would find in it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use serde::{Deserialize, Serialize};
use whybroke_schemas::Digest;
use whybroke_schemas::changes::Mode;
use whybroke_schemas::footprint::{Access, Touch};
use whybroke_sources::TEST_FILES;
use whybroke_sources::Tree;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub files: BTreeMap<OsString, Source>,
    /// The names in each folder.
    pub folders: BTreeMap<OsString, BTreeSet<OsString>>,
    /// See [`Tree::test_files`].
    pub tests: BTreeSet<OsString>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub mode: Mode,
    pub digest: Digest,
    pub permissions: u32,
    /// See [`Tree::ages`].
    pub age: u32,
}

#[derive(PartialEq, Serialize)]
pub(crate) enum Found<'l> {
    Nothing,
    File(Mode, Option<Digest>),
    Folder(Option<&'l BTreeSet<OsString>>),
}

impl Listing {
    pub(crate) fn of(tree: &Tree) -> Listing {
        let files = tree.files.iter().zip(tree.ages());
        let files = files.map(|((path, it), age)| {
            (
                path.clone(),
                Source { mode: it.mode, digest: it.digest, permissions: it.permissions, age },
            )
        });
        Listing {
            tests: tree.test_files(),
            ..Listing::new(files.collect(), tree.folders.iter().map(AsRef::as_ref))
        }
    }

    pub(crate) fn new<'p>(
        files: BTreeMap<OsString, Source>,
        folders: impl Iterator<Item = &'p Path>,
    ) -> Listing {
        // A variant may have a file in a folder's place.
        let free =
            folders.filter(|it| it.ancestors().all(|it| !files.contains_key(it.as_os_str())));
        let mut folders = BTreeMap::from_iter(free.map(|it| (it.into(), BTreeSet::new())));
        let paths = Vec::from_iter(files.keys().chain(folders.keys()).cloned());
        for path in paths.iter().flat_map(|it| Path::new(it).ancestors()) {
            if let Some((folder, name)) = path.parent().zip(path.file_name()) {
                folders.entry(folder.into()).or_default().insert(name.into());
            }
        }
        Listing { files, folders, tests: BTreeSet::new() }
    }

    pub(crate) fn of_one_age(mut self) -> Listing {
        self.files.values_mut().for_each(|it| it.age = 0);
        self
    }

    pub(crate) fn find(&self, touch: &Touch) -> Found<'_> {
        let path = touch.path().as_os_str();
        match (self.files.get(path), self.folders.get(path)) {
            (Some(file), _) => {
                Found::File(file.mode, (touch.access == Access::Read).then_some(file.digest))
            }
            (_, Some(names)) => Found::Folder((touch.access == Access::List).then_some(names)),
            _ => Found::Nothing,
        }
    }

    /// Everything depends on all links, since [`Listing::find`] does not say where one leads.
    pub(crate) fn links(&self) -> Digest {
        let links = self.files.iter().filter(|it| it.1.mode == Mode::Symlink);
        Digest::of_value(&Vec::from_iter(links.map(|(path, it)| (path, it.digest))))
    }

    pub(crate) fn without_tests(&self) -> Vec<(&OsString, &Source)> {
        self.files.iter().filter(|it| !self.tests.contains(it.0)).collect()
    }

    /// The digest of what these touches find of the test files, which the tree's own leaves out.
    /// With no touches, of all.
    pub(crate) fn tests_seen<'t>(
        &self,
        touches: Option<impl Iterator<Item = &'t Touch>>,
    ) -> Digest {
        let mut seen = BTreeSet::new();
        let Some(touches) = touches else {
            return Digest::of_value(&Vec::from_iter(
                self.tests.iter().map(|it| (it, self.files.get(it))),
            ));
        };
        for touch in touches {
            let path = touch.path();
            let names = self.folders.get(path.as_os_str()).filter(|_| touch.access == Access::List);
            let listed = names.into_iter().flatten().map(|it| path.join(it).into_os_string());
            seen.extend(
                listed
                    .filter(|it| self.tests.contains(it) && it != TEST_FILES)
                    .map(|it| (it, None)),
            );
            seen.extend(
                self.tests
                    .get(path.as_os_str())
                    .map(|it| (it.clone(), self.files.get(it).map(|it| it.digest))),
            );
        }
        Digest::of_value(&seen)
    }

    /// The digest of which files are newer than which, and of their permissions.
    pub(crate) fn order(&self) -> Digest {
        let sources = self.without_tests().into_iter();
        Digest::of_value(&Vec::from_iter(sources.map(|(_, it)| (it.age, it.permissions))))
    }

    /// How many different times the files have.
    pub(crate) fn ages(&self) -> u32 {
        self.files.values().map(|it| it.age + 1).max().unwrap_or(1)
    }

    pub(crate) fn has_same(&self, other: &Listing, path: &OsStr) -> bool {
        let content =
            |it: &Listing| it.files.get(path).map(|it| (it.mode, it.digest, it.permissions));
        content(self) == content(other)
    }
}
