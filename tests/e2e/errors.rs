//! Each mistake gets a short message that names the cause and the next step.

use crate::project::{Project, executables};

const ANALYZE: &str = "whybroke analyze --good good --build 'cc main.c' --test ./a.out";

fn project() -> Project {
    Project::with_good(&[("main.c", "int main(void) { return 0; }\n")])
}

#[test]
fn wrong_calls() {
    let project = project();
    project.refuses("whybroke analyze --build true --test false --out ../first", 2, &["--good"]);
    project.refuses(
        "whybroke analyze --good '' --build true --test false --out ../second",
        2,
        &["--good"],
    );
    project.refuses("whybroke analyze --good good --build make", 2, &["no test", "--test CMD"]);
    project.refuses("whybroke analyze --good good --build make --tests '*.c'", 2, &["--run"]);
    project.refuses(
        &format!("{ANALYZE} --bad v9"),
        1,
        &["v9 is neither a folder nor a git revision", "git log"],
    );
    project.refuses(
        &format!("{ANALYZE} --tests 'x/*' --run 'cat {{}}'"),
        1,
        &["x/* matches no file"],
    );
    project.refuses(&format!("{ANALYZE} --expect gone.txt"), 1, &["gone.txt", "does not exist"]);
    project.refuses(&format!("{ANALYZE} --out ."), 1, &["not whybroke's", "--out"]);
    project.refuses(
        &format!("mkdir good && {ANALYZE}"),
        1,
        &["both a folder and a git revision", "./good"],
    );
}

#[test]
fn the_configuration_file() {
    let project = project();
    project.write(
        "whybroke.toml",
        "\u{feff}good = 'nowhere'\r\nbuild = 'true'\r\ntest = ['true', 'false']\r\nj = 1",
    );
    assert_eq!(
        project.analyze("--good good --test ':'")["tests"]["broken"],
        serde_json::json!([]),
        "flags win"
    );
    project.write("whybroke.toml", "biuld = 'make'\n");
    project.refuses("whybroke analyze", 2, &["whybroke.toml", "`biuld`", "did you mean `build`"]);
    project.write("whybroke.toml", "tracer = 'lldb'\n");
    project.refuses("whybroke analyze", 2, &["whybroke.toml", "lldb", "native"]);
    project.write("whybroke.toml", "good = 1.10\n");
    project.refuses("whybroke analyze", 2, &["good takes text in quotes"]);
    project.write("whybroke.toml", "\nbuild = make\n");
    project.refuses("whybroke analyze", 2, &["whybroke.toml", "line 2"]);
}

#[test]
fn a_failing_build() {
    let project = project();
    project.refuses(
        &format!("{ANALYZE} --build 'cc main.c -Dmain=other'"),
        1,
        &["version does not build", "cc main.c", "undefined reference to `main'", "build.log"],
    );
    project.refuses(
        &format!("{ANALYZE} --configure no-such-tool"),
        1,
        &["no-such-tool", "not found"],
    );
}

#[test]
fn missing_tools() {
    let project = project();
    project.sh("mkdir ../bin && ln -s $(command -v git) ../bin");
    let bare = format!("PATH='{}':$PWD/../bin; {ANALYZE}", executables().display());
    project.refuses(&bare, 1, &["make is not on PATH", "install"]);
    project.refuses(&format!("{bare} --tracer gdb"), 1, &["gdb is not on PATH", "install"]);
}

#[test]
fn no_regressed_test() {
    let project = project();
    assert!(project.sh(ANALYZE).contains("the two versions are the same. Check --good"));
    project.write("notes", "");
    assert!(
        project.sh(ANALYZE).contains("No test regressed: none fails on the bad version. Add one")
    );
    assert!(
        project
            .sh(&format!("{ANALYZE} --test \"cat $PWD/notes\""))
            .contains("names your own folder")
    );
    let misspelt = project.sh(&format!("{ANALYZE} --test ./b.out"));
    assert!(
        misspelt.contains("also fail on the good version") && misspelt.contains("not found"),
        "{misspelt}"
    );
    assert_eq!(project.json("whybroke-out/report.json")["failures"], serde_json::json!([]));
}

#[test]
fn damaged_and_misplaced_artifacts() {
    let project = project();
    project.sh("echo '// new' >> main.c && whybroke-diff good -o changes");
    project.sh("head -c 120 changes > short && cp changes flipped");
    project.sh("printf XXXX | dd of=flipped bs=1 seek=130 conv=notrunc");
    project.refuses(
        "whybroke show short",
        1,
        &["short is damaged", "cut short", "run whybroke-diff again"],
    );
    project.refuses("whybroke show flipped", 1, &["flipped is damaged", "checksum"]);
    project.refuses("whybroke show main.c", 1, &["main.c is not a whybroke artifact"]);
    project.refuses("whybroke show absent", 1, &["cannot read absent"]);
    project.refuses(
        "whybroke-infer-invariants changes -o out",
        1,
        &["changes holds changes", "reads traces"],
    );
    project.refuses(
        "whybroke-script-gen changes -o out",
        2,
        &["no input holds build", "whybroke-build"],
    );
}
