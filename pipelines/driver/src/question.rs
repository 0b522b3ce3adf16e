//! What an analysis is asked, and how that differs from the last one in the same place.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::footprint::Dependency;
use whybroke_schemas::outcomes::Suite;
use whybroke_schemas::{Artifact, Digest, Private};
use whybroke_sources::Version;

use crate::copies::Content;
use crate::events::Event;
use crate::options::{Options, Running};
use crate::workspace::Workspace;

/// In the folder of the copies, for the last analysis there.
const LAST: &str = "last-analysis";
const NAMED_CHANGES: usize = 6;

#[derive(Serialize, Deserialize)]
pub(crate) struct Question {
    /// The digest of each thing that the answer depends on, by the words for it.
    parts: BTreeMap<String, Digest>,
    /// Stays the same while those do, but for the variables of a login or a job.
    pub digest: Digest,
    /// What the builds and the tests have read outside the versions, once they have run.
    pub outside: BTreeSet<Dependency>,
}

impl Private for Question {}

impl Question {
    /// The versions have been exported.
    pub(crate) fn new(
        options: &Options,
        versions: &[(Side, &Version)],
        contents: Sides<Content>,
        suite: &Suite,
    ) -> Result<Question> {
        let mut parts = BTreeMap::new();
        for &(side, version) in versions {
            let commit = version.last_commit().map(|it| it.1);
            let digest = Digest::of_value(&(contents[side].sources, commit));
            parts.insert(format!("the {} version", side.name()), digest);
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
        let others = [
            ("whybroke itself", Digest::of_value(&programs()?)),
            ("the options", Digest::of_value(&format!("{asked:?}"))),
            ("the tests", Digest::of_value(&(&suite.tests, contents.bad.tests))),
        ];
        parts.extend(others.map(|(name, digest)| (name.to_owned(), digest)));
        let lasting = whybroke_process::lasting_environment();
        let digest = Digest::of_value(&(&parts, lasting, options.running.shards));
        for (name, value) in whybroke_process::user_variables() {
            parts.insert(
                format!("the variable {}", name.display()),
                Digest::of(value.as_encoded_bytes()),
            );
        }
        Ok(Question { parts, digest, outside: BTreeSet::new() })
    }

    /// Says why work must be done again that the last analysis here has done, if there was one.
    pub(crate) fn tell_changes(&self, workspace: &Workspace) {
        let Ok(last) = Question::read(&workspace.trees.join(LAST)) else { return };
        let names = BTreeSet::from_iter(last.parts.keys().chain(self.parts.keys()));
        let changed = names.into_iter().filter(|&it| last.parts.get(it) != self.parts.get(it));
        let outside = last.outside.iter().filter(|it| !whybroke_cache::hold(&workspace.out, [*it]));
        let mut changes = Vec::from_iter(
            changed.cloned().chain(outside.map(|it| it.touch.path().display().to_string())),
        );
        changes.dedup();
        if !changes.is_empty() {
            let more = changes.drain(changes.len().min(NAMED_CHANGES)..).count();
            changes.extend((more > 0).then(|| format!("{more} more")));
            Event::Finding(format!("changed since the last analysis: {}", changes.join(", ")))
                .emit();
        }
    }

    pub(crate) fn remember(&self, workspace: &Workspace) -> Result<()> {
        self.write(&workspace.trees.join(LAST), &[])
    }
}

/// The sizes and times of all our executables.
fn programs() -> Result<Digest> {
    let is_ours =
        |it: &PathBuf| it.extension().is_none() && it.to_string_lossy().starts_with("whybroke-");
    let folder = std::env::current_exe()?.with_file_name("");
    let names = fs::read_dir(&folder)?.flatten().map(|it| PathBuf::from(it.file_name()));
    Ok(whybroke_sources::stamp(
        &folder,
        &Vec::from_iter(BTreeSet::from_iter(names.filter(is_ours))),
    ))
}
