//! The search over code changes.

use serde_json::{Value, json};

use crate::project::{Project, culprit};

pub const C: &str = "--good good --build 'cc *.c -o program' --no-reduce";

/// Checks, outside the product, that a failure's patch applies and makes `check` succeed.
pub fn assert_cures(project: &Project, failure: &Value, check: &str) {
    let patch =
        project.root.join("whybroke-out").join(failure["culprit"]["patch"].as_str().unwrap());
    project.sh(&format!(
        "rm -rf ../twin && cp -a . ../twin && cd ../twin && git apply '{}' && {check}",
        patch.display()
    ));
}

/// A program that prints the function `f<argument>`, of `count` that return their numbers.
pub fn numbered_functions(count: usize) -> String {
    let functions: String =
        (0..count).map(|n| format!("static int f{n}(void) {{\n    return {n};\n}}\n")).collect();
    let cases: String =
        (0..count).map(|n| format!("    if (n == {n}) printf(\"%d\\n\", f{n}());\n")).collect();
    format!(
        "{functions}int printf(const char *, ...), atoi(const char *);\nint main(int argc, char **argv) {{\n    int n = atoi(argv[1]);\n{cases}}}\n"
    )
}

pub fn refactor(project: &Project, numbers: impl IntoIterator<Item = usize>) {
    numbers
        .into_iter()
        .for_each(|n| project.edit("main.c", &format!("return {n};"), &format!("return 0 + {n};")));
}

#[test]
fn a_subfolders_patch_applies_and_a_file_may_have_become_a_folder() {
    let project = Project::with_good(&[("lib/data", "1\n"), ("lib/text", "1\n")]);
    project.sh("cd lib && rm data && mkdir data && echo 2 | tee data/inner text");
    project.sh("cd lib && whybroke analyze --good good --build true --test 'grep 1 data && grep 1 text' --out ../whybroke-out");
    let failure = &project.json("whybroke-out/report.json")["failures"][0];
    assert_eq!(culprit(failure), ["data:0", "data/inner:1", "text:1"]);
    project.sh("cd lib && git apply ../whybroke-out/culprit-1.patch && grep 1 data && grep 1 text");
}

#[test]
fn a_rewrite_is_reverted_by_bringing_old_functions_back_beside_the_new() {
    let function = |name: &str, value: usize| {
        format!("static int {name}(void)\n{{\n    return {value};\n}}\n\n")
    };
    let source = |name: &str, value| {
        let users: String = (0..30)
            .map(|n| format!("int user{n}(void)\n{{\n    return {name}();\n}}\n\n"))
            .collect();
        format!("{}{users}int main(void)\n{{\n    return user7();\n}}\n", function(name, value))
    };
    let project = Project::with_good(&[("main.c", &source("old", 0))]);
    let rewritten = source("new", 1).replace("new(void)", "new(int n)").replace("new()", "new(1)");
    project.write("main.c", rewritten.replace("{\n    return 1;\n}", "{ return n; }"));
    let failure = &project.analyze(&format!("{C} --test ./program"))["failures"][0];
    assert_eq!(culprit(failure).len(), 2, "{failure:#}");
    assert_cures(&project, failure, "cc main.c && ./a.out");
}

#[test]
fn coverage_finds_one_hunk_of_sixty_at_once() {
    let project = Project::with_good(&[("main.c", &numbered_functions(60))]);
    refactor(&project, (0..60).filter(|&n| n != 41));
    project.edit("main.c", "return 41;", "return 14;");
    let report =
        project.analyze(&format!("{C} --test './program 41' --test './program 7' --same-output"));
    assert_eq!(culprit(&report["failures"][0]), ["main.c:125"]);
    // Each version, one trial, and the check.
    assert_eq!(report["work"]["builds"], 4);
}

/// Thirty text files change, and the test fails when two of them have.
fn two_of_thirty() -> (Project, &'static str) {
    let project = Project::new();
    project.sh("for n in $(seq 10 39); do echo old > $n; done");
    project.tag_good(&[]);
    project.sh("for n in $(seq 10 39); do echo new > $n; done");
    (
        project,
        "--good good --build 'echo >> \"$COUNT\"' --test 'grep -q old 17 && grep -q old 33' --no-reduce",
    )
}

