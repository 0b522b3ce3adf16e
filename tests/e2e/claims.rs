//! The checker that tests a chain's claims under GDB, and the scripts that stop either run at a step.

use std::collections::BTreeMap;

use crate::chains::{OPTIONS, broken};
use crate::project::Project;

const ORDERS: &str = r#"#include <setjmp.h>
#include <stdio.h>
static jmp_buf refusal;
static int total, is_wrapped;
static void wrap(void) {
    is_wrapped = 1;
}
static void add(int count) {
    int sum = count * 7;
    if (sum >= 21)
        wrap();
    total += sum;
}
int main(void) {
    for (int count = 1; count <= 3; count++)
        add(count);
    if (!setjmp(refusal) && !is_wrapped)
        longjmp(refusal, 1);
    printf("%d %d\n", total, is_wrapped);
}
"#;

const STRICTER: (&str, &str) = ("sum >= 21", "sum > 21");

/// Makes one claim of each type false, and returns for each type whether the checker finds that.
fn planted(project: &Project, questions: &str) -> BTreeMap<String, bool> {
    serde_json::from_str(&project.check_claims(&format!("--plant {questions}"))).unwrap()
}

#[test]
fn a_false_claim_of_each_type_is_found() {
    let program = |body: &str| {
        let headers = ["assert", "setjmp", "stdlib", "sys/wait", "unistd"]
            .map(|it| format!("#include <{it}.h>\n"));
        format!("{}jmp_buf back;\nint main(void) {{\nint size = 1;\n{body}\n}}\n", headers.concat())
    };
    let mut cases = vec![(ORDERS.to_owned(), STRICTER, "--same-output", "main.c:12:2")];
    for (body, options) in [
        ("char *own = malloc(4);\nif (size > 1)\nfree(own);\nfree(own);", ""),
        ("assert(size == 1);", ""),
        (
            "int left = -3;\nwhile (left < size)\nleft += left < 1 || usleep(1000);",
            "--timeout 1 --no-rerun",
        ),
        (
            "int got = setjmp(back);\nif (!got)\nlongjmp(back, size);\nreturn got != 1;",
            "--no-rerun",
        ),
    ] {
        cases.push((program(body), ("size = 1", "size = 2"), options, ""));
    }
    let start = "if (!fork())\nexeclp(\"test\", \"test\", \"a\", \"=\", \"a\", NULL);\nwait(&size);\nreturn size != 0;";
    cases.push((program(start), ("\"a\", NULL", "\"b\", NULL"), "", ""));
    let mut found = BTreeMap::new();
    for (source, edit, options, questions) in cases {
        let project = broken(&source, &[edit]);
        project.analyze(&format!("{OPTIONS} {options}"));
        let own = planted(&project, questions);
        assert!(own.values().all(|&is_found| is_found), "{own:?} in {source}");
        found.extend(own);
    }
    assert_eq!(
        Vec::from_iter(found.keys()),
        [
            "absence",
            "branch",
            "call",
            "command",
            "complaint",
            "count",
            "end",
            "jump",
            "output",
            "place",
            "still",
            "use",
            "value",
            "visits",
            "way",
            "write"
        ]
    );
}

#[test]
fn the_answers_of_why_are_true_on_every_line() {
    let project = broken(ORDERS, &[STRICTER]);
    project.analyze(&format!("{OPTIONS} --same-output"));
    let lines = [6, 8, 9, 10, 11, 12, 15, 16, 17, 18, 19].map(|it| format!("main.c:{it}"));
    let verdicts = project.check_claims(&format!("{} main.c:12:2 main.c:15:4", lines.join(" ")));
    assert!(!verdicts.contains("untested"), "{verdicts}");
}

#[test]
fn a_test_within_a_macro_is_written_as_c_that_has_the_same_outcome() {
    let source = "\
#define IF_ROOM(n) if (end - top > (n)) score += 1
#define IF_BYTES(n) if ((char *)end - (char *)top > (n)) score += 2
#define IF_DIGIT(c) if ((unsigned)((c) - '0') <= 9) score += 4
#define IF_LEFT(n) if ((n)-- > 0) score += 8
long stack[8], *top = stack + 2, *end = stack + 6;
int main(void) {
    int score = 0, sign = '+', left = 1, few = 3, many = 20;
    IF_ROOM(few);
    IF_BYTES(many);
    IF_DIGIT(sign);
    IF_LEFT(left);
    return score != 11;
}
";
    let project = broken(source, &[("score = 0", "score = 1")]);
    project.analyze(OPTIONS);
    project.check_claims("main.c:8 main.c:9 main.c:10 main.c:11");
    let said = project.sh("for line in 8 9 10; do whybroke why main.c:$line; done");
    for clause in
        ["end - top > few", "(char *)end - (char *)top > many", "(unsigned)(sign - 48) <= 9"]
    {
        assert!(said.contains(clause), "no {clause} in {said}");
    }
}

