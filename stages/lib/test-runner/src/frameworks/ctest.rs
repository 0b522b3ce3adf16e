//! The tests of a build folder of CMake, with the properties that `cmake-properties(7)` gives them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use whybroke_schemas::outcomes::{Rules, Test};

use super::{Launch, output_of, test, word};

#[derive(Deserialize)]
struct Listing {
    tests: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    /// Absent when the program was not built.
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

pub(crate) fn ctest(root: &Path, folder: &Path) -> Result<Vec<Test>> {
    whybroke_process::require("ctest", "for --ctest")?;
    ensure!(
        root.join(folder).is_dir(),
        "the build has not made the folder {}; check --ctest and --configure",
        folder.display()
    );
    let place = Path::new(".").join(folder);
    let listing = output_of(
        &format!("cd {} && ctest --show-only=json-v1", word(&place.to_string_lossy(), root)),
        root,
    )?;
    let Listing { tests: all } = serde_json::from_str(&String::from_utf8_lossy(&listing))
        .context("cannot read ctest's list of tests")?;
    let fixtures = Vec::from_iter(all.iter().filter(|it| it.is_fixture()));
    let is_due = |it: &&Listed| {
        !it.command.is_empty() && !it.is_on("DISABLED") && it.get("FIXTURES_CLEANUP").is_none()
    };
    let tests = Vec::from_iter(all.iter().filter(is_due).map(|it| it.test(&fixtures, root)));
    ensure!(
        !tests.is_empty(),
        "ctest knows no built test in {}; turn the tests on in --configure, and have --build make them",
        folder.display()
    );
    Ok(tests)
}

impl Listed {
    fn test(&self, fixtures: &[&Listed], root: &Path) -> Test {
        let patterns = |name| self.list(name).map(pattern).collect();
        let mut rules = Rules {
            pass: patterns("PASS_REGULAR_EXPRESSION"),
            fail: patterns("FAIL_REGULAR_EXPRESSION"),
            skip: patterns("SKIP_REGULAR_EXPRESSION"),
            skip_status: self.get("SKIP_RETURN_CODE").and_then(Value::as_i64).map(|it| it as i32),
            is_inverted: self.is_on("WILL_FAIL"),
        };
        let mut launch = self.launch(root);
        launch.mind_gtest(&mut rules);
        let mut script = launch.script(root);

        // Each test's writes are undone, so it brings its fixtures along. They are listed in order.
        let mut needed = Vec::from_iter(self.list("FIXTURES_REQUIRED"));
        let serves =
            |it: &Listed, role, needed: &[&str]| it.list(role).any(|name| needed.contains(&name));
        let quietly = |it: &Listed| format!("({}) >/dev/null 2>&1", it.launch(root).script(root));
        let mut setups = String::new();
        for fixture in fixtures.iter().rev() {
            if serves(fixture, "FIXTURES_SETUP", &needed) {
                setups = format!("{} && {setups}", quietly(fixture));
                needed.extend(fixture.list("FIXTURES_REQUIRED"));
            }
        }
        if !needed.is_empty() {
            let cleanups = fixtures.iter().filter(|it| serves(it, "FIXTURES_CLEANUP", &needed));
            let cleanups = String::from_iter(cleanups.map(|it| quietly(it) + "; "));
            script = format!("{setups}({script}); status=$?; {cleanups}exit $status");
        }
        let seconds = self.get("TIMEOUT").and_then(Value::as_f64).filter(|&it| it > 0.0);
        Test {
            timeout: seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()),
            runs_alone: self.is_on("RUN_SERIAL")
                || self.get("RESOURCE_LOCK").is_some()
                || !needed.is_empty(),
            ..test(self.name.clone(), &script, rules)
        }
    }

    fn launch(&self, root: &Path) -> Launch {
        let assignments = |name| self.list(name).filter_map(|it| it.split_once('='));
        let given = Vec::from_iter(
            assignments("ENVIRONMENT").map(|(name, value)| (name.to_owned(), word(value, root))),
        );
        let (mut variables, mut unset) = (given.clone(), Vec::<String>::new());
        for (name, change) in assignments("ENVIRONMENT_MODIFICATION") {
            let (operation, value) = change.split_once(':').unwrap_or((change, ""));
            let known = variables.iter().rfind(|it| it.0 == name).map(|it| it.1.clone());
            let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
            let is_inherited = is_plain && !unset.iter().any(|it| it == name);
            let separator = match operation.split('_').next() {
                Some("path") => ":",
                Some("cmake") => ";",
                _ => "",
            };
            // An empty entry in a list of paths would mean the current folder.
            let old = |before: &str, after: &str| match &known {
                Some(known) => format!("'{before}'{known}'{after}'"),
                None if is_inherited => format!("\"${{{name}:+{before}${{{name}}}{after}}}\""),
                None => String::new(),
            };
            let new = word(value, root);
            let value = match operation.rsplit('_').next() {
                Some("append") => Some(old("", separator) + &new),
                Some("prepend") => Some(new + &old(separator, "")),
                Some("reset") => given.iter().rfind(|it| it.0 == name).map(|it| it.1.clone()),
                Some("unset") => None,
                _ => Some(new),
            };
            variables.retain(|it| it.0 != name);
            variables.extend(value.map(|it| (name.to_owned(), it)));
            unset.retain(|it| it != name);
            unset.extend((operation == "unset").then(|| name.to_owned()));
        }
        let folder =
            self.get("WORKING_DIRECTORY").and_then(Value::as_str).unwrap_or(".").to_owned();
        Launch { folder, variables, unset, words: self.command.clone() }
    }

    fn is_fixture(&self) -> bool {
        self.get("FIXTURES_SETUP").or(self.get("FIXTURES_CLEANUP")).is_some()
    }

    fn get(&self, name: &str) -> Option<&Value> {
        self.properties.iter().find(|it| it.name == name).map(|it| &it.value)
    }

    fn is_on(&self, name: &str) -> bool {
        self.get(name) == Some(&Value::Bool(true))
    }

    fn list(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.get(name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }
}

/// In CMake's expressions braces are plain, and so is whatever follows a backslash. Between
/// brackets, a backslash is plain itself.
fn pattern(cmake: &str) -> String {
    let (mut ours, mut bytes) = (String::new(), cmake.bytes());
    let plain = |byte: u8| format!("\\x{byte:02x}");
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => ours += &plain(bytes.next().unwrap_or(byte)),
            b'[' => {
                let mut class = String::new();
                for byte in bytes.by_ref() {
                    match byte {
                        b']' if !matches!(&class[..], "" | "^") => break,
                        b'-' => class.push('-'),
                        b'^' if class.is_empty() => class.push('^'),
                        _ => class += &plain(byte),
                    }
                }
                ours += &format!("[{class}]");
            }
            _ if b"^$.*+?|()".contains(&byte) => ours.push(byte.into()),
            _ => ours += &plain(byte),
        }
    }
    ours
}

#[cfg(test)]
mod tests {
    use regex::bytes::RegexBuilder;

    #[test]
    fn a_pattern_matches_what_it_does_in_cmake() {
        for (cmake, yes, no) in [
            ("a{2}", "a{2}", "aa"),
            (r"\d+", "dd", "12"),
            (r"^[\a-c]+$", r"\b", "d"),
            (r"[^]x]é|\[ok\]", "yé", "]é"),
        ] {
            let ours = RegexBuilder::new(&super::pattern(cmake)).unicode(false).build().unwrap();
            assert!(ours.is_match(yes.as_bytes()) && !ours.is_match(no.as_bytes()), "{cmake}");
        }
    }
}
