//! The chain against the twin, and its confirmation, on small programs with one reproducer.

use serde_json::{Value, json};

use crate::project::{Project, chain, from_change};

pub const OPTIONS: &str = "--good good --build 'cc main.c -o program -pthread' --test ./program";

/// A program whose good version has the first text of each edit.
pub fn broken(source: &str, edits: &[(&str, &str)]) -> Project {
    let project = Project::with_good(&[("main.c", source)]);
    edits.iter().for_each(|(old, new)| project.edit("main.c", old, new));
    project
}

/// Its one failure.
pub fn failure(source: &str, edits: &[(&str, &str)], options: &str) -> Value {
    broken(source, edits).explain(&format!("{OPTIONS} {options}"))
}

/// That field of each step.
pub fn field(failure: &Value, name: &str) -> Value {
    failure["chain"].as_array().unwrap().iter().map(|it| it[name].clone()).collect()
}

const SHOP: &str = r#"#include <stdio.h>
struct order { int count; int price; int gift; };
static int discount(int count) {
    return count >= 3 ? 10 : 0;
}
static void wrap(struct order *order) {
    order->gift = 1;
}
static int total(struct order *order) {
    int sum = 0;
    for (int i = 0; i < order->count; i++)
        sum += order->price;
    if (discount(order->count) > 0)
        wrap(order);
    return sum;
}
int main(void) {
    struct order order = {3, 7, 0};
    int sum = total(&order);
    printf("%d %d\n", sum, order.gift);
}
"#;

const STRICTER: (&str, &str) = ("count >= 3 ? 10", "count > 3 ? 10");

#[test]
fn a_chain_leads_from_the_culprit_through_unchanged_code_to_the_output() {
    let found = failure(SHOP, &[STRICTER], "--same-output");
    assert_eq!(
        chain(&found),
        [
            "flow discount:4 `count > 3` is false, as count = 3, so discount returns",
            "value discount:4 discount returns 0; the passing run has 10",
            "flow total:13 `discount(order->count) > 0` is false, as discount() = 0, order->count = 3, so total skips line 14; \
             in the passing run discount() = 10, and total calls wrap",
            r#"value main:20 printf writes "21 0\n", with order.gift = 0; the passing run writes "21 1\n""#,
        ]
    );
    assert_eq!(field(&found, "link"), json!([null, "control", "data", "omitted"]));
    assert_eq!(field(&found, "role"), json!(["change", "change", "effect", "symptom"]));
    assert_eq!(field(&found, "look_first"), json!([true, false, false, false]));
    assert_eq!(field(&found, "proof"), json!(["alone", "alone", "alone", null]));
    assert_eq!(found["comparison"]["with"], "twin");
    assert_eq!(
        found["chain"][2]["callers"][0],
        json!({"file": "main.c", "line": 19, "function": "main"})
    );

    let unproven = failure(SHOP, &[STRICTER], "--same-output --no-rerun");
    assert_eq!(chain(&unproven), chain(&found));
    assert!(unproven["chain"].as_array().unwrap().iter().all(|it| it["confirmed"] == false));
}

#[test]
fn a_refactoring_in_the_diff_adds_no_step() {
    let plain = from_change(&failure(SHOP, &[STRICTER], "--same-output"));
    let edits = [
        STRICTER,
        (
            "    int sum = 0;\n    for (int i = 0; i < order->count; i++)\n        sum += order->price;",
            "    int unit = order->price;\n    int left = order->count;\n    int sum = unit * left;",
        ),
        ("struct order { int count;", "struct order { long spare; int count;"),
        ("{3, 7, 0}", "{0, 3, 7, 0}"),
    ];
    for (options, with) in [("", "twin"), ("--no-isolate", "good")] {
        let found = failure(SHOP, &edits, &format!("--same-output {options}"));
        assert_eq!(
            (from_change(&found), &found["comparison"]["with"]),
            (plain.clone(), &json!(with))
        );
        assert_eq!(found["comparison"]["weakness"].is_string(), with == "good");
    }
}

