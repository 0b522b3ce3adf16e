//! Our verdict on a test is its framework's, and one case of a broken test can regress.

use serde_json::{Value, json};

use crate::project::{Project, culprit};

const LIBRARY: &str = "int twice(int x) {\n    return x * 2;\n}\n";
/// Prints its first argument, and exits with its second unless the library is wrong.
const TEST: &str = "#include <stdio.h>
#include <stdlib.h>
int twice(int);
int main(int count, char **words) {
    puts(words[1]);
    return count > 2 ? atoi(words[2]) : twice(3) != 6;
}
";

fn analyze(files: &[(&str, &str)], options: &str) -> (Value, String) {
    let project = Project::with_good(&[&[("lib.c", LIBRARY), ("t.c", TEST)], files].concat());
    project.edit("lib.c", "* 2", "* 3");
    let said =
        project.sh(&format!("whybroke init; whybroke analyze --good good --commit-only {options}"));
    let mut tests = project.json("whybroke-out/report.json")["tests"].take();
    tests.as_object_mut().unwrap().remove("cached");
    (tests, said)
}

#[test]
fn meson_keeps_its_setup_its_environment_tap_and_should_fail() {
    let build = "project('p', 'c')
t = executable('t', 't.c', 'lib.c')
path = environment()
path.prepend('PATH', meson.current_build_dir())
add_test_setup('usual', env: ['MODE=on'], exclude_suites: ['slow'], is_default: true)
sh = find_program('sh')
test('path', sh, args: ['-c', 'test $MODE = on && t a | cat && t a'], env: path)
test('tap', sh, args: ['-c', 'echo 1..1; ./t a >&2 && echo ok 1 || echo not ok 1'], protocol: 'tap')
test('meant', t, args: ['a', '3'], should_fail: true)
test('hard', t, args: ['a', '99'], should_fail: true)
test('excluded', t, args: ['a', '1'], suite: 'slow')
";
    let (tests, said) = analyze(&[("meson.build", build)], "");
    assert_eq!(
        tests,
        json!({ "passing": 1, "regressed": ["path", "tap"], "flaky": [], "broken": ["hard"] })
    );
    assert!(said.contains("has 4 tests") && said.contains("hard exited with status 99"), "{said}");
}

