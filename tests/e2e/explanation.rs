//! The parts of an explanation, as the terminal shows them.

use serde_json::{Value, json};

use crate::chains::{OPTIONS, broken, failure, field};
use crate::project::{Project, chain};

/// Each step of this role, as `function:line`.
fn places(failure: &Value, role: &str) -> Vec<String> {
    let steps = failure["chain"].as_array().unwrap().iter().filter(|step| step["role"] == role);
    steps.map(|step| format!("{}:{}", step["function"].as_str().unwrap(), step["line"])).collect()
}

const PAGES: &str = r#"#include <stdio.h>
static int page_size;
static void configure(int rows) {
    page_size = rows - 2;
}
static int pages(int items) {
    if (items == 0)
        return 1;
    int full = items / page_size;
    int rest = items % page_size;
    return rest ? full + 1 : full;
}
int main(void) {
    configure(12);
    printf("%d %d\n", pages(20), pages(0));
}
"#;

#[test]
fn a_deleted_guard_is_listed_where_it_stood_and_why_answers_for_it() {
    let project = broken(PAGES, &[("    if (items == 0)\n        return 1;\n", "")]);
    let said =
        project.sh(&format!("whybroke analyze {OPTIONS} --same-output --no-reduce --no-impact"));
    assert!(
        said.contains("the change, as it ran: pages in main.c, called from main at main.c:13"),
        "{said}"
    );
    let line = |start: &str| said.lines().find(|line| line.contains(start)).unwrap_or_default();
    assert!(
        line("-     if (items == 0)").ends_with("// passing: items = 0, `items == 0` is true"),
        "{said}"
    );
    assert!(line("int full").ends_with("page_size = 10, items = 0, full becomes 0"), "{said}");
    assert!(said.lines().count() < 50 && !said.contains('^'), "{said}");
    project.check_claims("");

    let command = line("to ask about any line").split_once(": ").unwrap().1;
    assert_eq!(command, "whybroke why --passing main.c:7");
    let answer = project.sh(command);
    for phrase in [
        "main.c:7 of the passing version in pages",
        "| if (items == 0)",
        "The failing run never comes here, as its version does not have this line.",
        "The passing run comes here 2 times; this is visit 1",
        "passing: 0",
    ] {
        assert!(answer.contains(phrase), "{phrase} in {answer}");
    }
}

#[test]
fn an_origin_is_told_though_both_runs_agree_on_it() {
    let found =
        failure(PAGES, &[("items / page_size", "items / (page_size + 1)")], "--same-output");
    assert_eq!(places(&found, "origin"), ["configure:4"], "{:#?}", chain(&found));
    assert_eq!(places(&found, "change"), ["pages:9"]);
    assert_eq!(places(&found, "symptom"), ["main:15"]);
    let rows = found["listings"][0]["lines"].as_array().unwrap();
    let row = rows.iter().find(|row| row["line"] == 9).unwrap();
    assert_eq!(row["failing"], "page_size = 10, items = 20, full becomes 1 (passing: 2)");
}

#[test]
fn a_rerun_finds_the_guard_that_keeps_a_value_stale() {
    let source = r#"#include <stdio.h>
static int width;
static void print(int number) {
    printf("%*d\n", width, number);
}
static void row(int number, int wanted) {
    width = wanted;
    print(number);
}
int main(void) {
    row(1, 2);
    row(2, 5);
}
"#;
    let rewrite = "static void measure(int wanted) {\n    if (!width)\n        width = wanted;\n}\n\
                   static void row(int number, int wanted) {\n    measure(wanted);";
    let edit = ("static void row(int number, int wanted) {\n    width = wanted;", rewrite);
    let found = failure(source, &[edit], "--same-output");
    let key = found["chain"].as_array().unwrap().iter().find(|step| step["look_first"] == true);
    assert_eq!(
        key.map(|step| [&step["line"], &step["confirmed"]]),
        Some([&json!(7), &json!(true)])
    );
    assert!(
        chain(&found)[0].starts_with("value measure:8 width becomes 2"),
        "{:#?}",
        chain(&found)
    );
}

#[test]
fn a_path_that_the_change_turns_on_is_followed() {
    let source = "static int exact(int side) {
    return side * side;
}
static int quick(int side) {
    return side << 2;
}
int main(void) {
    int area = exact(3);
    return area != 9 && quick;
}
";
    let found = failure(source, &[("area = exact(3)", "area = quick(3)")], "");
    assert_eq!(places(&found, "change"), ["quick:5", "main:8"], "{:#?}", chain(&found));
}

