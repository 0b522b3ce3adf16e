//! From the report to the fix: `why` and `verify`.

use serde_json::{Value, json};

use crate::project::Project;
use crate::tiny::tiny_after;

const PROGRAM: &str = r#"#include <stdio.h>
static int rate(int amount) {
    if (amount >= 100)
        return 10;
    return 0;
}
static void audit(int total) {
    printf("audit %d\n", total);
}
int main(void) {
    int amount, total = 0;
    while (scanf("%d", &amount) == 1) {
        int off = rate(amount);
        total += amount - off;
    }
    if (total < 0)
        audit(total);
    printf("%d\n", total);
}
"#;

/// The fault is in the last commit but one, and the last moves all lines down by one.
fn analysed() -> (Project, String, String) {
    let project = Project::with_good(&[
        ("main.c", PROGRAM),
        ("tests/edge.txt", "5 7 100 20\n"),
        ("tests/edge.expected", "122\n"),
        ("tests/small.txt", "99\n"),
        ("tests/small.expected", "99\n"),
        (
            "whybroke.toml",
            "good = 'good'\nbuild = 'cc main.c -o app'\ntests = 'tests/*.txt'\nrun = './app < {}'\nexpect = '{.}.expected'\nno-impact = true",
        ),
    ]);
    project.refuses("whybroke why main.c:3", 1, &["holds no analysis"]);
    project.refuses("whybroke verify", 1, &["holds no analysis"]);
    project.edit("main.c", ">= 100", "> 100");
    let commit = project.commit("Be strict");
    project.edit("main.c", "<stdio.h>\n", "<stdio.h>\n\n");
    project.commit("Add a line");
    let said = project.sh("whybroke analyze");
    (project, commit, said)
}

#[test]
fn why_tells_the_values_their_origins_and_the_reason_to_run() {
    let (project, commit, said) = analysed();
    let head = Vec::from_iter(said.lines().take(3));
    assert_eq!(head[0], "regression: tests/edge.txt prints the wrong output");
    assert_eq!(head[1], format!("first bad commit: {commit:.10} Be strict"));
    assert!(head[2].starts_with("look first: main.c:4 in rate"), "{said}");
    assert!(
        said.contains("whybroke verify") && !said.contains("twin") && !said.contains("impact"),
        "{said}"
    );

    let ask = |words: &str| {
        serde_json::from_str::<Value>(&project.sh(&format!("whybroke why --json {words}"))).unwrap()
    };
    let off = ask("main.c:15 off")["values"][0].take();
    assert_eq!(
        (&off["failing"], &off["passing"], &off["from"]["failing"]["line"]),
        (&json!("0"), &json!("10"), &json!(14))
    );
    let result = ask("./main.c:14")["values"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["access"] == "result")
        .unwrap()["from"]
        .clone();
    assert_eq!((&result["failing"]["line"], &result["passing"]["line"]), (&json!(6), &json!(5)));
    let total = ask("main.c:15 total --visit 1")["values"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "total")
        .unwrap()
        .clone();
    assert_eq!(total["from"]["failing"]["line"], 12);
    assert_eq!(ask("main.c:19 off")["values"][0]["last_seen"]["line"], 15);

    let tells = |words: &str, phrase: &str| {
        let said = project.sh(&format!("whybroke why {words}"));
        assert!(said.contains(phrase), "{said}");
    };
    tells("main.c:5", "The failing run never comes here, as `amount > 100` is false at main.c:4");
    tells("main.c:18", "never comes here, as `total < 0` is false at main.c:17");
    tells("main.c:9", "as it never calls audit");
    project.refuses(
        "whybroke why main.c:15 rebate",
        1,
        &["nothing named rebate", "amount, off, total"],
    );
    project.refuses("whybroke why main.c:15 --visit 99", 1, &["no visit 99"]);
    project.refuses("whybroke why main.c:1", 1, &["has no code"]);
    project.refuses("whybroke why other.c:1", 1, &["other.c"]);
    project.refuses("whybroke why main.c", 2, &["FILE:LINE"]);
}

#[test]
fn verify_accepts_a_fix_and_rejects_each_kind_of_wrong_one() {
    let (project, commit, _) = analysed();
    let judge = |old: &str, new: &str, status: i32, phrases: &[&str]| {
        project.edit("main.c", old, new);
        let output = project.shell("whybroke verify").output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{said}");
        assert!(phrases.iter().all(|it| said.contains(it)), "{said}");
        project.sh("git diff >../last.patch && git checkout -q .");
    };
    judge("> 100", "> 98", 3, &["mends 1 of 1", "breaks: tests/small.txt"]);
    judge("> 100", "> ", 3, &["does not build", "expected expression"]);
    judge(
        "    if (total < 0)",
        "    total -= total == 132 ? 10 : 0;\n    if (total < 0)",
        3,
        &["still fails: tests/edge.txt, on its reduced input"],
    );
    project.write("tests/edge.expected", "132\n");
    judge(
        "return 10",
        "return 5 + 5",
        3,
        &["still fails: tests/edge.txt", "edits of 1 file", "`amount > 100` is false"],
    );
    judge(
        "> 100",
        "> 99",
        0,
        &[
            "fixed: it mends 1 of 1",
            &format!("Fixes: {commit:.12} (\"Be strict\")"),
            "reduced/edge.expected",
        ],
    );
    assert_eq!(
        (
            project.read("whybroke-out/reduced/edge.txt").trim(),
            &project.read("whybroke-out/reduced/edge.expected")[..]
        ),
        ("100", "90\n")
    );
    project.sh("whybroke verify ../last.patch && whybroke verify whybroke-out/culprit-1.patch");
    project.write("../dos.patch", project.read("../last.patch").trim_end().replace('\n', "\r\n"));
    project.sh("whybroke verify ../dos.patch");
    project.refuses("whybroke verify main.c", 1, &["does not apply"]);
}

#[test]
fn verify_takes_a_patch_as_git_and_shells_save_it() {
    let attributes = [(".gitattributes", "*.c text eol=crlf\n")];
    let project = tiny_after("sed -i 's/$/\\r/' *.c", &attributes);
    project.commit("Break");
    project.analyze("--test ./app");
    project.sh("git diff HEAD good > ../plain && git apply --check ../plain");
    project.sh(
        "(printf '\\357\\273\\277'; cat ../plain) > ../marked; iconv -t UTF-16 ../plain > ../wide",
    );
    project.sh("for it in plain marked wide; do whybroke verify ../$it || exit; done");
}

#[test]
fn a_reduced_input_judges_a_fix_only_by_the_failure_that_it_shows() {
    let (project, ..) = analysed();
    // The fix is right, and the version also refuses what shrinking has left: a single amount.
    project.edit("main.c", "> 100", ">= 100");
    project.edit(
        "main.c",
        "    if (total < 0)",
        "    if (total == 90)\n        return 4;\n    if (total < 0)",
    );
    let said = project.sh("whybroke verify");
    assert!(said.contains("fixed: it mends 1 of 1"), "{said}");
}
