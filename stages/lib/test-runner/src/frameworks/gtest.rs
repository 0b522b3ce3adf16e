//! The cases of a GoogleTest program.

use std::path::Path;

use anyhow::{Result, ensure};
use whybroke_schemas::outcomes::{Rules, Test};

use super::{Launch, output_of, test, word};

pub(crate) fn gtest(root: &Path, program: &Path) -> Result<Vec<Test>> {
    ensure!(
        root.join(program).is_file(),
        "the build has not made {}; check --gtest and --build",
        program.display()
    );
    let path = Path::new(".").join(program).to_string_lossy().into_owned();
    let listing = output_of(&format!("{} --gtest_list_tests", word(&path, root)), root)?;
    let case = |name: String| {
        let words = vec![path.clone(), format!("--gtest_filter={name}")];
        let mut launch = Launch { folder: ".".to_owned(), words, ..Launch::default() };
        let mut rules = Rules { skip: vec![r"\[  SKIPPED \]".to_owned()], ..Rules::default() };
        launch.mind_gtest(&mut rules);
        test(name, &launch.script(root), rules)
    };
    let tests = Vec::from_iter(names(&String::from_utf8_lossy(&listing)).into_iter().map(case));
    ensure!(!tests.is_empty(), "{path} --gtest_list_tests names no test; check --gtest");
    Ok(tests)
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
