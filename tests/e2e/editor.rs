//! `whybroke lsp` in real Neovim.

use serde_json::json;

use crate::project::{Project, REPOSITORY};

#[test]
fn neovim_shows_the_culprit_on_a_save_and_reverts_it() {
    let project = Project::named("my caf\u{e9}");
    project.sh(&format!("cd '{REPOSITORY}'/pipelines/examples/salary && cp -r good/* \"$OLDPWD\" && tail -n +3 whybroke.toml > \"$OLDPWD\"/whybroke.toml"));
    let before = project.read("src/payroll.cpp");
    project.sh(&format!(
        "nvim --headless --clean src/payroll.cpp -S '{REPOSITORY}/tests/e2e/editor.lua' 2>&1"
    ));
    let seen = project.json("../seen.json");
    let text = "This change breaks tests/former-worker.txt when isWorker() == false";
    assert_eq!(seen["culprits"], json!([{ "line": seen["broken_line"], "text": text }]));
    assert!(seen["steps"].as_u64() > Some(1) && seen["related"] == seen["steps"], "{seen:#}");
    for (key, text) in [
        ("hover", "return is -1, and in the passing run 0"),
        ("lenses", "getSalary returns -1"),
        ("progress", "Isolating the culprit"),
    ] {
        assert!(seen[key].to_string().contains(text), "{seen:#}");
    }
    assert_eq!((&seen["actions_while_unsaved"], &seen["left"]), (&json!(0), &json!(0)));
    assert_eq!(project.read("src/payroll.cpp"), before);
}
