//! Trials compile only what the test enters, and no answer rests on them.

use serde_json::{Value, json};

use crate::project::{Project, chain, culprit};

const OPTIONS: &str = "--good good --build make --test ./app --no-reduce --no-impact --no-rerun";
const MAKEFILE: &str = "CFLAGS = -O2\napp: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n";
const MAIN: &str = "int value(void);\nint main(void) {\n    return value() != 1;\n}\n";
const VALUE: &str = "int value(void) {\n    return 1;\n}\n";

/// `files` come beside or in place of its own.
fn project(files: &[(&str, &str)]) -> Project {
    let own = [
        ("Makefile", MAKEFILE),
        ("main.c", MAIN),
        ("value.c", VALUE),
        ("idle.c", "int idle(void) {\n    return 0;\n}\n"),
    ];
    Project::with_good(&[&own, files].concat())
}

/// Commits that change a unit which the test never enters.
fn idle(project: &Project, commits: usize) {
    for _ in 0..commits {
        project.sh("echo \"int idle$(wc -l <idle.c);\" >>idle.c");
        project.commit("harmless");
    }
}

fn break_value(project: &Project) -> String {
    project.edit("value.c", "return 1", "return 2");
    project.commit("the fault")
}

/// Also returns what it has said on the way.
fn analyze(project: &Project, options: &str) -> (Value, String) {
    let said = project.sh(&format!("whybroke analyze {OPTIONS} {options} 2>&1 >/dev/null"));
    (project.json("whybroke-out/report.json"), said)
}

fn log(project: &Project, job: &str) -> String {
    project.read(&format!("whybroke-out/logs/{job}.log"))
}

#[test]
fn the_good_version_is_only_a_draft_and_each_answer_comes_when_it_is_known() {
    let project = project(&[]);
    idle(&project, 3);
    let fault = break_value(&project);
    idle(&project, 3);
    let (report, said) = analyze(&project, "");
    let failure = &report["failures"][0];
    assert_eq!(
        (&failure["culprit"]["commit"], culprit(failure)),
        (&json!(fault), vec!["value.c:2".to_owned()])
    );
    assert!(
        chain(failure)[0].contains("value returns 2") && report["warnings"] == json!([]),
        "{report:#}"
    );
    assert!(!project.root.join("whybroke-out/artifacts/good.build").exists());
    for draft in ["stale-good", "commit-1-draft-bad"] {
        let build = project.show_json(&format!("whybroke-out/artifacts/{draft}.build"));
        assert_eq!(build["borrowed"], json!(["idle.c"]), "{draft}");
    }
    let news =
        ["not yet proved", "first bad commit: ", "regression: ", "step 1: value.c:2", "Carrying"];
    assert!(
        news.map(|it| said.find(it).unwrap_or_else(|| panic!("no {it} in {said}"))).is_sorted(),
        "{said}"
    );
    assert_eq!(analyze(&project, "").0["work"]["builds"], 0);
}

#[test]
fn a_test_that_fails_on_the_good_version_too_is_broken_and_no_commit_is_sought() {
    let project = project(&[("value.c", &VALUE.replace('1', "3"))]);
    idle(&project, 5);
    let (report, said) = analyze(&project, "");
    assert_eq!((&report["tests"]["broken"], &report["failures"]), (&json!(["./app"]), &json!([])));
    assert!(!said.contains("first bad commit"), "{said}");
}

#[test]
fn a_stale_unit_that_the_test_enters_is_compiled_and_a_missing_function_is_no_verdict() {
    let caller = "int helper(void);\nint value(void) {\n    return 1 + helper();\n}\n";
    for (name, news) in [("helper", "also enter help.c"), ("renamed", "")] {
        let project =
            project(&[("value.c", caller), ("help.c", "int helper(void) {\n    return 0;\n}\n")]);
        idle(&project, 2);
        let fault = break_value(&project);
        idle(&project, 2);
        project.write("help.c", format!("int {name}(void) {{\n    return 7;\n}}\n"));
        project.write("value.c", VALUE.replace('1', "2"));
        project.commit("the helper is no longer called");
        assert_eq!(
            analyze(&project, "--commit-only").0["failures"][0]["introduced"]["commit"],
            fault
        );
        assert!(log(&project, "stale-good.build").contains(news));
    }
}

