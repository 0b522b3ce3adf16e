//! Each claim of a report has its evidence, and is left out without it.

use serde_json::json;

use crate::project::{Project, chain, culprit};

const CC: &str = "--good good --build 'cc main.c -o app' --no-reduce";

#[test]
fn verdicts_come_from_the_projects_own_flags() {
    let source = "int main(int count, char **words) {\n#ifdef __OPTIMIZE__\n    int fast = 1;\n#else\n    int fast = 0;\n#endif\n\
                  \x20   switch (*words[1]) {\n    case 'a': return 0 && fast;\n\n    case 'b': return 0 && !fast;\n\n    case 'c': return 0;\n    }\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.sh("sed -i 's/return 0/return 1/' main.c");
    let options = "--good good --build 'cc -O2 main.c -o app' --test './app b' --test './app c'";
    let report = project.analyze(options);
    assert_eq!(
        (&report["tests"]["regressed"], &report["warnings"]),
        (&json!(["./app c"]), &json!([]))
    );
    assert_eq!(report["failures"].as_array().unwrap().len(), 1);
    let report = project.analyze(&format!("{options} --test './app a'"));
    assert_eq!(report["tests"]["regressed"], json!(["./app a", "./app c"]));
    assert_eq!(culprit(&report["failures"][0]), ["main.c:8"]);
}

/// The first hunk alone leaves a program that goes wrong in this way, and the test overlooks that.
fn assert_lax_pass_is_refused(trouble: &str, flags: &str) {
    let source = format!(
        "volatile int big = 2147483647;\nint main(void) {{\n    int a = 0;\n    ;\n    int b = 0;\n    \
         if (a != b) {{ {trouble} }}\n    return a + b == 2 ? 2 : 0;\n}}\n"
    );
    let project = Project::with_good(&[("main.c", &source)]);
    project.sh("sed -i 's/ = 0;/ = 1;/' main.c");
    let test = "timeout 0.5 ./app 2>/dev/null; test $? != 2";
    let report =
        project.analyze(&format!("--good good --build 'cc {flags} main.c -o app' --test '{test}'"));
    let failure = &report["failures"][0];
    let mut hunks = culprit(failure);
    hunks.sort();
    assert_eq!(hunks, ["main.c:3", "main.c:5"], "{trouble}");
    let is_alone =
        |it: &serde_json::Value| it["proof"] == "alone" && it["line"].as_u64() <= Some(5);
    assert!(
        !failure["chain"].as_array().unwrap().iter().any(is_alone) || flags.contains("sanitize"),
        "{failure:#}"
    );
}

#[test]
fn a_twin_that_crashes_hangs_or_draws_a_report_does_not_pass() {
    assert_lax_pass_is_refused("*(volatile int *)0 = 1;", "");
    assert_lax_pass_is_refused("for (;;);", "");
    assert_lax_pass_is_refused("big += 1;", "-fsanitize=undefined");
    assert_lax_pass_is_refused("((char *)__builtin_malloc(1))[big & 1] = 1;", "-fsanitize=address");
}

#[test]
fn a_broken_pipe_is_no_crash() {
    let source = "int puts(const char *);\nint main(void) {\n    int lines = 1;\n    ;\n    const char *word = \"yes\";\n    \
                  while (lines--) puts(word);\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.sh("sed -i 's/= 1;/= 1000000;/; s/yes/no/' main.c");
    let report = project.analyze(&format!("{CC} --test './app | head -1 | grep yes'"));
    assert_eq!(culprit(&report["failures"][0]), ["main.c:5"]);
}

#[test]
fn a_failure_that_vanishes_under_the_tracer_confirms_nothing() {
    let source = r#"#include <stdlib.h>
int hits;
int main(void) {
    hits += 1;
    return hits != 1 && system("grep -q 'TracerPid:.0' /proc/$PPID/status") == 0;
}
"#;
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "+= 1", "+= 2");
    let report = project.analyze("--good good --build 'cc main.c' --test ./a.out");
    let steps = report["failures"][0]["chain"].as_array().unwrap();
    assert!(!steps.is_empty() && steps.iter().all(|it| it["confirmed"] == false), "{report:#}");
    assert!(report["warnings"].to_string().contains("no step can be confirmed"), "{report:#}");
}