#[test]
fn addresses_times_process_ids_and_paths_add_no_step() {
    let source = r#"#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
static int twice(int n) {
    return 2 * n;
}
int main(void) {
    char folder[4096];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long id = getpid(), address = (long)malloc(1), nanoseconds = now.tv_nsec;
    printf("%ld %ld %ld %ld\n", id, address, nanoseconds, (long)time(0));
    puts(getcwd(folder, sizeof folder));
    int result = twice(4);
    return result != 8;
}
"#;
    assert_eq!(
        chain(&failure(source, &[("2 * n", "3 * n")], "")),
        [
            "value twice:6 twice returns 12, with n = 4; the passing run has 8",
            "value main:16 the program exited with status 1, with result = 12; in the passing run it exited with status 0, with result = 8",
        ]
    );
}

#[test]
fn values_of_each_kind_are_forced() {
    let source = "struct state { unsigned low : 3, mode : 2; float rate; int (*step)(int); int *spare; };
static int up(int n) { return n + 1; }
static int down(int n) { return n - 1; }
static double half(double x) { return x / 2; }
static void start(struct state *state, int *room) {
    state->mode = 2;
    state->rate = 1.5f;
    state->step = up;
    state->spare = 0;
}
int main(void) {
    static struct state state = {5};
    int room;
    start(&state, &room);
    if (state.mode != 2 || state.rate != 1.5f || state.step(1) != 2 || state.spare || half(3) != 1.5)
        return 1;
    return state.low != 5;
}
";
    for (edit, first) in [
        (
            ("mode = 2", "mode = 1"),
            "state->mode becomes 1, from state->mode = 0; the passing run has 2",
        ),
        (("rate = 1.5f", "rate = 2.5f"), "state->rate becomes 2.5; the passing run has 1.5"),
        (("step = up", "step = down"), "state->step becomes &down; the passing run has &up"),
        (("spare = 0", "spare = room"), "state->spare becomes &room; the passing run has NULL"),
        (("x / 2", "x / 4"), "half returns 0.75, with x = 3.0; the passing run has 1.5"),
    ] {
        let step = &failure(source, &[edit], "")["chain"][0];
        assert_eq!((&step["text"], &step["confirmed"]), (&json!(first), &json!(true)));
    }
}

#[test]
fn a_value_that_differs_again_and_again_is_forced_each_time() {
    let source = "static int cost(int n) {
    return n + 1;
}
int main(void) {
    int total = 0;
    for (int i = 0; i < 5; i++)
        total += cost(i);
    return total != 15;
}
";
    let found = failure(source, &[("n + 1", "n + 2")], "");
    assert!(chain(&found)[0].starts_with("value cost:2 cost returns"), "{found}");
    assert_eq!(found["chain"][0]["confirmed"], true);
}

#[test]
fn a_stale_value_is_told_with_the_unchanged_function_that_outdated_it() {
    let source = r#"#include <stdio.h>
#include <string.h>
struct text { char *letters; size_t size; };
static void start(struct text *text, char *letters) {
    text->letters = letters;
    text->size = strlen(letters);
}
static void trim(struct text *text) {
    text->letters[2] = 0;
}
static size_t size(struct text *text) {
    return strlen(text->letters);
}
int main(void) {
    char letters[] = "ab  ";
    struct text text;
    start(&text, letters);
    trim(&text);
    printf("%zu\n", size(&text));
}
"#;
    let steps = chain(&failure(
        source,
        &[("return strlen(text->letters)", "return text->size")],
        "--same-output",
    ));
    assert!(steps[0].starts_with("value start:6 text->size becomes 4,"), "{steps:#?}");
    assert!(
        steps[1].starts_with(
            r"value trim:9 text->letters[2] becomes '\0'; the passing run has the same"
        )
    );
    assert!(
        steps[2].starts_with(
            "value size:12 size returns 4, with text->size = 4; the passing run has 2"
        )
    );
}

