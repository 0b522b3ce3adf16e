//! The first bad commit, the fault as it went in, and the way from there to the bad version.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::isolation::{C, assert_cures, numbered_functions, refactor};
use crate::project::{Project, chain, culprit, from_change, is_running, wait_until};

const THIRD: &str = "--test './program 3 | grep -qx 3'";

/// Returns the id of the commit that breaks `f3`, which has harmless ones on each side.
pub fn with_history() -> (Project, String) {
    let project = Project::with_good(&[("main.c", &numbered_functions(16))]);
    harmless(&project, 4..10);
    project.edit("main.c", "return 3;", "return 30;");
    let first_bad = project.commit("the fault");
    harmless(&project, 10..16);
    (project, first_bad)
}

fn harmless(project: &Project, numbers: std::ops::Range<usize>) {
    for n in numbers {
        refactor(project, [n]);
        project.commit("harmless");
    }
}

#[test]
fn a_history_with_a_merge_unbuildable_commits_and_a_later_edit() {
    let project = Project::with_good(&[("main.c", &numbered_functions(16))]);
    project.sh("git checkout -qb side");
    harmless(&project, 0..2);
    project.write("unfinished.c", "int unfinished(");
    project.commit("does not build");
    harmless(&project, 4..5);
    project.write("unfinished.c", "int finished;");
    project.commit("builds again");
    project.edit("main.c", "return 3;", "return 30;");
    let first_bad = project.commit("the fault");
    project.sh("git checkout -q main");
    harmless(&project, 6..12);
    project.sh("git merge -q side -m merge");
    project.edit("main.c", "return 30;", "return 31;");
    project.commit("a later edit");
    harmless(&project, 12..15);
    refactor(&project, [15]);

    let report = project.analyze(&format!("{C} --test './program 3' --same-output"));
    let failure = &report["failures"][0];
    assert_eq!(failure["culprit"]["commit"], first_bad);
    assert_eq!(culprit(failure), ["main.c:11"]);
    assert_cures(&project, failure, "cc *.c && test $(./a.out 3) = 3");
}

#[test]
fn a_fault_that_has_since_become_a_crash_is_listed_against_its_own_revert() {
    let source = "#include <stdlib.h>\n/* head */\nstatic int *find(int key) {\n    static int found;\n    \
                  return key < 5 ? &found : NULL;\n}\nint main(void) {\n    int *found = find(4);\n    \
                  if (!found)\n        return 1;\n    return *found;\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "key < 5", "key < 4");
    let first_bad = project.commit("the fault");
    project.edit("main.c", "/* head */", "int a;\nint b;\nint c;\nint d;");
    project.commit("moves the lines down");
    project.edit("main.c", "    if (!found)\n        return 1;\n", "");
    project.commit("drops the check");

    let failure = project.explain(&format!("{C} --test ./program"));
    assert_eq!(failure["introduced"]["commit"], first_bad);
    let lines = failure["listings"][0]["lines"].as_array().unwrap();
    let passing = lines.iter().find(|line| line["passing"].is_string()).unwrap();
    assert_eq!(
        (&passing["source"], &passing["passing_line"]),
        (&json!("return key < 5 ? &found : NULL;"), &json!(8))
    );
    project.check_claims("");
}

#[test]
fn an_earlier_fault_that_was_mended_does_not_mislead_the_bisection() {
    let project = Project::with_good(&[("main.c", &numbered_functions(8))]);
    project.edit("main.c", "return 1;", "return 10;");
    project.commit("an earlier fault");
    for n in 4..8 {
        refactor(&project, [n]);
        project.commit("harmless");
    }
    project.edit("main.c", "return 10;", "return 1;");
    project.commit("its fix");
    project.edit("main.c", "return 2;", "return 20;");
    let first_bad = project.commit("the fault");
    let report = project
        .analyze(&format!("{C} --test './program 1 | grep -qx 1 && ./program 2 | grep -qx 2'"));
    assert_eq!(report["failures"][0]["culprit"]["commit"], first_bad);
    assert_eq!(report["warnings"], json!([]));
}

