//! Any checkout that git accepts works, and debug information survives any flags.

use serde_json::{Value, json};

use crate::project::{Project, chain, culprit};

const LIBRARY: &str = "int twice(int x) {\n    int y = x * 2;\n    return y;\n}\n";
const TEST: &str = "int twice(int);\nint main(void) {\n    return twice(3) != 6;\n}\n";
const OPTIONS: &str = "--build 'cc t.c lib.c -o t' --test ./t --no-impact --no-rerun";

/// The fault comes in the second of three commits, each of which edits twenty other files.
fn project() -> Project {
    let project = Project::with_good(&[("lib.c", LIBRARY), ("t.c", TEST)]);
    for number in 0..3 {
        project.sh(&format!(
            "mkdir -p other && for n in $(seq 20); do echo {number} $n >other/$n; done"
        ));
        project.write(
            "lib.c",
            if number == 0 { LIBRARY.to_owned() } else { LIBRARY.replace("* 2", "* 3") },
        );
        project.commit("edit");
    }
    project.sh(
        "git config uploadpack.allowFilter true && git config uploadpack.allowAnySHA1InWant true",
    );
    project
}

fn analyze_clone(project: &Project, flags: &str, good: &str) -> Value {
    project.sh(&format!("rm -rf ../clone && git clone -q {flags} file://$PWD ../clone && cd ../clone && whybroke analyze --good {good} {OPTIONS}"));
    project.json("../clone/whybroke-out/report.json")
}

#[test]
fn partial_sparse_and_shallow_clones_fetch_in_batches() {
    let project = project();
    let commit = project.sh("git rev-parse HEAD~");
    for flags in ["--filter=blob:none --sparse", "--filter=blob:none --depth 3", "--filter=tree:0"]
    {
        let report = analyze_clone(&project, flags, "HEAD~2");
        assert_eq!(report["failures"][0]["culprit"]["commit"], commit.trim(), "{flags}");
        assert_eq!(culprit(&report["failures"][0]), ["lib.c:2"]);
        assert!(project.sh("ls ../clone/.git/objects/pack/*.pack").lines().count() < 12, "{flags}");
    }
    project.sh("rm -rf ../clone && git clone -q --depth 1 file://$PWD ../clone && git -C ../clone fetch -q --depth 1 origin tag good");
    let said = project.sh(&format!("cd ../clone && whybroke analyze --good good {OPTIONS}"));
    assert!(said.contains("git fetch --unshallow") && said.contains("lib.c:2"), "{said}");
}

#[test]
fn another_owner_and_modes_that_mean_nothing_change_no_answer() {
    let project = project();
    project.sh("git config core.fileMode false && git ls-files | xargs chmod 777");
    project.write("../gitconfig", format!("[safe]\ndirectory = {}\n", project.root.display()));
    // Git's own switch for this stands in for chown, which needs root.
    let environment = "GIT_TEST_ASSUME_DIFFERENT_OWNER=1 GIT_CONFIG_GLOBAL=$PWD/../gitconfig";
    let said = project.sh(&format!("{environment} whybroke analyze --good HEAD~2 {OPTIONS}"));
    assert!(said.contains("reverting 1 hunk of 21 "), "{said}");
    project.refuses(
        &format!("whybroke analyze --good good {OPTIONS} --cache ../a:b"),
        1,
        &["a:b", "--cache"],
    );
}

#[test]
fn a_submodule_may_have_moved_and_the_build_may_update_it() {
    let project = Project::new();
    project.sh("git init -q ../dep && cd ../dep && echo '#define DEP 1' >dep.h && git add . && git commit -qm one");
    let build = |place: &str| {
        format!("git submodule update --init && cc -include {place}/dep.h t.c lib.c -o t\n")
    };
    project.sh(
        "git init -q -b main && git -c protocol.file.allow=always submodule -q add $PWD/../dep dep",
    );
    project.tag_good(&[("lib.c", LIBRARY), ("t.c", TEST), ("build.sh", &build("dep"))]);
    project.sh("mkdir extern && git mv dep extern/dep");
    project.write("build.sh", build("extern/dep"));
    project.edit("lib.c", "* 2", "* 3");
    project.commit("move");
    let report =
        project.analyze("--good good --build 'sh build.sh' --test ./t --no-impact --no-rerun");
    assert_eq!(culprit(&report["failures"][0]), ["lib.c:2"]);
}

#[test]
fn sarif_starts_at_the_top_of_the_repository_and_no_flag_hides_the_chain() {
    let flags =
        "-O2 -gsplit-dwarf -fdebug-types-section -ffile-compilation-dir=. -Wl,-x -Xlinker -s\n";
    let project = Project::with_good(&[
        ("engine/lib.c", LIBRARY),
        ("engine/t.c", TEST),
        ("engine/flags", flags),
    ]);
    project.edit("engine/lib.c", "* 2", "* 3");
    let analyze = |build: &str| {
        project.sh(&format!("cd engine && whybroke analyze --good good --test ./t --no-impact --no-rerun --build '{build}'"));
        project.json("engine/whybroke-out/report.json")
    };
    assert!(
        chain(&analyze("clang @flags t.c lib.c -o t")["failures"][0])[0].contains("y becomes 9")
    );
    let result = &project.json("engine/whybroke-out/report.sarif")["runs"][0]["results"][0];
    assert_eq!(
        result["locations"][0]["physicalLocation"]["artifactLocation"],
        json!({ "uri": "engine/lib.c" })
    );
    let warnings = analyze("cc t.c lib.c -o t && objcopy --strip-debug t")["warnings"].to_string();
    assert!(warnings.contains("t has lost its debug information"), "{warnings}");
}