#[test]
fn a_struct_that_comes_back_in_a_register_is_written_by_the_caller() {
    let source = "\
struct range { int low, high; };
static struct range make(void) {
    return (struct range){1, 4};
}
int main(void) {
    struct range own = make();
    return own.high != 4;
}
";
    let project = broken(source, &[("1, 4", "1, 5")]);
    project.analyze(OPTIONS);
    project.check_claims("main.c:7");
    let said = project.sh("whybroke why main.c:7");
    assert!(said.contains("5, from main.c:6"), "{said}");
}

#[test]
fn a_rerun_under_gdb_has_no_variable_that_the_traced_run_lacked() {
    let source = "extern char **environ;\nint main(void) {\n    int count = 0;\n    while (environ[count])\n        count++;\n    int size = count + 1;\n    return size - count - 1;\n}\n";
    let project = broken(source, &[("count + 1", "count + 2")]);
    let found = project.explain(OPTIONS);
    let script = found["chain"][0]["gdb"].as_str().unwrap();
    let said = project.sh(&format!("cd whybroke-out && SPARE=1 {script} -batch -ex 'print count'"));
    let count = said.lines().last().unwrap().strip_prefix("$1 = ").unwrap();
    assert!(
        found["chain"][0]["text"].as_str().unwrap().ends_with(&format!("count = {count}")),
        "{found:#}"
    );
}

#[test]
fn each_step_has_a_script_for_both_runs_that_never_runs_another_version() {
    let project = broken(ORDERS, &[STRICTER, ("main(void)", "main()")]);
    let report = project.analyze(&format!("{OPTIONS} --same-output"));
    let steps = report["failures"][0]["chain"].as_array().unwrap();
    assert!(steps.iter().all(|it| it["gdb"].is_string() && it["gdb_passing"].is_string()));
    let stop = |key: &str| {
        let script = steps.last().unwrap()[key].as_str().unwrap();
        project
            .sh(&format!("cd whybroke-out && {script} -batch -ex 'print is_wrapped' 2>&1 || true"))
    };
    for (key, wrapped) in [("gdb", "$1 = 0"), ("gdb_passing", "$1 = 1")] {
        let said = stop(key);
        assert!(said.contains("printf") && said.contains(wrapped), "{said}");
    }
    project.sh("rm -r \"$XDG_CACHE_HOME\"/whybroke/trees/*/u*");
    assert!(stop("gdb_passing").contains("run the analysis again"));
}

#[test]
fn a_tests_own_timeout_does_not_end_the_run_on_its_way_to_a_step() {
    // The limit has run out by the time that the program gets to the step, but only under GDB.
    let source = "#include <stdlib.h>\n#include <unistd.h>\nint main(void) {\n    \
                  sleep(getenv(\"IS_SLOW\")[0] == 'y' ? 5 : 0);\n    int size = 1;\n    return size - 1;\n}\n";
    let project = broken(source, &[("size = 1", "size = 2")]);
    project.sh(
        "IS_SLOW=n whybroke analyze --good good --build 'cc main.c' --test 'timeout 3 ./a.out'",
    );
    let said =
        project.sh("IS_SLOW=y gdb -q -batch -x whybroke-out/steps/1-2.gdb -ex 'print size' 2>&1");
    assert!(said.ends_with("$1 = 2\n"), "{said}");
}

#[test]
fn a_run_that_is_stopped_from_outside_has_no_exact_counts() {
    let source = "#include <unistd.h>
int main(void) {
    int size = 1;
    while (size > 1)
        usleep(50000);
    return 0;
}
";
    let project = broken(source, &[("size = 1", "size = 2")]);
    for test in ["--test 'timeout 1 ./a.out'", "--test ./a.out --timeout 1"] {
        project.sh(&format!("whybroke analyze --good good --build 'cc main.c' --no-rerun {test}"));
        let said = project.sh("whybroke why main.c:5; whybroke why main.c:6");
        assert!(said.contains("The failing run comes here at least "), "{said}");
        assert!(said.contains("failing run does not come here before its trace ends."), "{said}");
    }
}