#[test]
fn a_moved_brace_is_changed_code() {
    let source = "int main(int count, char **words) {
    int fee = 0;
    if (count > 1) {
        fee += 2;
        fee += 3;
    }
    return fee;
}
";
    let found = failure(source, &[("        fee += 3;", "    } else {\n        fee += 3;")], "");
    assert!(found["comparison"]["weakness"].is_null(), "{found:#}");
    assert!(field(&found, "look_first").as_array().unwrap().contains(&json!(true)), "{found:#}");
}

#[test]
fn the_descriptor_that_leaks_is_the_one_whose_count_grows() {
    let source = r#"#include <fcntl.h>
#include <unistd.h>
int main(void) {
    int kept = open(".", O_RDONLY), own = -1;
    for (int round = 0; round < 64; round++) {
        if (own < 0)
            own = open(".", O_RDONLY);
        if (own < 0)
            return 1;
    }
    return close(kept);
}
"#;
    let project =
        broken(source, &[("if (own < 0)\n            own", "if (own != 0)\n            own")]);
    let found = project.explain("--good good --build 'cc main.c' --test 'ulimit -n 30; ./a.out'");
    let steps = chain(&found);
    assert!(
        steps.iter().any(|step| step.contains("main:7 open opens a descriptor, which is never")),
        "{steps:#?}"
    );
    assert!(!field(&found, "line").as_array().unwrap().contains(&json!(4)), "{steps:#?}");
}

/// The terminal's report on a C++ program after one edit. GDB has tested its claims.
fn report_on_cxx(source: &str, old: &str, new: &str) -> (String, Value) {
    let project = Project::with_good(&[("main.cc", source)]);
    project.edit("main.cc", old, new);
    let said = project.sh(
        "whybroke analyze --good good --build 'c++ main.cc -o program' --test ./program --no-reduce --no-impact",
    );
    project.check_claims("");
    (said, project.json("whybroke-out/report.json")["failures"][0].take())
}

#[test]
fn a_crash_on_an_empty_vector_shows_its_size_in_the_stack() {
    let source = "#include <vector>
static int twice(const int &value) {
    return 2 * value;
}
static int first(const std::vector<int> &all) {
    return twice(all[0]);
}
int main() {
    std::vector<int> all;
    return all.empty() ? 0 : first(all);
}
";
    let (said, _) = report_on_cxx(source, "all.empty() ? 0 : first(all)", "first(all)");
    let frame = "called from first at main.cc:6: return twice(all[0]);  // all.size() = 0";
    assert!(said.contains(frame), "{said}");
}

#[test]
fn the_origin_of_a_containers_size_is_the_call_that_has_emptied_it() {
    let source = "#include <vector>
static std::vector<int> levels{1};
static void leave() {
    levels.pop_back();
}
static int depth() {
    return 1;
}
int main() {
    leave();
    return depth() != 1;
}
";
    let (_, found) = report_on_cxx(source, "return 1;", "return levels.size();");
    assert_eq!(places(&found, "origin"), ["leave:4"], "{:#?}", chain(&found));
}

#[test]
fn an_uncaught_exception_is_told_at_its_throw() {
    let source = r#"#include <exception>
struct Refusal : std::exception {
    const char *what() const noexcept override { return "too large"; }
};
static void check(int size) {
    if (size > 4)
        throw Refusal();
}
int main() {
    check(4);
}
"#;
    let (_, found) = report_on_cxx(source, "size > 4", "size >= 4");
    assert_eq!(places(&found, "symptom"), ["check:7"], "{:#?}", chain(&found));
}

#[test]
fn an_edited_function_is_listed_if_the_harm_depends_on_it() {
    let source = "static int room;
static void prepare(int size) {
    room = size / 2;
}
static int idle(int size) {
    return size * 2;
}
static int fits(int size) {
    return size <= room;
}
int main(void) {
    prepare(12);
    for (int round = 0; round < 500; round++) {}
    idle(6);
    return !fits(6);
}
";
    let edits = [("size / 2", "size >> 1"), ("size * 2", "size << 1"), ("<= room", "< room")];
    let found = failure(source, &edits, "");
    let listings = found["listings"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(listings.map(|own| own["function"].clone())),
        json!(["fits", "prepare"])
    );
}