#[test]
fn calls_are_aligned_through_a_rewrite() {
    let source = "static int quiet;
static int report(int code) {
    if (quiet)
        return 0;
    return code;
}
static int finish(int code) {
    quiet = 1;
    return report(code);
}
int main(void) {
    return finish(3);
}
";
    let rewrite = (
        "static int finish(int code) {\n    quiet = 1;\n    return report(code);",
        "static int relay(int code) { return report(code); }\nstatic int finish(int code) {\n    return relay(code);",
    );
    let found = failure(source, &[rewrite], "--no-isolate");
    let steps = chain(&found);
    assert!(
        steps[0].ends_with("quiet is not set; in the passing run, in its place, quiet becomes 1"),
        "{steps:#?}"
    );
    assert!(
        steps[1].starts_with("flow report:3 `quiet` is false")
            && found["chain"][1]["confirmed"] == true
    );
    assert_eq!(
        field(&found, "link").as_array().unwrap().iter().filter(|it| it.is_null()).count(),
        1,
        "{steps:#?}"
    );
}

#[test]
fn the_cause_and_the_failure_may_lie_in_two_threads() {
    let source = "#include <pthread.h>
static int answer;
static void *work(void *unused) {
    answer = 42;
    return 0;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, work, 0);
    pthread_join(thread, 0);
    return answer != 42;
}
";
    let found = failure(source, &[("answer = 42", "answer = 41")], "");
    let steps = chain(&found);
    assert_eq!(steps[0], "value work:4 answer becomes 41; the passing run has 42");
    assert!(
        steps[1].starts_with("value main:11 the program exited with status 1, with answer = 41"),
        "{steps:?}"
    );
    assert_eq!(field(&found, "link"), json!([null, "thread"]));
    assert_eq!(found["chain"][0]["confirmed"], true);
}

#[test]
fn the_reduced_input_is_traced_when_its_story_is_shorter() {
    let source = r#"#include <stdio.h>
static int weight(int letter) {
    return letter == 'x' ? 2 : 1;
}
int main(int argc, char **argv) {
    FILE *file = fopen(argv[1], "r");
    int total = 0;
    for (int letter; (letter = getc(file)) != EOF;) {
        if (letter == 'd')
            total *= 2;
        if (letter == 's')
            total -= 7;
        if (letter == 'x')
            total += weight(letter);
    }
    printf("%d\n", total);
}
"#;
    let project = Project::with_good(&[("main.c", source), ("input.txt", "xds\n")]);
    project.edit("main.c", "? 2 : 1", "? 3 : 1");
    let options =
        "--good good --build 'cc main.c' --tests input.txt --run './a.out {}' --same-output";
    let whole = project.explain(&format!("{options} --no-reduce"));
    let terminal = project.sh(&format!("whybroke analyze {options} --stacks"));
    project.check_claims("");
    let reduced = &project.json("whybroke-out/report.json")["failures"][0];
    assert_eq!([&whole, reduced].map(|own| &own["comparison"]["omitted_steps"]), [2, 0]);
    assert!(
        reduced["comparison"]["reduced_input"] == true && reduced["chain"][0]["confirmed"] == true
    );
    assert!(
        terminal.contains("on the reduced input")
            && terminal.contains("called from main at main.c:14")
    );
}

