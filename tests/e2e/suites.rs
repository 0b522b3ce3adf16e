//! Test frameworks, tests that write, flaky tests, and other schedulers.

use serde_json::{Value, json};

use crate::project::{Project, culprit};
use crate::shop::{SHOP, answer, assert_right, shop};

#[test]
fn ctest_properties_hold_in_each_version() {
    let lists = r#"cmake_minimum_required(VERSION 3.22)
project(shop C)
enable_testing()
add_executable(shop shop.c)
function(shell name script)
  add_test(NAME ${name} COMMAND sh -c "${script}" $<TARGET_FILE:shop>)
  set_tests_properties(${name} PROPERTIES LABELS all ${ARGN})
endfunction()
shell(ten "\"$0\" < 'ten.txt' && false" WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}/it's data" PASS_REGULAR_EXPRESSION "^800\n")
shell(variables "test $A$B = xyz" ENVIRONMENT A=x ENVIRONMENT_MODIFICATION A=string_append:y\\\;B=set:z)
shell(unset "test $A-`env | grep -c ^HOME=` = x-0" ENVIRONMENT A=x ENVIRONMENT_MODIFICATION A=set:y\\\;A=reset:\\\;HOME=unset:)
shell(inverted "false" WILL_FAIL ON)
shell(complains "echo oops >&2" FAIL_REGULAR_EXPRESSION "o+ps")
shell(skipped "exit 7" SKIP_RETURN_CODE 7)
shell(disabled "false" DISABLED ON)
shell(slow "sleep 600" TIMEOUT 0.2)
shell(setup "echo ready > fixture" FIXTURES_SETUP file)
shell(user "grep ready fixture" FIXTURES_REQUIRED file)
"#;
    let project = Project::named("a $shop");
    project.tag_good(&[
        ("shop.c", SHOP),
        ("CMakeLists.txt", lists),
        ("it's data/ten.txt", "10 1\n"),
    ]);
    project.edit("shop.c", "count >= 10", "count > 10");
    let report =
        project.analyze("--good good --configure 'cmake -B b' --build 'cmake --build b' --ctest b");
    let expected = json!({ "passing": 5, "regressed": ["ten"], "flaky": [], "broken": ["complains", "slow"], "cached": 0 });
    assert_eq!(report["tests"], expected, "{report:#}");
    assert_eq!(culprit(&report["failures"][0]), ["shop.c:4"]);
    assert!(report["warnings"].to_string().contains("such as skipped"));
}

#[test]
fn each_case_of_gtest_is_a_test_and_a_new_one_has_not_regressed() {
    let cases = "#include <gtest/gtest.h>\nint half(int);\nTEST(Half, Even) { EXPECT_EQ(half(4), 2); }\n\
                 TEST(Half, DISABLED_Never) { FAIL(); }\nstruct Odd : testing::TestWithParam<int> {};\n\
                 TEST_P(Odd, Down) { EXPECT_EQ(half(GetParam()), 1); }\nINSTANTIATE_TEST_SUITE_P(Small, Odd, testing::Values(2, 3));\n";
    let makefile = "cases: cases.o half.o\n\tc++ $^ -lgtest -lgtest_main -o $@\n";
    let project = Project::with_good(&[
        ("cases.cpp", cases),
        ("half.cpp", "int half(int n) {\n    return n / 2;\n}\n"),
        ("Makefile", makefile),
    ]);
    project.edit("half.cpp", "n / 2", "(n + 1) / 2");
    project.write("cases.cpp", format!("{cases}TEST(Half, New) {{ FAIL(); }}\n"));
    let report = project.analyze("--good good --build make --gtest cases --no-isolate");
    assert_eq!(
        report["tests"],
        json!({ "passing": 2, "regressed": ["Small/Odd.Down/1"], "flaky": [], "broken": ["Half.New"], "cached": 0 })
    );
    assert_eq!(report["failures"][0]["chain"][0]["function"], "half", "{report:#}");
    project.refuses(
        "whybroke analyze --good good --build make --gtest nothing",
        1,
        &["has not made nothing"],
    );
}

#[test]
fn tests_that_write_in_the_tree_do_not_disturb_each_other() {
    let project = shop();
    project.write("data/notes", "kept\n");
    let run = "test \"$(ls data)$(cat data/notes)\" = noteskept && mkdir scratch && cp {} scratch/in && \
               echo more >> data/notes && mv data gone && sleep 0.02 && ./shop < scratch/in";
    project.edit("whybroke.toml", "'./shop < {}'", &format!("'{run}'\nkeep = 'data/*'"));
    let report = project.analyze("-j8 --no-reduce");
    assert_right(&report);
    assert_eq!((&report["tests"]["passing"], &report["warnings"]), (&json!(11), &json!([])));
}

#[test]
fn a_flaky_test_is_reported_and_left_out() {
    let project = shop();
    let toggle = format!("{}/../toggle", project.root.display());
    let flaky = format!("echo 1 1 | ./shop; mkdir {toggle} || ! rmdir {toggle}");
    project.write("whybroke.toml", format!("good = 'good'\nbuild = 'make'\ntest = ['{flaky}', './shop < tests/10.txt | grep -x 800']"));
    let report = project.analyze("");
    assert_eq!(report["tests"]["flaky"], json!([flaky]));
    assert_eq!(report["failures"].as_array().unwrap().len(), 1);
    assert_eq!(culprit(&report["failures"][0]), ["shop.c:4"]);
    assert!(
        !project
            .sh("for f in whybroke-out/artifacts/*.traces; do whybroke show --summary $f; done")
            .contains("toggle")
    );
}

#[test]
fn under_make_the_jobs_take_its_tokens() {
    let project = shop();
    let marks = project.root.with_file_name("marks").display().to_string();
    let test = |it| format!("echo + >> {marks}; sleep 0.3; echo - >> {marks} # {it}\n");
    project.write("list", String::from_iter((0..12).map(test)));
    project
        .write("whybroke.toml", "good = 'good'\nbuild = 'make'\ntest-list = 'list'\nshards = 12");
    project.write("outer.mk", "all:\n\t+whybroke analyze\n");
    project.sh("make -j3 -f outer.mk");
    let running = project
        .read("../marks")
        .lines()
        .scan(0, |now, mark| {
            *now += if mark == "+" { 1 } else { -1 };
            Some(*now)
        })
        .max();
    assert_eq!(running, Some(3));
}

#[test]
fn another_scheduler_can_run_the_printed_jobs() {
    let project = shop();
    let mut phases = Vec::new();
    loop {
        let printed: Value =
            serde_json::from_str(&project.sh("whybroke analyze --print-jobs")).unwrap();
        phases.push(printed["phase"].as_str().unwrap().to_owned());
        let jobs = printed["jobs"].as_array().unwrap();
        if jobs.is_empty() || phases.len() > 20 {
            break;
        }
        for job in jobs {
            let words = |key: &str| {
                Vec::from_iter(job[key].as_array().unwrap().iter().map(|it| it.as_str().unwrap()))
                    .join(" ")
            };
            project.sh(&format!(
                "cd {} && ls . {} && {} && ls {}",
                printed["directory"],
                words("inputs"),
                words("command"),
                words("outputs")
            ));
        }
    }
    assert_eq!(
        phases.join(" "),
        "build outcomes changes coverage bisection outcomes culprits reductions traces traces conditions findings impact done"
    );
    project.sh("whybroke analyze --no-cache --out ../local");
    assert_eq!(answer(&project, "whybroke-out"), answer(&project, "../local"));
}
