//! `whybroke localize` on small programs with a planted fault.

use serde_json::Value;

use crate::project::Project;

const OPTIONS: &str = "--build 'cc main.c -o program' --test-list list --expect 'expected/{}'";

const POSTAGE: &str = "#include <stdio.h>
#include <stdlib.h>
static int rates[3];
static void set_rates(void) {
    rates[0] = 3;
    rates[1] = 5;
    rates[2] = 9;
}
static int postage(int weight, int limit, int zone) {
    int price = rates[zone];
    if (weight > limit)
        price *= 2;
    return price;
}
int main(int argc, char **argv) {
    set_rates();
    int price = postage(atoi(argv[1]), atoi(argv[2]), atoi(argv[3]));
    printf(\"%d\\n\", price);
    return 0;
}
";

fn with_fault(inputs: &[String], right: &str, wrong: &str) -> Project {
    planted(POSTAGE, inputs, &[(right, wrong)])
}

/// The expected outputs are those of the right program, and then the faults are planted.
fn planted(program: &str, inputs: &[String], faults: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.write("main.c", program);
    project.write("list", String::from_iter(inputs.iter().map(|it| format!("./program {it}\n"))));
    project.sh("cc main.c -o program && mkdir expected && n=0 && \
                while read test; do n=$((n + 1)); $test > expected/$n; done < list && rm program");
    faults.iter().for_each(|(right, wrong)| project.edit("main.c", right, wrong));
    project
}

fn inputs() -> Vec<String> {
    // Only the first weight equals its limit.
    let limit = |it| it * 5 % 13 + i32::from(it == 8 || it == 16);
    (0..24).map(|it| format!("{} {} {}", it * 7 % 11, limit(it), it % 3)).collect()
}

fn localize(project: &Project, options: &str) -> (String, Value) {
    let printed = project.sh(&format!("whybroke localize {OPTIONS} {options}"));
    (printed, project.json("whybroke-out/report.json"))
}

#[test]
fn one_failing_run_leads_to_a_wrong_comparison() {
    let project = with_fault(&inputs(), "weight > limit", "weight >= limit");
    let (printed, report) = localize(&project, "");
    assert_eq!(report["tests"]["regressed"], serde_json::json!(["./program 0 0 0"]));
    let first = &report["suspects"][0];
    assert_eq!((&first["line"], &first["function"]), (&11.into(), &"postage".into()), "{report:#}");
    let text = first["text"].as_str().unwrap();
    assert!(
        text.starts_with("weight is equal to limit in the failing run, and in none of 23"),
        "{text}"
    );
    assert!(
        text.contains("the failing test passes, and none of 23 passing tests breaks"),
        "{text}"
    );
    assert_eq!(first["confirmed"], true);
    assert!(
        printed.contains("if (weight >= limit)") && printed.contains("1 failing, 23 passing"),
        "{printed}"
    );
    let scores =
        report["suspects"].as_array().unwrap().iter().map(|it| it["score"].as_f64().unwrap());
    assert!(scores.rev().is_sorted(), "{report:#}");
}

#[test]
fn a_library_call_that_fills_a_local_has_not_written_the_arguments() {
    let program = r#"#include <stdio.h>
static double total;
static void scan(void) {
    double x, y;
    if (sscanf("1 2", "%lf %lf", &x, &y) == 2) total = x + y;
}
static double twice(double f) { double room[16]; room[0] = f * 2; return room[0]; }
int main(int argc, char **argv) {
    scan();
    double sum = twice(argc - 2);
    if (argc > 2) puts(argv[2]);
    printf("%f\n", sum + total);
}
"#;
    let inputs = ["a", "b", "c", "a b", "c d"].map(String::from);
    let project = planted(program, &inputs, &[("f * 2", "f * 3")]);
    let suspects = localize(&project, "--no-rerun").1["suspects"].to_string();
    assert!(suspects.contains("\"line\":7") && !suspects.contains("read as argv"), "{suspects}");
}

#[test]
fn an_edit_that_breaks_any_passing_test_confirms_nothing() {
    // Nothing that an edit can change tells the failing test from the last, which is least like it.
    let mut inputs = Vec::from_iter((0..40).map(|limit| format!("0 {limit} 0")));
    inputs.extend(["9 1 0", "8 1 1"].map(String::from));
    let project = with_fault(&inputs, "weight > limit", "weight > limit");
    project.write("expected/41", "7\n");
    let suspects = localize(&project, "").1["suspects"].take();
    let suspects = suspects.as_array().unwrap();
    assert!(suspects[0]["text"].as_str().unwrap().contains("but it breaks"), "{suspects:#?}");
    assert!(suspects.iter().all(|own| own["confirmed"] == false), "{suspects:#?}");
}

#[test]
fn a_condition_joins_the_facts_that_fail_only_together() {
    let grid = (0..6).flat_map(|weight| {
        (0..6).flat_map(move |limit| (0..3).map(move |zone| format!("{weight} {limit} {zone}")))
    });
    // No single value gives the fault away.
    let program = POSTAGE
        .replace("= rates[zone]", "= weight + limit")
        .replace("    return price;", "    price += -zone;\n    return price;");
    let fault = ("+= -zone", "+= weight / 3 * (limit / 3) - zone");
    let project = planted(&program, &Vec::from_iter(grid), &[fault]);
    let (_, report) = localize(&project, "--no-rerun");
    let texts =
        report["suspects"].as_array().unwrap().iter().map(|own| own["text"].as_str().unwrap());
    let joint = "in 27 of 27 harmful visits and 0 of";
    assert!(
        texts
            .clone()
            .any(|text| text.contains("weight >= 3 && limit >= 3") && text.contains(joint)),
        "{report:#}"
    );
}

#[test]
fn a_wrong_constant_is_found_where_it_is_written_with_no_rerun() {
    let project = with_fault(&inputs(), "rates[1] = 5", "rates[1] = 50");
    let (_, report) = localize(&project, "--no-rerun");
    assert!(!report.to_string().contains("\"confirmed\":true"));
    let own = report["suspects"].as_array().unwrap()[..3].iter().find(|it| it["line"] == 6);
    assert_eq!(
        own.unwrap_or_else(|| panic!("{report:#}"))["text"],
        "what it writes is read as rates[zone] at line 10 in all 8 failing runs, and in none of 16 passing runs"
    );
}

#[test]
fn a_wrong_limit_is_moved_past_the_number_that_it_is_compared_with() {
    let inputs = ["35 40 0", "2 40 1", "50 40 2"].map(String::from);
    let project =
        with_fault(&inputs, "    int price = rates", "    limit = 20;\n    int price = rates");
    let (printed, _) = localize(&project, "");
    assert!(printed.contains("with the new limit set to 36, the failing test passes"), "{printed}");
}

#[test]
fn a_result_that_is_thrown_away_is_no_reason() {
    let project = with_fault(&inputs(), "rates[2] = 9", "rates[2] = 90");
    localize(&project, "--no-rerun");
    let plan = project.sh("whybroke show --json whybroke-out/artifacts/bad.plan");
    assert!(plan.contains("atoi()") && !plan.contains("printf()"), "{plan}");
}

#[test]
fn the_ranking_is_the_same_for_any_number_of_jobs() {
    let project = with_fault(&inputs(), "price *= 2", "price *= 3");
    let [one, three] = ["-j1", "-j3"].map(|jobs| localize(&project, jobs).1["suspects"].take());
    assert_eq!(one, three);
}

#[test]
fn a_small_suite_is_named_and_one_with_no_failure_is_no_error() {
    let project = with_fault(&inputs()[..3], "weight > limit", "weight >= limit");
    let (_, report) = localize(&project, "");
    assert!(report["warnings"][0].as_str().unwrap().contains("too small"), "{report:#}");
    project.sh(&format!("whybroke localize {OPTIONS} --fail-on-regression; test $? = 3"));

    project.edit("main.c", ">=", ">");
    let (printed, report) = localize(&project, "--fail-on-regression");
    assert!(printed.contains("No test fails") && report["suspects"] == serde_json::json!([]));
}

#[test]
fn options_that_need_a_good_version_are_refused_but_may_stand_in_the_file() {
    let project = with_fault(&inputs()[..3], "weight > limit", "weight >= limit");
    project.refuses(&format!("whybroke localize {OPTIONS} --good HEAD"), 2, &["no --good"]);
    project.refuses("whybroke localize --build make --test ./a --same-output", 2, &["--expect"]);
    project.write("whybroke.toml", "good = 'v1'\nno-rerun = true\n");
    assert_eq!(localize(&project, "").1["suspects"][0]["confirmed"], false);
}

const MEANS: &str = r#"#include <stdio.h>
#include <stdlib.h>
static int spare(int number) {
    return number * 2;
}
int main(int argc, char **argv) {
    double total = 0;
    int count = 0, *none = NULL;
    printf("%d ", spare(argc));
    for (int i = 1; i < argc; i++) {
        double x = atof(argv[i]);
        if (x > 0) {
            total += x;
            count++;
        }
    }
    printf("= %.2f\n", count ? total / count : 0);
    return atof(argv[1]) == 99 && none ? *none : 0;
}
"#;

/// Each suspect's line and text.
fn suspects_of_means(faults: &[(&str, &str)]) -> Vec<(u64, String)> {
    let inputs = ["0", "-1 -2", "1", "0 2.5", "1 2", "3 -1 4.5", "2 8 1", "99"];
    let project = planted(MEANS, &inputs.map(String::from), faults);
    let suspect =
        |it: &Value| (it["line"].as_u64().unwrap(), it["text"].as_str().unwrap().to_owned());
    localize(&project, "").1["suspects"].as_array().unwrap().iter().map(suspect).collect()
}

#[test]
fn a_lost_sum_of_floats_is_mended_and_a_crash_is_ranked_apart() {
    let all = suspects_of_means(&[("total += x", "total = x"), ("&& none", "&& !none")]);
    let text =
        |line| &all[..3].iter().find(|it| it.0 == line).unwrap_or_else(|| panic!("{all:#?}")).1;
    assert!(text(13).contains("as by `+=`, 3 of 3 failing tests pass"), "{all:#?}");
    assert!(text(18).contains("killed by SIGSEGV in main"), "{all:#?}");
    assert!(
        all.iter().all(|it| it.0 != 4),
        "the wrong output does not depend on `spare`: {all:#?}"
    );
}

#[test]
fn a_missing_statement_is_inserted() {
    let all = suspects_of_means(&[("count++;", "")]);
    assert!(all[0].0 == 13 && all[0].1.contains("with `count++` inserted here"), "{all:#?}");
}