#[test]
fn what_passing_tests_also_break_is_intended() {
    let source = "#include <stdio.h>
#include <stdlib.h>
static int level(int n, int mode) {
    return n % 2;
}
int main(int argc, char **argv) {
    int n = atoi(argv[1]), sum = 0;
    for (int i = 0; i < 30; i++)
        sum += level(i, n);
    puts(n == 9 && sum > 15 ? \"high\" : \"fine\");
}
";
    let judged = |inputs: &[u8]| {
        let list: String = inputs.iter().map(|it| format!("./program {it}\n")).collect();
        let project = Project::with_good(&[("main.c", source), ("list", &list)]);
        project.edit("main.c", "n % 2", "n % 2 + 5 * (mode > 0)");
        let options = "--good good --build 'cc main.c -o program' --test-list list --same-output";
        project.explain(options)["chain"][0]["unusual"].take()
    };
    assert_eq!([judged(&[0, 9]), judged(&[0, 1, 9])], [true, false]);
    assert_eq!(judged(&[9]), false, "with no passing test, nothing is unusual");
}

#[test]
fn a_test_that_closes_its_output_and_hangs_is_ended_when_traced() {
    let source =
        "#include <unistd.h>\nint main(void) {\n    close(1), close(2);\n    return 0;\n}\n";
    let found = broken(source, &[("return 0", "return pause()")])
        .explain("--good good --build 'cc main.c' --test 'exec ./a.out' --timeout 1 --no-rerun");
    assert!(chain(&found).last().unwrap().starts_with("crash main:4"), "{found:#}");
}

#[test]
fn a_few_bits_of_an_address_add_no_step() {
    let source = "#include <stdio.h>
#include <stdlib.h>
static long hash(void *key) {
    return (long)key >> 4;
}
int main(void) {
    int size = 16;
    void *spare = malloc(size), *key = malloc(1);
    int bucket = hash(key) & 15;
    char seen[16] = {0};
    seen[bucket] = 1;
    printf(\"%d\\n\", size);
}
";
    let steps = chain(&failure(source, &[("size = 16", "size = 64")], "--same-output")).concat();
    assert!(steps.contains("size becomes 64") && !steps.contains("bucket"), "{steps}");
}

const SIZES: &str = r#"#include <stdio.h>
static int kind(int size) {
    return size / 2;
}
static void describe(int size) {
    switch (kind(size)) {
    case 0: puts("none"); break;
    case 1: puts("tiny"); break;
    case 2: puts("small"); break;
    case 3: printf("%s", "medium"); break;
    case 4: puts("large"); break;
    case 5: puts("huge"); break;
    }
}
int main(void) {
    describe(5);
}
"#;

#[test]
fn a_jump_table_is_told_by_its_value_and_not_by_its_range_check() {
    let found = failure(SIZES, &[("size / 2", "(size + 1) / 2")], "--same-output --no-rerun");
    assert_eq!(
        chain(&found)[1],
        "flow describe:6 kind() = 3, size = 5, so describe calls printf; in the passing run kind() = 2, and describe calls puts"
    );
}

const DIGITS: &str = r#"#include <cstdio>
static int digits(int count) {
    if (count > LIMIT)
        throw "too long";
    return count;
}
static void say(const char *text) {
    puts(text);
}
static void complain(const char *why) {
    say(why);
}
static void approve(int count) {
    say(count ? "fine" : "empty");
}
int main() {
    try {
        approve(digits(6));
    } catch (const char *why) {
        complain(why);
    }
}
"#;

#[test]
fn a_branch_is_told_when_either_run_throws_out_of_its_call() {
    for (good, bad, outcome) in [
        ("> 8", "> 4", "true, as count = 6, so digits throws"),
        ("> 4", "> 8", "false, as count = 6, so digits returns"),
    ] {
        let project = Project::with_good(&[("main.cpp", &DIGITS.replace("> LIMIT", good))]);
        project.edit("main.cpp", good, bad);
        let found = project.explain(
            "--good good --build 'c++ main.cpp -o program' --test ./program --same-output",
        );
        let (steps, proofs) = (chain(&found), field(&found, "proof"));
        let first = format!("flow digits:3 `count {bad}` is {outcome}");
        assert!(steps[0].starts_with(&first), "{steps:?}");
        assert!(!steps[0].contains("say"), "{steps:?}");
        assert_eq!(proofs[0], "alone");
    }
}

#[test]
fn an_output_that_ends_too_soon_is_told_at_the_failing_runs_own_call() {
    let source = "#include <stdio.h>\nint main(void) {\n    int size = 4;\n    fwrite(\"abc\", 1, 3, stdout);\n    \
                  if (size == 4)\n        puts(\"d\");\n}\n";
    let last = chain(&failure(source, &[("size = 4", "size = 5")], "--same-output")).pop().unwrap();
    assert!(last.starts_with(r#"value main:4 fwrite writes "abc""#), "{last}");
}

#[test]
fn a_lost_guard_is_told_by_its_condition() {
    let guard = "    if (age < 18)\n        return 0;\n";
    let source = format!(
        "int may_vote(int age) {{\n{guard}    return 1;\n}}\nint main(void) {{\n    return may_vote(17);\n}}\n"
    );
    let steps = chain(&failure(&source, &[(guard, "")], "--no-rerun"));
    assert!(
        steps[0].contains("`age < 18` is not tested") && steps[0].contains("age = 17"),
        "{steps:#?}"
    );
}

#[test]
fn a_field_that_only_new_code_keeps_is_told_with_the_write_that_outdated_it() {
    let source = r#"struct item { struct item *next; };
struct list { struct item *first, *last; };
static void attach(struct item *end, struct item *item) {
    end->next = item;
}
static void append(struct list *list, struct item *item) {
    struct item *end = list->first;
    while (end->next)
        end = end->next;
    attach(end, item);
}
static void cut_after(struct item *item) {
    item->next = 0;
}
int main(void) {
    struct item a = {0}, b = {0}, c = {0}, d = {0};
    struct list list = {&a, &a};
    append(&list, &b);
    append(&list, &c);
    cut_after(&b);
    append(&list, &d);
    return b.next == 0;
}
"#;
    let walk = "    struct item *end = list->first;\n    while (end->next)\n        end = end->next;\n    attach(end, item);\n";
    let shortcut = "    attach(list->last, item);\n    list->last = item;\n";
    let steps = chain(&failure(source, &[(walk, shortcut)], "--no-rerun"));
    let position = |text| steps.iter().position(|it| it.contains(text));
    let (stale, newer) = (position("list->last becomes &c"), position("cut_after:11"));
    assert!(stale.is_some() && stale < newer, "{steps:#?}");
}

#[test]
fn the_branch_that_went_past_a_write_comes_before_the_wrong_result() {
    let source = "#include <stdlib.h>\nint number(const char *text) {\n    return atoi(text);\n}\n\
                  int main(void) {\n    return number(\"+4\") != 4;\n}\n";
    let own = "    int sum = 0;\n    while (*text >= '0')\n        sum = 10 * sum + *text++ - '0';\n    return sum;\n";
    let found = failure(source, &[("    return atoi(text);\n", own)], "--no-rerun");
    let key = found["chain"].as_array().unwrap().iter().find(|it| it["look_first"] == true);
    assert_eq!(key.unwrap()["line"], 4, "{:#?}", chain(&found));
}

#[test]
fn a_rewritten_loop_is_told_by_its_new_code() {
    let source = r#"struct scan { const char *at, *end; };
static void bracket(struct scan *scan) {
    int level = 1;
    while (*scan->at) {
        if (*scan->at == '[') {
            level++;
        } else if (*scan->at == ']') {
            if (!--level)
                break;
        }
        scan->at++;
    }
    scan->end = scan->at;
}
int main(void) {
    struct scan scan = {"a\" x] rest", 0};
    bracket(&scan);
    return *scan.end != ']';
}
"#;
    let edits = [
        ("level = 1;", "level = 1, quoted = 0;"),
        ("== '[') {\n            level++;", "== '\"') {\n            quoted = !quoted;"),
        ("(*scan->at == ']')", "(!quoted && *scan->at == ']')"),
    ];
    let steps = chain(&failure(source, &edits, "--no-rerun --no-isolate"));
    assert!(steps.iter().any(|it| it.contains("quoted becomes 1")), "{steps:#?}");
}
