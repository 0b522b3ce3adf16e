//! Copies the versions into the workspace, unless the copies there are still the same.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use whybroke_schemas::changes::{Side, Sides, VARIABLES_FOLDER};
use whybroke_schemas::outcomes::Suite;
use whybroke_schemas::{Artifact, Digest, Private, write_atomically};
use whybroke_sources::{
    TEST_FILES, Tree, Version, copy_files, mark_unedited, matching_files, remove,
};

use crate::options::Options;
use crate::pair::Scope;
use crate::workspace::Workspace;

/// Lies beside a copy that is whole.
#[derive(Serialize, Deserialize)]
struct Receipt {
    /// Of what it was made from.
    stamp: Digest,
    content: Content,
}

impl Private for Receipt {}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Content {
    /// Also of which files are newer than which.
    pub sources: Digest,
    pub tests: Digest,
}

impl Workspace {
    /// Copies the versions, each with the files that all versions keep, and finds the tests.
    pub(crate) fn export(
        &self,
        good: Option<&Version>,
        bad: &Version,
        options: &Options,
        project: &Path,
    ) -> Result<(Suite, Sides<Content>)> {
        let current = if let Version::Folder(folder) = bad { folder } else { project };
        let mut suite = options.suite.discover(current)?;
        let mut tests = suite.kept.clone();
        for pattern in &options.keep {
            let files = matching_files(current, pattern)?;
            ensure!(
                !files.is_empty(),
                "--keep {pattern} matches no file in {}; check the pattern",
                current.display()
            );
            suite.kept.extend(files);
        }
        for (version, is_bad) in good.map(|it| (it, false)).into_iter().chain([(bad, true)]) {
            let private = version.private_files(if is_bad { &suite.kept } else { &[] })?;
            let paths = Vec::from_iter(private.iter().map(|it| version.folder().join(it)));
            whybroke_secrets::notice(paths.iter().map(AsRef::as_ref));
            // They stay out of all artifacts, as git leaves them alone in a checkout.
            suite.kept.extend(private.iter().filter(|_| is_bad).cloned());
            tests.extend(private);
        }
        let kept = whybroke_sources::stamp(current, &suite.kept);
        let (mut contents, mut added) = (Sides::default(), Vec::new());
        for (side, own, other) in [(Side::Good, good, Some(bad)), (Side::Bad, Some(bad), good)] {
            let Some(own) = own else { continue };
            let (files, target) =
                (own_files(&tests, options.variables()[side]), self.source(Scope::Outer, side));
            added = Vec::from_iter(files.iter().map(|it| it.0.clone()));
            let stamp = Digest::of_value(&(
                own.stamp()?,
                kept,
                &files,
                other.map(|it| it.folder().as_os_str()),
            ));
            contents[side] = refresh(&target, stamp, || {
                own.export(&target, other)?;
                copy_files(current, &suite.kept, &target)?;
                files
                    .iter()
                    .try_for_each(|(path, bytes)| write_atomically(&target.join(path), bytes))?;
                mark_unedited(&target, suite.kept.iter().chain(&added))
            })?;
        }
        // Each commit is tried in the bad version's environment.
        suite.kept.append(&mut added);
        Ok((suite, contents))
    }

    /// With the files that all versions keep. With no `id`, it copies the bad version, less a `patch`.
    pub(crate) fn export_commit(
        &self,
        (scope, side): (Scope, Side),
        bad: &Version,
        id: Option<&str>,
        patch: &[u8],
        suite: &Suite,
    ) -> Result<()> {
        let (target, source) = (self.source(scope, side), self.source(Scope::Outer, Side::Bad));
        let stamp = Digest::of_value(&(Receipt::read(&receipt(&source))?.stamp, id, patch));
        let commit = bad
            .last_commit()
            .zip(id)
            .map(|((repository, _), id)| Version::Commit(repository.clone(), id.to_owned()));
        let export = || {
            commit.unwrap_or(Version::Folder(source.clone())).export(&target, None)?;
            copy_files(&source, &suite.kept, &target)?;
            if patch.is_empty() { Ok(()) } else { whybroke_sources::apply(patch, &target) }
        };
        refresh(&target, stamp, export).map(drop)
    }
}

/// Those that we add to a copy, with their contents.
fn own_files(tests: &[PathBuf], variables: &[(String, String)]) -> Vec<(PathBuf, Vec<u8>)> {
    let plain =
        |path: &PathBuf| path.components().filter(|it| it.as_os_str() != ".").collect::<PathBuf>();
    let list = tests
        .iter()
        .map(plain)
        .chain([TEST_FILES.into()])
        .flat_map(|it| [it.as_os_str().as_bytes(), b"\0"].concat());
    let variables = variables
        .iter()
        .map(|(name, value)| (Path::new(VARIABLES_FOLDER).join(name), value.clone().into()));
    variables.chain((!tests.is_empty()).then(|| (TEST_FILES.into(), list.collect()))).collect()
}

fn receipt(copy: &Path) -> PathBuf {
    copy.with_added_extension("receipt")
}

fn refresh(copy: &Path, stamp: Digest, make: impl FnOnce() -> Result<()>) -> Result<Content> {
    if let Ok(known) = Receipt::read(&receipt(copy))
        && known.stamp == stamp
        && fs::exists(copy)?
    {
        return Ok(known.content);
    }
    remove(&receipt(copy))?;
    make()?;
    let tree = Tree::scan(copy)?;
    let tests = tree.test_files();
    let ages = tree.files.keys().zip(tree.ages()).filter(|it| !tests.contains(it.0));
    let content = Content {
        sources: Digest::of_value(&(tree.digest(), Vec::from_iter(ages))),
        tests: Digest::of_value(&Vec::from_iter(
            tests.iter().map(|it| (it, tree.files.get(it).map(|it| (it.mode, it.digest)))),
        )),
    };
    Receipt { stamp, content }.write(&receipt(copy), &[]).map(|()| content)
}