#[test]
fn a_commit_is_undone_where_the_good_versions_lines_no_longer_work() {
    let program = "int printf(const char *, ...);
static int price(void) {
    return 5;
}
static int total(int count) {
    return count * price();
}
int main(void) {
    printf(\"%d\\n\", total(3));
}
";
    let project = Project::with_good(&[("main.c", program)]);
    project.edit("main.c", "return 5;", "return 500;");
    project.edit(
        "main.c",
        "return count * price();",
        "int cents = count * price();\n    return cents / 100;",
    );
    project.commit("count in cents");
    project.edit(
        "main.c",
        "int cents = count * price();\n    return cents / 100;",
        "return count / 100 * price();",
    );
    let first_bad = project.commit("the fault");
    project.edit("main.c", "int printf", "// A later line.\nint printf");
    project.commit("harmless");

    let said = project.sh(&format!("whybroke analyze {C} --test ./program --same-output"));
    assert!(said.contains("-     return cents / 100;"), "{said}");
    let failure = &project.json("whybroke-out/report.json")["failures"][0];
    assert_eq!(failure["culprit"]["commit"], first_bad);
    assert_eq!(culprit(failure), ["main.c:7"]);
    assert!(from_change(failure)[0].contains(" total:"), "{failure:#}");
    assert_cures(&project, failure, "cc *.c && test $(./a.out) = 15");
}

#[test]
fn the_commits_own_revert_leads_where_later_commits_wrote_a_large_one() {
    let source = |faulty: usize| {
        let checks: String = (0..26)
            .map(|n| {
                format!("    // Check {n}.\n    failed |= {} * {};\n", n + 1, u8::from(n < faulty))
            })
            .collect();
        format!("int main(void) {{\n    int failed = 0;\n{checks}    return failed > 0;\n}}\n")
    };
    let project = Project::with_good(&[("main.c", &source(0))]);
    project.write("main.c", source(1));
    let id = project.commit("the fault");
    project.write("main.c", source(26));
    project.commit("more of the same");
    let said = project.sh(&format!("whybroke analyze {C} --test ./program"));
    assert!(
        said.find("introduced: on that commit, reverting 1 hunk").unwrap()
            < said.find("culprit:").unwrap()
    );
    let failure = &project.json("whybroke-out/report.json")["failures"][0];
    assert_eq!(
        (&failure["introduced"]["commit"], &failure["culprit"]["minimal"]),
        (&json!(id), &json!(false))
    );
    assert_cures(&project, failure, "cc main.c && ./a.out");
}

#[test]
fn a_good_version_on_another_branch_and_an_uncommitted_fault() {
    let project = Project::with_good(&[("main.c", &numbered_functions(4))]);
    refactor(&project, [0]);
    project.commit("on the release branch");
    project.sh("git tag -f good && git checkout -qb work HEAD~");
    project.edit("main.c", "return 2;", "return 20;");
    let first_bad = project.commit("the fault");
    refactor(&project, [3]);
    project.commit("harmless");
    project.edit("main.c", "return 1;", "return 10;");

    let report =
        project.analyze(&format!("{C} --test './program 1' --test './program 2' --same-output"));
    let [uncommitted, committed] = [0, 1].map(|index| &report["failures"][index]);
    assert_eq!(
        (culprit(uncommitted), &uncommitted["culprit"]["commit"]),
        (vec!["main.c:5".into()], &Value::Null)
    );
    assert_eq!(
        (culprit(committed), &committed["culprit"]["commit"]),
        (vec!["main.c:8".into()], &json!(first_bad))
    );
}

#[test]
fn lines_are_carried_through_a_move_and_new_indentation() {
    let source = "static int rate(int weight) {\n    if (weight >= 10)\n        return 2;\n    return 3;\n}\n\
                  int main(void) {\n    return rate(10) != 2;\n}\n";
    let project = Project::with_good(&[("fee.c", source)]);
    project.edit("fee.c", ">=", ">");
    let first_bad = project.commit("the fault");
    project.sh("git mv fee.c main.c && sed -i 's/    /\\t/g; 1i // Fees.\\n' main.c");
    project.commit("move and indent");
    let failure = &project.analyze(&format!("{C} --test ./program"))["failures"][0];
    assert_eq!(culprit(failure), ["main.c:4"]);
    assert_cures(&project, failure, "cc main.c && ./a.out");
    let introduced = &failure["introduced"];
    assert_eq!(introduced["commit"], first_bad);
    assert_eq!(
        introduced["hunks"],
        json!([{ "file": "fee.c", "line": 2, "lines": 1, "function": "rate" }])
    );
    assert!(
        chain(failure)[0].starts_with("flow rate:4")
            && chain(failure)[1].starts_with("value rate:6"),
        "{failure:#}"
    );
    assert_eq!(failure["chain"][0]["file"], "main.c");
    assert_eq!(
        failure["chain"][0]["at_commit"],
        json!({ "file": "fee.c", "line": 2, "edited_since": false })
    );

    // With cached traces and no copies, the debugger's script must still find the commit's sources.
    project.sh("rm -r ../cache/whybroke/trees");
    assert_eq!(project.analyze(&format!("{C} --test ./program"))["work"]["traces"], 0);
    assert!(project.sh("gdb -q -batch -x whybroke-out/steps/1-1.gdb 2>&1").contains("weight > 10"));
    project.sh(&format!("git checkout -q {first_bad} && git apply whybroke-out/introduced-1.patch && cc fee.c && ./a.out"));
}

#[test]
fn a_mend_in_a_build_file_is_seen_too() {
    let project = Project::with_good(&[
        ("main.c", "int main(void) {\n    return STATUS;\n}\n"),
        ("flags", "-DSTATUS=0\n"),
    ]);
    let mut again = String::new();
    for (status, notes) in [(1, 6), (0, 0), (1, 6)] {
        project.write("flags", format!("-DSTATUS={status}\n"));
        again = project.commit("flags");
        project
            .sh(&format!("for it in $(seq {notes}); do git commit -qm note --allow-empty; done"));
    }
    let report =
        project.analyze("--good good --build 'cc @flags main.c' --test ./a.out --commit-only");
    assert_eq!(report["failures"][0]["introduced"]["commit"], again);
}

#[test]
fn a_fault_that_was_mended_and_went_in_again_is_the_last_commits() {
    let (project, _) = with_history();
    project.edit("main.c", "return 30;", "return 3;");
    project.commit("the mend");
    project.edit("main.c", "return 3;", "return 30;");
    let again = project.commit("again");
    harmless(&project, 0..1);
    assert_eq!(project.analyze(&format!("{C} {THIRD}"))["failures"][0]["culprit"]["commit"], again);
}

#[test]
fn an_unrelated_failure_in_the_middle_is_not_ours() {
    let project = Project::with_good(&[("main.c", &numbered_functions(16))]);
    project.edit("main.c", "atoi(argv[1])", "atoi(0)");
    project.commit("a crash");
    harmless(&project, 4..14);
    project.edit("main.c", "atoi(0)", "atoi(argv[1])");
    project.commit("its mend");
    project.edit("main.c", "return 3;", "return 30;");
    let first_bad = project.commit("the fault");
    let report = project.analyze(&format!("{C} --test './program 3' --same-output --commit-only"));
    assert_eq!(report["failures"][0]["introduced"]["commit"], first_bad);
    assert_eq!(
        (&report["failures"][0]["culprit"], &report["complete"]),
        (&Value::Null, &json!(true))
    );
}

#[test]
fn two_faults_get_two_commits_whatever_the_jobs() {
    let (project, first) = with_history();
    project.edit("main.c", "return 1;", "return 10;");
    let second = project.commit("another fault");
    harmless(&project, 0..1);
    for jobs in [1, 8] {
        let report = project
            .analyze(&format!("{C} {THIRD} --test './program 1 | grep -qx 1' -j{jobs} --no-cache"));
        let commits =
            [0, 1].map(|it| report["failures"][it]["introduced"]["commit"].as_str().unwrap());
        assert_eq!(commits, [&second, &first]);
    }
}

#[test]
fn the_commit_inside_a_submodule_is_named() {
    let (library, first_bad) = with_history();
    let project = Project::with_good(&[("notes", "")]);
    project.sh(&format!(
        "git -c protocol.file.allow=always submodule -q add '{}' lib && git -C lib checkout -q good",
        library.root.display()
    ));
    project.commit("add the library");
    project.sh("git tag -f good && git -C lib checkout -q main");
    let bump = project.commit("update the library");
    let report =
        project.analyze(&format!("--good good --build 'cc lib/main.c -o program' {THIRD}"));
    let introduced = &report["failures"][0]["introduced"];
    assert_eq!(introduced["commit"], bump);
    assert_eq!(introduced["submodule"], json!({ "path": "lib", "commit": first_bad }));
}

#[test]
fn a_build_that_hangs_is_ended_and_its_commit_skipped() {
    let project = Project::with_good(&[("build", "true"), ("value", "1")]);
    let word = format!("9{}.5", std::process::id());
    project.write("build", format!("sleep {word}"));
    project.commit("the build hangs");
    project.write("build", "true # again");
    project.commit("it no longer does");
    project.write("value", "2");
    let first_bad = project.commit("the fault");
    let options = "--good good --build 'sh build' --test 'grep 1 value' --no-reduce";

    let report = project.analyze(&format!("{options} --max-time 0.001"));
    assert_eq!(
        (&report["complete"], &report["failures"][0]["introduced"]),
        (&json!(false), &Value::Null)
    );
    assert_eq!(project.analyze(options)["failures"][0]["culprit"]["commit"], first_bad);
    project.sh("git reset -q --hard HEAD~2 && echo 'true # again' > build && echo 2 > value");
    let report = project.analyze(options);
    assert!(report["warnings"].to_string().contains("no other builds"), "{report:#}");
    assert!(!is_running(&word));
}

#[test]
fn an_interrupt_leaves_what_is_known_and_a_rerun_goes_on() {
    let (project, first_bad) = with_history();
    let hold = project.root.with_file_name("hold");
    // Only the check of the revert on the bad version builds in a slot of this name.
    let build = format!(
        "case $PWD in */w010/*) touch {0}.reached; while test -e {0}; do sleep 0.1; done;; esac; cc main.c -o program",
        hold.display()
    );
    let analyze = format!("exec whybroke analyze --good good --build '{build}' {THIRD} 2>../said");
    for signal in ["INT", "TERM"] {
        project.sh("touch ../hold && rm -f ../hold.reached");
        let mut driver = project.shell(&analyze).stdout(Stdio::null()).spawn().unwrap();
        wait_until("the revert is checked", || hold.with_extension("reached").exists());
        assert!(project.read("../said").contains(&format!("first bad commit: {first_bad:.10}")));
        project.sh(&format!("kill -{signal} {}", driver.id()));
        assert_eq!(driver.wait().unwrap().code(), Some(130));
        let report = project.json("whybroke-out/report.json");
        assert_eq!(
            (&report["complete"], &report["failures"][0]["introduced"]["commit"]),
            (&json!(false), &json!(first_bad))
        );
    }
    project.sh(&format!("rm ../hold && {analyze}"));
    assert_eq!(project.json("whybroke-out/report.json")["complete"], true);
    let log = project.read("whybroke-out/logs/bisection.log");
    assert!(log.contains("traces and events: 0 "), "no commit was built again: {log}");
}

#[test]
fn a_later_stage_that_fails_leaves_the_culprit() {
    let (project, _) = with_history();
    project.sh("mkdir ../bin && cp $(dirname $(command -v whybroke))/whybroke* ../bin && ln -sf /bin/false ../bin/whybroke-check");
    let output = project.shell(&format!("../bin/whybroke analyze {C} {THIRD}")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let report = project.json("whybroke-out/report.json");
    assert_eq!(
        (&report["complete"], culprit(&report["failures"][0])),
        (&json!(false), vec!["main.c:11".to_owned()])
    );
}

#[test]
fn ddmin_by_hand_names_the_commit_too() {
    let (project, first_bad) = with_history();
    project.analyze(&format!("{C} {THIRD} --commit-only"));
    project.sh("cd whybroke-out/artifacts && whybroke-ddmin changes bad.build proved-bad-*.outcomes bisection --project ../.. -o ../../../culprits");
    assert_eq!(
        project.show_json("../culprits")["culprits"][0]["origin"]["Commit"]["id"],
        first_bad
    );
}

#[test]
fn the_chain_tells_the_bad_versions_failure_where_the_commits_is_another() {
    let source = "int size(void) {\n    return 4;\n}\nint main(void) {\n    int cells[4] = {0}, *cell = size() == 4 ? cells : 0;\n    if (!cell)\n        return 1;\n    return *cell;\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "return 4", "return 5");
    let first_bad = project.commit("the fault");
    project.edit("main.c", "    if (!cell)\n        return 1;\n", "");
    project.commit("drop the check");
    let failure = &project.analyze(&format!("{C} --test ./program"))["failures"][0];
    assert_eq!(
        (&failure["introduced"]["commit"], &failure["symptom"]["kind"]),
        (&json!(first_bad), &json!("crash"))
    );
    let steps = chain(failure);
    assert!(
        steps[0].starts_with("value size:2 size returns 5")
            && steps.last().unwrap().starts_with("crash main:6"),
        "{steps:#?}"
    );
}
