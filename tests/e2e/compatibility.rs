//! What a release has stored opens, whole, in this one.
//!
//! Each folder of `tests/compatibility` holds one release's artifacts, each with what `show --json`
//! then printed, and its report. Add a folder for a new format version, and never edit an old one.

use serde_json::Value;

use crate::project::{Project, REPOSITORY, culprit};

/// Fields may be added.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            for (key, value) in fields {
                let place = format!("{place}.{key}");
                assert_holds(now.get(key).expect(&place), value, &place);
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            (0..).zip(items).for_each(|(index, it)| assert_holds(&now[index], it, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn stored() -> Project {
    let project = Project::new();
    project.sh(&format!("cp -R '{REPOSITORY}/tests/compatibility/.' ."));
    project
}

#[test]
fn each_kind_of_artifact_opens() {
    let project = stored();
    for shown in project.sh("ls */artifacts/*.json").lines() {
        let artifact = shown.strip_suffix(".json").unwrap();
        assert_holds(&project.show_json(artifact), &project.json(shown), artifact);
    }
}

#[test]
fn the_artifacts_still_give_their_report_and_the_report_still_opens() {
    let project = stored();
    project.sh("cd 1/artifacts && whybroke-report changes build outcomes culprits plan invariants findings reductions impact -o ../../report.json");
    let mut then = project.json("1/report.json");
    then.as_object_mut().unwrap().remove("work");
    assert_holds(&project.json("report.json"), &then, "report");
    project.sh("whybroke impact 1/sources --report 1/report.json");
    assert_eq!(project.json("whybroke-out/impact.json")["defects"][0]["node"], "rebate.c");
}

#[test]
fn the_artifacts_of_a_first_bad_commit_still_give_their_report() {
    let project = stored();
    let at_commit = ["changes", "build", "culprits", "reductions", "since", "carried", "findings"]
        .map(|it| format!("--at-commit 1 commit-{it}"));
    project.sh(&format!("cd 2/artifacts && whybroke-report changes build outcomes bisection {} -o ../../report.json", at_commit.join(" ")));
    assert_holds(&project.json("report.json"), &project.json("2/report.json"), "report");
}

#[test]
fn the_output_folder_and_the_history_of_an_analysis_still_open() {
    let project = stored();
    let sh = |script: &str| project.sh(&format!("cd analysis-2/project && {script}"));
    sh(
        "for it in whybroke-out/history/index whybroke-out/artifacts/*.*; do whybroke show $it || exit; done",
    );
    let answer = serde_json::from_str(&sh("whybroke why --json shop.c:11")).unwrap();
    assert_holds(&answer, &project.json("analysis-2/why.json"), "why");

    let report = || project.json("analysis-2/project/whybroke-out/report.json");
    let then = report();
    sh("whybroke analyze --history");
    assert_eq!(report()["tests"]["regressed"], then["tests"]["regressed"]);
    assert_eq!(culprit(&report()["failures"][0]), culprit(&then["failures"][0]));
}
