//! Asks test frameworks for their tests, and writes each as a command that runs in any version.

mod automake;
mod ctest;
mod disputes;
mod meson;
mod programs;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use regex::bytes::RegexSetBuilder;
use whybroke_footprint::{Purpose, Turn};
use whybroke_process::Finished;
use whybroke_schemas::footprint::Room;
use whybroke_schemas::outcomes::{End, Oracle, Protocol, Rules, Test, Verdict};
use whybroke_wording::{ending, printable};

pub use self::ctest::is_unbuilt;

/// The statuses with which a test of Automake or Meson is skipped, and fails for good.
const SKIPPED: i32 = 77;
const HARD_ERROR: i32 = 99;
const LISTING_TIME: Duration = Duration::from_secs(600);
/// For a framework's own run of many tests.
const SUITE_TIME: Duration = Duration::from_secs(24 * 3600);
/// The shell variable for the root of the version in which a command runs.
const ROOT: &str = "whybroke_root";

/// Each with its build folder or its program, relative to the root.
#[derive(Clone, Debug)]
pub enum Framework {
    CTest(PathBuf),
    Meson(PathBuf),
    Automake(PathBuf),
    GoogleTest(PathBuf),
    Catch2(PathBuf),
    Doctest(PathBuf),
}

impl Framework {
    pub(crate) fn path(&self) -> &Path {
        use Framework::*;
        let (CTest(it) | Meson(it) | Automake(it) | GoogleTest(it) | Catch2(it) | Doctest(it)) =
            self;
        it
    }

    pub(crate) fn tests(&self, root: &Path) -> Result<Vec<Test>> {
        match self {
            Framework::CTest(folder) => ctest::tests(root, folder),
            Framework::Meson(folder) => meson::tests(root, folder),
            Framework::Automake(folder) => automake::tests(root, folder),
            Framework::GoogleTest(program) => programs::gtest(root, program),
            Framework::Catch2(program) => programs::catch2(root, program),
            Framework::Doctest(program) => programs::doctest(root, program),
        }
    }

    /// Has the framework itself run these tests. Empty where our commands already do that.
    fn own_verdicts(
        &self,
        root: &Path,
        names: &[&str],
        jobs: usize,
    ) -> Result<HashMap<String, Verdict>> {
        match self {
            _ if names.is_empty() => Ok(HashMap::new()),
            Framework::CTest(folder) => ctest::own_verdicts(root, folder, names, jobs),
            Framework::Meson(folder) => meson::own_verdicts(root, folder, names, jobs),
            _ => Ok(HashMap::new()),
        }
    }

    /// The same test, started and judged by the framework. That is slower.
    fn delegated(&self, root: &Path, test: &Test) -> Result<Test> {
        let (script, rules) = match self {
            Framework::CTest(folder) => ctest::delegated(root, folder, &test.name)?,
            Framework::Meson(folder) => meson::delegated(root, folder, &test.name),
            _ => return Ok(test.clone()),
        };
        Ok(Test {
            timeout: test.timeout,
            is_randomised: test.is_randomised,
            runs_alone: true,
            ..self::test(test.name.clone(), &script, rules)
        })
    }
}

