//! Turns the user's options into a list of tests.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use whybroke_cli::wrong_call;
use whybroke_schemas::outcomes::{Oracle, Suite, Test};
use whybroke_sources::matching_files;

use crate::Framework;

use crate::template::{conceal, fill, shell_word};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Tests")]
pub struct SuiteOptions {
    /// One test. Repeatable
    #[arg(long, value_name = "CMD")]
    pub test: Vec<String>,
    /// One test for each file that matches, run by --run. Repeatable
    #[arg(long, value_name = "GLOB")]
    pub tests: Vec<String>,
    /// The command for a file of --tests: {} is the file, and {.} the file less its extension
    #[arg(long, value_name = "TEMPLATE")]
    pub run: Option<String>,
    /// A file with one test command a line
    #[arg(long, value_name = "FILE")]
    pub test_list: Option<PathBuf>,
    /// The tests of this build folder of CMake
    #[arg(long, value_name = "DIR")]
    pub ctest: Option<PathBuf>,
    /// The tests of this build folder of Meson
    #[arg(long, value_name = "DIR")]
    pub meson: Option<PathBuf>,
    /// The tests of this build folder of Automake
    #[arg(long, value_name = "DIR")]
    pub automake: Option<PathBuf>,
    /// One test for each case of this GoogleTest program. Repeatable
    #[arg(long, value_name = "BINARY")]
    pub gtest: Vec<PathBuf>,
    /// The same for Catch2. Repeatable
    #[arg(long, value_name = "BINARY")]
    pub catch2: Vec<PathBuf>,
    /// The same for doctest. Repeatable
    #[arg(long, value_name = "BINARY")]
    pub doctest: Vec<PathBuf>,
    /// A test passes when its standard output equals this file
    #[arg(long, value_name = "TEMPLATE")]
    pub expect: Option<String>,
    /// A test passes when its output and exit status equal the good version's
    #[arg(long)]
    pub same_output: bool,
    /// The time limit of one test [default: derived from its time on the good version]
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds)]
    pub timeout: Option<Duration>,
}

impl SuiteOptions {
    pub fn names_tests(&self) -> bool {
        !self.test.is_empty()
            || !self.tests.is_empty()
            || self.test_list.is_some()
            || self.names_framework()
    }

    fn names_framework(&self) -> bool {
        !self.frameworks().is_empty()
    }

    pub fn frameworks(&self) -> Vec<Framework> {
        let each = |paths: &[PathBuf], make: fn(PathBuf) -> Framework| {
            Vec::from_iter(paths.iter().cloned().map(make))
        };
        [
            each(self.ctest.as_slice(), Framework::CTest),
            each(self.meson.as_slice(), Framework::Meson),
            each(self.automake.as_slice(), Framework::Automake),
            each(&self.gtest, Framework::GoogleTest),
            each(&self.catch2, Framework::Catch2),
            each(&self.doctest, Framework::Doctest),
        ]
        .concat()
    }

    /// The tests that only a built tree can name.
    pub fn ask_frameworks(&self, root: &Path) -> Result<Vec<Test>> {
        let mut tests = Vec::new();
        for framework in self.frameworks() {
            tests.extend(framework.tests(root)?);
        }
        let mut seen = HashMap::new();
        for test in &mut tests {
            test.timeout = self.timeout;
            if self.same_output {
                test.oracle = Oracle::SameOutput;
            }
            // A test is known by its name.
            if let number @ 2.. =
                *seen.entry(test.name.clone()).and_modify(|it| *it += 1).or_insert(1)
            {
                test.name += &format!(" ({number})");
            }
        }
        Ok(tests)
    }

