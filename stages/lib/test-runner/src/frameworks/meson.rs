//! The tests of a build folder of Meson.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use whybroke_schemas::outcomes::{Rules, Test};

use super::{Launch, test, word};

/// As with Automake.
const SKIPPED: i32 = 77;

#[derive(Deserialize)]
struct Listed {
    name: String,
    cmd: Vec<String>,
    env: BTreeMap<String, String>,
    workdir: Option<String>,
    is_parallel: bool,
}

pub(crate) fn meson(root: &Path, folder: &Path) -> Result<Vec<Test>> {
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
    let own = |Listed { name, cmd, env, workdir, is_parallel }| {
        let variables = env.into_iter().map(|(name, value)| (name, word(&value, root))).collect();
        let folder = workdir.unwrap_or_else(|| root.join(folder).to_string_lossy().into_owned());
        let script = Launch { folder, variables, words: cmd, ..Launch::default() }.script(root);
        Test {
            runs_alone: !is_parallel,
            ..test(name, &script, Rules { skip_status: Some(SKIPPED), ..Rules::default() })
        }
    };
    Ok(listed.into_iter().map(own).collect())
}