pub(crate) fn verdict(rules: &Rules, end: End, stdout: &[u8], stderr: &[u8]) -> Result<Verdict> {
    let all = [stdout, stderr].concat();
    let matches = |patterns: &[String]| -> Result<bool> {
        let set =
            || RegexSetBuilder::new(patterns).unicode(false).dot_matches_new_line(true).build();
        Ok(!patterns.is_empty() && set()?.is_match(&all))
    };
    let (is_ctest, has_succeeded) = (rules.protocol == Protocol::CTest, end == End::Exited(0));
    let tap = (rules.protocol == Protocol::Tap)
        .then(|| crate::cases::tap_verdict(&String::from_utf8_lossy(stdout)));
    let is_skipped = rules.skip_status.map(End::Exited) == Some(end)
        || (is_ctest || has_succeeded)
            && (matches(&rules.skip)? || tap == Some(Verdict::Unresolved));
    let is_fatal = match end {
        End::Exited(status) => !is_ctest && status == HARD_ERROR,
        End::Signalled(_) => is_ctest,
        End::TimedOut | End::Flooded => true,
    };
    let is_right = if rules.pass.is_empty() { has_succeeded } else { matches(&rules.pass)? };
    let is_right = is_right && !matches(&rules.fail)? && tap != Some(Verdict::Fail);
    Ok(match (is_skipped, !is_fatal && is_right != rules.is_inverted) {
        (true, _) => Verdict::Unresolved,
        (_, true) => Verdict::Pass,
        _ => Verdict::Fail,
    })
}

/// A program's start, with the paths of one built tree.
#[derive(Default)]
struct Launch {
    folder: String,
    /// Each is a name, and the word that the shell assigns to it.
    variables: Vec<(String, String)>,
    unset: Vec<String>,
    words: Vec<String>,
}

impl Launch {
    fn script(&self, root: &Path) -> String {
        let mut script = format!("cd {} && exec", word(&self.folder, root));
        if !self.variables.is_empty() || !self.unset.is_empty() {
            script += " env";
        }
        for name in &self.unset {
            script += &format!(" -u {}", word(name, root));
        }
        for (name, value) in &self.variables {
            script += &format!(" {}={value}", word(name, root));
        }
        self.words.iter().fold(script, |script, it| format!("{script} {}", word(it, root)))
    }

    /// A filter that matches nothing passes, and times would make each output differ.
    fn mind_gtest(&mut self, rules: &mut Rules) {
        if self.words.iter().any(|it| it.starts_with("--gtest_filter=")) {
            self.variables.insert(0, ("GTEST_PRINT_TIME".to_owned(), "0".to_owned()));
            rules.skip.push(r"\] Running 0 tests ".to_owned());
        }
    }
}

fn test(name: String, script: &str, rules: Rules) -> Test {
    let prelude = if script.contains(ROOT) { format!("{ROOT}=$PWD; ") } else { String::new() };
    crate::suite::concealed(Test::new(
        name,
        (prelude + script).into_bytes(),
        Oracle::Framework(rules),
    ))
}

/// A path from the root, as a word that is no option and no name on PATH.
fn place(path: &Path, root: &Path) -> String {
    word(&Path::new(".").join(path).to_string_lossy(), root)
}

/// Quotes `text` for the shell, with the version's own root in place of this one.
fn word(text: &str, root: &Path) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |part: &str| {
        if part.is_empty() && !text.is_empty() {
            String::new()
        } else {
            quoter.quote(part).unwrap_or_default().into_owned()
        }
    };
    Vec::from_iter(text.split(&*root.to_string_lossy()).map(quote)).join(&format!("\"${ROOT}\""))
}

/// Its writes in the tree are undone.
fn run(script: &str, root: &Path, limit: Duration) -> Result<Finished> {
    let purpose = crate::execution::has_watch(root).then_some(Purpose::Test);
    let _turn =
        purpose.map_or_else(|| Turn::unwatched(root), |_| Turn::take(root, Room::AllCopies))?;
    let mut command = whybroke_process::shell(format!("{ROOT}=$PWD; {script}").as_bytes(), root)?;
    Ok(whybroke_process::run_with_footprint(&mut command, limit, purpose)?.0)
}

fn output_of(script: &str, root: &Path) -> Result<String> {
    let Finished { end, stdout, stderr, .. } = run(script, root, LISTING_TIME)?;
    ensure!(
        end == End::Exited(0),
        "cannot list the tests: `{script:.200}` {}: {:.500}",
        ending(end),
        printable(stderr).trim()
    );
    Ok(String::from_utf8_lossy(&stdout).into_owned())
}