    /// Finds the tests, whose files lie below `root`.
    pub fn discover(&self, root: &Path) -> Result<Suite> {
        self.validate()?;
        let mut tests = Vec::new();
        for (number, command) in (1..).zip(&self.test) {
            tests.push(self.command_test(command.as_bytes(), number));
        }
        for pattern in &self.tests {
            let files = matching_files(root, pattern)?;
            ensure!(
                !files.is_empty(),
                "--tests {pattern} matches no file in {}; check the pattern",
                root.display()
            );
            for file in files {
                tests.push(self.file_test(&file)?);
            }
        }
        if let Some(list) = &self.test_list {
            for (number, command) in read_list(list)? {
                tests.push(self.command_test(&command, number));
            }
        }

        // A pattern such as `tests/*` also matches the expected outputs.
        let expected: HashSet<String> = tests.iter().filter_map(expected_file).cloned().collect();
        let mut seen = HashSet::new();
        tests.retain(|test| {
            !expected.contains(&test.name)
                && seen.insert((test.name.clone(), expected_file(test).cloned()))
        });
        ensure!(
            !tests.is_empty() || self.names_framework(),
            "the options name no test; check --tests and --test-list"
        );
        for (test, file) in tests.iter().filter_map(|test| Some((test, expected_file(test)?))) {
            ensure!(
                root.join(file).is_file(),
                "{file}, the expected output of {}, does not exist; write it or check --expect",
                test.name
            );
        }
        let own_files = tests.iter().flat_map(|test| test.input.iter().chain(expected_file(test)));
        let kept = own_files.map(PathBuf::from).filter(|path| path.is_relative()).collect();
        Ok(Suite { tests, kept })
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.names_tests(),
            wrong_call!(
                "no test was given; add --test CMD, --tests GLOB with --run, --test-list, --ctest or --gtest"
            )
        );
        ensure!(
            self.tests.is_empty() == self.run.is_none(),
            wrong_call!(
                "--tests and --run go together, as in --tests 'tests/*.txt' --run './program {{}}'"
            )
        );
        ensure!(
            !(self.same_output && self.expect.is_some()),
            wrong_call!("--expect and --same-output exclude each other; give one")
        );
        if let Some(path) = self
            .frameworks()
            .iter()
            .map(Framework::path)
            .find(|it| it.is_absolute() || it.starts_with(".."))
        {
            return Err(wrong_call!(
                "{} is not in the project; each version is built in a copy, so give the path from its root",
                path.display()
            ));
        }
        Ok(())
    }

    fn command_test(&self, command: &[u8], number: usize) -> Test {
        let name = String::from_utf8_lossy(command).into_owned();
        self.new_test(name, command.to_vec(), None, &number.to_string())
    }

    fn file_test(&self, file: &Path) -> Result<Test> {
        let name = file.to_str().with_context(|| {
            format!("the name of the test {} is not UTF-8; rename it", file.display())
        })?;
        let command = fill(self.run.as_deref().unwrap_or_default(), name, shell_word);
        Ok(self.new_test(name.to_owned(), command.into_bytes(), Some(name.to_owned()), name))
    }

    /// `key` is what `{}` stands for in `--expect`.
    fn new_test(&self, name: String, command: Vec<u8>, input: Option<String>, key: &str) -> Test {
        let oracle = match &self.expect {
            Some(template) => Oracle::Expect(fill(template, key, |text, _| text.to_owned())),
            None if self.same_output => Oracle::SameOutput,
            None => Oracle::ExitStatus,
        };
        concealed(Test { input, timeout: self.timeout, ..Test::new(name, command, oracle) })
    }
}

/// The user's shell, or the project's build, may have put a secret into a command.
pub(crate) fn concealed(mut test: Test) -> Test {
    let command = str::from_utf8(&test.command).map(conceal).ok();
    if let Some(command) = command.filter(|it| it.as_bytes() != &*test.command) {
        test.command.0 = command.into_bytes();
        if test.input.is_none() {
            test.name = whybroke_secrets::mask_text(&test.name);
        }
    }
    test
}

fn expected_file(test: &Test) -> Option<&String> {
    match &test.oracle {
        Oracle::Expect(file) => Some(file),
        _ => None,
    }
}

/// The commands of a test list with their line numbers. Blank lines and comments are not tests.
fn read_list(list: &Path) -> Result<Vec<(usize, Vec<u8>)>> {
    let bytes = whybroke_cli::without_byte_order_mark(whybroke_cli::read_bytes(list)?);
    ensure!(!bytes.contains(&0), "the test list {} is not text; save it as UTF-8", list.display());
    let newline = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = (1..).zip(bytes.split(|&byte| byte == newline).map(<[u8]>::trim_ascii));
    let commands = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with(b"#"));
    Ok(commands.map(|(number, line)| (number, line.to_vec())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        let text = "# two tests\n./a 1\n\n./b é";
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
        for bytes in [text.into(), windows.into_bytes(), utf16] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(file.path(), bytes).unwrap();
            assert_eq!(read_list(file.path()).unwrap(), [(2, "./a 1".into()), (4, "./b é".into())]);
        }
    }
}
