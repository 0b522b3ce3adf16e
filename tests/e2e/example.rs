//! The bundled salary example, through the driver and through the stages by hand.

use serde_json::{Value, json};

use crate::project::{Project, REPOSITORY, chain, is_thorough};

pub fn example() -> Project {
    let project = Project::new();
    project.sh(&format!(
        "cp -r '{REPOSITORY}'/pipelines/examples/* . && mv salary/* . && rmdir salary"
    ));
    project
}

fn assert_tells_the_story(report: &Value) {
    assert_eq!(report["tests"]["regressed"], json!(["tests/former-worker.txt"]));
    assert_eq!(report["tests"]["passing"], 9);
    let steps = chain(&report["failures"][0]);
    let position = |text: &str| {
        steps.iter().position(|it| it.contains(text)).unwrap_or_else(|| panic!("{steps:#?}"))
    };
    let returned = position("value Payroll::getSalary:16 Payroll::getSalary returns -1;");
    assert!(
        returned < position("Payroll::getAverageSalary:25 `salary == 0` is false, as salary = -1")
    );
}

#[test]
fn both_back_ends_tell_the_story_with_and_without_isolation() {
    let project = example();
    // The next test has the usual back end with isolation.
    for tracer in ["gdb"].into_iter().chain(is_thorough().then_some("native")) {
        let isolated = project.analyze(&format!("--tracer {tracer}"));
        assert_tells_the_story(&isolated);
        let hunk = json!({"file": "src/payroll.cpp", "line": 16, "lines": 1, "function": "Payroll::getSalary"});
        assert_eq!(isolated["failures"][0]["culprit"]["hunks"], json!([hunk]));
    }
    for tracer in ["native"].into_iter().chain(is_thorough().then_some("gdb")) {
        let whole = project.analyze(&format!("--tracer {tracer} --no-isolate"));
        assert_tells_the_story(&whole);
        assert_eq!(whole["failures"][0]["culprit"], Value::Null);
        assert_eq!(whole["warnings"], json!([]));
    }
}

#[test]
fn the_stages_by_hand_give_the_drivers_findings() {
    let project = example();
    let terminal = project.sh("whybroke analyze -j3 --no-reduce");
    for line in [
        "expected  30000",
        "seen  19999",
        "16 +         return -1;",
        "always had return >= 0",
        "getAverageSalary sets totalSalary",
    ] {
        assert!(terminal.contains(line), "{line} in {terminal}");
    }
    project.sh(&format!(
        "mkdir hand && cd hand && make -j2 -f '{REPOSITORY}/pipelines/examples/by-hand.mk'"
    ));
    let (driver, hand) =
        (project.json("whybroke-out/report.json"), project.json("hand/report.json"));
    assert_tells_the_story(&hand);
    for field in ["tests", "culprit", "chain"] {
        assert_eq!(hand["failures"][0][field], driver["failures"][0][field]);
    }

    // Two shards merged, three shards merged, and all traces at once give one model.
    project.sh("cd hand && whybroke-infer-invariants shard-?.traces -o invariants-at-once");
    project.sh("cd hand && whybroke-infer-fsa shard-?.traces changes -o automata-at-once");
    for model in ["invariants", "automata"] {
        let merged = project.show_json(&format!("hand/{model}"));
        assert_eq!(merged, project.show_json(&format!("hand/{model}-at-once")));
        // The driver keeps the tests out of its trees' digests.
        let mut drivers = project.show_json(&format!("whybroke-out/artifacts/{model}"));
        drivers["tree"] = merged["tree"].clone();
        assert!(merged == drivers, "{model}");
    }
    for artifact in project.sh("ls whybroke-out/artifacts/*").lines() {
        assert!(project.show_json(artifact).is_object());
        project.sh(&format!("whybroke show {artifact}"));
    }

    let by_gdb = project.sh(&format!(
        "cd '{}' && gdb -nx -q -batch -x $OLDPWD/whybroke-out/probes-bad.gdb \
         --args ./payroll tests/former-worker.txt",
        project.built_root("hand/bad.build")
    ));
    assert!(
        by_gdb.contains("Payroll::getSalary exit return=-1") && by_gdb.contains("19999"),
        "{by_gdb}"
    );
}
