//! Finds a test's input by watching which files it opens.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use walkdir::WalkDir;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::VARIABLES_FOLDER;
use whybroke_schemas::footprint::Access;
use whybroke_schemas::outcomes::{Oracle, Outcome};
use whybroke_test_runner::ScratchCopy;

/// Files of these kinds are the program or its harness.
const PROGRAM_EXTENSIONS: &[&str] =
    &["sh", "bash", "py", "pl", "mk", "cmake", "java", "class", "jar", "so", "a", "o"];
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

/// The test's own file, or else the largest data file of the project that it reads.
pub(crate) fn find(outcome: &Outcome, bad: &Build) -> Result<Option<(String, Vec<u8>)>> {
    let test = &outcome.test;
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
    let is_expected = |path: &Path| matches!(&test.oracle, Oracle::Expect(file) if path.ends_with(file.trim_start_matches("./")));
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
    let data = read.iter().filter(|path| {
        !is_expected(path) && is_data(&bad.source, path) && !is_code(path) && size(path) > 0
    });
    let Some(file) = own.or(data.max_by_key(size)).and_then(|it| it.to_str()) else {
        return Ok(None);
    };
    // One byte past the limit shows that it is too large.
    let (limit, mut content) = (whybroke_file_reducer::INPUT_SIZE_LIMIT as u64 + 1, Vec::new());
    let read = fs::File::open(bad.source.join(file))
        .and_then(|it| it.take(limit).read_to_end(&mut content));
    // A smaller private file would be published with the report.
    let is_secret = whybroke_secrets::is_private(&bad.source.join(file))
        && whybroke_secrets::current().are_in(&content);
    Ok(read.ok().filter(|_| !is_secret).map(|_| (file.to_owned(), content)))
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
