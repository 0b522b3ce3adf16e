//! Failures that show only in some runs, and tests that have only become slower.

use serde_json::{Value, json};

use crate::project::{Project, chain, culprit};

/// It fails if the next number of a fixed sequence, from 0 to 99, is below `limit`.
const PROGRAM: &str = "#include <stdlib.h>
static int limit(void) {
    return LIMIT;
}
int main(int count, char **words) {
    int own = limit();
    if (atoi(words[1]) < own)
        return 1;
    return 0;
}
";

/// Returns the commit that raises the rate, in the middle of twelve.
pub fn history(project: &Project, rates: [u32; 2]) -> String {
    let coin = project.root.with_file_name("coin");
    // How many runs a search makes depends on their times. So any stretch of the sequence must be
    // spread evenly, or the test would fail as often as the search may err.
    let test = format!("echo >>{0}; exec ./app $(($(wc -l <{0}) * 61 % 100))\n", coin.display());
    project.tag_good(&[
        ("main.c", &PROGRAM.replace("LIMIT", &rates[0].to_string())),
        ("test.sh", &test),
    ]);
    let commit = |number: usize| {
        project.write("notes", number.to_string());
        if number == 5 {
            project.write("main.c", PROGRAM.replace("LIMIT", &format!("{} + 0", rates[1])));
        }
        project.commit("edit")
    };
    Vec::from_iter((0..12).map(commit)).swap_remove(5)
}

pub const OPTIONS: &str = "--good good --build 'cc main.c -o app' --test 'sh test.sh' --no-impact";

#[test]
fn a_rate_that_rises_gives_the_commit_the_hunk_and_a_step_that_rates_confirm() {
    for rates in [[0, 30], [10, 60]] {
        let project = Project::new();
        let commit = history(&project, rates);
        let found = project.analyze(&format!("{OPTIONS} --flaky -j1"))["failures"][0].take();
        assert_eq!(
            (culprit(&found), &found["culprit"]["commit"]),
            (vec!["main.c:3".to_owned()], &json!(commit))
        );
        let rate = |side: &str| {
            found["rates"][side][0].as_f64().unwrap() / found["rates"][side][1].as_f64().unwrap()
        };
        assert!(rate("bad") > rate("good").max(rate("twin")), "{found:#}");
        assert!(found["confidence"]["commit"].as_f64().unwrap() >= 0.99);
        assert!(chain(&found)[0].contains("limit returns"), "{found:#}");
        assert!(rates[0] > 0 || found["chain"][0]["confirmed"] == true, "{found:#}");
    }
}

#[test]
fn a_failure_that_is_only_frequent_is_not_bisected_as_a_steady_one() {
    let project = Project::new();
    let commit = history(&project, [0, 90]);
    let found = project.analyze(&format!("{OPTIONS} --commit-only -j1"))["failures"][0].take();
    assert_eq!(found["introduced"]["commit"], commit);
}

#[test]
fn one_rate_on_both_versions_blames_nothing_and_a_spent_budget_says_so() {
    let project = Project::new();
    history(&project, [40, 40]);
    let report = project.analyze(&format!("{OPTIONS} --flaky -j1"));
    assert_eq!(
        (&report["failures"], &report["tests"]["flaky"]),
        (&json!([]), &json!(["sh test.sh"]))
    );
    project.write("../coin", "");
    let said = project.sh(&format!("whybroke analyze {OPTIONS} -j1 --max-time 0.000001"));
    assert!(said.contains("No verdict") && said.contains("is undecided"), "{said}");
}

#[test]
fn only_a_slowdown_past_the_ratio_is_a_regression() {
    let program = "#include <fcntl.h>
#include <unistd.h>
static char block[1 << 20];
int main(void) {
    int zeros = open(\"/dev/zero\", O_RDONLY);
    for (int i = 0; i < 4000; i++)
        read(zeros, block, 1);
}
";
    let project = Project::with_good(&[("main.c", program)]);
    let options = "--good good --build 'cc main.c -o app' --test ./app --no-impact --slower 4";
    project.edit("main.c", "i++", "++i");
    assert_eq!(project.analyze(options)["failures"], json!([]));
    // The time goes to the kernel, where no instruction is counted.
    project.edit("main.c", "block, 1)", "block, sizeof block)");
    let found = project.analyze(options)["failures"][0].take();
    assert_eq!(
        (&found["symptom"]["kind"], &found["costs"]["meter"]),
        (&json!("slower"), &json!("cpu_seconds"))
    );
    assert_eq!((culprit(&found).len(), &found["rates"]), (1, &Value::Null));
    project.refuses(&format!("whybroke analyze {options} --slower 0.5"), 2, &["above 1"]);
}
