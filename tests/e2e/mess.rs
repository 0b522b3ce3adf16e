//! Projects as people really keep them give the clean result, and lose nothing.

use crate::project::{Project, culprit};

const SOURCE: &str = "#include <stdio.h>
int main(void) {
    int count = 0;
    while (getchar() != EOF)
        count++;
    printf(\"%d\\n\", count);
}
";
const OPTIONS: &str = "--good good --build 'cc main.c' --no-reduce --no-impact";

fn regressed(project: Project) -> Project {
    project.tag_good(&[("main.c", SOURCE)]);
    project.edit("main.c", "count = 0", "count = 1");
    project
}

#[test]
fn tests_behind_a_link_out_of_the_project_are_used_and_left_alone() {
    for link in ["\"$PWD/../data\"", "../data"] {
        let project = regressed(Project::new());
        project.write("../data/a.txt", "abc");
        project.write("../data/a.expected", "3\n");
        project.sh(&format!("ln -s {link} tests"));
        let report = project.analyze(&format!(
            "{OPTIONS} --tests 'tests/*.txt' --run './a.out <{{}}' --expect '{{.}}.expected'"
        ));
        assert_eq!(culprit(&report["failures"][0]), ["main.c:3"]);
        assert_eq!(
            [project.read("../data/a.txt"), project.read("../data/a.expected")],
            ["abc", "3\n"]
        );
    }
}

#[test]
fn an_output_folder_keeps_the_files_of_others() {
    let project = regressed(Project::new());
    let analyze = format!("whybroke analyze {OPTIONS} --test ./a.out --same-output --out");
    project.sh(&format!(
        "{analyze} ../out && touch ../out/report.pdf ../out/logs.bak && {analyze} ../out"
    ));
    project.sh("ls ../out/report.pdf ../out/logs.bak");
    ["report.md", "impact.json"]
        .iter()
        .for_each(|it| project.write(&format!("../theirs/{it}"), ""));
    for command in [&analyze[..], "whybroke impact . --out"] {
        project.refuses(&format!("{command} ../theirs"), 1, &["not whybroke's"]);
    }
}

#[test]
fn an_edit_in_a_raw_string_or_a_comment_mark_is_no_mere_comment() {
    let source = "const char *text = R\"(\none\n)\";\nint a;\nint b; /* two */\n";
    let project = Project::new();
    project.write("good/a.cpp", source);
    project.write("bad/a.cpp", source.replace("one", "1").replace("int a", "/*\nint a"));
    project.sh("whybroke-diff good bad -o changes");
    let changes = project.show_json("changes");
    assert_eq!(
        Vec::from_iter(changes["hunks"].as_array().unwrap().iter().map(|it| &it["inert"])),
        [false, false]
    );
}

#[test]
fn a_test_may_wait_for_its_daemon_to_vanish() {
    let project = regressed(Project::new());
    project.write(
        "daemon.sh",
        "id=$(sleep 999 >/dev/null & echo $!)\nkill $id\nwhile kill -0 $id; do sleep 0.1; done\n",
    );
    let report =
        project.analyze(&format!("{OPTIONS} --test 'sh daemon.sh' --keep daemon.sh --timeout 60"));
    assert_eq!(report["tests"]["passing"], 1);
}

#[test]
fn line_ends_under_autocrlf_are_no_change() {
    let project = regressed(Project::new());
    project.sh("git config core.autocrlf true");
    for conversion in ["true", "sed -i 's/$/\\r/' main.c"] {
        project.sh(conversion);
        let said = project.sh(&format!("whybroke analyze {OPTIONS} --test ./a.out --same-output"));
        assert!(said.contains("1 hunk of 1") && said.contains("main.c:3 in main"), "{said}");
    }
}

#[test]
fn an_expected_file_that_differs_in_line_ends_is_named() {
    let project = regressed(Project::new());
    project.write("expected", "0\r\n");
    let said = project.sh(&format!("whybroke analyze {OPTIONS} --test ./a.out --expect expected"));
    assert!(said.contains("differs from expected only in line ends"), "{said}");
}

#[test]
fn a_culprit_cut_from_a_reformatted_file_names_its_own_function() {
    let project = Project::with_good(&[(
        "main.c",
        &format!("int other(int a) {{\n    a++;\n    return a;\n}}\n{SOURCE}"),
    )]);
    project.sh("sed -i 's/count = 0/count = 1/; s/$/ /' main.c");
    let report = project.analyze(&format!("{OPTIONS} --test ./a.out --same-output"));
    assert_eq!(report["failures"][0]["culprit"]["hunks"][0]["function"], "main", "{report:#}");
}

#[test]
fn a_link_out_of_the_project_works_and_a_failing_build_names_an_absent_submodule() {
    let project = Project::with_good(&[("main.c", "#include \"lib/a.h\"\n")]);
    let analyze = format!("whybroke analyze {OPTIONS} --test ./a.out");
    project.write("../lib/a.h", SOURCE);
    project.sh("ln -s ../lib lib && git add lib && git commit -qm link && git tag -f good");
    project.sh(&format!("{analyze} && {analyze} --keep lib"));
    project.write(".gitmodules", "[submodule \"lib\"]\n\tpath = lib\n");
    project.sh("rm lib && git add -A && git commit -qm module && git tag -f good");
    project.refuses(&analyze, 1, &["submodule lib", "git submodule update --init"]);
}
