//! The variables that name a window, a login, a machine or a job.
//!
//! They differ each time, and few commands read them. No watch sees a variable being read, but a
//! command must hold its name to ask for it, and one that prints them all writes their names.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use whybroke_schemas::Digest;

use crate::{is_among, user_variables};

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "HOSTNAME", "TERM_", "LINES", "COLUMNS", "TMUX", "TMUX_", "STY", "WINDOW", "WINDOWID", "SSH_",
    "XDG_SESSION_", "DBUS_", "GPG_TTY", "GNOME_", "KITTY_", "KONSOLE_", "VSCODE_", "NVIM",
    "INVOCATION_ID", "JOURNAL_STREAM", "SLURM_", "SLURMD_", "SBATCH_", "GITHUB_", "RUNNER_",
    "ACTIONS_", "CI_", "GITLAB_", "BUILDKITE_", "CIRCLE_", "BUILD_ID", "BUILD_NUMBER", "BUILD_TAG",
    "BUILD_URL", "JENKINS_",
];
/// A larger file is not searched, and counts as naming them all.
const SEARCH_LIMIT: u64 = 64 << 20;

/// The digest of each one's value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session(BTreeMap<String, Digest>);

/// Names, and prefixes that end in `_`.
type Words = BTreeSet<String>;

pub fn names_session(name: &OsStr) -> bool {
    is_among(&name.to_string_lossy(), NAMES)
}

impl Session {
    pub fn current() -> Session {
        let own = user_variables().iter().filter(|(name, _)| names_session(name));
        let entries = own.map(|(name, value)| {
            (name.to_string_lossy().into_owned(), Digest::of(value.as_encoded_bytes()))
        });
        Session(entries.collect())
    }

    /// Those that can matter to a command that has read or written these files.
    pub fn named_in(&self, command: &[u8], files: impl IntoIterator<Item = PathBuf>) -> Session {
        if self.0.is_empty() {
            return Session::default();
        }
        let mut words = words_in(command);
        files.into_iter().flat_map(|it| words_of(&it)).for_each(|it| words.extend((*it).clone()));
        let words = Vec::from_iter(words.iter().map(String::as_str));
        Session(self.0.clone().into_iter().filter(|(name, _)| is_among(name, &words)).collect())
    }
}

/// A word may start anywhere, since a linker lets a string share the end of a longer one.
fn words_in(text: &[u8]) -> Words {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("(?:{})[A-Za-z0-9_]*", NAMES.join("|"))).expect("names are patterns")
    });
    WORD.find_iter(text).map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned()).collect()
}

/// Each state of a file is searched once.
fn words_of(file: &Path) -> Option<Arc<Words>> {
    type Searched = HashMap<(PathBuf, i64, i64), Arc<Words>>;
    static SEARCHED: LazyLock<Mutex<Searched>> = LazyLock::new(Mutex::default);
    let status = file.metadata().ok().filter(|it| it.is_file())?;
    let search = || match status.len() <= SEARCH_LIMIT {
        true => words_in(&std::fs::read(file).unwrap_or_default()),
        false => NAMES.iter().map(|&it| it.to_owned()).collect(),
    };
    let mut searched = SEARCHED.lock().unwrap_or_else(PoisonError::into_inner);
    let state = (file.to_owned(), status.ctime(), status.ctime_nsec());
    Some(searched.entry(state).or_insert_with(|| Arc::new(search())).clone())
}

#[test]
fn a_variable_is_named_whole_or_by_its_prefix() {
    let all = ["CI_JOB", "GITHUB_REF", "GITHUB_SHA"];
    let session = Session(all.map(|it| (it.to_owned(), Digest::default())).into());
    for (command, expected) in [
        ("make REF=$GITHUB_REF_NAME PCI_BUS=1", &all[..0]),
        ("cc -DSHA=${GITHUB_SHA}", &all[2..]),
        ("env | grep ^GITHUB_", &all[1..]),
    ] {
        let named = session.named_in(command.as_bytes(), []);
        assert_eq!(Vec::from_iter(named.0.keys()), expected, "{command}");
    }
}