#[test]
fn ctest_keeps_its_locks_its_order_and_its_last_word() {
    let lists = "cmake_minimum_required(VERSION 3.17)
project(p C)
option(P_DISABLE_TESTS \"\" OFF)
enable_testing()
add_executable(t t.c lib.c)
add_executable(unbuilt EXCLUDE_FROM_ALL t.c lib.c)
add_test(NAME unbuilt COMMAND unbuilt)
add_test(NAME sum COMMAND t a)
add_test(NAME merged COMMAND sh -c \"echo one >&2; echo two\")
set_tests_properties(merged PROPERTIES PASS_REGULAR_EXPRESSION one.two)
add_test(NAME make COMMAND touch made)
add_test(NAME use COMMAND test -e made)
set_tests_properties(use PROPERTIES DEPENDS make)
add_test(NAME interactive COMMAND sh -c \"test -n \\\"$CTEST_INTERACTIVE_DEBUG_MODE\\\"\")
foreach(name a b c)
  add_test(NAME ${name} COMMAND sh -c \"mkdir $ENV{XDG_CACHE_HOME}/device && sleep 0.1 && rmdir $ENV{XDG_CACHE_HOME}/device\")
  set_tests_properties(${name} PROPERTIES RESOURCE_LOCK device TIMEOUT 600)
endforeach()
";
    let options = "-j3 --configure 'cmake -B whybroke-build -G \"Ninja Multi-Config\"'";
    let (tests, said) = analyze(&[("CMakeLists.txt", lists), ("meson.build", "")], options);
    assert_eq!(
        tests,
        json!({ "passing": 7, "regressed": ["sum"], "flaky": [], "broken": ["unbuilt"] }),
        "{said}"
    );
    for phrase in [
        "TESTS=OFF",
        "also has files for Meson",
        "such as unbuilt; add",
        "Not Run",
        "as the working tree has edits",
    ] {
        assert!(said.contains(phrase), "{phrase} in {said}");
    }
}

#[test]
fn automake_judges_each_test_and_its_hook() {
    let files = [
        (
            "configure.ac",
            "AC_INIT([p],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        ),
        (
            "Makefile.am",
            "check_PROGRAMS = t\nt_SOURCES = t.c lib.c\nTEST_EXTENSIONS = .sh\nSH_LOG_COMPILER = sh\nTESTS = sum.sh skip.sh meant.sh hard.sh\nXFAIL_TESTS = meant.sh hard.sh\ncheck-local: t\n\t./t a\n",
        ),
        ("sum.sh", "./t a"),
        ("skip.sh", "exit 77"),
        ("meant.sh", "exit 1"),
        ("hard.sh", "exit 99"),
    ];
    let (tests, said) = analyze(&files, "");
    assert_eq!(
        tests,
        json!({ "passing": 1, "regressed": ["check-local", "sum.sh"], "flaky": [], "broken": ["hard.sh"] }),
        "{said}"
    );
}

/// The object with a framework's `main`. It is slow to compile, and so is kept between runs.
fn main_of(header: &str, switch: &str) -> String {
    let object = format!("{}/{switch}.o", env!("CARGO_TARGET_TMPDIR"));
    Project::new().sh(&format!(
        "test '{object}' -nt /usr/include/{header} || \
         {{ echo '#include <{header}>' | c++ -D{switch} -xc++ -c - -o main.o && mv main.o '{object}'; }}"
    ));
    object
}

#[test]
fn programs_of_doctest_catch2_and_googletest_give_one_test_a_case() {
    let cases = "extern \"C\" int twice(int);
TEST_CASE(\"a, b [c] \\\\ d\") { CHECK(twice(3) == 6); }
TEST_CASE(\"zero\") { CHECK(twice(0) == 0); }
TEST_CASE(\"old\") { CHECK(twice(1) == 5); }
";
    let doctest = format!("#include <doctest/doctest.h>\n{cases}");
    let catch2 = format!("#include <catch2/catch.hpp>\n{}", cases.replace("zero", "#zero"));
    let gtest = "#include <gtest/gtest.h>
extern \"C\" int twice(int);
struct S : testing::Test { static void SetUpTestSuite() { ASSERT_EQ(twice(3), 6); } };
TEST_F(S, One) {}
";
    let rules = format!(
        "all: d c g\nd: MAIN = '{}'\nc: MAIN = '{}'\ng: MAIN = -lgtest_main -lgtest -pthread\n\
         d c g: %: %.o lib.o\n\t$(CXX) -o $@ $^ $(MAIN)\n",
        main_of("doctest/doctest.h", "DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN"),
        main_of("catch2/catch.hpp", "CATCH_CONFIG_MAIN"),
    );
    let files =
        [("d.cpp", &doctest[..]), ("c.cpp", &catch2), ("g.cpp", gtest), ("Makefile", &rules)];
    let (tests, said) =
        analyze(&files, "-j1 --doctest d --catch2 c --gtest g --test ./c --test ./d");
    let name = r"a, b [c] \ d";
    let regressed = [
        format!("./c: {name}"),
        format!("./d: {name}"),
        "S.One".to_owned(),
        name.to_owned(),
        format!("{name} (2)"),
    ];
    assert_eq!(
        tests,
        json!({ "passing": 2, "regressed": regressed, "flaky": [], "broken": ["./c", "./d", "old", "old (2)"] }),
        "{said}"
    );
}

#[test]
fn one_new_failure_in_a_broken_script_of_tap_is_explained() {
    let script = "echo not ok 1 - always\n./t a >&2 && echo ok 2 - the sum || echo not ok 2 - the sum\necho 1..2; exit 1\n";
    let project = Project::with_good(&[("lib.c", LIBRARY), ("t.c", TEST), ("t.sh", script)]);
    project.edit("lib.c", "* 2", "* 3");
    let report = project.analyze(
        "--good good --build 'cc -O2 t.c lib.c -o t' --tests t.sh --run 'sh {}' --no-impact",
    );
    assert_eq!(
        (&report["tests"]["regressed"], &report["tests"]["broken"]),
        (&json!(["t.sh: the sum"]), &json!(["t.sh"]))
    );
    assert_eq!(culprit(&report["failures"][0]), ["lib.c:2"]);
    assert_eq!(report["failures"][0]["chain"][0]["confirmed"], true, "{report:#}");
    assert!(report["why_broken"][0]["reason"].as_str().unwrap().contains("always"));
}