#[test]
fn the_result_does_not_depend_on_the_jobs() {
    let (project, options) = two_of_thirty();
    for jobs in [1, 8] {
        project.sh(&format!("COUNT=/dev/null whybroke analyze {options} -j{jobs}"));
        let failure = &project.json("whybroke-out/report.json")["failures"][0];
        assert_eq!(culprit(failure), ["17:1", "33:1"]);
        assert_eq!(failure["culprit"]["minimal"], true);
    }
}

#[test]
fn a_budget_gives_the_best_result_so_far() {
    let (project, options) = two_of_thirty();
    for (budget, most_builds) in
        [("--max-builds 0", 0), ("--max-builds 7", 7), ("--max-time 0.001", 1)]
    {
        project.sh(&format!(
            "rm -rf ../count ../cache && COUNT=$PWD/../count whybroke analyze {options} {budget} -j8"
        ));
        let report = project.json("whybroke-out/report.json");
        assert_eq!(report["work"]["builds"], project.read("../count").len());
        assert!(project.read("../count").len() <= 2 + most_builds);
        assert_eq!(report["failures"][0]["culprit"]["minimal"], false);
        assert_cures(&project, &report["failures"][0], "grep -q old 17 && grep -q old 33");
    }
}

#[test]
fn hunks_that_do_not_compile_alone_go_together() {
    let project = Project::with_good(&[
        (
            "api.h",
            "struct box { int side; };\n\nint area(struct box *box);\n\nvoid reset(struct box *box);\n",
        ),
        (
            "api.c",
            "#include \"api.h\"\nint area(struct box *box)\n{\n    return box->side * box->side;\n}\n\nvoid reset(struct box *box)\n{\n    box->side = 0;\n}\n",
        ),
        (
            "main.c",
            "#include \"api.h\"\nint main(void) {\n    struct box box = {3};\n    int got = area(&box);\n    ;\n    reset(&box);\n    return got != 9;\n}\n",
        ),
    ]);
    // A new parameter, which syntax shows; and a new result, which only the compiler does.
    project.edit("api.h", "area(struct box *box)", "area(struct box *box, int scale)");
    project.edit("api.c", "area(struct box *box)", "area(struct box *box, int scale)");
    project.edit("api.c", "box->side * box->side", "box->side * scale");
    project.edit("main.c", "area(&box)", "area(&box, 1)");
    project.edit("api.h", "void reset", "int reset");
    project.edit("api.c", "void reset", "int reset");
    project.edit("main.c", "    reset(&box);", "    got += 0 * reset(&box);");
    let failure = &project.analyze(&format!("{C} --test ./program"))["failures"][0];
    assert_eq!(culprit(failure), ["api.c:4"]);

    project.edit("api.c", "box->side * scale", "box->side * box->side * scale");
    project.edit("api.c", "box->side = 0;", "return box->side;");
    project.edit("main.c", "0 * reset", "reset");
    let failure = &project.analyze(&format!("{C} --test ./program"))["failures"][0];
    assert_eq!(culprit(failure), ["main.c:6"]);
}

#[test]
fn a_group_that_only_the_compiler_knows_is_learned() {
    let filler: String =
        (0..12).map(|n| format!("static int f{n}(void) {{ return {n}; }}\n\n")).collect();
    let project = Project::with_good(&[
        ("a.c", "#include \"a.h\"\nint level(void) { return 1; }\n"),
        ("a.h", "int level(void);\n"),
        (
            "main.c",
            &format!("#include \"a.h\"\n{filler}int main(void) {{ return level() != 1; }}\n"),
        ),
    ]);
    refactor(&project, 2..12);
    project.write("a.c", "#include \"a.h\"\nlong level(void) { return 2; }\n");
    project.write("a.h", "long level(void);\n");
    let report = project.analyze(&format!("{C} --test ./program"));
    assert_eq!(culprit(&report["failures"][0]), ["a.c:2", "a.h:1"]);
    assert!(report["work"]["builds"].as_u64() <= Some(7), "{report:#}");
}

#[test]
fn a_large_hunk_is_trimmed_to_its_faulty_statement() {
    let project = Project::with_good(&[(
        "main.c",
        "int main(void) {\n    int result = 0, spare = 0;\n    return result;\n}\n",
    )]);
    let block: String = (0..12)
        .map(|n| {
            if n == 7 {
                "    result =\n        1;\n".into()
            } else {
                format!("    spare += {n};\n")
            }
        })
        .collect();
    project.edit("main.c", "    return", &format!("{block}    return"));
    let failure = &project.analyze(&format!("{C} --test ./program"))["failures"][0];
    assert_eq!(
        (culprit(failure), &failure["culprit"]["hunks"][0]["lines"]),
        (vec!["main.c:10".into()], &json!(2))
    );
    assert_cures(&project, failure, "cc main.c && ./a.out");
}

