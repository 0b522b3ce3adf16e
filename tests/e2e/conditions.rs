//! The condition under which changed code does harm.

use serde_json::{Value, json};

use crate::project::Project;

const PAGES: &str = "#include <stdio.h>
#include <stdlib.h>
static int pages(int n) {
    int rest = n % 10;
    if (rest == 0) return n / 10;
    return n / 10 + 1;
}
";
const GUARD: [&str; 2] = ["    if (rest == 0) return n / 10;\n", ""];
const READING: &str = "int n; while (scanf(\"%d\", &n) == 1) printf(\"%d\\n\", pages(n));";

fn edited(main: &str, [old, new]: [&str; 2]) -> Project {
    let source = format!("{PAGES}int main(int argc, char **argv) {{\n{main}\n}}\n");
    let project = Project::with_good(&[("main.c", &source), ("input", "7 33 20 5\n")]);
    project.edit("main.c", old, new);
    project
}

fn condition_in(project: &Project, options: &str) -> Value {
    let options = format!("--good good --build 'cc *.c' --same-output --no-impact {options}");
    project.analyze(&options)["failures"][0]["condition"].clone()
}

fn condition(main: &str, edit: [&str; 2], options: &str) -> Value {
    condition_in(&edited(main, edit), options)
}

#[test]
fn the_visits_of_one_run_are_enough() {
    let main = "for (int n = 1; n <= 60; n++) printf(\"%d\\n\", pages(n));";
    let fact = json!({
        "text": "rest == 0", "file": "main.c", "line": 4, "function": "pages", "old_code": false,
        "harmful": [6, 6], "harmless": [0, 54],
    });
    let project = edited(main, GUARD);
    assert_eq!(condition_in(&project, "--test ./a.out"), json!([fact]));
    assert!(project.sh("cat whybroke-out/report.sarif").contains("it fails when `rest == 0`"));
}

#[test]
fn a_few_passing_tests_count_by_their_visits() {
    let main = "for (int i = 1; i < argc; i++) printf(\"%d\\n\", pages(atoi(argv[i])));";
    let project = edited(main, GUARD);
    project.write(
        "list",
        "./a.out 1 3 15 27 39 41\n./a.out 52 64 76 88\n./a.out 10 20 30 40 50 60 70 80 90\n",
    );
    assert_eq!(condition_in(&project, "--test-list list")[0]["text"], "rest == 0");
}

#[test]
fn a_file_and_a_quoted_argument_are_mutated_unless_that_is_forbidden() {
    assert_eq!(condition(READING, GUARD, "--test './a.out <input'")[0]["text"], "rest == 0");
    let (main, test) = ("printf(\"%d\\n\", pages(atoi(argv[1])));", "--test \"./a.out '20'\"");
    assert_eq!(condition(main, GUARD, test)[0]["text"], "rest == 0");
    assert_eq!(condition(main, GUARD, &format!("{test} --no-reduce")), json!([]));
}

#[test]
fn a_fault_that_always_shows_has_none() {
    let edit = ["pages(n));", "pages(n) + 1);"];
    assert_eq!(condition(READING, edit, "--test './a.out <input'"), json!([]));
}

#[test]
fn the_strings_of_a_reproducer_are_mutated() {
    let library = "#include <ctype.h>
int number(const char *s) {
    int n = 0;
    if (*s == '+' || *s == '#') s++;
    while (isdigit(*s)) n = 10 * n + *s++ - '0';
    return n;
}
";
    // The second fails on the twin too, once its string is another.
    for check in ["printf(\"%d\", n)", "return n != 4200"] {
        let main = format!(
            "#include <stdio.h>\nint number(const char *);\nint main(void) {{ int n = number(\"+4200\"); {check}; }}\n"
        );
        let project = Project::with_good(&[("number.c", library), ("main.c", &main)]);
        project.edit("number.c", "*s == '+' || ", "");
        let found = condition_in(&project, "--test ./a.out --keep main.c");
        assert_eq!(found[0]["text"], "*s == '+'", "{check}: {found}");
    }
}

#[test]
fn what_new_code_reads_beats_what_it_computes() {
    let source = r#"#include <stdio.h>
#include <stdlib.h>
static int number(const char *text) {
    return atoi(text);
}
int main(int argc, char **argv) {
    printf("%d\n", number(argv[1]));
}
"#;
    let rewrite = r"int n = 0;
    const char *s = text;
    while (*s == ' ' || *s == '\n') s++;
    int sign = *s == '-' ? -1 : 1;
    s += sign < 0;
    while (*s >= '0' && *s <= '9') n = 10 * n + *s++ - '0';
    return sign * n;";
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "return atoi(text);", rewrite);
    let found = condition_in(&project, "--test \"./a.out '+42'\"");
    assert!(found.as_array().unwrap().iter().any(|it| it["text"] == "*s == '+'"), "{found}");
}

#[test]
fn a_text_with_a_secret_is_not_mutated() {
    let main = "int pages(int), atoi(const char *);\nint main(void) { return pages(atoi(\"20 k3J9xQ7vL2mZ8wT4\")) - 2; }\n";
    let project =
        Project::with_good(&[("pages.c", &PAGES.replace("static ", "")), ("main.c", main)]);
    project.edit("pages.c", GUARD[0], "");
    let runs = |variables: &str| {
        project.sh(&format!("{variables} whybroke analyze --good good --build 'cc *.c' --test ./a.out --keep main.c --no-impact"));
        project.show_json("whybroke-out/artifacts/1.conditions")["runs"].as_array().unwrap().len()
    };
    assert_eq!(runs("API_TOKEN=k3J9xQ7vL2mZ8wT4"), 1);
    assert!(runs("") > 1);
}

#[test]
fn an_order_of_calls_is_a_fact() {
    let source = r#"#include <stdio.h>
#include <stdlib.h>
static void reserve(void) { setenv("ROOM", "yes", 1); }
static void note(void) {}
static void push(void) {
    setenv("ROOM", "yes", 0);
    system("echo $ROOM");
}
int main(int argc, char **argv) {
    for (char *step = argv[1]; *step; step++)
        if (*step == 'r') reserve(); else if (*step == 'n') note(); else push();
}
"#;
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "    setenv(\"ROOM\", \"yes\", 0);\n", "");
    let steps = ["p", "np", "pr", "npr", "nnp", "pnr", "nnpn", "npp", "pn", "nnnp"];
    let tests =
        steps.iter().flat_map(|own| [format!("./a.out {own}\n"), format!("./a.out rn{own}\n")]);
    project.write("list", String::from_iter(tests));
    let found = condition_in(&project, "--test-list list");
    assert_eq!(found[0]["text"], "push follows no call of reserve", "{found}");
}

#[test]
fn harmless_visits_make_a_value_of_new_code_unusual() {
    let main = "for (int n = 1; n < 40; n++) printf(\"%d\\n\", pages(n < 39 ? 10 * n + 1 : 20));";
    let project = edited(main, ["if (rest == 0) return n / 10;", "if (rest < 1) return 7;"]);
    condition_in(&project, "--test ./a.out");
    let steps = project.show_json("whybroke-out/artifacts/findings")["chains"][0]["steps"].take();
    let at = |line| steps.as_array().unwrap().iter().find(|step| step["place"]["line"] == line);
    assert!(at(5).unwrap()["unusualness"].as_f64() > Some(0.9), "{steps:#}");
}
