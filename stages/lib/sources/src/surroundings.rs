//! What a checkout has besides its sources: its git directories, and its neighbours.
//!
//! A copy lies as deep below its slot as the project does below `/`. The folders above it hold
//! links to what lies beside the project, so that `../dep` is found. Neighbours that the project's
//! own repository tracks belong to the version, and are copied.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use whybroke_footprint::{OWN_FOLDER_MARK, copy_all};
use whybroke_schemas::{Artifact, Digest, Private};

use crate::{Tree, folder, git};

/// A folder in the root of an exported version. It is no part of the version.
pub(crate) const FOLDER: &str = ".whybroke-checkout";
/// In that: the [`Layout`], and the rest of the repository if the project is only a part of it.
const LAYOUT: &str = "layout";
const REST: &str = "repository";
/// Stands for each folder above the repository, to keep the paths of sockets within their limit.
const SHORT_NAME: &str = "_";

#[derive(Clone, Debug)]
pub struct Surroundings {
    /// The root of the exported version.
    source: PathBuf,
    layout: Layout,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// The folder whose neighbours the version expects.
    pub origin: OsString,
    /// The path from the top of a slot to the root. It is the same for all versions of a project.
    pub place: OsString,
    /// The path from the top of the repository to the root.
    pub prefix: OsString,
    /// The working trees that have a git directory, from the top of the repository.
    pub working_trees: Vec<OsString>,
    /// The digest of the repository's files outside the project.
    pub rest: Option<Digest>,
}

impl Private for Layout {}

/// `prefix` leads from the top of its repository to the project.
pub(crate) fn place_of(project: &Path, prefix: &Path) -> OsString {
    let names = Vec::from_iter(project.iter().skip(1).map(|it| it.to_string_lossy().into_owned()));
    let above = names.len().saturating_sub(prefix.iter().count() + 1);
    let name = |(depth, own): (usize, String)| if depth < above { SHORT_NAME.into() } else { own };
    PathBuf::from_iter(names.into_iter().enumerate().map(name)).into()
}

impl Layout {
    /// Makes `target` an exported version, from a whole repository that is checked out in `top`.
    pub(crate) fn settle(mut self, top: &Path, target: &Path) -> Result<()> {
        folder::remove(target)?;
        fs::rename(top.join(&self.prefix), target)?;
        fs::create_dir(target.join(FOLDER))?;
        if !self.prefix.is_empty() {
            self.rest = Some(Tree::scan(top)?.digest());
            fs::rename(top, target.join(FOLDER).join(REST))?;
        }
        self.write(&target.join(FOLDER).join(LAYOUT), &[])
    }
}

impl Surroundings {
    /// A folder that was not exported stands where it is, and has no git directory.
    pub fn of(source: &Path) -> Result<Surroundings> {
        let file = source.join(FOLDER).join(LAYOUT);
        let layout = if file.exists() {
            Layout::read(&file)?
        } else {
            let origin = source.canonicalize()?;
            let place = place_of(&origin.with_file_name("tree"), Path::new(""));
            Layout { origin: origin.into(), place, ..Layout::default() }
        };
        Ok(Surroundings { source: source.to_owned(), layout })
    }

    pub(crate) fn are_exported(source: &Path) -> bool {
        source.join(FOLDER).exists()
    }

    /// Gives another copy of the sources the same surroundings.
    pub fn copy_to(&self, target: &Path) -> Result<()> {
        folder::remove(&target.join(FOLDER))?;
        self.layout.write(&target.join(FOLDER).join(LAYOUT), &[])?;
        if self.layout.rest.is_some() {
            copy_all(&self.rest_folder(), &target.join(FOLDER).join(REST))?;
        }
        let inside = self.layout.working_trees.iter().map(|it| Path::new(it).join(".git"));
        for git in inside.filter_map(|it| Some(it.strip_prefix(self.prefix()).ok()?.to_owned())) {
            replace(&self.source.join(&git), &target.join(&git))?;
        }
        Ok(())
    }

    /// The root of the copy, below the top of its slot.
    pub fn root_below(&self, top: &Path) -> PathBuf {
        top.components().chain(Path::new(&self.layout.place).components()).collect()
    }

    pub fn origin(&self) -> &Path {
        self.layout.origin.as_ref()
    }

    pub fn rest(&self) -> Option<Digest> {
        self.layout.rest
    }

