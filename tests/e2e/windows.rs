//! Tests that are too long to record whole.

use serde_json::{Value, json};

use crate::chains::{OPTIONS, broken, field};
use crate::project::{Project, chain, from_change};

/// Each call of `work` makes some million events.
const LONG: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static struct { int rate, is_open; unsigned long sum; } shop;
static void open_shop(void) {
    shop.rate = 7;
    shop.is_open = 1;
}
static unsigned long fee(unsigned long order) {
    if (order <= 250000)
        return 1;
    return 3;
}
static void work(unsigned long first) {
    for (unsigned long order = first; order < first + 100000; order++)
        shop.sum += order % 8 * shop.rate + fee(order);
}
static unsigned long rounded(unsigned long sum) {
    return sum / 10 * 10 + 5;
}
int main(void) {
    char *table = memset(malloc(1 << 28), 1, 1 << 28);
    open_shop();
    for (int round = 0; round < 8; round++)
        work(100000 * round);
    printf("%lu\n", shop.sum);
    printf("%lu %d\n", rounded(shop.sum), shop.is_open + table[1 << 27]);
}
"#;

fn explained(edit: (&str, &str), options: &str) -> (Project, Value) {
    let project = broken(LONG, &[edit]);
    let failure = project.explain(&format!("{OPTIONS} --same-output --no-impact {options}"));
    assert!(chain(&failure).last().unwrap().contains("printf writes"), "{:#?}", chain(&failure));
    (project, failure)
}

#[test]
fn a_fault_is_followed_to_the_symptom_wherever_in_the_run_it_lies() {
    for (edit, first, has_bridge) in [
        (("rate = 7", "rate = 8"), "open_shop:6 shop.rate becomes 8", true),
        (("<= 250000", "< 250000"), "fee:10 `order < 250000` is false, as order = 250000", true),
        (("10 + 5", "10 + 4"), "rounded:19 rounded returns", false),
    ] {
        let (_, failure) = explained(edit, "");
        let (steps, links) = (from_change(&failure), field(&failure, "link"));
        assert!(
            steps[0].contains(first) && failure["comparison"]["weakness"].is_null(),
            "{failure:#}"
        );
        assert_eq!(links.as_array().unwrap().contains(&json!("rerun")), has_bridge, "{steps:#?}");
        assert!(field(&failure, "confirmed").as_array().unwrap().contains(&json!(true)));
    }
}

#[test]
fn a_reduced_input_gets_windows_too() {
    let source = LONG.replace("round < 8", "round < 4 || getchar() == 'x'");
    let project = Project::with_good(&[("main.c", &source), ("input.txt", "xxxx and more\n")]);
    project.edit("main.c", "rate = 7", "rate = 8");
    project.explain(
        "--good good --build 'cc main.c' --tests input.txt --run './a.out < {}' --same-output",
    );
    let runs = project.show_json("whybroke-out/artifacts/failing.traces")["runs"].take();
    let ends = Vec::from_iter(runs.as_array().unwrap().iter().map(|it| &it["end"]));
    assert!(ends.iter().any(|it| it["reduced"] == true));
    assert!(ends.iter().all(|it| it["traps"] == 0 && it["truncated"] == false), "{ends:?}");
}

#[test]
fn a_gap_that_no_rerun_has_bridged_makes_the_chain_weaker() {
    let (_, failure) = explained(("rate = 7", "rate = 8"), "--no-rerun");
    assert!(
        failure["comparison"]["weakness"].as_str().unwrap().contains("too long"),
        "{failure:#}"
    );
    assert!(!field(&failure, "link").as_array().unwrap().contains(&json!("rerun")));
}

#[test]
fn a_watch_goes_back_for_a_write_that_is_missing() {
    let (_, failure) = explained(("    shop.is_open = 1;\n", ""), "");
    let steps = chain(&failure);
    assert!(steps[0].contains("shop.is_open is not set"), "{steps:#?}");
    assert!(failure["comparison"]["weakness"].is_null(), "{failure:#}");
}

#[test]
fn why_counts_the_rounds_of_a_loop_that_no_window_has_seen() {
    let source = LONG.replace(
        "    for (unsigned long order",
        "    int tries = first == 300000 ? 5 : 0;\n    while (tries > 0)\n        tries--;\n    for (unsigned long order",
    );
    let project = broken(&source, &[("rate = 7", "rate = 8")]);
    project.analyze(&format!("{OPTIONS} --same-output --no-impact"));
    project.check_claims("main.c:16 main.c:16:6");
    let said = project.sh("whybroke why main.c:16 --visit 6");
    assert!(
        said.contains("here 13 times; this is visit 6") && said.contains("failing: 3"),
        "{said}"
    );
}

#[test]
fn why_runs_again_for_a_visit_and_an_origin_outside_the_windows() {
    let (project, _) = explained(("10 + 5", "10 + 4"), "");
    let said = project.sh("whybroke why main.c:16 shop.rate --visit 400001");
    for phrase in ["comes here 800000 times; this is visit 400001", "failing: 7, from main.c:6"] {
        assert!(said.contains(phrase), "{phrase} in {said}");
    }
    assert!(project.sh("whybroke why main.c:16 --visit 400001").contains("failing: 400000"));
    project.check_claims("main.c:25:5 main.c:6");
}