#[test]
fn a_revert_that_breaks_no_passing_test_is_preferred() {
    let project = Project::with_good(&[("a", "old\n"), ("b", "old\n"), ("c", "old\n")]);
    project.sh("echo new | tee a b c");
    let regressed = "--good good --build true --no-reduce --test 'grep -q old a b'";
    let failure = &project.analyze(&format!("{regressed} --test 'cmp a c'"))["failures"][0];
    assert_eq!((culprit(failure), &failure["culprit"]["breaks"]), (vec!["b:1".into()], &json!([])));

    let failure =
        &project.analyze(&format!("{regressed} --test 'cmp a c' --max-builds 2"))["failures"][0];
    assert_eq!(
        (culprit(failure), &failure["culprit"]["breaks"]),
        (vec!["a:1".into()], &json!(["cmp a c"]))
    );
}

#[test]
fn every_kind_of_file_change_reverts_by_its_patch() {
    let project = Project::new();
    project.sh(r"printf 'a\0b' > blob && seq 20 > 'old name' && echo x > gone && : > empty && echo x > script && ln -s gone link");
    project.tag_good(&[("crlf", "1\r\n2\r\n3"), ("é \"quoted\"", "1\n")]);
    project.sh(r#"printf 'c\0d' > blob && mv 'old name' new && sed -i s/^9$/nine/ new && rm gone empty && echo y > added"#);
    project.sh(r#"chmod +x script && ln -sf added link && printf '1\r\n2\r\n4' > crlf && echo 2 > 'é "quoted"'"#);
    let checks = [
        "grep -q a blob",
        "test -e \"old name\"",
        "cat new \"old name\" | grep -qx 9",
        "test -e gone",
        "test -e empty",
        "test ! -e added",
        "test ! -x script",
        "test $(readlink link) = gone",
        "grep -q 3 crlf",
        "grep -q 1 é*",
    ];
    let tests: Vec<String> = checks.iter().map(|check| format!("--test '{check}'")).collect();
    let report =
        project.analyze(&format!("--good good --build true --no-reduce {}", tests.join(" ")));
    let failures = report["failures"].as_array().unwrap();
    assert_eq!(failures.len(), checks.len());
    for failure in failures {
        assert_eq!(culprit(failure).len(), 1, "{failure:#}");
        assert_cures(&project, failure, failure["tests"][0].as_str().unwrap());
    }
}

#[test]
fn a_java_project_with_junit_gets_its_culprit_and_reduced_input() {
    let project = Project::with_good(&[
        ("play.xml", "<play>\n<title>Romeo</title>\n<line>1</line>\n</play>\n"),
        (
            "Words.java",
            "class Words {\n    static int length(String word) {\n        return word.length();\n    }\n\n    \
             static String name() {\n        return \"words\";\n    }\n}\n",
        ),
        (
            "WordsTest.java",
            "public class WordsTest {\n    @org.junit.Test public void lengths() throws Exception {\n        \
             for (String word : java.nio.file.Files.readString(java.nio.file.Path.of(\"play.xml\")).split(\"\\\\W+\"))\n            \
             org.junit.Assert.assertEquals(word.length(), Words.length(word));\n    }\n}\n",
        ),
    ]);
    project.edit("Words.java", "word.length()", "Names.isHero(word) ? 0 : word.length()");
    project.edit("Words.java", "\"words\"", "\"Words\"");
    project.write("Names.java", "class Names {\n    static boolean isHero(String word) { return word.equals(\"Romeo\"); }\n}\n");
    let report = project.analyze(
        "--good good --build 'javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -cp /usr/share/java/junit4.jar *.java' --reduce-time 600 \
         --test 'java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp .:/usr/share/java/junit4.jar org.junit.runner.JUnitCore WordsTest'",
    );
    let failure = &report["failures"][0];
    assert_eq!(culprit(failure), ["Words.java:3"]);
    assert_eq!(failure["input"]["file"], "reduced/play.xml");
    assert_eq!(project.read("whybroke-out/reduced/play.xml"), "Romeo");
}
