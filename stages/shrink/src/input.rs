//! Finds a test's input by watching which files it opens.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use walkdir::WalkDir;
use whybroke_schemas::changes::VARIABLES_FOLDER;
use whybroke_schemas::footprint::Access;
use whybroke_schemas::outcomes::{self, Outcome};
use whybroke_test_runner::ScratchCopy;

use crate::oracle::{Oracle, Versions};

/// Files of these kinds are the program or its harness.
const PROGRAM_EXTENSIONS: &[&str] =
    &["sh", "bash", "py", "pl", "mk", "cmake", "java", "class", "jar", "so", "a", "o"];
/// The names that build systems and test harnesses reserve for their settings.
const SETTINGS: &[&str] = &[
    ".pytest.ini",
    "Cargo.lock",
    "Cargo.toml",
    "CMakeLists.txt",
    "CMakePresets.json",
    "configure.ac",
    "Makefile.am",
    "Makefile.in",
    "meson.build",
    "meson.options",
    "meson_options.txt",
    "package.json",
    "pom.xml",
    "pyproject.toml",
    "pytest.ini",
    "rust-toolchain.toml",
    "setup.cfg",
    "tox.ini",
];
/// How many of the files that a test reads, and does not name, are tried as its input.
const GUESS_LIMIT: usize = 4;
/// Words in the paths of expected outputs.
const ANSWER_WORDS: &[&str] = &[
    "expected",
    "expect",
    "exp",
    "golden",
    "gold",
    "ref",
    "reference",
    "want",
    "ok",
    "out",
    "stdout",
];

pub(crate) struct Input {
    pub file: String,
    pub content: Vec<u8>,
}

/// The test's own file, or else the largest data file of the project that it names or needs.
pub(crate) fn find(outcome: &Outcome, versions: Versions) -> Result<Option<Input>> {
    let (test, bad) = (&outcome.test, versions.bad);
    let touched = |access| {
        let own = outcome.run.touches.iter().filter(|it| it.access == access && !it.is_outside());
        BTreeSet::from_iter(own.filter(|it| !it.is_around()).map(|it| it.path().to_owned()))
    };
    // A run with no touches was not watched.
    let read = if outcome.run.touches.is_empty() {
        let copy = ScratchCopy::of(bad)?;
        let limit = whybroke_test_runner::time_limit(test, Some(outcome.good_run()));
        files_read(&copy.root(), || copy.run(outcome, limit).map(drop))?
    } else {
        &touched(Access::Read) - &touched(Access::Write)
    };
    let is_expected = |path: &Path| matches!(&test.oracle, outcomes::Oracle::Expect(file) if path.ends_with(file.trim_start_matches("./")));
    let is_compiled = |path: &Path| {
        bad.compilations
            .iter()
            .flat_map(|it| &it.sources)
            .any(|it| **it == *path.as_os_str().as_encoded_bytes())
    };
    let own = read.iter().find(|path| {
        !is_compiled(path) && test.input.as_ref().is_some_and(|it| *path == Path::new(it))
    });
    let size = |path: &&PathBuf| bad.source.join(path).metadata().map_or(0, |it| it.len());
    // A test that builds, as `make check` does, reads sources that the build has not. A file of C
    // can be the input of a compiler under test, but then the test's command names it.
    let is_named = |path: &Path| {
        memchr::memmem::find(&test.command, path.as_os_str().as_encoded_bytes()).is_some()
    };
    let is_code = |path: &Path| {
        is_compiled(path) || whybroke_syntax::Language::of(path).is_some() && !is_named(path)
    };
    let is_setting = |path: &Path| SETTINGS.iter().any(|name| path.ends_with(name));
    let mut data = Vec::from_iter(read.iter().filter(|path| {
        !is_expected(path)
            && is_data(&bad.source, path)
            && !is_code(path)
            && !is_setting(path)
            && size(path) > 0
    }));
    data.sort_by_cached_key(|path| Reverse(size(path)));
    let mut found = own.and_then(|path| path.to_str());
    for file in data.iter().filter_map(|path| path.to_str()).take(GUESS_LIMIT) {
        // A failure that also shows when a file is empty does not come from that file.
        let is_needed =
            || Oracle::new(outcome, versions, file)?.failing(&[]).map(|runs| runs.is_none());
        if found.is_none() && (is_named(file.as_ref()) || is_needed()?) {
            found = Some(file);
        }
    }
    let Some(file) = found else { return Ok(None) };
    // One byte past the limit shows that it is too large.
    let (limit, mut content) = (whybroke_file_reducer::INPUT_SIZE_LIMIT as u64 + 1, Vec::new());
    let read = fs::File::open(bad.source.join(file))
        .and_then(|it| it.take(limit).read_to_end(&mut content));
    // A smaller private file would be published with the report.
    let is_secret = whybroke_secrets::is_private(&bad.source.join(file))
        && whybroke_secrets::current().are_in(&content);
    Ok(read.ok().filter(|_| !is_secret).map(|_| Input { file: file.to_owned(), content }))
}

fn is_data(source: &Path, path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let is_answer =
        name.split(|it: char| !it.is_alphanumeric()).any(|it| ANSWER_WORDS.contains(&it));
    let is_program = name.ends_with("makefile")
        || path.extension().is_some_and(|own| PROGRAM_EXTENSIONS.iter().any(|it| own == *it))
        || source.join(path).metadata().is_ok_and(|it| it.permissions().mode() & 0o100 != 0);
    !is_answer && !is_program && !path.starts_with(VARIABLES_FOLDER)
}

/// The files below `root` that are opened, and not written, while `action` runs.
fn files_read(root: &Path, action: impl FnOnce() -> Result<()>) -> Result<BTreeSet<PathBuf>> {
    let watcher = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)
        .context("cannot watch files")?;
    let entries: Vec<_> =
        WalkDir::new(root).into_iter().flatten().filter(|it| it.file_type().is_dir()).collect();
    let mut folders = HashMap::new();
    for entry in &entries {
        let watch =
            watcher.add_watch(entry.path(), AddWatchFlags::IN_OPEN | AddWatchFlags::IN_MODIFY);
        folders.insert(
            watch.context("cannot watch files; raise fs.inotify.max_user_watches")?,
            entry.path().strip_prefix(root)?,
        );
    }
    action()?;
    let (mut opened, mut written) = (BTreeSet::new(), BTreeSet::new());
    loop {
        let events = match watcher.read_events() {
            Err(Errno::EAGAIN) => return Ok(&opened - &written),
            events => events?,
        };
        for event in events.iter().filter(|it| !it.mask.contains(AddWatchFlags::IN_ISDIR)) {
            let files = if event.mask.contains(AddWatchFlags::IN_MODIFY) {
                &mut written
            } else {
                &mut opened
            };
            files.extend(
                folders
                    .get(&event.wd)
                    .zip(event.name.as_ref())
                    .map(|(folder, name)| folder.join(name)),
            );
        }
    }
}
