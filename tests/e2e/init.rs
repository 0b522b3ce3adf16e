//! From `whybroke init` to a report, with each build system and no edit.

use crate::project::{Project, culprit};

const HALF: &str = "int half(int n) {\n    return n / 2;\n}\n";
const CHECK: &str = "int half(int);\nint main(void) {\n    return half(3) != 1;\n}\n";

fn explains(source: &str, files: &[(&str, &str)]) -> Project {
    let project = Project::with_good(&[&[(source, HALF)], files].concat());
    project.edit(source, "n / 2", "(n + 1) / 2");
    project.sh("whybroke init && make -f whybroke.mk analyze");
    let report = project.json("whybroke-out/report.json");
    assert_eq!(culprit(&report["failures"][0]), [format!("{source}:2")]);
    assert_eq!(report["failures"][0]["chain"][0]["function"], "half", "{report:#}");
    project
}

#[test]
fn cmake_with_googletest() {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(half CXX)\nadd_library(half SHARED half.cpp)\n\
                 option(HALF_BUILD_TESTS \"Build the tests\" OFF)\nif(HALF_BUILD_TESTS)\nenable_testing()\n\
                 find_package(GTest REQUIRED)\nadd_executable(cases cases.cpp)\n\
                 target_link_libraries(cases half GTest::gtest_main)\ngtest_discover_tests(cases)\nendif()\n";
    let cases = "#include <gtest/gtest.h>\nint half(int);\nTEST(Half, Even) { EXPECT_EQ(half(4), 2); }\nTEST(Half, Odd) { EXPECT_EQ(half(3), 1); }\n";
    let project = explains("half.cpp", &[("CMakeLists.txt", lists), ("cases.cpp", cases)]);
    assert_eq!(project.json("whybroke-out/report.json")["failures"][0]["tests"][0], "Half.Odd");
}

#[test]
fn meson() {
    let build = "project('half', 'c')\ntest('odd', executable('odd', 'check.c', 'half.c', build_by_default: false))\n";
    explains("half.c", &[("meson.build", build), ("check.c", CHECK)]);
}

#[test]
fn autotools() {
    let configure = "AC_INIT([half], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
    let rules = "check_PROGRAMS = odd\nodd_SOURCES = check.c half.c\nTESTS = odd\n";
    explains("half.c", &[("configure.ac", configure), ("Makefile.am", rules), ("check.c", CHECK)]);
}

#[test]
fn make() {
    let rules = "half.o:\nodd: check.c half.o\n\t$(CC) $^ -o $@\n.PHONY: test run\ntest: run\nrun: odd\n\t./odd\n";
    let project = explains("half.c", &[("Makefile", rules), ("check.c", CHECK)]);
    project.refuses("whybroke init", 1, &["whybroke.toml exists", "--force"]);
    project.write("Makefile", format!("include whybroke.mk\n{rules}"));
    assert!(project.sh("make").contains("half.o"), "the default goal stays");
    project.refuses("make analyze GOOD='it`s $gone'", 2, &["it`s $gone is neither"]);
    Project::new().refuses("whybroke init", 1, &["no CMakeLists.txt", "--build"]);
}