#[test]
fn tests_that_ran_unseen_are_no_evidence() {
    let source = "static int sign(int n) {\n    if (n > 5)\n        return 1;\n    return 0;\n}\n\
                  int main(int count, char **words) {\n    return sign(*words[1] - '0') != (*words[1] > '5');\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "n > 5", "n > 6");
    let said = |wrapper: &str| {
        let tests = ["7", "8", "9"].map(|it| format!("--test '{wrapper} ./app {it}'")).join(" ");
        let terminal = project.sh(&format!("whybroke analyze {CC} --test './app 6' {tests}"));
        terminal
            + &project.sh("cd whybroke-out && cat report.json report.md report.sarif report.html")
    };
    let seen = said("valgrind -q --tool=none");
    assert!(
        seen.contains("no passing test went this way, of 3 that run")
            && seen.contains("3 of the 3 passing tests")
    );
    project.write("../copied", "cp $1 copy$2 && ./copy$2 $2\n");
    let unseen = said(&format!("sh {}/../copied", project.root.display()));
    assert!(!unseen.contains("no passing test went") && !unseen.contains("the 3 passing tests"));
    assert!(!chain(&project.json("whybroke-out/report.json")["failures"][0]).is_empty());
}

#[test]
fn chance_is_no_regression() {
    let source = "#include <sys/random.h>\nint main(void) {\n    char coin;\n    getrandom(&coin, 1, 0);\n    return coin & 1;\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.sh("echo '// Harmless.' >> main.c && seq -f './app %g' 200 > ../list");
    let report = project.analyze(&format!("{CC} --test-list ../list --max-time 2"));
    assert_eq!(report["tests"]["regressed"], json!([]));
}

#[test]
fn output_that_tells_the_time_of_the_build_is_no_regression() {
    let source = "int puts(const char *);\nint main(void) {\n    puts(__TIME__);\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    let options = "--good good --build 'cc -c main.c && cc main.o' --test ./a.out --same-output";
    project.analyze(options);
    project.sh("sleep 1 && echo '// Harmless.' >> main.c");
    let report = project.analyze(options);
    assert_eq!(
        (&report["tests"]["regressed"], &report["tests"]["flaky"]),
        (&json!([]), &json!(["./a.out"]))
    );
}

#[test]
fn each_variable_is_in_the_key_and_so_is_a_link() {
    let project =
        Project::with_good(&[("value", "1\n"), ("../old/limit", "1\n"), ("../new/limit", "2\n")]);
    project.write("value", "2\n");
    let test =
        "grep -q 1 value || { test -z \"$NO_COLOR$SSH_TTY\" && cd $T/link && grep -q 1 limit; }";
    let regresses = |variables: &str| {
        project.sh(&format!("T=$(dirname $PWD) {variables} whybroke analyze --good good --build true --no-reduce --test '{test}'"));
        project.json("whybroke-out/report.json")["tests"]["regressed"] != json!([])
    };
    project.sh("ln -s old ../link");
    assert!(!regresses("NO_COLOR=") && regresses("NO_COLOR=1"));
    assert!(regresses("NO_COLOR= SSH_TTY=1"));
    project.sh("ln -sfn new ../link");
    assert!(regresses("NO_COLOR="));
}

#[test]
fn a_source_is_never_the_input() {
    let makefile = "all: value.o\ncheck: main.o value.o\n\t$(CC) -o app $^ && ./app\n";
    let main = "int value(void);\nint main(void) { return value(); }\n";
    let project = Project::with_good(&[
        ("Makefile", makefile),
        ("main.c", main),
        ("value.c", "int value(void) { return 0; }\n"),
    ]);
    project.edit("value.c", "0", "1");
    let report = project.analyze("--good good --build make --test 'make check'");
    assert_eq!(report["failures"][0]["input"], json!(null));
}

#[test]
fn a_test_that_runs_the_checkouts_program_is_refused() {
    let project = Project::with_good(&[
        ("main.c", "int main(void) { return 0; }\n"),
        (".gitignore", "app\n"),
    ]);
    project.edit("main.c", "0", "1");
    project.sh("cc main.c -o app && echo \"$PWD/app\" > ../script");
    let script = project.root.with_file_name("script");
    let analyze = format!("whybroke analyze {CC} --test 'sh {}'", script.display());
    project.refuses(&analyze, 1, &["from your checkout"]);
}
