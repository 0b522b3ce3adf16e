//! SARIF, Markdown, the terminal and the GDB scripts.

use serde_json::Value;

use crate::browser::Browser;
use crate::example::example;
use crate::project::{Project, REPOSITORY};

pub fn assert_valid_sarif(project: &Project) -> Value {
    let cargo = std::process::Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--locked"])
        .current_dir(REPOSITORY)
        .output();
    let metadata: Value = serde_json::from_slice(&cargo.unwrap().stdout).unwrap();
    let holder = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "serde-sarif")
        .unwrap();
    let schema = holder["manifest_path"].as_str().unwrap().replace("Cargo.toml", "src/schema.json");
    project.sh(&format!("/usr/bin/python3 -m jsonschema -i whybroke-out/report.sarif '{schema}'"));
    project.json("whybroke-out/report.sarif")["runs"][0]["results"].take()
}

/// What GDB prints for these commands at a step.
fn at_step(project: &Project, step: &Value, commands: &str) -> String {
    project.sh(&format!(
        "cd whybroke-out && {} -nx -batch {commands} 2>&1",
        step["gdb"].as_str().unwrap()
    ))
}

#[test]
fn ci_gets_a_code_flow_a_summary_and_a_status() {
    let project = example();
    project.sh("whybroke analyze --fail-on-regression; test $? = 3");
    let steps = project.json("whybroke-out/report.json")["failures"][0]["chain"].take();
    let results = assert_valid_sarif(&project);
    let place = &results[0]["locations"][0]["physicalLocation"];
    assert_eq!(
        (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
        (&"src/payroll.cpp".into(), &16.into())
    );
    let flow = results[0]["codeFlows"][0]["threadFlows"][0]["locations"].as_array().unwrap();
    let lines = flow.iter().map(|it| &it["location"]["physicalLocation"]["region"]["startLine"]);
    assert!(lines.eq(steps.as_array().unwrap().iter().map(|it| &it["line"])));
    let summary = project.read("whybroke-out/report.md");
    assert!(
        summary.contains("\n+        return -1;\n")
            && summary.contains("1. `src/payroll.cpp:16`: Payroll::getSalary returns -1"),
        "{summary}"
    );
}

#[test]
fn only_a_terminal_gets_colours_and_no_color_turns_them_off() {
    let project = Project::with_good(&[("answer", "yes\n")]);
    project.write("answer", "no\n");
    let analyze =
        "whybroke analyze --good good --build true --test \"grep -q yes answer\" --no-reduce";
    let on_terminal = |setting: &str| {
        project.sh(&format!("TERM=xterm {setting} script -qec '{analyze} 2>/dev/null' /dev/null"))
    };
    assert!(on_terminal("NO_COLOR=").contains('\x1b'));
    assert!(!on_terminal("NO_COLOR=1").contains('\x1b') && !project.sh(analyze).contains('\x1b'));
}

#[test]
fn gdb_stops_at_the_very_visit_even_when_the_report_came_from_the_cache() {
    let source = r#"#include <stdio.h>
static int weight(int number) {
    return number > 40 ? 2 : 1;
}
int main(int count, char **words) {
    FILE *file = fopen(words[1], "r");
    int number, total = 0;
    while (fscanf(file, "%d", &number) == 1)
        total += weight(number);
    printf("%d\n", total);
    return 0;
}
"#;
    let project = Project::with_good(&[("sum.c", source), ("in.txt", "7\n50\n3\n40\n9\n")]);
    project.edit("sum.c", "> 40", ">= 40");
    let options =
        "--good good --build 'cc sum.c -o sum' --test 'true; ./sum in.txt | cat' --same-output";
    project.analyze(&format!("{options} --no-reduce"));
    project.sh("rm -r ../cache/whybroke/trees");
    for (more, is_reduced) in [("--no-reduce", false), ("--reduce", true)] {
        let failure = project.analyze(&format!("{options} {more}"))["failures"][0].take();
        let steps = failure["chain"].as_array().unwrap();
        let total =
            if failure["comparison"]["reduced_input"] == true && is_reduced { 0 } else { 4 };
        let seen = at_step(
            &project,
            &steps[0],
            "-ex 'print number' -ex up -ex 'print total' -ex continue",
        );
        assert!(seen.contains("$1 = 40\n") && seen.contains(&format!("$2 = {total}\n")), "{seen}");
        for step in steps {
            let seen = at_step(&project, step, "");
            assert!(
                seen.contains(&format!(" {} (", step["function"].as_str().unwrap())),
                "{step}\n{seen}"
            );
        }
    }
}

#[test]
fn the_subjects_text_stays_text_in_each_form() {
    let source = |word: &str| {
        let head = b"#include <stdio.h>\nstatic const char *word(void) {\n    return \"</script><img src=x>`'\\\"\x1b[31m\xff{0}[a](1)";
        [head, word.as_bytes(), b"\"; /* ``` </pre> */\n}\nint main(void) {\n    const char *own = word();\n    puts(own);\n}\n"].concat()
    };
    let (project, file) = (Project::new(), "a <b>#'\u{e9}.c");
    project.write(file, source("old"));
    project.tag_good(&[("list", "./a.out # </script><img src=x> \x1b[2J \"`x`\" *b*\n")]);
    project.write(file, source("new"));
    let terminal = project.sh("CLICOLOR_FORCE=1 whybroke analyze --good good --build 'cc -w *.c' --test-list list --same-output");
    assert!(
        terminal.contains("\\u{1b}[2J")
            && !terminal.contains("\x1b[2J")
            && !terminal.contains("\x1b[31m\u{fffd}"),
        "{terminal}"
    );

    let results = assert_valid_sarif(&project);
    assert_eq!(
        results[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "a%20%3Cb%3E%23%27%C3%A9.c"
    );
    let flow = results[0]["codeFlows"].to_string();
    assert!(
        flow.contains("{{0}}") && !flow.contains("[a](1)") && !flow.contains("\\u001b"),
        "{flow}"
    );

    project.sh("cmark --unsafe whybroke-out/report.md > summary.html");
    for name in ["whybroke-out/report.html", "summary.html"] {
        assert!(!project.read(name).contains('\x1b'));
        let mut page = Browser::open(&project, name);
        assert_eq!(
            page.eval("document.querySelectorAll('img, a:not([href^=\"#step-\"]), em').length"),
            0,
            "{name}"
        );
        assert!(
            page.texts("h1, h3")[0].contains("</script><img src=x> \\u{1b}[2J \"`x`\" *b*"),
            "{name}"
        );
        assert!(page.texts("body")[0].contains("/* ``` </pre> */"), "{name}");
    }
}

#[test]
fn the_time_that_a_test_prints_is_not_its_symptom() {
    let project = Project::with_good(&[("test.sh", "echo 'first (3 ms)'\necho fine\n")]);
    project.write("test.sh", "echo 'first (12 ms)'\necho 'half(3) is 2'\nexit 1\n");
    let said = project.sh("whybroke analyze --good good --build true --test 'sh test.sh'");
    assert!(said.contains("seen  half(3) is 2") && !said.contains("seen  first"), "{said}");
}

#[test]
fn a_failure_at_the_end_of_a_long_output_is_quoted() {
    let cases = |time| format!("for n in $(seq 2000); do echo \"case $n ({time} ms)\"; done\n");
    let project = Project::with_good(&[("test.sh", &(cases(3) + "echo 'all pass'\n"))]);
    project.write("test.sh", cases(12) + "echo 'half(3) is 2'\necho '1 fails'\nexit 1\n");
    let said = project.sh("whybroke analyze --good good --build true --test 'sh test.sh'");
    assert!(said.contains("seen  half(3) is 2   (near the end of the output)"), "{said}");
}

#[test]
fn a_long_comment_does_not_hide_the_culprits_code_and_a_closing_brace_is_no_way_on() {
    let source = |added: &str| {
        format!(
            "static int done;\nstatic void work(int n) {{\n    n++;\n{added}    done = n;\n}}\n\
             int main(void) {{\n    work(1);\n    return !done;\n}}\n"
        )
    };
    let project = Project::with_good(&[("main.c", &source(""))]);
    project.write("main.c", source(&("    // why\n".repeat(12) + "    if (n) return;\n")));
    let said = project.sh("whybroke analyze --good good --build 'cc main.c' --test ./a.out");
    assert!(said.contains("16 +     if (n) return;") && !said.contains("// why"), "{said}");
    assert!(project.read("whybroke-out/report.md").contains("comment line"));
    assert!(said.contains("work returns") && !said.contains("at line 18"), "{said}");
}