#[test]
fn the_test_at_which_the_runs_part_is_listed_before_other_old_lines() {
    let padding = "    sum += flags;\n".repeat(20);
    let source = format!(
        "int main(void) {{\n    int flags = 0, sum = 0, fallback = 0;\n    if (!(flags & 4))\n        \
         fallback = 1;\n{padding}    return sum + fallback != 1;\n}}\n"
    );
    let found = failure(&source, &[("flags = 0", "flags = 4")], "");
    let lines = found["listings"][0]["lines"].as_array().unwrap();
    let test = lines.iter().find(|own| own["line"] == 3).unwrap();
    assert!(test["failing"].as_str().unwrap().contains("is false (passing: true)"), "{lines:#?}");
}

#[test]
fn a_reproducer_outside_the_tree_is_traced() {
    let outside = Project::new();
    outside.write("repro.c", "int half(int);\nint main(void) {\n    return half(8) != 4;\n}\n");
    let driver = outside.root.join("repro.c").display().to_string();
    let project = Project::with_good(&[("half.c", "int half(int n) {\n    return n / 2;\n}\n")]);
    project.edit("half.c", "n / 2", "n / 3");
    let found = project.explain(&format!(
        "--good good --build \"cc half.c '{driver}' -o program\" --test ./program"
    ));
    assert_eq!(field(&found, "file"), json!(["half.c", driver]), "{:#?}", chain(&found));
    project.check_claims("");
    let answer = project.sh(&format!("whybroke why '{driver}:3'"));
    assert!(answer.contains("return half(8) != 4;"), "{answer}");
}

#[test]
fn a_missing_line_end_is_named() {
    let source = "#include <stdio.h>\nint main(void) {\n    fputs(\"1.9\\n\", stdout);\n}\n";
    let project = broken(source, &[("1.9\\n", "1.9")]);
    let said = project.sh(
        "whybroke analyze --good good --build 'cc main.c -o program' --test 'test $(./program | wc -l) = 1'",
    );
    assert!(said.contains("seen  1.9   (with no line end)"), "{said}");
}

#[test]
fn a_test_is_not_given_the_outcome_of_one_in_other_words() {
    let source = "static int is_odd(int n) {\n    int odd = 1;\n    if (n != 3 && n != 5)\n        odd = 0;\n    \
                  return odd;\n}\nint main(void) {\n    return !is_odd(3);\n}\n";
    let found = failure(source, &[("n != 3 && n != 5", "n == 3 || n != 5")], "");
    let rows = found["listings"][0]["lines"].as_array().unwrap();
    let row = rows.iter().find(|row| row["line"] == 3).unwrap();
    assert_eq!(row["failing"], "n = 3, `n == 3` is true");
}

#[test]
fn a_function_that_had_another_name_and_file_is_not_taken_for_its_old_self() {
    let body =
        "(int n) {\n    int twice = 2 * n;\n    int more = twice + 1;\n    return more;\n}\n";
    let other = "static int step(int n) {\n    return n;\n}\n";
    let main = "int old(int);\nint main(void) {\n    return old(3) != 7;\n}\n";
    let old = format!("{other}int old{}", body.replace("2 * n", "2 * step(n)"));
    let project = Project::with_good(&[("main.c", main), ("old.c", &old)]);
    let rewritten = "static int step(int n) { int same = n;\n    return same; }\n";
    let new = body.replace("2 * n", "2 * step(n)").replace("return more", "return more - 1");
    project.write("new.c", format!("{rewritten}int new{new}"));
    project.write("main.c", main.replace("old", "new"));
    project.sh("rm old.c && seq -f '// %g' 50 >> new.c");
    let said =
        project.sh("whybroke analyze --good good --build 'cc *.c' --test ./a.out --no-isolate");
    assert!(said.contains("new in new.c (passing: old in old.c), called from main"), "{said}");
    assert!(said.contains("the passing run has 7 (there the function is old)"), "{said}");
    let report = project.json("whybroke-out/report.json");
    let rows = report["failures"][0]["listings"][0]["lines"].as_array().unwrap();
    assert!(
        rows.iter().all(|row| row["passing"].is_null() && row["passing_line"].is_null()),
        "{said}"
    );
    assert!(said.contains("and: step in new.c, called from"), "{said}");
}

