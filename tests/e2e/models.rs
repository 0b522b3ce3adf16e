//! The models of one version, the differencer, and the formats of Daikon and Graphviz.

use crate::project::Project;

const QUEUE: &str = "#include <stdlib.h>
#define CAPACITY 40
struct queue { int count, capacity, items[4]; };
static int check(int n) { return n >= 0; }
static int push(struct queue *q, int step) {
    check(step);
    q->count += step == 13 ? 2 : 1;
    return q->capacity == CAPACITY;
}
int main(int argc, char **argv) {
    int n = atoi(argv[1]);
    struct queue q = {n, CAPACITY, {n, n + 1, n + 5, 3 * n + 9}};
    for (int i = 0; i < 3; i++)
        push(&q, n + i * (n == 11));
    return q.count != n + 3 || q.items[0] < 0;
}
";

/// Traces of all tests, of which `./program 11` and `./program 13` fail, and their models.
fn traced() -> Project {
    let project = Project::new();
    project.write("good/main.c", QUEUE);
    project.write(
        "bad/main.c",
        QUEUE.replace("    check(step);", "    check(+step); (void)q->items;"),
    );
    project.write("list", String::from_iter((0..60).map(|it| format!("./program {it}\n"))));
    project.sh("whybroke-diff good bad -o changes
        whybroke-build bad --build 'cc main.c -o program' -o build
        whybroke-run-tests build --test-list list -o outcomes
        whybroke-script-gen changes build --all -o plan
        whybroke-trace-collect plan build outcomes --all -o traces
        whybroke-infer-invariants traces -o invariants");
    project
}

/// The conditions under a title of `whybroke show`.
fn conditions(project: &Project, model: &str, title: &str) -> Vec<String> {
    let text = project.sh(&format!("whybroke show {model}"));
    let own = text
        .lines()
        .skip_while(|it| !it.ends_with(title))
        .skip(1)
        .take_while(|it| it.starts_with(' '));
    own.map(|it| it.trim().split("  (").next().unwrap().to_owned()).collect()
}

#[test]
fn models_speak_of_entry_values_constants_arrays_and_callers() {
    let project = traced();
    let found = conditions(&project, "invariants", "push exit");
    for planted in [
        "q->count == orig(q->count) + 1",
        "q->capacity == CAPACITY (40)",
        "q->items[0..3] is sorted by <",
        "q->items[0..3] == orig(q->items[0..3])",
        "<caller> == main",
        "<last exited> == check",
    ] {
        let mirrored =
            planted.replace("q->count == orig(q->count) + 1", "orig(q->count) == q->count - 1");
        assert!(found.contains(&mirrored), "{planted} is not in {found:#?}");
    }
    let curve = project.show_json("invariants")["convergence"].take();
    assert_eq!(curve.as_array().unwrap().last().unwrap()["runs"], 58, "failing runs teach nothing");
    project.sh("for jobs in 1 3 32; do whybroke-infer-invariants traces -j$jobs -o again; cmp invariants again || exit; done");
}

#[test]
fn the_differencer_maps_what_a_run_breaks_back_to_its_moments() {
    let project = traced();
    let listed = |flags: &str| {
        project.sh(&format!(
            "whybroke-check invariants traces {flags} -o findings && whybroke show findings"
        ))
    };
    let first = listed("");
    let (eleven, thirteen) = first.split_once("./program 13").unwrap();
    assert!(eleven.contains("    [0.1] main:14 > push\n"), "{first}");
    assert!(
        eleven.contains("main.c:9 visit 3 invalidates: orig(q->count) is 13 and q->count is 15"),
        "{first}"
    );
    let repeats = |text: &str| text.matches("invalidates: orig(q->count) is").count();
    assert_eq!(repeats(thirteen), 1, "{first}");
    assert_eq!(repeats(listed("--all-moments").split_once("./program 13").unwrap().1), 3);
}

#[test]
fn an_export_gives_the_same_relations_and_graphviz_draws_the_automata() {
    let project = traced();
    project.sh("whybroke show --dtrace traces > all.dtrace && whybroke-infer-invariants all.dtrace -o read");
    let found = conditions(&project, "read", "push():::EXIT");
    assert!(found.contains(&"q->capacity == 40".to_owned()), "{found:#?}");
    assert!(found.contains(&"step == orig(step)".to_owned()), "{found:#?}");

    let picture = project
        .sh("whybroke-infer-fsa traces -o automata && whybroke show --dot automata | dot -Tsvg");
    assert!(
        picture.contains("push at main.c:5") && picture.contains("a call of check"),
        "{picture}"
    );
    project.refuses("whybroke show --dot traces", 2, &["--dot is for automata"]);
}

const DECLS: &str = r"decl-version 2.0
var-comparability implicit

# A comment.
ppt std.sum(int\_*):::ENTER
ppt-type enter
variable a[..]
  var-kind array
  array 1
  dec-type int[]
  rep-type int[]
  comparability 1[2]
variable name
  var-kind variable
  dec-type char*
  rep-type java.lang.String
  comparability 3

ppt std.sum(int\_*):::EXIT9
ppt-type subexit
variable a[..]
  var-kind array
  array 1
  dec-type int[]
  rep-type int[]
  comparability 1[2]
variable return
  var-kind return
  dec-type int
  rep-type int
  comparability 4
variable LIMIT
  var-kind variable
  dec-type int
  rep-type int
  constant 7
  comparability 4
";

fn calls(numbers: std::ops::Range<i32>) -> String {
    let call = |it: i32| {
        let array = format!("a[..]\n[{it} {}]\n1", it * it + 1);
        let name = if it % 2 == 0 { "\"a \\\"b\\\"\\n\"\n1" } else { "nonsensical\n2" };
        let point =
            |tag: &str| format!("\nstd.sum(int\\_*):::{tag}\nthis_invocation_nonce\n{it}\n{array}");
        format!("{}\nname\n{name}\n{}\nreturn\n7\n1\n", point("ENTER"), point("EXIT9"))
    };
    numbers.map(call).collect()
}

#[test]
fn daikons_files_read_the_same_however_they_are_saved_or_split() {
    let (project, whole) = (Project::new(), format!("{DECLS}{}", calls(0..40)));
    let model = |files: &str| {
        project.sh(&format!("whybroke-infer-invariants {files} -o model"));
        project.show_json("model")["points"].take()
    };
    project.write("a.dtrace", &whole);
    let clean = model("a.dtrace");
    let found = [":::ENTER", ":::EXIT"].map(|it| conditions(&project, "model", it)).concat();
    for planted in [
        r#"name == "a \"b\"\n""#,
        "a[..] is sorted by <",
        "a[..] == orig(a[..])",
        "return == LIMIT (7)",
    ] {
        assert!(found.contains(&planted.to_owned()), "{planted} is not in {found:#?}");
    }
    for saved in [
        format!("\u{feff}{}", whole.replace('\n', "\r\n")),
        whole.replace('\n', " \n"),
        whole.trim().to_owned(),
    ] {
        project.write("b.dtrace", saved);
        assert_eq!(model("b.dtrace -j2"), clean);
    }
    project.write("s.decls", DECLS);
    project.write("1.dtrace", calls(0..15));
    project.write("2.dtrace", calls(15..40));
    project.sh("gzip s.decls 2.dtrace && whybroke-infer-invariants 1.dtrace s.decls.gz -o part");
    assert_eq!(model("2.dtrace.gz s.decls.gz part"), clean);
}

#[test]
fn a_malformed_dtrace_is_refused_with_its_line() {
    let (project, whole) = (Project::new(), format!("{DECLS}{}", calls(0..3)));
    for (old, new, phrases) in [
        ("[1 2]", "[1 x]", [":63:", "a value of the type of a[..]"]),
        ("return\n7\n1", "return\n99999999999999999999\n1", [":56:", "99999999999999999999"]),
        ("return\n7\n1", "return\n7\n5", [":57:", "the flag 0, 1 or 2"]),
        ("\nname\n", "\nmane\n", [":45:", "expected the variable name"]),
        ("7\n1\n\n", "7\n1\n", [":58:", "blank line"]),
        (":::EXIT9\nthis", ":::EXIT8\nthis", [":49:", "not declared"]),
        ("rep-type int[]", "rep-type matrix", [":11:", "no known type"]),
        ("decl-version 2.0", "DECLARE", [":1:", "only version 2.0"]),
    ] {
        project.write("bad.dtrace", whole.replacen(old, new, 1));
        project.refuses("whybroke-infer-invariants bad.dtrace -o model", 1, &phrases);
    }
    project.write("cut.dtrace", &whole[..whole.len() - 4]);
    project.refuses(
        "whybroke-infer-invariants cut.dtrace -o model",
        1,
        &["cut.dtrace:", "the end of the sample"],
    );
    project.write("whole.dtrace", &whole);
    project.sh("gzip -c whole.dtrace | head -c 200 > cut.dtrace.gz");
    project.refuses(
        "whybroke-infer-invariants cut.dtrace.gz -o model",
        1,
        &["cannot read cut.dtrace.gz"],
    );
}
