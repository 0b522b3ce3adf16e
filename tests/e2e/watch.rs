//! The history, and `whybroke watch`.

use std::process::Child;

use serde_json::json;

use crate::project::{Project, culprit, is_running, wait_until};
use crate::shop::{assert_right, shop};

/// The shop with no `good`, and with a last edit that passes and is in no commit.
fn working_shop() -> Project {
    let project = shop();
    project.edit("whybroke.toml", "good = 'good'\n", "");
    project.edit("shop.c", "count > 10", "count > 9");
    project
}

struct Watch(Child);

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn analyze_remembers_where_each_test_last_passed() {
    let project = working_shop();
    assert_eq!(project.analyze("")["tests"]["passing"], 12);
    project.edit("shop.c", "count > 9", "count > 10");
    assert_right(&project.analyze(""));
    assert!(project.read("whybroke-out/culprit-1.patch").contains("+    if (count > 9)"));

    // A second fault does not hide the first, and a test that has never passed is no regression.
    project.edit("shop.c", "count * 100;", "count * 100 + (count == 2);");
    project.write("tests/new.txt", "1 0\n");
    project.write("tests/new.expected", "wrong\n");
    let report = project.analyze("");
    assert_eq!([0, 1].map(|it| culprit(&report["failures"][it])), [["shop.c:4"], ["shop.c:9"]]);
    assert_eq!(report["tests"]["broken"], json!(["tests/new.txt"]));
    assert_eq!(
        project.show_json("whybroke-out/history/index")["results"].as_array().unwrap().len(),
        3
    );

    project.sh("git checkout -q shop.c");
    let report = project.analyze("--fail-on-regression");
    assert_eq!(
        (&report["tests"]["regressed"], &report["tests"]["broken"]),
        (&json!([]), &json!(["tests/new.txt"]))
    );
    project.sh("echo damage > whybroke-out/history/index");
    project.refuses("whybroke analyze", 1, &["cannot use the history", "--good"]);
}

#[test]
fn a_save_starts_an_analysis_and_a_newer_one_cancels_it() {
    let project = working_shop();
    project.write("log", "");
    project.write(".gitignore", "log\n");
    let _watch = Watch(project.shell("exec whybroke watch > log 2>&1").spawn().unwrap());
    let rounds = |count| {
        wait_until("a round has ended", || {
            project.read("log").matches("Watching for").count() == count
        })
    };
    rounds(1);

    let pause = format!("sleep 500.{}", std::process::id());
    project.edit("shop.c", "    return 0;", &format!("    return system(\"{pause}\");"));
    wait_until("the tests hang", || is_running(&pause));
    project.edit("shop.c", &format!("    return system(\"{pause}\");"), "    return 0;");
    project.edit("shop.c", "count > 9", "count > 10");
    rounds(2);
    assert!(project.read("log").contains("starts again") && !is_running(&pause));
    assert_right(&project.json("whybroke-out/report.json"));
}