#[test]
fn a_struct_that_stale_objects_lay_out_otherwise_fails_the_proof_and_not_the_answer() {
    let pair = |fields: &str| format!("extern const struct pair {{ int {fields}; }} pair;\n");
    let project = project(&[
        ("pair.h", &pair("zero, one")),
        ("pair.c", "#include \"pair.h\"\nconst struct pair pair = {.one = 1};\n"),
        ("value.c", "#include \"pair.h\"\nint value(void) {\n    return 1 + pair.zero;\n}\n"),
    ]);
    idle(&project, 1);
    project.write("pair.h", pair("one, zero"));
    project.commit("a stale pair.o misleads from here on");
    idle(&project, 2);
    let fault = break_value(&project);
    idle(&project, 2);
    project.write("pair.h", pair("zero, one"));
    project.commit("the fields go back");
    let (report, said) = analyze(&project, "--commit-only");
    assert_eq!(report["failures"][0]["introduced"]["commit"], fault, "{said}");
    assert!(said.contains("passes with the project's own flags"), "{said}");
}

#[test]
fn a_generator_is_compiled_from_each_commit_although_no_test_enters_it() {
    let makefile = "CFLAGS = -O2\napp: main.o out/value.o idle.o\n\t$(CC) -o $@ $^\n\
                    out/value.c: gen\n\tmkdir -p out && ./gen >$@\n";
    let generator =
        "#include <stdio.h>\nint main(void) {\n    puts(\"int value(void) { return 1; }\");\n}\n";
    let project = project(&[("Makefile", makefile), ("gen.c", generator)]);
    idle(&project, 2);
    project.edit("gen.c", "return 1", "return 2");
    let fault = project.commit("the fault");
    idle(&project, 2);
    assert_eq!(analyze(&project, "--commit-only").0["failures"][0]["introduced"]["commit"], fault);
    assert!(!project.root.join("whybroke-out/artifacts/good.build").exists());
}

#[test]
fn costly_trials_of_a_mend_wait_for_the_culprit_and_still_find_the_later_commit() {
    // `ulimit -t` would not do: it counts timer ticks, which on a busy host are not the time that was used.
    let project = project(&[("spin.py", "import time\nwhile time.process_time() < 2: pass\n")]);
    let first = break_value(&project);
    idle(&project, 8);
    project.edit("value.c", "return 2", "return 1");
    project.commit("the mend");
    project.edit("value.c", "return 1", "return 2");
    let second = project.commit("the fault again");
    // The costs of trials are taken from the bad version's build.
    let (report, said) =
        analyze(&project, "--build 'case $PWD in */bad_/*) python3 spin.py;; esac; make'");
    assert_eq!(report["failures"][0]["culprit"]["commit"], second, "{said}");
    let news = [
        format!("first bad commit: {first:.10}"),
        "step 1".to_owned(),
        format!("first bad commit: {second:.10}"),
    ];
    assert!(
        news.map(|it| said.find(&it).unwrap_or_else(|| panic!("no {it} in {said}"))).is_sorted()
    );
}

#[test]
fn a_revert_that_passes_with_a_new_warning_gives_way_to_one_without() {
    let source = |result: &str, none: &str| {
        format!(
            "static {result} find(void) {{\n    return 0;\n}}\n\nint main(void) {{\n    return find() != {none};\n}}\n"
        )
    };
    let project = Project::with_good(&[("main.c", &source("int *", "(int *)0"))]);
    // The second hunk alone would pass, and compare an integer with a pointer.
    project.write("main.c", source("long", "1"));
    let report =
        project.analyze("--good good --build 'cc main.c' --test ./a.out --no-reduce --no-impact");
    assert_eq!(culprit(&report["failures"][0]).len(), 2, "{report:#}");
}

#[test]
fn copies_share_an_object_that_names_its_file_only_to_assert() {
    let asserting = "#include <assert.h>\nint value(void);\nint reads(void);\n\
                     int main(void) {\n    assert(value() + reads() == 2);\n}\n";
    let reading = "#include <stdio.h>\nint reads(void) {\n    \
                   return getc(fopen(__FILE__ \".txt\", \"r\")) - '0';\n}\n";
    let makefile =
        "app: main.o value.o reads.o\n\t$(CC) -o $@ $^\n%.o: %.c\n\t$(CC) -c $(CURDIR)/$<\n";
    let files = [("Makefile", makefile), ("main.c", asserting), ("reads.c", reading)];
    let project = project(&[&files[..], &[("reads.c.txt", "1")]].concat());
    idle(&project, 2);
    project.write("reads.c.txt", "2");
    let fault = project.commit("the fault");
    idle(&project, 2);
    let (report, said) = analyze(&project, "");
    let failure = &report["failures"][0];
    assert_eq!(failure["culprit"]["commit"], fault, "{said}");
    assert_eq!(culprit(failure), ["reads.c.txt:1"]);
    assert!(!report.to_string().contains("/trees/"), "{report:#}");
    let root = project.built_root("whybroke-out/artifacts/commit-1-bad.build");
    let own = project.sh(&format!("cd '{root}' && grep -lF '{root}' main.o reads.o"));
    assert_eq!(own, "reads.o\n");
}
