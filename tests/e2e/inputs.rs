//! How `analyze` finds and shrinks the failing test's input.

use serde_json::Value;

use crate::project::Project;

#[test]
fn the_versions_decide_and_not_the_expected_output() {
    let words: String = (0..200).map(|n| format!("word {n}\n")).collect();
    let project = Project::with_good(&[
        ("filter.sh", "sed 's/needle/found/' \"$1\" |\ncat |\nsed 's/harmless/old/'\n"),
        ("tests/big.txt", &format!("{words}a needle here\n{words}")),
        ("tests/big.expected", &format!("{words}a found here\n{words}")),
    ]);
    project.edit("filter.sh", "found", "lost");
    project.edit("filter.sh", "old", "new");
    let options = "--good good --build true --tests 'tests/*.txt' --run 'sh filter.sh {}' --expect '{.}.expected'";
    let input = &project.analyze(&format!("{options} --reduce-time 600"))["failures"][0]["input"];
    assert_eq!(project.read("whybroke-out/reduced/big.txt"), "needle");
    assert_eq!(
        (&input["bytes_before"], &input["bytes_after"]),
        (&(2 * words.len() + 14).into(), &6.into())
    );

    assert_eq!(
        project.analyze(&format!("{options} --no-reduce"))["failures"][0]["input"],
        Value::Null
    );
    assert!(!project.root.join("whybroke-out/reduced").exists());
}

#[test]
fn the_input_keeps_its_failure() {
    let project = Project::with_good(&[("value", "1\n")]);
    project.write("value", "2\n");
    project.write("tests/a.sh", "grep -q 1 value || { echo wrong >&2; exit 1; }\n");
    project.analyze("--good good --build true --tests 'tests/*' --run 'sh {}' --reduce-time 600");
    project.refuses("sh whybroke-out/reduced/a.sh", 1, &["wrong"]);
}

#[test]
fn a_mutilated_script_cannot_write_outside_its_copy() {
    let project = Project::with_good(&[("value", "1\n")]);
    project.write("../precious", "kept");
    let precious = project.root.with_file_name("precious");
    let script = format!("if false; then\nrm -f '{}'\nfi\ncat value\n", precious.display());
    // Each candidate that differs from the original tries the removal.
    project.write("tests/a.sh", &script);
    project.write("original", &script);
    project.write("value", "2\n");
    let run = format!("cmp -s original {{}} || rm -f \"{}\" 2>&-; sh {{}}", precious.display());
    project.analyze(&format!("--good good --build true --tests 'tests/*' --run '{run}' --keep original --same-output --reduce-time 600"));
    assert_eq!(project.read("whybroke-out/reduced/a.sh"), "cat value");
    assert_eq!(project.read("../precious"), "kept");
}
