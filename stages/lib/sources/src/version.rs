//! A version as the user names it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use whybroke_schemas::Digest;

use crate::surroundings::{Layout, place_of};
use crate::{Repository, Surroundings, Tree, folder};

#[derive(Clone, Debug)]
pub enum Version {
    Folder(PathBuf),
    Commit(Repository, String),
    WorkingTree(Repository),
}

impl Version {
    /// A folder or a git revision; with no name, the working tree. `project` is an absolute path.
    pub fn resolve(name: Option<&str>, project: &Path) -> Result<Version> {
        // No revision starts with a slash, and this is how the driver names each copy.
        if let Some(folder) = name.map(Path::new).filter(|it| it.is_absolute() && it.is_dir()) {
            return Ok(Version::Folder(folder.canonicalize()?));
        }
        let repository = Repository::containing(project);
        let Some(name) = name else {
            return Ok(
                repository?.map_or(Version::Folder(project.to_owned()), Version::WorkingTree)
            );
        };
        let folder = project.join(name).canonicalize().ok().filter(|path| path.is_dir());
        match (folder, repository) {
            (Some(_), Ok(Some(repository))) if repository.commit(name).is_some() => bail!(
                "{name} is both a folder and a git revision; write ./{name} for the folder or \
                 {name}^0 for the revision"
            ),
            (Some(folder), _) => Ok(Version::Folder(folder)),
            (None, Err(error)) => Err(error),
            (None, Ok(None)) => bail!(
                "{name} is not a folder, and {} is in no git repository; name the folder that \
                 holds that version",
                project.display()
            ),
            (None, Ok(Some(repository))) => match repository.commit(name) {
                Some(commit) => Ok(Version::Commit(repository, commit)),
                None if repository.is_shallow() => bail!(
                    "{name} is neither a folder nor a revision of this shallow clone; run \
                     `git fetch --unshallow --tags`"
                ),
                None => bail!(
                    "{name} is neither a folder nor a git revision; `git log --oneline` and \
                     `git tag` list the revisions"
                ),
            },
        }
    }

    /// The commit that this version is, or lies on top of.
    pub fn last_commit(&self) -> Option<(&Repository, String)> {
        match self {
            Version::Folder(_) => None,
            Version::Commit(repository, commit) => Some((repository, commit.clone())),
            Version::WorkingTree(repository) => Some((repository, repository.commit("HEAD")?)),
        }
    }

    /// Lists this version. A folder is read in place; any other is exported to `scratch` first.
    pub fn tree(&self, scratch: &Path) -> Result<Tree> {
        if let Version::Folder(root) = self {
            return Tree::scan(root);
        }
        self.export(scratch, None)?;
        Tree::scan(scratch)
    }

    /// For a commit, that of its working tree.
    pub fn folder(&self) -> &Path {
        match self {
            Version::Folder(root) => root,
            Version::Commit(repository, _) | Version::WorkingTree(repository) => {
                repository.folder()
            }
        }
    }

    /// What belongs to the project in [`Version::folder`].
    pub fn files_on_disk(&self) -> Result<Vec<PathBuf>> {
        match self {
            Version::Folder(root) => folder::list(root, Path::new("")),
            Version::Commit(repository, _) | Version::WorkingTree(repository) => {
                repository.working_files()
            }
        }
    }

    /// Stays the same only while an export would. It costs about as much as `git status`.
    pub fn stamp(&self) -> Result<Digest> {
        Ok(match self {
            Version::Folder(root) => {
                let git = Repository::at(root).map(|it| it.checkout_stamp()).transpose()?;
                Digest::of_value(&(
                    root.as_os_str(),
                    folder::stamp(root, &self.files_on_disk()?),
                    git,
                ))
            }
            Version::Commit(repository, commit) => {
                Digest::of_value(&(commit, repository.checkout_stamp()?))
            }
            Version::WorkingTree(repository) => {
                Digest::of_value(&(repository.working_stamp()?, repository.checkout_stamp()?))
            }
        })
    }

    /// The files that only their owner may read and that git does not track, among those of this
    /// version and these `others` of its folder.
    pub fn private_files(&self, others: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (mut files, repository) = match self {
            Version::Folder(root) => (self.files_on_disk()?, Repository::at(root)),
            Version::Commit(repository, _) => (Vec::new(), Some(repository.clone())),
            Version::WorkingTree(repository) => {
                (repository.listed(&["--others", "--exclude-standard"])?, Some(repository.clone()))
            }
        };
        files.extend_from_slice(others);
        files.retain(|it| whybroke_secrets::is_private(&self.folder().join(it)));
        if let Some(repository) = repository.filter(|_| !files.is_empty()) {
            let tracked = BTreeSet::from_iter(repository.listed(&["--recurse-submodules"])?);
            files.retain(|it| !tracked.contains(it));
        }
        Ok(files)
    }

    /// Makes `target` a copy of this version, less the folder of `other` if that lies inside it.
    pub fn export(&self, target: &Path, other: Option<&Version>) -> Result<()> {
        if let Version::Commit(repository, commit) = self {
            return repository.export(commit, target);
        }
        let (root, mut paths) = (self.folder(), self.files_on_disk()?);
        if let Some(Version::Folder(other)) = other
            && other != root
            && let Ok(inside) = other.strip_prefix(root)
        {
            paths.retain(|path| !path.starts_with(inside));
        }
        match self {
            Version::WorkingTree(repository) => repository.export_working_tree(&paths, target),
            _ => export_folder(root, &paths, target),
        }
    }
}

/// The copy takes the project's place, as the other version's does, and keeps its own neighbours.
fn export_folder(root: &Path, paths: &[PathBuf], target: &Path) -> Result<()> {
    let scratch = folder::scratch_beside(target)?;
    let files = scratch.path().join("files");
    fs::create_dir(&files)?;
    folder::copy_files(root, paths, &files)?;
    if Surroundings::are_exported(root) {
        Surroundings::of(root)?.copy_to(&files)?;
        folder::remove(target)?;
        return Ok(fs::rename(files, target)?);
    }
    let project = std::env::current_dir()?;
    let around = Repository::containing(&project).ok().flatten();
    let layout = Layout {
        origin: root.into(),
        place: place_of(&project, around.as_ref().map_or(Path::new(""), Repository::prefix)),
        working_trees: Repository::at(root).map_or(Ok(Vec::new()), |it| it.lend_all(&files))?,
        ..Layout::default()
    };
    layout.settle(&files, target)
}
