//! Every build equals a clean one, whatever the build files omit and whatever the cache holds.

use serde_json::Value;

use crate::project::{Project, REPOSITORY, culprit, executables};

const MAIN: &str = "int value(void);\nint main(void) { return value() != 1; }\n";
const VALUE: &str = "#include \"k.h\"\nint value(void) { return K; }\n";
const LINK: &str = "app: main.o value.o\n\t$(CC) -o $@ $^\n";
/// For a wrapper of a compiler: names each source on descriptor 3.
const LOG: &str = r#"for word; do case $word in *.c) echo "${word##*/}" >&3; esac; done"#;
const MAKE: &str = "--good good --build make --test ./app";

/// Warms the cache, makes the edit beside a harmless one, and checks the answer. It then undoes the
/// edit, which must leave nothing behind.
fn assert_blames(files: &[(&str, &str)], options: &str, edit: &str, expected: &str) {
    let project = Project::with_good(&[&[("main.c", MAIN), ("value.c", VALUE)], files].concat());
    let regressed = |report: &Value| report["tests"]["regressed"].as_array().unwrap().len();
    project.sh("echo '/* harmless */' | tee -a main.c >> value.c && git add -A");
    assert_eq!(regressed(&project.analyze(options)), 0);
    project.sh(edit);
    let report = project.analyze(options);
    assert_eq!(regressed(&report), 1, "{report:#}");
    assert_eq!(culprit(&report["failures"][0]), [expected]);
    assert!(!report["warnings"].to_string().contains("clean build"), "{report:#}");
    project.sh("git apply whybroke-out/culprit-1.patch");
    assert_eq!(regressed(&project.analyze(options)), 0);
}

#[test]
fn a_flag() {
    let makefile = format!("CFLAGS = -DK=1\n{LINK}");
    assert_blames(
        &[("k.h", ""), ("Makefile", &makefile)],
        MAKE,
        "sed -i s/K=1/K=2/ Makefile",
        "Makefile:1",
    );
}

#[test]
fn an_option_of_cmake() {
    let lists = "cmake_minimum_required(VERSION 3.13)\nproject(p C)\noption(FAST \"\" OFF)\n\
                 configure_file(k.h.in k.h)\nadd_executable(app main.c value.c)\n\
                 target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})\n";
    let files =
        [("CMakeLists.txt", lists), ("k.h.in", "#cmakedefine01 FAST\n#define K (1 + FAST)\n")];
    let options =
        "--good good --configure 'cmake -B build' --build 'cmake --build build' --test build/app";
    assert_blames(&files, options, "sed -i s/OFF/ON/ CMakeLists.txt", "CMakeLists.txt:3");
}

#[test]
fn the_input_of_a_generator() {
    let makefile = format!("{LINK}value.o: k.h\nk.h:\n\techo \"#define K $$(cat k.txt)\" > $@\n");
    assert_blames(&[("k.txt", "1\n"), ("Makefile", &makefile)], MAKE, "echo 2 > k.txt", "k.txt:1");
}

#[test]
fn the_source_of_a_generator_that_nothing_depends_on() {
    let makefile = format!("{LINK}value.o: k.h\nk.h: | gen\n\t./gen > $@\n");
    let generator = "int puts(const char *);\nint main(void) { puts(\"#define K 1\"); }\n";
    assert_blames(
        &[("gen.c", generator), ("Makefile", &makefile)],
        MAKE,
        "sed -i 's/K 1/K 2/' gen.c",
        "gen.c:2",
    );
}

#[test]
fn an_archive_that_the_program_does_not_depend_on() {
    let makefile =
        "all: lib.a app\napp: main.o\n\t$(CC) -o $@ main.o lib.a\nlib.a: value.o\n\tar rcs $@ $^\n";
    assert_blames(
        &[("k.h", "#define K 1\n"), ("Makefile", makefile)],
        MAKE,
        "sed -i s/1/2/ k.h",
        "k.h:1",
    );
}

#[test]
fn a_precompiled_header() {
    let makefile = format!("{LINK}value.o: k.h.gch\nk.h.gch:\n\t$(CC) -g k.h -o $@\n");
    let files =
        [("k.h", "#include \"inner.h\"\n"), ("inner.h", "#define K 1\n"), ("Makefile", &makefile)];
    assert_blames(&files, MAKE, "sed -i s/1/2/ inner.h", "inner.h:1");
}

#[test]
fn a_system_header_that_the_dependency_file_omits() {
    let makefile = format!("CFLAGS = -isystem vendor -MMD\n{LINK}-include *.d\n");
    let files = [("vendor/k.h", "#define K 1\n"), ("Makefile", &makefile)];
    assert_blames(&files, MAKE, "sed -i s/1/2/ vendor/k.h", "vendor/k.h:1");
}

#[test]
fn a_new_header_that_shadows_another() {
    let makefile = format!("CFLAGS = -Inear -Ifar\n{LINK}");
    let files = [("far/k.h", "#define K 1\n"), ("Makefile", &makefile)];
    assert_blames(&files, MAKE, "mkdir near && echo '#define K 2' > near/k.h", "near/k.h:1");
}

#[test]
fn a_tracked_generated_file_that_is_older_than_its_source() {
    let makefile =
        format!("{LINK}value.o: k.h\nk.h: k.txt\n\techo \"#define K $$(cat k.txt)\" > $@\n");
    let files = [("k.txt", "1\n"), ("k.h", "#define K 1\n"), ("Makefile", &makefile)];
    assert_blames(&files, MAKE, "echo 2 > k.txt", "k.txt:1");
}

