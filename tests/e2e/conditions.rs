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

fn condition(main: &str, [old, new]: [&str; 2], options: &str) -> Value {
    let source = format!("{PAGES}int main(int argc, char **argv) {{\n{main}\n}}\n");
    let project = Project::with_good(&[("main.c", &source), ("input", "7 33 20 5\n")]);
    project.edit("main.c", old, new);
    let options = format!("--good good --build 'cc main.c' --same-output --no-impact {options}");
    project.analyze(&options)["failures"][0]["condition"].clone()
}

#[test]
fn the_visits_of_one_run_are_enough() {
    let main = "for (int n = 1; n <= 60; n++) printf(\"%d\\n\", pages(n));";
    let fact = json!({
        "text": "rest == 0", "file": "main.c", "line": 4, "function": "pages", "old_code": false,
        "harmful": [6, 6], "harmless": [0, 54],
    });
    assert_eq!(condition(main, GUARD, "--test ./a.out"), json!([fact]));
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
