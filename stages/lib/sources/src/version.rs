//! A version as the user names it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use whybroke_schemas::Digest;

use crate::{Repository, Tree, folder};

#[derive(Clone, Debug)]
pub enum Version {
    Folder(PathBuf),
    Commit(Repository, String),
    WorkingTree(Repository),
}

impl Version {
    /// A folder or a git revision; with no name, the working tree. `project` is an absolute path.
    pub fn resolve(name: Option<&str>, project: &Path) -> Result<Version> {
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
                Digest::of_value(&(root.as_os_str(), folder::stamp(root, &self.files_on_disk()?)))
            }
            Version::Commit(repository, commit) => {
                Digest::of_value(&(commit, repository.checkout_stamp()?))
            }
            Version::WorkingTree(repository) => {
                Digest::of_value(&(repository.working_stamp()?, repository.checkout_stamp()?))
            }
        })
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
        folder::remove(target)?;
        fs::create_dir_all(target)?;
        folder::copy_files(root, &paths, target)?;
        let Version::WorkingTree(repository) = self else { return Ok(()) };
        repository.restore_modes(target)?;
        let edited = repository.edited_files()?;
        folder::mark_unedited(target, paths.iter().filter(|it| !edited.contains(*it)))
    }
}
