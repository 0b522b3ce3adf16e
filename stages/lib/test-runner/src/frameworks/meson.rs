//! The tests of a build folder of Meson.
//!
//! Its list of tests lacks much: the default setup, what `prepend` prepends to, the variables that
//! Meson sets, and `should_fail`. So Meson is asked to run each test under a wrapper, which only
//! reports how it was started.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use whybroke_schemas::outcomes::{Protocol, Rules, Test, Verdict};

use super::{LISTING_TIME, Launch, SKIPPED, SUITE_TIME, place, run, test, word};

/// Prints its folder, its arguments and its environment as hexadecimal digits, in a TAP stream that passes.
const REPORTER: &str = r#"#!/bin/sh
printf '1..1\nok 1\n# '
{ printf '%s\0' "$PWD" $# "$@"; env -0; } | od -An -v -tx1 | tr -d ' \n'
echo
"#;
/// Meson would choose this at random for each run.
const PERTURB: (&str, &str) = ("MALLOC_PERTURB_", "165");
const OF_THE_SHELL: [&str; 4] = ["_", "SHLVL", "PWD", "OLDPWD"];

#[derive(Deserialize)]
struct Listed {
    name: String,
    cmd: Vec<String>,
    is_parallel: bool,
    timeout: Option<f64>,
    protocol: Option<String>,
}

/// A line of `testlog.json`. Its name has the project and the suites before the test's own.
#[derive(Deserialize)]
struct Logged {
    name: String,
    result: String,
    #[serde(default)]
    stdout: String,
}

impl Logged {
    fn is_of(&self, name: &str) -> bool {
        self.name.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with([' ', ':']))
    }
}

pub(super) fn tests(root: &Path, folder: &Path) -> Result<Vec<Test>> {
    let unreadable = || {
        format!(
            "the build has made no build folder of Meson at {}; check --meson and --configure",
            folder.display()
        )
    };
    let listing = std::fs::read(root.join(folder).join("meson-info/intro-tests.json"))
        .with_context(unreadable)?;
    let listed: Vec<Listed> = serde_json::from_slice(&listing).with_context(unreadable)?;
    ensure!(
        !listed.is_empty(),
        "Meson knows no test in {}; turn the tests on in --configure",
        folder.display()
    );
    let (name, value) = PERTURB;
    let prelude = format!(
        "printf %s {} >whybroke-reporter && chmod +x whybroke-reporter && ./whybroke-reporter | tail -1; export {name}=${{{name}:-{value}}}",
        word(REPORTER, root)
    );
    let (first, logged) =
        meson_test(root, folder, &prelude, "--wrapper \"'$PWD/whybroke-reporter'\"", LISTING_TIME)?;
    let inherited = launch(&first).map(|it| it.1).unwrap_or_default();
    let mut started =
        Vec::from_iter(logged.iter().filter_map(|it| Some((it, launch(&it.stdout)?))));
    // A default setup with a wrapper of its own does not allow ours.
    let is_wrapped = started.is_empty();
    let own = |Listed { name, cmd, is_parallel, timeout, protocol }| {
        if is_wrapped {
            let (script, rules) = delegated(root, folder, &name);
            return Some(Test { runs_alone: true, ..test(name, &script, rules) });
        }
        // One that the setup excludes is not started.
        let index = started.iter().position(|(it, (own, _))| {
            it.is_of(&name)
                && own.words.windows(cmd.len().max(1)).any(|it| it.get(1..) == cmd.get(1..))
        })?;
        let (logged, (mut launch, environment)) = started.remove(index);
        let changed =
            environment.into_iter().filter(|(name, value)| inherited.get(name) != Some(value));
        launch.variables = changed.map(|(name, value)| (name, word(&value, root))).collect();
        let protocol =
            if protocol.as_deref() == Some("tap") { Protocol::Tap } else { Protocol::Gnu };
        let rules = Rules {
            skip_status: Some(SKIPPED),
            is_inverted: logged.result == "UNEXPECTEDPASS",
            protocol,
            ..Rules::default()
        };
        let ceiling =
            timeout.filter(|&it| it > 0.0).and_then(|it| Duration::try_from_secs_f64(it).ok());
        Some(Test { runs_alone: !is_parallel, ceiling, ..test(name, &launch.script(root), rules) })
    };
    Ok(listed.into_iter().filter_map(own).collect())
}

pub(super) fn own_verdicts(
    root: &Path,
    folder: &Path,
    names: &[&str],
    jobs: usize,
) -> Result<HashMap<String, Verdict>> {
    let words = Vec::from_iter(names.iter().map(|it| word(it, root)));
    let logged = meson_test(
        root,
        folder,
        "echo",
        &format!("--num-processes {jobs} -- {}", words.join(" ")),
        SUITE_TIME,
    )?
    .1;
    let verdict = |name: &&str| {
        let [only] = Vec::from_iter(logged.iter().filter(|it| it.is_of(name)))[..] else {
            return None;
        };
        let verdict = match &only.result[..] {
            "OK" | "EXPECTEDFAIL" => Verdict::Pass,
            "SKIP" | "IGNORED" => Verdict::Unresolved,
            _ => Verdict::Fail,
        };
        Some((name.to_string(), verdict))
    };
    Ok(names.iter().filter_map(verdict).collect())
}

pub(super) fn delegated(root: &Path, folder: &Path, name: &str) -> (String, Rules) {
    let script = format!(
        "exec meson test -C {} --no-rebuild --verbose -- {}",
        place(folder, root),
        word(name, root)
    );
    (
        script,
        Rules {
            skip: vec![r"\nOk: +0 .*\nSkipped: +1".to_owned()],
            protocol: Protocol::Gnu,
            ..Rules::default()
        },
    )
}

/// Also returns the one line that the prelude prints.
fn meson_test(
    root: &Path,
    folder: &Path,
    prelude: &str,
    arguments: &str,
    limit: Duration,
) -> Result<(String, Vec<Logged>)> {
    let script = format!(
        "cd {} || exit; {prelude}; meson test --no-rebuild --logbase whybroke {arguments} >&2; cat meson-logs/whybroke*.json",
        place(folder, root)
    );
    let output = String::from_utf8_lossy(&run(&script, root, limit)?.stdout).into_owned();
    let (first, log) = output.split_once('\n').unwrap_or_default();
    Ok((first.to_owned(), log.lines().filter_map(|it| serde_json::from_str(it).ok()).collect()))
}

/// From what the reporter has printed: the launch, and all of its environment.
fn launch(report: &str) -> Option<(Launch, BTreeMap<String, String>)> {
    let digits = report.lines().find_map(|it| it.strip_prefix("# "))?.trim();
    let byte = |index: usize| u8::from_str_radix(digits.get(2 * index..2 * index + 2)?, 16).ok();
    let bytes = (0..digits.len() / 2).map(byte).collect::<Option<Vec<u8>>>()?;
    let mut fields = bytes.split(|&it| it == 0).map(|it| String::from_utf8_lossy(it).into_owned());
    let (folder, count) = (fields.next()?, fields.next()?.parse().ok()?);
    let words = fields.by_ref().take(count).collect();
    let assignments = fields.filter_map(|it| {
        it.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
    });
    Some((
        Launch { folder, words, ..Launch::default() },
        assignments.filter(|it| !OF_THE_SHELL.contains(&&it.0[..])).collect(),
    ))
}
