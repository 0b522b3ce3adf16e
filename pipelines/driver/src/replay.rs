//! Keeps a whole analysis in the cache, so that an unchanged rerun needs no built tree at all.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_cache::Cache;
use whybroke_schemas::Private;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Side;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::footprint::Dependency;
use whybroke_schemas::outcomes::Suite;
use whybroke_schemas::{Artifact, Digest};
use whybroke_sources::Version;
use whybroke_wording::printable;

use crate::copies::Content;
use crate::events::Event;
use crate::job::artifact;
use crate::options::{Options, Running};
use crate::workspace::Workspace;

/// What the phases leave for the report, besides their artifacts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// The artifacts that the report reads.
    pub inputs: Vec<String>,
    /// Among them the bad build, once the verdicts are known, and those of each first bad commit.
    pub build: Option<String>,
    pub at_commits: Vec<(usize, String)>,
    /// The ids of those commits, by their numbers. `None` stands for the uncommitted edits.
    pub commits: Vec<(usize, Option<String>)>,
    /// The bad build and the suite that gave the verdicts.
    pub verdicts: Option<(String, String)>,
    pub is_incomplete: bool,
    pub warnings: Vec<String>,
    /// How many tests.
    pub regressed: usize,
}

#[derive(Serialize, Deserialize)]
struct Record {
    summary: Summary,
    outside: BTreeSet<Dependency>,
    /// By their paths in the output folder.
    files: Vec<(OsString, Digest)>,
}

pub(crate) struct Replay {
    cache: Cache,
    /// Covers all that the analysis depends on, but for the files outside the versions.
    pub key: Digest,
    parts: Parts,
}

/// The digest of each of those things, by the words for it.
#[derive(Default, Serialize, Deserialize)]
struct Parts(BTreeMap<String, Digest>);

impl Private for Parts {}

/// In the folder of the copies, for the last analysis there.
const PARTS: &str = "last-analysis";
const NAMED_CHANGES: usize = 6;

impl Replay {
    /// The versions have been exported.
    pub(crate) fn new(
        options: &Options,
        workspace: &Workspace,
        versions: &[(Side, &Version)],
        contents: Sides<Content>,
        suite: &Suite,
    ) -> Result<Replay> {
        let cache = Cache::open((!options.running.no_cache).then_some(&workspace.cache))?;
        let mut parts = BTreeMap::new();
        for &(side, version) in versions {
            let history = version.last_commit().map(|(repository, commit)| {
                (repository.prefix().to_owned(), commit, repository.is_shallow())
            });
            parts.insert(
                format!("the {} version", side.name()),
                Digest::of_value(&(contents[side].sources, history)),
            );
        }
        let mut asked = Options {
            good: None,
            bad: None,
            history: false,
            running: Running::default(),
            stacks: false,
            fail_on_regression: false,
            ..options.clone()
        };
        asked.suite.test_list = None;
        let helpers =
            (whybroke_process::find_on_path("spin"), whybroke_tracer::check_ptrace().is_ok());
        let others = [
            ("whybroke itself", Digest::of_value(&programs()?)),
            ("the options", Digest::of_value(&format!("{asked:?}"))),
            ("the tests", Digest::of_value(&(&suite.tests, contents.bad.tests))),
            ("the installed tools", Digest::of_value(&(whybroke_builder::compilers(), helpers))),
        ];
        parts.extend(others.map(|(name, digest)| (name.to_owned(), digest)));
        for (name, value) in whybroke_process::passed_variables() {
            parts.insert(
                format!("the variable {}", name.display()),
                Digest::of(value.as_encoded_bytes()),
            );
        }
        Ok(Replay { key: cache.key(&("analysis", &parts)), cache, parts: Parts(parts) })
    }

