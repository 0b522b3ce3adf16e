//! Builds as real projects write them.

use serde_json::json;

use crate::project::{Project, culprit, from_change, is_running};

#[test]
fn each_version_loads_its_own_copy_of_a_cmake_shared_library() {
    let project = Project::with_good(&[
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nadd_library(core SHARED core.c)\n\
             add_executable(app app.c)\ntarget_link_libraries(app core)\n",
        ),
        ("core.c", "int unit = 1;\n\nint twice(int n) {\n    return 2 * n * unit;\n}\n"),
        (
            "app.c",
            "#include <stdio.h>\nextern int unit;\nint twice(int);\nint main(void) {\n    unit = 5;\n    \
             for (int i = 0; i < 9; i++)\n        printf(\"%d\\n\", twice(i));\n}\n",
        ),
    ]);
    project.edit("core.c", "2 * n", "-2 * n");
    project.edit("core.c", "unit = 1", "unit = 2");
    // The user's own build folder, which git does not ignore, must be neither copied nor used.
    project.sh("cmake -B build && cmake --build build");
    let before = project.snapshot();
    for tracer in ["native", "gdb"] {
        let report = project.analyze(&format!(
            "--good good --configure 'cmake -B build -DCMAKE_BUILD_TYPE=Release' \
             --build 'cmake --build build' --test build/app --same-output --tracer {tracer}"
        ));
        assert_eq!(culprit(&report["failures"][0]), ["core.c:4"]);
        assert_eq!(
            from_change(&report["failures"][0]),
            [
                "value twice:4 twice returns -10, with unit = 5, n = 1; the passing run has 10",
                r#"value main:7 printf writes "-10\n", with twice() = -10; the passing run writes "10\n""#,
            ]
        );
        assert!(
            project.sh("whybroke show whybroke-out/artifacts/failing.traces").contains(" unit=5")
        );
    }
    assert!(before == project.snapshot(), "the user's tree or git state changed");
}

#[test]
fn a_header_is_found_although_the_makefile_omits_it_and_optimises_and_strips() {
    let project = Project::named("it's a \"project\" $HOME é");
    project.tag_good(&[
        ("Makefile", "CFLAGS = -O2 -Wall -Werror\napp: main.o\n\tgcc -s -o $@ $^\n\tstrip $@\n"),
        ("my limits.h", "#define LIMIT 3\n\n#define OTHER 1\n"),
        (
            "main.c",
            "#include \"my limits.h\"\nstatic int clamp(int n) {\n    int unused;\n    return n < LIMIT ? n : LIMIT;\n}\n\
             int main(void) {\n    int sum = 0;\n    for (int i = 0; i < 9; i++)\n        sum += clamp(i * i) < 0;\n    return sum;\n}\n",
        ),
    ]);
    project.write("my limits.h", "#define LIMIT -3\n\n#define OTHER 2\n");
    let before = project.snapshot();
    let report = project.analyze("--good good --build make --test ./app");
    assert_eq!(culprit(&report["failures"][0]), ["my limits.h:1"]);
    assert!(report["work"]["events"].as_u64() > Some(50), "{report:#}");
    assert_eq!(
        report["warnings"],
        json!(["a version does not build with its own -Werror, so that flag was dropped"])
    );
    assert!(before == project.snapshot(), "the user's tree or git state changed");
    assert_eq!(project.sh("git status --short"), " M \"my limits.h\"\n");

    // The bad version's slot is warm now, and must still notice the header.
    project.sh("git apply whybroke-out/culprit-1.patch");
    assert_eq!(
        project.analyze("--good good --build make --test ./app")["tests"]["regressed"],
        json!([])
    );
}

#[test]
fn a_failure_that_needs_the_optimiser_keeps_it() {
    let source = "int main(void) {\n#ifdef __OPTIMIZE__\n    return 0;\n#endif\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "return 0", "return 1");
    let report = project.analyze("--good good --build 'cc -O2 main.c' --test ./a.out");
    assert_eq!(culprit(&report["failures"][0]), ["main.c:3"]);
    assert!(report["warnings"][0].as_str().unwrap().contains("vanishes at -O0"));
}

