//! Past each stated limit there is a clear refusal, within a cap on memory.

use crate::project::Project;

const CAP: &str = "ulimit -d 1000000;";

#[test]
fn files_that_are_too_large() {
    let project = Project::new();
    project.sh(
        "mkdir good bad && truncate -s 1100M huge.txt bad/huge.c && echo 'int f() {}' > bad/a.c",
    );
    project.sh("yes | head -c 100M > huge.dtrace");
    project.refuses(
        &format!("{CAP} whybroke-infer-invariants huge.dtrace -o out"),
        1,
        &["huge.dtrace", "MiB"],
    );
    project.refuses(&format!("{CAP} whybroke reduce true huge.txt"), 1, &["huge.txt", "MiB"]);
    project.refuses(&format!("{CAP} whybroke impact --network huge.txt"), 1, &["huge.txt", "MiB"]);
    project.refuses(&format!("{CAP} whybroke-diff good bad -o out"), 1, &["huge.c", "MiB"]);
    project.refuses(
        &format!("{CAP} whybroke analyze --good good --bad good --build true --test-list huge.txt"),
        1,
        &["huge.txt", "MiB"],
    );
    project.sh(&format!("{CAP} whybroke impact bad -j1"));
    assert!(project.read("whybroke-out/impact.json").contains("huge.c is left out"));
    project.refuses(
        &format!("{CAP} mv huge.txt whybroke.toml && whybroke analyze"),
        1,
        &["whybroke.toml", "MiB"],
    );
}

#[test]
fn deep_nesting_and_long_chains() {
    let project = Project::new();
    project.write("good/plain.c", "int f(void) { return 0; }\n");
    project.write("bad/plain.c", "int f(void) { return 0; }\n");
    project.write(
        "bad/deep.c",
        format!("int g(void) {{ return {}1{}; }}", "(".repeat(50_000), ")".repeat(50_000)),
    );
    project.write("bad/scopes.cpp", "struct a {".repeat(20_000) + &"};".repeat(20_000));
    project.write(
        "bad/Chain.java",
        format!("class Chain {{ Chain f() {{ return this{}; }} }}", ".f()".repeat(3900)),
    );
    project.sh(&format!("{CAP} whybroke-diff good bad -j1 -o changes && whybroke impact bad -j1"));
    let found = project.json("whybroke-out/impact.json");
    assert_eq!(found["nodes"], serde_json::json!(["Chain", "plain.c"]));
    assert!(found["warnings"][0].as_str().unwrap().contains("deep.c"));
}

#[test]
fn endless_output_and_endless_traces() {
    let source = "#include <stdio.h>\nint main(void) {\n    for (int i = 0; i < 9; i++)\n        printf(\"%999d\", i);\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "i++", "i *= 2");
    let said = project.sh(&format!("{CAP} whybroke analyze --good good --build 'cc main.c' --test ./a.out --no-rerun --no-reduce"));
    assert!(said.contains("more than the limit of 128 MiB"), "{said}");
    let artifacts = "cd whybroke-out/artifacts &&";
    project.sh(&format!("{CAP} {artifacts} whybroke-trace-collect bad-all.plan bad.build bad-1.outcomes --regressed --max-events 500 -o cut"));
    assert_eq!(
        project.show_json("whybroke-out/artifacts/cut")["runs"][0]["end"]["truncated"],
        true
    );
}
