//! The cases of a program of GoogleTest, Catch2 or doctest. The program judges each itself.

use std::path::Path;

use anyhow::{Result, ensure};
use whybroke_schemas::outcomes::{Protocol, Rules, Test};

use super::{Launch, output_of, place, test};

pub(super) fn gtest(root: &Path, program: &Path) -> Result<Vec<Test>> {
    let listing = list(root, program, "--gtest", "{} --gtest_list_tests")?;
    cases(
        root,
        program,
        names(&listing),
        |it| vec![format!("--gtest_filter={it}")],
        r"\[  SKIPPED \]",
    )
}

/// Version 2 exits with the number of cases, and version 3 has other options.
pub(super) fn catch2(root: &Path, program: &Path) -> Result<Vec<Test>> {
    let is_new = !list(root, program, "--catch2", "{} --help")?.contains("--list-test-names-only");
    let script = if is_new {
        "{} --list-tests --verbosity quiet"
    } else {
        "{} --list-test-names-only || true"
    };
    let listing = list(root, program, "--catch2", script)?;
    let unquoted = |line: &str| {
        line.strip_prefix("\"#")
            .and_then(|it| it.strip_suffix('"'))
            .map_or(line.to_owned(), |it| format!("#{it}"))
    };
    let names = listing.lines().filter(|it| !it.is_empty()).map(unquoted).collect();
    let arguments = |name: &str| {
        // A name that starts with a dash would be an option.
        let lead = if name.starts_with('-') { "\\" } else { "" };
        let name = lead.to_owned() + &escaped(name, "\\,[]*~\"");
        // Version 3 would fail a case that is skipped, or that this version lacks.
        [name].into_iter().chain(is_new.then(|| "--allow-running-no-tests".to_owned())).collect()
    };
    cases(root, program, names, arguments, r"No test cases matched|test cases: +1 \| +1 skipped")
}

pub(super) fn doctest(root: &Path, program: &Path) -> Result<Vec<Test>> {
    let listing = list(root, program, "--doctest", "{} --list-test-cases --no-colors")?;
    let is_rule = |line: &&str| line.starts_with("==========");
    let names = listing.lines().skip_while(|it| !is_rule(it)).skip(1).take_while(|it| !is_rule(it));
    let arguments = |name: &str| {
        vec![format!("--test-case={}", escaped(name, "\\,")), "--case-sensitive".to_owned()]
    };
    cases(root, program, names.map(String::from).collect(), arguments, r"test cases: +0 \|")
}

/// `{}` in the script stands for the program.
fn list(root: &Path, program: &Path, option: &str, script: &str) -> Result<String> {
    ensure!(
        root.join(program).is_file(),
        "the build has not made {}; check {option} and --build",
        program.display()
    );
    output_of(&script.replace("{}", &place(program, root)), root)
}

/// `skip` is what the program prints if the case is skipped, or is not there.
fn cases(
    root: &Path,
    program: &Path,
    mut names: Vec<String>,
    arguments: impl Fn(&str) -> Vec<String>,
    skip: &str,
) -> Result<Vec<Test>> {
    let path = Path::new(".").join(program).to_string_lossy().into_owned();
    ensure!(!names.is_empty(), "{path} lists no test case; is it a program of that framework?");
    let case = |name: String| {
        let words = [vec![path.clone()], arguments(&name)].concat();
        let mut launch = Launch { folder: ".".to_owned(), words, ..Launch::default() };
        let mut rules =
            Rules { skip: vec![skip.to_owned()], protocol: Protocol::Gnu, ..Rules::default() };
        launch.mind_gtest(&mut rules);
        test(name, &launch.script(root), rules)
    };
    names.dedup();
    Ok(names.into_iter().map(case).collect())
}

fn escaped(name: &str, special: &str) -> String {
    name.chars()
        .flat_map(|it| special.contains(it).then_some('\\').into_iter().chain([it]))
        .collect()
}

/// A suite's line ends in a dot, and its cases follow indented. A comment may give a parameter.
fn names(listing: &str) -> Vec<String> {
    let (mut suite, mut names) = (None, Vec::new());
    for line in listing.lines().filter_map(|it| it.split("  # ").next()) {
        match line.strip_prefix("  ") {
            Some(case) => names.extend(suite.map(|suite| format!("{suite}{case}"))),
            None => suite = Some(line).filter(|it| it.ends_with('.') && !it.contains(' ')),
        }
    }
    names.retain(|name| !name.split(['.', '/']).any(|it| it.starts_with("DISABLED_")));
    names
}