    /// Says why the last analysis here does not serve, if there was one.
    pub(crate) fn explain_miss(&self, workspace: &Workspace) {
        let Ok(Parts(last)) = Parts::read(&workspace.trees.join(PARTS)) else { return };
        let names = BTreeSet::from_iter(last.keys().chain(self.parts.0.keys()));
        let mut changes = Vec::from_iter(
            names.into_iter().filter(|&it| last.get(it) != self.parts.0.get(it)).cloned(),
        );
        let outside = self.cache.get(self.key).into_iter().flat_map(|it: Record| it.outside);
        changes.extend(
            outside
                .filter(|it| !whybroke_cache::hold(&workspace.out, [it]))
                .map(|it| it.touch.path().display().to_string()),
        );
        changes.dedup();
        if !changes.is_empty() && self.cache.folder().is_some() {
            let more = changes.drain(changes.len().min(NAMED_CHANGES)..).count();
            changes.extend((more > 0).then(|| format!("{more} more")));
            Event::Finding(printable(format!(
                "changed since the last analysis: {}",
                changes.join(", ")
            )))
            .emit();
        }
    }

    pub(crate) fn remember(&self, workspace: &Workspace) -> Result<()> {
        self.parts.write(&workspace.trees.join(PARTS), &[])
    }

    pub(crate) fn restore(
        &self,
        workspace: &Workspace,
        bad: &Version,
        suite: &Suite,
    ) -> Result<Option<Summary>> {
        let Some(Record { summary, outside, files }) = self.cache.get(self.key) else {
            return Ok(None);
        };
        let restore = |(name, digest): &(OsString, Digest)| {
            self.cache.restore(*digest, &workspace.out.join(name))
        };
        if !whybroke_cache::hold(&workspace.out, &outside) || !files.iter().all(restore) {
            return Ok(None);
        }
        // The debugger's scripts build from these.
        for (number, id) in &summary.commits {
            workspace.export_commit((*number, Side::Bad), bad, id.as_deref(), &[], suite)?;
        }
        let names = summary
            .build
            .iter()
            .chain(summary.verdicts.iter().map(|it| &it.0))
            .chain(summary.at_commits.iter().map(|it| &it.1));
        for path in names.map(|it| workspace.out.join(artifact(it))) {
            if let Ok(mut build) = Build::read(&path) {
                let here = |folder: Option<&Path>| {
                    workspace.trees.join(folder.and_then(Path::file_name).unwrap_or_default())
                };
                (build.source, build.root) =
                    (here(Some(&build.source)), here(build.root.parent()).join("tree"));
                build
                    .recipe
                    .git_directory
                    .iter_mut()
                    .for_each(|it| *it = workspace.git_directory());
                build.write(&path, &[build.tree])?;
            }
        }
        Ok(Some(summary))
    }

    pub(crate) fn keep(
        &self,
        out: &Path,
        summary: Summary,
        outside: BTreeSet<Dependency>,
    ) -> Result<()> {
        let all = fs::read_dir(out)?.flatten().map(|it| PathBuf::from(it.file_name()));
        let mut names =
            Vec::from_iter(all.filter(|it| it.to_string_lossy().starts_with("probes-")));
        for entry in fs::read_dir(out.join(artifact("")))? {
            names.push(Path::new(&artifact("")).join(entry?.file_name()));
        }
        let files = names
            .into_iter()
            .map(|name| Some((name.clone().into(), self.cache.keep(&out.join(name))?)));
        if let Some(files) = files.collect() {
            self.cache.put(self.key, Record { summary, outside, files });
        }
        Ok(())
    }
}

/// The digests of all our executables.
fn programs() -> Result<BTreeSet<Digest>> {
    let is_ours = |it: &PathBuf| {
        it.extension().is_none()
            && it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"whybroke-"))
    };
    let paths =
        fs::read_dir(std::env::current_exe()?.with_file_name(""))?.flatten().map(|it| it.path());
    Ok(paths.filter(is_ours).filter_map(|it| Digest::of_file(&it).ok()).collect())
}
