//! The tests of a build folder of CMake, with the properties that `cmake-properties(7)` gives them.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use whybroke_schemas::outcomes::{Protocol, Verdict};
use whybroke_schemas::outcomes::{Rules, Test};

use super::{Launch, SUITE_TIME, output_of, place, run, test, word};

/// The command of a test that CTest calls "Not Run".
const UNBUILT: &str = "echo 'Not Run: the build has not made its program' >&2; exit 1";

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

pub fn is_unbuilt(test: &Test) -> bool {
    *test.command == *UNBUILT.as_bytes()
}

pub(super) fn tests(root: &Path, folder: &Path) -> Result<Vec<Test>> {
    whybroke_process::require("ctest", "for --ctest")?;
    ensure!(
        root.join(folder).is_dir(),
        "the build has not made the folder {}; check --ctest and --configure",
        folder.display()
    );
    let all = listing(root, folder)?.1;
    ensure!(
        all.iter().any(|it| !it.command.is_empty()),
        "ctest knows no built test in {}; turn the tests on in --configure, and have --build make them",
        folder.display()
    );
    let fixtures = Vec::from_iter(all.iter().filter(|it| it.is_fixture()));
    let by_name = HashMap::from_iter(all.iter().map(|it| (&it.name[..], it)));
    let due = all.iter().filter(|it| !it.is_on("DISABLED"));
    Ok(due.map(|it| it.test(&fixtures, &by_name, root)).collect())
}

pub(super) fn own_verdicts(
    root: &Path,
    folder: &Path,
    names: &[&str],
    jobs: usize,
) -> Result<HashMap<String, Verdict>> {
    let (ctest, all) = listing(root, folder)?;
    let wanted = HashSet::<&&str>::from_iter(names);
    let numbers = (1..)
        .zip(&all)
        .filter(|it| wanted.contains(&&it.1.name[..]))
        .map(|it: (usize, _)| format!(",{}", it.0));
    let script = format!("{ctest} -j{jobs} -I 0,0,0{}", String::from_iter(numbers));
    let output = String::from_utf8_lossy(&run(&script, root, SUITE_TIME)?.stdout).into_owned();
    let verdict = |line: regex::Captures| {
        let own = &all.get(line[1].parse::<usize>().ok()?.checked_sub(1)?)?.name;
        let verdict = match &line[2] {
            "   Passed" => Verdict::Pass,
            "***Skipped" => Verdict::Unresolved,
            _ => Verdict::Fail,
        };
        Some((own.clone(), verdict))
    };
    Ok(Regex::new(
        r"(?m)^ *\d+/\d+ Test +#(\d+): .*?\.*(   Passed|\*\*\*\w+|Subprocess \w+\*\*\*)",
    )?
    .captures_iter(&output)
    .filter_map(verdict)
    .collect())
}

pub(super) fn delegated(root: &Path, folder: &Path, name: &str) -> Result<(String, Rules)> {
    let plain = String::from_iter(
        name.chars()
            .flat_map(|it| it.is_ascii_punctuation().then_some('\\').into_iter().chain([it])),
    );
    let script =
        format!("{} --verbose -R {}", listing(root, folder)?.0, word(&format!("^{plain}$"), root));
    let skip = [r"\*\*\*Skipped", "No tests were found"].map(String::from).into();
    Ok((script, Rules { skip, protocol: Protocol::Gnu, ..Rules::default() }))
}

/// Also returns the start of a command for CTest. Of several configurations, it names the one that is built.
fn listing(root: &Path, folder: &Path) -> Result<(String, Vec<Listed>)> {
    let cache = std::fs::read(root.join(folder).join("CMakeCache.txt")).unwrap_or_default();
    let cache = String::from_utf8_lossy(&cache);
    let names = cache
        .lines()
        .find_map(|it| Some(it.strip_prefix("CMAKE_CONFIGURATION_TYPES:")?.split_once('=')?.1));
    let named =
        names.into_iter().flat_map(|it| it.split(';')).map(|it| format!(" -C {}", word(it, root)));
    let mut best: Option<(String, Vec<Listed>)> = None;
    for option in [String::new()].into_iter().chain(named) {
        let ctest = format!("cd {} && exec ctest{option}", place(folder, root));
        let listing = output_of(&format!("{ctest} --show-only=json-v1"), root)?;
        let Listing { tests } =
            serde_json::from_str(&listing).context("cannot read ctest's list of tests")?;
        let built = |all: &[Listed]| all.iter().filter(|it| !it.command.is_empty()).count();
        if best.as_ref().is_none_or(|it| built(&it.1) < built(&tests)) {
            best = Some((ctest, tests));
        }
    }
    Ok(best.unwrap_or_default())
}

impl Listed {
    fn test(&self, fixtures: &[&Listed], all: &HashMap<&str, &Listed>, root: &Path) -> Test {
        if self.command.is_empty() {
            return test(self.name.clone(), UNBUILT, Rules::default());
        }
        let patterns = |name| self.list(name).map(pattern).collect();
        let mut rules = Rules {
            pass: patterns("PASS_REGULAR_EXPRESSION"),
            fail: patterns("FAIL_REGULAR_EXPRESSION"),
            skip: patterns("SKIP_REGULAR_EXPRESSION"),
            skip_status: self.get("SKIP_RETURN_CODE").and_then(Value::as_i64).map(|it| it as i32),
            is_inverted: self.is_on("WILL_FAIL"),
            protocol: Protocol::CTest,
        };
        let mut launch = self.launch(root);
        launch.mind_gtest(&mut rules);
        let mut script = launch.script(root);
        // CTest's patterns see both outputs in the order of their writing.
        if !rules.pass.is_empty() || !rules.fail.is_empty() {
            script += " 2>&1";
        }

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
        let mut earlier = IndexSet::new();
        self.gather_dependencies(all, &mut HashSet::new(), &mut earlier);
        script = String::from_iter(earlier.iter().map(|it| quietly(all[it]) + "; ")) + &script;
        let seconds = self.get("TIMEOUT").and_then(Value::as_f64).filter(|&it| it > 0.0);
        Test {
            ceiling: seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()),
            runs_alone: self.is_on("RUN_SERIAL")
                || self.get("RESOURCE_LOCK").is_some()
                || !needed.is_empty()
                || !earlier.is_empty(),
            ..test(self.name.clone(), &script, rules)
        }
    }

    /// Those of `DEPENDS`, each after its own. CTest lists fixtures there too, and those come apart.
    fn gather_dependencies<'l>(
        &'l self,
        all: &HashMap<&str, &'l Listed>,
        seen: &mut HashSet<&'l str>,
        order: &mut IndexSet<&'l str>,
    ) {
        let is_due = |it: &&&Listed| {
            !it.command.is_empty() && !it.is_on("DISABLED") && it.get("FIXTURES_SETUP").is_none()
        };
        for &other in self.list("DEPENDS").filter_map(|it| all.get(it)).filter(is_due) {
            if seen.insert(&other.name) {
                other.gather_dependencies(all, seen, order);
                order.insert(&other.name);
            }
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
