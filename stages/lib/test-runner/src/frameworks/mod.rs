//! Asks test frameworks for their tests, and writes each as a command that runs in any version.

mod ctest;
mod gtest;
mod meson;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use whybroke_schemas::Bytes;
use whybroke_schemas::outcomes::{End, Oracle, Rules, Test};
use whybroke_wording::{ending, printable};

pub(crate) use self::ctest::ctest;
pub(crate) use self::gtest::gtest;
pub(crate) use self::meson::meson;

const LISTING_TIME: Duration = Duration::from_secs(600);
/// The shell variable for the root of the version in which a command runs.
const ROOT: &str = "whybroke_root";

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
    let command = Bytes((prelude + script).into_bytes());
    Test {
        name,
        command,
        input: None,
        oracle: Oracle::Framework(rules),
        timeout: None,
        runs_alone: false,
    }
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

fn output_of(script: &str, root: &Path) -> Result<Vec<u8>> {
    let mut command = whybroke_process::shell(script.as_bytes(), root)?;
    let finished = whybroke_process::run(&mut command, LISTING_TIME)?;
    ensure!(
        finished.end == End::Exited(0),
        "cannot list the tests: `{script}` {}: {:.500}",
        ending(finished.end),
        printable(finished.stderr).trim()
    );
    Ok(finished.stdout)
}
