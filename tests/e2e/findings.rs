//! Where `check` finds that runs of small C programs leave the models.

use serde_json::{Value, json};

use crate::project::{Project, chain, culprit};

const OPTIONS: &str = "--good good --build 'cc main.c -o program' --test-list list --same-output";

fn with_inputs(source: &str, inputs: impl Iterator<Item = i32>) -> Project {
    let list: String = inputs.map(|input| format!("./program {input}\n")).collect();
    Project::with_good(&[("main.c", source), ("list", &list)])
}

/// The anomalies of one failure, each as `function:line text`.
fn anomalies(project: &Project, failure: usize) -> Vec<String> {
    let chains = project.show_json("whybroke-out/artifacts/findings")["chains"].take();
    let line = |it: &Value| {
        let [function, seen, expected] =
            [&it["place"]["function"], &it["seen"], &it["expected"]].map(|it| it.as_str().unwrap());
        format!("{function}:{} {seen}; {expected} ({})", it["place"]["line"], it["count"])
    };
    chains[failure]["anomalies"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_skipped_call_is_an_automaton_step_and_a_new_helper_is_not() {
    let project = with_inputs(
        "#include <stdio.h>
#include <stdlib.h>
static int ready(int n) { return n >= 0; }
static void open_it(void) { puts(\"open\"); }
static void close_it(void) { puts(\"close\"); }
static void work(int n) {
    open_it();
    if (ready(n))
        close_it();
}
int main(int argc, char **argv) {
    work(atoi(argv[1]));
    return 0;
}
",
        0..3,
    );
    project.edit("main.c", "n >= 0", "n > 0");
    project.edit(
        "main.c",
        "static void work",
        "static void prepare(void) { open_it(); }\nstatic void work",
    );
    project.edit("main.c", "    open_it();\n", "    prepare();\n");
    for extra in ["", "--no-isolate"] {
        project.analyze(&format!("{OPTIONS} {extra}"));
        assert_eq!(
            anomalies(&project, 0),
            [
                "work:11 work goes to line 11 after a call of ready; passing runs went on with line 10 (1)"
            ]
        );
    }
}

#[test]
fn repeats_fold_and_unmentioned_variables_are_filtered() {
    let project = with_inputs(
        "#include <stdio.h>
#include <stdlib.h>
int noise = 1;
static int step(int i) {
    return i % 7;
}
int main(int argc, char **argv) {
    int count = atoi(argv[1]);
    for (int i = 0; i < count; i++)
        printf(\"%d\\n\", step(i));
    return 0;
}
",
        1..10,
    );
    project.edit("main.c", "noise = 1", "noise = 2");
    project.edit("main.c", "i % 7", "i > 5 ? -i : i");
    let report = project.analyze(OPTIONS);
    assert_eq!(report["failures"].as_array().unwrap().len(), 1, "one cause is one entry");
    assert_eq!(
        report["failures"][0]["tests"],
        json!(["./program 7", "./program 8", "./program 9"])
    );

    project.analyze(&format!("{OPTIONS} --no-isolate"));
    assert_eq!(
        anomalies(&project, 2)[0],
        "step:5 step returns -6; passing runs always had return >= 0 (3)"
    );
    assert_ne!(project.show_json("whybroke-out/artifacts/findings")["chains"][2]["filtered"], 0);
}

const LOOKUP: &str = "#include <stdlib.h>
static int table[4];
static int *find(int key) {
    return &table[key % 4];
}
int main(int argc, char **argv) {
    int *slot = find(atoi(argv[1]));
    return *slot;
}
";

#[test]
fn a_crash_ends_the_chain() {
    let project = with_inputs(LOOKUP, 0..9);
    project.edit("main.c", "&table[key % 4]", "key < 8 ? &table[key % 4] : NULL");
    for tracer in ["native", "gdb"] {
        let steps = chain(&project.analyze(&format!("{OPTIONS} --tracer {tracer}"))["failures"][0]);
        assert_eq!(steps[0], "flow find:4 `key < 8` is false, as key = 8, so find returns");
        assert_eq!(
            steps[1],
            "value find:4 find returns NULL; the passing run has &table; passing runs always had return != null"
        );
        assert!(
            steps.last().unwrap().starts_with(
                "crash main:8 the program was killed by SIGSEGV here, with slot = NULL"
            ),
            "{steps:?}"
        );
    }
}

#[test]
fn a_hang_is_a_regression() {
    let project = with_inputs(LOOKUP, 0..3);
    project.edit(
        "main.c",
        "    return &",
        "    while (key == 2) key += 0 * table[0];\n    return &",
    );
    let report = project.analyze(&format!("{OPTIONS} --timeout 2"));
    assert_eq!(report["tests"]["regressed"], json!(["./program 2"]));
    assert_eq!(culprit(&report["failures"][0]), ["main.c:4"]);
    let steps = chain(&report["failures"][0]);
    assert!(
        steps.last().unwrap().starts_with("crash find:4 the program is still running"),
        "{steps:?}"
    );
    assert_eq!(report["failures"][0]["chain"][0]["callers"][0]["function"], "main");
    assert!(steps[0].contains("find keeps looping: `key == 2` stays true"), "{steps:?}");
}
