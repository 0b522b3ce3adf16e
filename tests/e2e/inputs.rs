//! How `analyze` finds and shrinks the failing test's input.

use serde_json::{Value, json};

use crate::project::Project;

#[test]
fn the_versions_decide_and_not_the_expected_output() {
    let words: String = (0..200).map(|n| format!("word {n}\n")).collect();
    let project = Project::with_good(&[
        ("filter.sh", "sed 's/needle/found/' \"$1\" |\ncat |\nsed 's/harmless/old/'\n"),
        ("tests/big.txt", &format!("{words}a needle here\n{words}")),
        ("tests/big.expected", &format!("{words}a found here\n{words}")),
    ]);
    project.edit("filter.sh", "found", "lost");
    project.edit("filter.sh", "old", "new");
    let options = "--good good --build true --tests 'tests/*.txt' --run 'sh filter.sh {}' --expect '{.}.expected'";
    let input = &project.analyze(&format!("{options} --reduce-time 600"))["failures"][0]["input"];
    assert_eq!(project.read("whybroke-out/reduced/big.txt"), "needle");
    assert_eq!(
        (&input["bytes_before"], &input["bytes_after"]),
        (&(2 * words.len() + 14).into(), &6.into())
    );

    assert_eq!(
        project.analyze(&format!("{options} --no-reduce"))["failures"][0]["input"],
        Value::Null
    );
    assert!(!project.root.join("whybroke-out/reduced").exists());
}

#[test]
fn the_input_keeps_its_failure() {
    let project = Project::with_good(&[("value", "1\n")]);
    project.write("value", "2\n");
    project.write("tests/a.sh", "grep -q 1 value || { echo wrong >&2; exit 1; }\n");
    project.analyze("--good good --build true --tests 'tests/*' --run 'sh {}' --reduce-time 600");
    project.refuses("sh whybroke-out/reduced/a.sh", 1, &["wrong"]);
}

#[test]
fn a_mutilated_script_cannot_write_outside_its_copy() {
    let project = Project::with_good(&[("value", "1\n")]);
    project.write("../precious", "kept");
    let precious = project.root.with_file_name("precious");
    let script = format!("if false; then\nrm -f '{}'\nfi\ncat value\n", precious.display());
    // Each candidate that differs from the original tries the removal.
    project.write("tests/a.sh", &script);
    project.write("original", &script);
    project.write("value", "2\n");
    let run = format!("cmp -s original {{}} || rm -f \"{}\" 2>&-; sh {{}}", precious.display());
    project.analyze(&format!("--good good --build true --tests 'tests/*' --run '{run}' --keep original --same-output --reduce-time 600"));
    assert_eq!(project.read("whybroke-out/reduced/a.sh"), "cat value");
    assert_eq!(project.read("../precious"), "kept");
}

/// The fault is an edit of `main.c`, whose program reads `tests/a.txt`.
fn regression(source: &str, [old, new]: [&str; 2], input: &str) -> Project {
    let source = format!("#include <stdio.h>\n#include <string.h>\n{source}");
    let project = Project::with_good(&[("main.c", &source), ("tests/a.txt", input)]);
    project.edit("main.c", old, new);
    project
}

const OPTIONS: &str =
    "--good good --build 'cc main.c -o app' --same-output --no-impact --reduce-time 600";

#[test]
fn the_nearest_passing_input_is_shown_and_catches_a_fix_that_goes_too_far() {
    let source = "int main(void) {\n    int n;\n    while (scanf(\"%d\", &n) == 1)\n        \
                  printf(\"%d\\n\", n / 10 + (n % 10 != 0));\n}\n";
    let project = regression(source, ["(n % 10 != 0)", "1"], "7 33 20 5\n");
    let input =
        &project.analyze(&format!("{OPTIONS} --test './app <tests/a.txt'"))["failures"][0]["input"];
    assert_eq!(
        input["passing"],
        json!({ "file": "passing/a.txt", "expected": "passing/a.expected" })
    );
    let stored = ["reduced/a.txt", "passing/a.txt", "passing/a.expected"];
    assert_eq!(stored.map(|it| project.read(&format!("whybroke-out/{it}"))), ["0", "1", "1\n"]);
    for form in ["md", "html"] {
        assert!(
            project
                .read(&format!("whybroke-out/report.{form}"))
                .contains("nearest input that passes")
        );
    }

    // It is right for the test and for its reduced input.
    project.edit("main.c", "+ 1)", "+ (n % 10 > 1))");
    project.refuses(
        "whybroke verify >&2",
        3,
        &["mends 1 of 1", "on its nearest passing input (wrong output)"],
    );
    project.edit("main.c", "> 1", "> 0");
    let said = project.sh("whybroke verify");
    assert!(said.contains("reduced/a.expected") && said.contains("passing/a.expected"), "{said}");
}

#[test]
fn the_good_version_has_no_new_complaint_of_a_reduced_input() {
    let source = "int main(void) {\n    char line[64] = \"\";\n    fgets(line, 64, stdin);\n    \
                  if (!strstr(line, \"GET \"))\n        fputs(\"warning: no method\\n\", stderr);\n    \
                  puts(strchr(line, 'E') ? \"old\" : \"none\");\n}\n";
    let project = regression(source, ["old", "new"], "GET /index\n");
    let said = project.sh(&format!("whybroke analyze {OPTIONS} --test './app <tests/a.txt'"));
    assert_eq!(project.read("whybroke-out/reduced/a.txt"), "GET ");
    assert!(said.contains("| GET␣\n"), "{said}");
}

#[test]
fn the_good_version_does_not_vary_on_a_reduced_input() {
    let source = "int main(void) {\n    char line[64] = \"\";\n    fgets(line, 64, stdin);\n    \
                  if (!strchr(line, 'k'))\n        printf(\"%p\\n\", line);\n    \
                  puts(strchr(line, 'x') ? \"old\" : \"none\");\n}\n";
    let project = regression(source, ["old", "new"], "a k b x c\n");
    project.analyze(&format!("{OPTIONS} --test './app <tests/a.txt'"));
    assert_eq!(project.read("whybroke-out/reduced/a.txt"), "kx");
}

#[test]
fn a_harness_s_settings_are_not_the_input() {
    let source = "int main(void) {\n    puts(getchar() == 'x' ? \"old\" : \"none\");\n}\n";
    let project = regression(source, ["old", "new"], "xyz\n");
    // The harness needs the one file, and does as well with the other empty.
    project.write("setup.cfg", "[runner]\nprogram = ./app\n");
    project.write("runner.rc", "# Nothing is set here, at some length.\n");
    project.write("run.sh", ". ./runner.rc\n$(sed -n 's/^program = //p' setup.cfg) <tests/a.txt\n");
    let kept = "--keep setup.cfg --keep runner.rc --keep run.sh";
    let report = project.analyze(&format!("{OPTIONS} {kept} --test 'sh run.sh'"));
    assert_eq!(report["failures"][0]["input"]["source"], "tests/a.txt");
}
