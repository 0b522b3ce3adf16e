//! The same sources in two environments, and a failure that needs optimisation.

use serde_json::{Value, json};

use crate::project::{Project, chain, culprit};

const MAKEFILE: &str = "app: main.o part.o rest.o\n\t$(CC) -o $@ $^\n";
const REST: &str = "int same(int x) { return x; }\n";

fn project(part: &str, call: &str) -> Project {
    let main = format!(
        "int same(int), part(int);\nint main(int count, char **words) {{\n    return {call};\n}}\n"
    );
    Project::with_good(&[
        ("Makefile", MAKEFILE),
        ("main.c", &main),
        ("part.c", part),
        ("rest.c", REST),
    ])
}

fn failure(project: &Project, options: &str) -> Value {
    project.analyze(&format!("--test ./app --no-impact {options}"))["failures"][0].take()
}

const OVERFLOW: &str = "int twice(int x) {
    return 2 * x;
}
int part(int x) {
    int next = x + 100;
    return next > x;
}
";

#[test]
fn an_overflow_that_only_o2_exposes_gives_the_variable_the_file_and_the_function() {
    let project = project(OVERFLOW, "part(same(2147483646 + count))");
    let options = "--build make --good-env CFLAGS=-O0 --bad-env CFLAGS=-O2 --good-env NOTE=a --bad-env OTHER=b";
    let found = failure(&project, options);
    assert_eq!(
        found["setting"],
        json!({ "variables": ["CFLAGS"], "files": ["part.c"], "functions": ["part"] })
    );
    assert_eq!([&found["culprit"], &found["input"]], [&Value::Null; 2]);
    assert!(
        chain(&found).iter().any(|it| it.contains("part") && it.contains("returns 1")),
        "{found:#}"
    );
}

#[test]
fn type_punning_is_found_where_one_command_compiles_all_files() {
    let part = "__attribute__((noinline)) int pun(int *number, float *real) {
    *number = 1;
    *real = 0;
    return *number;
}
int part(int x) {
    return pun(&x, (float *)&x);
}
";
    let options = "--build 'cc $OPT main.c part.c rest.c -o app' --good-env 'OPT=-O2 -fno-strict-aliasing' --bad-env OPT=-O2";
    let found = failure(&project(part, "part(same(count))"), options);
    assert_eq!(
        found["setting"],
        json!({ "variables": ["OPT"], "files": ["part.c"], "functions": ["pun"] })
    );
}

#[test]
fn gcc_against_clang_gives_the_file_whose_order_of_arguments_differs() {
    let part = "static int counter;
static int next(void) {
    return ++counter;
}
static int difference(int first, int second) {
    return second - first;
}
int part(int x) {
    return difference(next(), next()) != x;
}
";
    // The key is masked where its flag is recorded, and must be whole in each mixture.
    let project = project(part, "part(same(count)) + (KEY != 7654321098)");
    project.sh("API_KEY=7654321098 whybroke analyze --test ./app --no-impact \
         --build 'make CPPFLAGS=-DKEY=$API_KEY' --good-env CC=clang --bad-env CC=gcc");
    let found = project.json("whybroke-out/report.json")["failures"][0].take();
    assert_eq!(
        (&found["setting"]["variables"], &found["setting"]["files"]),
        (&json!(["CC"]), &json!(["part.c"]))
    );
    assert!(
        chain(&found).iter().any(|it| it.contains("difference") && it.contains("first = 2")),
        "{found:#}"
    );
}

#[test]
fn a_newer_library_gives_the_first_call_whose_result_differs() {
    let project = project(
        "int width(int);\nint part(int x) {\n    int own = width(x);\n    return own != 8;\n}\n",
        "part(same(count))",
    );
    for (folder, width) in [("old", 8), ("new", 16)] {
        project.write(
            &format!("../{folder}/w.c"),
            format!("int width(int x) {{ return {width} * x; }}\n"),
        );
        project.sh(&format!("cd ../{folder} && cc -shared -fPIC w.c -o libw.so"));
    }
    let options = "--build \"cc *.c -o app -L$PWD/../old -lw\" --good-env LD_LIBRARY_PATH=$PWD/../old --bad-env LD_LIBRARY_PATH=$PWD/../new";
    let found = failure(&project, options);
    assert_eq!(
        found["setting"],
        json!({ "variables": ["LD_LIBRARY_PATH"], "files": [], "functions": [] })
    );
    assert!(
        chain(&found).iter().take(2).any(|it| it.contains("part:3") && it.contains("16")),
        "{found:#}"
    );
}

#[test]
fn an_edit_that_fails_only_at_o2_leaves_one_file_optimised_and_needs_no_setting() {
    let project =
        project(&OVERFLOW.replace("x + 100", "x + 100U"), "part(same(2147483646 + count))");
    project.edit("part.c", "100U", "100");
    let commit = project.commit("drop the suffix");
    let report = project.analyze("--good good --build make --good-env CFLAGS=-O2 --bad-env CFLAGS=-O2 --test ./app --no-impact");
    let found = &report["failures"][0];
    assert_eq!((culprit(found), &found["setting"]), (vec!["part.c:5".to_owned()], &Value::Null));
    assert_eq!(found["culprit"]["commit"], commit);
    assert!(
        report["warnings"].to_string().contains("optimisation was kept in part.c;"),
        "{report:#}"
    );
    project.refuses("whybroke analyze --build make --test ./app --bad-env CC", 2, &["NAME=VALUE"]);
}