#[test]
fn a_build_that_needs_the_optimiser_and_git_describe() {
    let source = "inline int status(void) { return 0; }\nint main(void) { return status(); }\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "return 0", "return 1");
    let before = project.snapshot();
    let build =
        "git describe --tags --dirty | grep good && git tag stray$$ && cc -O2 $(git ls-files)";
    let report = project.analyze(&format!("--good good --build '{build}' --test ./a.out"));
    assert_eq!(culprit(&report["failures"][0]), ["main.c:1"]);
    assert!(report["warnings"][0].as_str().unwrap().contains("does not build at -O0"));
    assert!(before == project.snapshot(), "the user's tree or git state changed");
}

#[test]
fn shallow_clones_worktrees_and_uncommitted_folders() {
    let project = Project::with_good(&[("value", "1\n")]);
    project.write("value", "2\n");
    project.commit("the fault");
    project.sh("git clone -q --depth 2 file://$PWD ../shallow && git worktree add -q ../linked");
    project.sh("mkdir ../old new && echo 1 > ../old/value && echo 2 > new/value");
    for (folder, good) in [("../shallow", "HEAD~"), ("../linked", "good"), ("new", "../../old")] {
        project.sh(&format!("cd {folder} && whybroke analyze --good {good} --build true --test 'grep 1 value' --no-reduce"));
        let report = project.json(&format!("{folder}/whybroke-out/report.json"));
        assert_eq!(culprit(&report["failures"][0]), ["value:1"]);
    }
    project.refuses(
        "cd ../shallow && whybroke analyze --good v0 --build true --test true",
        1,
        &["--unshallow"],
    );
}

#[test]
fn a_compiler_that_bypasses_the_shim_is_named() {
    let project = Project::with_good(&[("main.c", "int main(void) {\n    return 0;\n}\n")]);
    project.edit("main.c", "return 0", "return 1");
    let compiler = project.sh("command -v gcc");
    let report = project.analyze(&format!(
        "--good good --build '{} -g -O2 main.c' --test ./a.out",
        compiler.trim()
    ));
    assert!(
        report["warnings"][0].as_str().unwrap().contains("past the compiler shim"),
        "{report:#}"
    );
}

#[test]
fn tests_are_sorted_and_new_ones_are_kept() {
    let project = Project::with_good(&[
        ("value", "1\n"),
        ("tests/passes.sh", "true"),
        ("tests/broken.sh", "false"),
    ]);
    project.write("value", "2\n");
    project.write("tests/it's $new.sh", ". ./helper");
    project.write("helper", "grep -q 1 value");
    project.write("tests/skips.sh", "grep -q 1 value || exit 125");
    let options = "--good good --build 'test -z \"$MAKEFLAGS\"' --tests 'tests/*' --run 'sh {}' --keep helper";
    let report = project.analyze(options);
    let tests = json!({"passing": 1, "regressed": ["tests/it's $new.sh"], "flaky": [], "broken": ["tests/broken.sh"], "cached": 0});
    assert_eq!(report["tests"], tests);
    assert_eq!(culprit(&report["failures"][0]), ["value:1"]);
    assert!(report["warnings"].to_string().contains("tests/skips.sh"));
    project.sh(&format!("whybroke analyze {options} --fail-on-regression; test $? = 3"));
}

#[test]
fn stubborn_tests_neither_stall_the_analysis_nor_outlive_it() {
    let project = Project::with_good(&[("a", "1\n"), ("b", "1\n")]);
    project.sh("echo 2 > a && echo 2 > b");
    let word = format!("7{}.5", std::process::id());
    let test =
        format!("trap \"\" TERM; setsid sleep {word} & sleep {word} & grep -q 1 b || sleep {word}");
    project.write("list", test);
    let report =
        project.analyze("--good good --build true --test-list list --keep list --timeout 1");
    assert_eq!(culprit(&report["failures"][0]), ["b:1"]);
    assert!(!is_running(&word));
}

#[test]
fn killing_the_driver_ends_everything_it_started() {
    let project = Project::with_good(&[("a", "1\n")]);
    let word = format!("8{}.5", std::process::id());
    project.write("list", format!("setsid sleep {word} & sleep {word}"));
    let mut driver = project
        .shell("exec whybroke analyze --good good --build true --test-list list")
        .spawn()
        .unwrap();
    let wait_until = |running: bool| {
        let pause = |_: &u32| std::thread::sleep(std::time::Duration::from_millis(50));
        assert!((0..1200).inspect(pause).any(|_| is_running(&word) == running));
    };
    wait_until(true);
    driver.kill().unwrap();
    driver.wait().unwrap();
    wait_until(false);
}
