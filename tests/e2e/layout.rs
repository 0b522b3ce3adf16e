//! The rules of the workspace's layout, checked against what Cargo reads.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::project::REPOSITORY;

/// Each package's folder, with the folders of the packages of ours that it links.
fn packages() -> Vec<(String, Vec<String>)> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .current_dir(REPOSITORY);
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    let relative = |path: &Path| path.strip_prefix(REPOSITORY).unwrap().display().to_string();
    let package = |it: &Value| {
        let manifest = Path::new(it["manifest_path"].as_str().unwrap());
        let paths =
            it["dependencies"].as_array().unwrap().iter().filter_map(|it| it["path"].as_str());
        (relative(manifest.parent().unwrap()), paths.map(|it| relative(it.as_ref())).collect())
    };
    metadata["packages"].as_array().unwrap().iter().map(package).collect()
}

fn is_stage(folder: &str) -> bool {
    Path::new(folder).parent() == Some("stages".as_ref())
}

#[test]
fn no_stage_or_library_links_a_stage_and_schemas_links_nothing() {
    for (folder, links) in packages() {
        let may_link = |other: &String| match &folder[..] {
            "" | "pipelines/driver" => true,
            "schemas" => false,
            _ => other == "schemas" || other.starts_with("stages/lib/"),
        };
        assert!(links.iter().all(may_link), "{folder} links {links:?}");
    }
}

#[test]
fn each_folder_of_stages_is_one_executable_that_the_manual_lists() {
    let root = Path::new(REPOSITORY);
    let stages =
        BTreeSet::from_iter(packages().into_iter().map(|it| it.0).filter(|it| is_stage(it)));
    let entries = root.join("stages").read_dir().unwrap().map(|it| it.unwrap().file_name());
    let folders = entries.filter(|it| it != "lib").map(|it| format!("stages/{}", it.display()));
    assert_eq!(stages, folders.collect());
    let manual = std::fs::read_to_string(root.join("docs/artifacts.md")).unwrap();
    for name in stages.iter().map(|it| it.trim_start_matches("stages/")) {
        assert!(crate::project::executables().join(format!("whybroke-{name}")).is_file(), "{name}");
        assert!(manual.contains(&format!("| `{name}` |")), "{name}");
    }
}