#[test]
fn a_changed_argument_has_its_origin_in_the_failing_run() {
    let source = "static void skip(const char **at) {\n    ++*at;\n}\nstatic int first(const char *text) {\n    \
                  return *text;\n}\nint main(void) {\n    const char *whole = \"-7\", *rest = whole;\n    \
                  skip(&rest);\n    return first(whole) != '-';\n}\n";
    let found = failure(source, &[("first(whole)", "first(rest)")], "");
    assert_eq!(places(&found, "origin"), ["skip:2"], "{:#?}", chain(&found));
}

#[test]
fn an_inlined_function_is_called_from_the_line_of_its_call() {
    let source = "static inline __attribute__((always_inline)) int half(int n) {\n    int own = n / 2;\n    \
                  return own;\n}\nint main(void) {\n    int n = 8;\n    int got = half(n);\n    \
                  return got != 4;\n}\n";
    let found = failure(source, &[("n / 2", "n / 3")], "");
    let listing = &found["listings"][0];
    assert_eq!([&listing["function"], &listing["caller"]["line"]], [&json!("half"), &json!(7)]);
    assert_eq!(found["chain"][0]["callers"][0]["line"], 7, "{:#?}", chain(&found));
}

#[test]
fn the_bytes_of_a_file_are_not_taken_for_the_tests_output() {
    let source =
        "#include <stdio.h>\nint main(void) {\n    fputs(\"one\\n\", fopen(\"made\", \"w\"));\n}\n";
    let said = broken(source, &[("one", "two")]).sh(
        "whybroke analyze --good good --build 'cc main.c' --test './a.out && grep -q one made'",
    );
    assert!(said.contains("expected  one   (in a file that the program writes)"), "{said}");
}

#[test]
fn a_step_names_the_line_that_it_is_compared_with() {
    let source = "static int twice(int n) {\n    return 2 * n;\n}\nint main(void) {\n    \
                  int got = twice(3);\n    return got != 6;\n}\n";
    let said =
        broken(source, &[("twice(3)", "twice(4)")]).sh(&format!("whybroke analyze {OPTIONS}"));
    assert!(said.contains("compared with the passing version's: int got = twice(3);"), "{said}");
}

#[test]
fn a_test_is_listed_in_the_round_of_the_line_that_it_guards() {
    let source = "int main(void) {
    int sum = 0, seen = 0;
    for (int round = 0; round < 3; round++) {
        seen = round * 2;
        if (round == 2)
            sum = seen + 1;
    }
    return sum != 5;
}
";
    let found = failure(source, &[("round * 2", "round * 3")], "");
    let lines = found["listings"][0]["lines"].as_array().unwrap();
    let test = lines.iter().find(|own| own["line"] == 5).unwrap();
    assert_eq!(test["failing"], "round = 2, `round == 2` is true", "{lines:#?}");
}

#[test]
fn a_string_that_a_library_has_made_longer_is_shown_whole() {
    let source = "#include <sstream>
static int weight(const char *word) {
    return *word - 'a';
}
int main() {
    struct { int count; char text[16]; } line;
    line.text[0] = 0;
    std::istringstream(\"box\").getline(line.text, 16);
    return weight(line.text) != 1;
}
";
    let (said, _) = report_on_cxx(source, "- 'a'", "- 'b'");
    assert!(said.contains("word = \"box\"") && !said.contains("word = \"b\""), "{said}");
}

#[test]
fn a_jump_table_is_not_named_after_the_array_before_it() {
    let cases = String::from_iter((0..8).map(|n| format!("    case {n}: return {};\n", n * n)));
    let source = format!(
        "const int sizes[4] = {{1, 2, 3, 4}};\nstatic int square(int n) {{\n    switch (n + 0) {{\n{cases}    \
         }}\n    return 0;\n}}\nint main(void) {{\n    return square(sizes[2]) != 9;\n}}\n"
    );
    let found = failure(&source, &[("n + 0", "n + 1")], "");
    let lines = found["listings"][0]["lines"].as_array().unwrap();
    let switch = lines.iter().find(|own| own["line"] == 3).unwrap()["failing"].as_str().unwrap();
    assert!(switch.contains("n = 3") && !switch.contains("sizes"), "{switch}");
}