#[test]
fn a_register_variable_comes_from_its_write_and_not_from_its_last_read() {
    let source = "static int twice(int count) {
    return 2 * count;
}
int main(void) {
    register int size = twice(1), copy;
    int sum = twice(size);
    sum += twice(size);
    copy = size;
    sum += twice(copy);
    return sum + size != 14;
}
";
    let project = broken(source, &[("twice(1)", "twice(2)")]);
    project.analyze(OPTIONS);
    project.check_claims("main.c:7 main.c:8 main.c:9 main.c:10");
    let said = project.sh("whybroke why main.c:10");
    assert!(said.contains("size\n  failing: 4, from main.c:5"), "{said}");
}

#[test]
fn a_visit_spans_the_other_lines_of_its_statement_and_no_landing_pad_is_one() {
    let source = "#include <vector>
static int twice(int count) {
    if (count > 9)
        throw count;
    return 2 * count;
}
int main() {
    int sum = 0, step = 1;
    auto add = [&sum, step](int more) {
        sum += more + step;
    };
    for (int round = 0; round < 2; round++)
        add(twice(round) +
            twice(step));
    std::vector<int> items{sum, 3};
    try {
        twice(10);
    } catch (int) {
    }
    return items[0] != 8;
}
";
    let project = Project::with_good(&[("main.cpp", source)]);
    project.edit("main.cpp", "step = 1", "step = 2");
    for compiler in ["g++", "clang++"] {
        project.analyze(&format!("--good good --build '{compiler} main.cpp' --test ./a.out"));
        project.check_claims("main.cpp:4 main.cpp:10 main.cpp:12 main.cpp:13 main.cpp:15");
        for (line, times) in
            [(4, "once"), (10, "2 times"), (12, "3 times"), (13, "2 times"), (15, "once")]
        {
            let said = project.sh(&format!("whybroke why main.cpp:{line}"));
            assert!(
                said.contains(&format!("failing run comes here {times}")),
                "{compiler}: {said}"
            );
        }
    }
}

#[test]
fn a_computed_goto_may_lead_to_a_label_that_code_also_falls_into() {
    let source = "int main(void) {
    int way = 0, sum = 0;
    static void *ways[] = {&&one, &&two};
    goto *ways[way];
one:
    sum += 10;
two:
    sum += way;
    return sum != 10;
}
";
    let project = broken(source, &[("way = 0", "way = 1")]);
    project.analyze("--good good --build 'clang main.c' --test ./a.out");
    project.check_claims("main.c:8");
    assert!(project.sh("whybroke why main.c:8").contains("1, from main.c:2"));
}

#[test]
fn the_instances_of_a_template_share_the_visits_of_its_lines() {
    let source = "template <class T> struct Stack {
    T items[4]{};
    int top = 0;
    void push(const T &item) { items[top++] = item; }
    T pop() {
        return items[--top];
    }
};
int main() {
    Stack<int> ints;
    Stack<double> reals;
    ints.push(1);
    reals.push(1.5);
    return ints.pop() + reals.pop() != 2.5;
}
";
    let project = Project::with_good(&[("main.cpp", source)]);
    project.edit("main.cpp", "push(1)", "push(2)");
    project.analyze("--good good --build 'c++ main.cpp' --test ./a.out");
    project.check_claims("main.cpp:4 main.cpp:6 main.cpp:7");
    let said = project.sh("whybroke why main.cpp:4");
    assert!(said.contains("failing run comes here 2 times"), "{said}");
}

#[test]
fn a_visit_starts_at_the_inlined_call_of_its_line() {
    let source = "static inline __attribute__((always_inline)) int next(void) {
    static int count;
    return ++count;
}
static inline __attribute__((always_inline)) void skip(void) {
    next();
}
int main(void) {
    int sum = 0;
    for (int round = 0; round < 3; round++) {
        skip();
        sum += next() * 2;
    }
    return sum != 24;
}
";
    let project = broken(source, &[("* 2", "* 3")]);
    project.analyze(OPTIONS);
    project.check_claims("main.c:6 main.c:11 main.c:12:2");
    let said = project.sh("whybroke why main.c:11");
    assert!(said.contains("failing run comes here 3 times"), "{said}");
}