    /// Stays the same while the git directories do.
    pub fn git_digest(&self) -> Digest {
        let folders = self.layout.working_trees.iter().map(|it| self.git_folder(it));
        let entries = folders.flat_map(|it| WalkDir::new(it).sort_by_file_name()).flatten();
        Digest::of_parts(entries.filter_map(|it| fs::read(it.path()).ok()))
    }

    /// For a copy that starts empty.
    pub fn copy_rest(&self, root: &Path) -> Result<()> {
        fs::create_dir_all(root)?;
        if self.layout.rest.is_some() {
            copy_all(&self.rest_folder(), self.top_of(root))?;
        }
        Ok(())
    }

    pub fn copy_git(&self, root: &Path) -> Result<()> {
        let target = |it: &OsString| self.top_of(root).join(it).join(".git");
        self.layout
            .working_trees
            .iter()
            .try_for_each(|it| replace(&self.git_folder(it), &target(it)))
    }

    /// Has git note the times of the copy's files, or its plumbing would call them all edited.
    pub fn refresh_indexes(&self, root: &Path) -> Result<()> {
        for tree in &self.layout.working_trees {
            git::refresh_index(&self.top_of(root).join(tree))?;
        }
        Ok(())
    }

    /// Brings the links in the folders above the repository up to date.
    pub fn link_neighbours(&self, root: &Path) -> Result<()> {
        let levels = root.ancestors().zip(self.origin().ancestors());
        let levels = levels.take(Path::new(&self.layout.place).iter().count());
        for (copy, original) in levels.skip(self.prefix().iter().count()) {
            link_beside(copy, original)
                .with_context(|| format!("cannot link the neighbours of {}", original.display()))?;
        }
        Ok(())
    }

    /// Runs `action` on the sources while they lie in a checkout of the whole repository.
    pub(crate) fn in_checkout<T>(&self, action: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        if self.layout.rest.is_none() {
            return action(&self.source);
        }
        let scratch = tempfile::tempdir_in(self.source.parent().unwrap_or(&self.source))?;
        let (top, root) =
            (scratch.path().join("top"), scratch.path().join("top").join(self.prefix()));
        fs::rename(self.rest_folder(), &top)?;
        fs::rename(&self.source, &root)?;
        let result = action(&root);
        fs::rename(&root, &self.source)?;
        fs::rename(&top, self.rest_folder())?;
        result
    }

    fn prefix(&self) -> &Path {
        self.layout.prefix.as_ref()
    }

    fn rest_folder(&self) -> PathBuf {
        self.source.join(FOLDER).join(REST)
    }

    fn top_of<'r>(&self, root: &'r Path) -> &'r Path {
        root.ancestors().nth(self.prefix().iter().count()).unwrap_or(root)
    }

    fn git_folder(&self, working_tree: &OsString) -> PathBuf {
        match Path::new(working_tree).strip_prefix(self.prefix()) {
            Ok(inside) => self.source.join(inside).join(".git"),
            Err(_) => self.rest_folder().join(working_tree).join(".git"),
        }
    }
}

fn replace(from: &Path, to: &Path) -> Result<()> {
    folder::remove(to)?;
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(copy_all(from, to)?)
}

/// Gives `copy` the siblings of `original`.
fn link_beside(copy: &Path, original: &Path) -> std::io::Result<()> {
    let (Some(folder), Some(name), Some(originals)) =
        (copy.parent(), copy.file_name(), original.parent())
    else {
        return Ok(());
    };
    for link in folder.read_dir()?.flatten().map(|it| it.path()) {
        if link.is_symlink() && !link.exists() {
            fs::remove_file(link)?;
        }
    }
    for sibling in originals.read_dir().into_iter().flatten().flatten() {
        let (link, sibling) = (folder.join(sibling.file_name()), sibling.path());
        if link.symlink_metadata().is_ok() || link.ends_with(OWN_FOLDER_MARK) {
            continue;
        } else if sibling == original {
            symlink(name, link)?;
        // A link to the cache would make a loop.
        } else if !copy.starts_with(&sibling) && !folder::is_foreign(&sibling) {
            symlink(sibling, link)?;
        }
    }
    Ok(())
}

#[test]
fn a_copy_lies_as_deep_as_the_project_and_keeps_the_names_from_its_repository_down() {
    let place = |project: &str, prefix: &str| place_of(project.as_ref(), prefix.as_ref());
    assert_eq!(place("/home/me/src/app", ""), "_/_/_/app");
    assert_eq!(place("/home/me/all/lib/app", "lib/app/"), "_/_/all/lib/app");
}