#[test]
fn a_feature_probe_keeps_its_answer_and_its_source_counts() {
    let probe = "$(shell $(CC) -Werror=unused-variable -c probe.c -o probe.tmp && echo 1 || echo 2; rm -f probe.tmp)";
    let makefile = format!("CFLAGS := -O2 -DK={probe}\n{LINK}");
    let files = [("k.h", ""), ("probe.c", "void f(void) {}\n"), ("Makefile", &makefile)];
    assert_blames(&files, MAKE, "sed -i 's/{}/{ int unused; }/' probe.c", "probe.c:1");
}

#[test]
fn a_flag_that_needs_another_that_the_shim_drops() {
    let makefile = format!(
        "CC = clang\nCFLAGS = -O2 -flto -fwhole-program-vtables\n{}",
        LINK.replace("-o", "-flto -fuse-ld=lld -o")
    );
    assert_blames(
        &[("k.h", "#define K 1\n"), ("Makefile", &makefile)],
        MAKE,
        "sed -i s/1/2/ k.h",
        "k.h:1",
    );
}

#[test]
fn slots_share_objects_and_each_keeps_its_own_paths() {
    let project = Project::new();
    project.write("value.c", "const char *value(void) { return __FILE__; }\n");
    project.write(
        "main.c",
        "int puts(const char *);\nconst char *value(void);\nint main(void) { puts(value()); }\n",
    );
    let compiler = project.sh("command -v gcc");
    project.write("../bin/cc", format!("#!/bin/sh\n{LOG}\nexec {} \"$@\"\n", compiler.trim()));
    project.sh("chmod +x ../bin/cc");
    for slot in ["one", "two"] {
        project.sh(&format!(
            "PATH=$PWD/../bin:$PATH whybroke-build . --build 'cc -c $PWD/value.c && cc -c main.c && cc -o app *.o' \
             --cache ../cache --slot ../{slot} -o ../built 3>>../runs"
        ));
        let root = project.built_root("../built");
        assert!(root.contains(&format!("/{slot}/")));
        assert_eq!(project.sh(&format!("{root}/app")), format!("{root}/value.c\n"));
    }
    // An object that holds the path of its slot serves no other.
    assert_eq!(project.read("../runs"), "value.c\nmain.c\nvalue.c\n");
}

#[test]
fn a_command_that_also_links_compiles_only_what_has_changed() {
    for compiler in ["gcc", "clang"] {
        let project = Project::new();
        project.write("main.c", MAIN);
        project.write("value.c", VALUE);
        let real = project.sh(&format!("command -v {compiler}"));
        project.write("../bin/cc", format!("#!/bin/sh\n{LOG}\nexec {} \"$@\"\n", real.trim()));
        project.sh("chmod +x ../bin/cc");
        let build = "PATH=$PWD/../bin:$PATH whybroke-build . --cache ../cache --slot ../slot -o ../built 3>>../runs \
                     --build 'cc -std=c11 -pedantic -Wall -Werror -I . -fPIC -pthread main.c value.c -L . -lm -o app'";
        for (value, status) in [(1, "0"), (2, "1"), (1, "0")] {
            project.write("k.h", format!("#define K {value}\n"));
            project.sh(build);
            project.sh(&format!("{}/app; test $? = {status}", project.built_root("../built")));
        }
        assert_eq!(project.read("../runs"), "main.c\nvalue.c\nvalue.c\n");
        let files = project.sh(&format!("ls -A {}", project.built_root("../built")));
        assert_eq!(files, "app\nk.h\nmain.c\nvalue.c\n");
        project.write("k.h", "#define K missing\n");
        project.refuses(build, 1, &["missing"]);
    }
}

#[test]
fn a_search_that_a_clean_build_refutes_is_made_again() {
    // This build gives another result when it is not the first in its folder.
    let build = "if test -e result; then echo 1 > result; else echo 0 > result; fi";
    let project = Project::with_good(&[("a", "1\n"), ("b", "1\n"), ("k.h", "1\n")]);
    project.sh("sed -i s/1/2/ a b k.h");
    let test = "grep -q 1 result || grep -q 1 k.h";
    let report =
        project.analyze(&format!("--good good --build '{build}' --test '{test}' --no-reduce"));
    assert_eq!(culprit(&report["failures"][0]), ["k.h:1"]);
    assert!(report["warnings"].to_string().contains("made again with clean builds"), "{report:#}");
}

#[test]
fn the_patch_applies_whatever_the_attributes() {
    let project = Project::with_good(&[(
        ".gitattributes",
        "id ident\nwide working-tree-encoding=UTF-16LE\ndos text eol=crlf\n",
    )]);
    let write = |value| {
        project.sh(&format!(
            "printf '$Id$\\n{value}\\n' > id && printf 'a\\n{value}\\n' | iconv -t UTF-16LE > wide && printf 'a\\r\\n{value}\\r\\n' > dos"
        ));
        project.commit("values");
        project.sh("rm id && git checkout id");
    };
    write("x");
    project.sh("git tag -f good");
    write("y");
    let test = "grep -q ^x id && grep -qa x wide && grep -q x dos";
    let report = project.analyze(&format!("--good good --build true --test '{test}' --no-reduce"));
    assert_eq!(culprit(&report["failures"][0]).len(), 3);
    project.sh(&format!("git apply whybroke-out/culprit-1.patch && {test}"));
}

#[test]
fn generated_projects_get_the_answers_of_clean_builds() {
    let whybroke = executables().join("whybroke");
    Project::new().sh(&format!(
        "python3 -B '{REPOSITORY}/tests/bench/differential.py' '{}' 5 2",
        whybroke.display()
    ));
}
