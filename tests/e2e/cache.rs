//! What a rerun takes from the cache, and what it must not.

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::project::Project;
use crate::shop::{add_test, answer, assert_right, shop};

/// The runs that a claim rests on are made again in each analysis.
fn is_only_retested(report: &Value) -> bool {
    ["builds", "traces", "events"].iter().all(|it| report["work"][it] == 0)
}

fn log(project: &Project, jobs: &str) -> String {
    project.sh(&format!("sed /^CPU/d whybroke-out/logs/{jobs}.log"))
}

#[test]
fn an_unchanged_rerun_builds_and_traces_nothing_and_a_moved_cache_still_serves() {
    let project = shop();
    let first = project.analyze("--cache ../first");
    assert_right(&first);
    // Four tests on the good version, the same on the bad one, and three runs of the
    // failing test with its whole and its reduced input. The rest are for the condition.
    let summaries = project
        .sh("for it in whybroke-out/artifacts/nearby-*twin.traces; do whybroke show --summary $it; done");
    let runs =
        summaries.lines().map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap());
    let nearby: u64 = runs.sum();
    assert_eq!(first["work"]["traces"], 4 + 4 + 3 * 2 + 2 * nearby);
    let expected = answer(&project, "whybroke-out");
    let again = project.analyze("--cache ../first");
    assert!(is_only_retested(&again), "{}", again["work"]);

    project
        .sh("mkdir ../moved && mv ../first/results ../moved && rm -r ../first && cp -a . ../other");
    project.sh("cd ../other && whybroke analyze -j3 --cache ../moved");
    let moved = project.json("../other/whybroke-out/report.json");
    assert_eq!((&moved["tests"]["cached"], &moved["work"]["traces"]), (&json!(11), &json!(0)));
    assert_eq!(answer(&project, "../other/whybroke-out"), expected);
}

#[test]
fn a_new_test_is_the_only_one_traced() {
    let project = shop();
    project.analyze("");
    add_test(&project, 13, true);
    let report = project.analyze("");
    assert_right(&report);
    assert_eq!(
        report["work"]["traces"],
        2 + 2,
        "on each version, for the models and the condition"
    );
    add_test(&project, 14, false);
    let report = project.analyze("");
    let work = ["builds", "traces"].map(|it| &report["work"][it]);
    assert_eq!(work, [0, 2], "the models have no use for a test that misses the change");
    assert_eq!(report["tests"]["cached"], 12);
    let said = project.sh("NEW=1 whybroke analyze 2>&1");
    assert!(said.contains("changed since the last analysis: the variable NEW\n"), "{said}");
}

#[test]
fn an_edited_test_is_run_again_and_so_is_a_build_that_reads_it() {
    let project = shop();
    project.analyze("--commit-only");
    project.write("tests/10.expected", "1000\n");
    assert_eq!(project.analyze("--commit-only")["tests"]["regressed"], json!([]));
    let options = "--commit-only --build 'make && cp tests/10.txt copied' --run './shop < copied' --tests tests/10.txt";
    project.write("tests/10.expected", "800\n");
    assert_eq!(project.analyze(options)["tests"]["regressed"], json!(["tests/10.txt"]));
    project.write("tests/10.txt", "8 0\n");
    assert_eq!(project.analyze(options)["tests"]["passing"], 1);
}

#[test]
fn another_edit_of_the_same_function_reuses_the_good_version() {
    let project = shop();
    project.analyze("");
    let model = project.show_json("whybroke-out/artifacts/invariants");
    project.edit("shop.c", "count > 10)", "count >= 11\n        && count > 0)");
    assert_eq!(project.analyze("")["tests"]["regressed"], json!(["tests/10.txt"]));
    assert_eq!(log(&project, "good.build") + &log(&project, "good-*"), "", "no work was counted");
    assert_eq!(project.show_json("whybroke-out/artifacts/invariants"), model);
}

#[test]
fn no_change_that_a_test_or_a_build_can_see_gives_a_stale_answer() {
    let source = "#include <limit.h>\n#include <stdlib.h>\n\
                  int main(int n, char **words) { return atoi(words[1]) + EXTRA > LIMIT; }\n";
    let project = Project::with_good(&[("main.c", source), ("inside", "1")]);
    project.edit("main.c", "> LIMIT", ">= LIMIT");
    project.sh("mkdir ../include ../folder && echo '#define LIMIT 5' > ../include/limit.h && echo 1 > ../outside");
    project
        .sh("printf '#!/bin/sh\\nexec cc -DEXTRA=0 \"$@\"\\n' > ../compile && chmod +x ../compile");
    let sum = "$(( $(cat inside) + $(cat $T/outside) + $(cat $T/absent || echo 0) + $(ls $T/folder | wc -l) + ${MORE:-0} ))";
    project.write("whybroke.toml", format!("good = 'good'\nbuild = '$T/compile -I$T/include $FLAGS main.c'\ntest = './a.out {sum}'\nkeep = 'inside'\nno-isolate = true\nno-reduce = true"));
    let regresses = |variables: &str| {
        project.sh(&format!("T=$(dirname $PWD) {variables} whybroke analyze"));
        project.json("whybroke-out/report.json")["tests"]["regressed"] != json!([])
    };
    assert!(!regresses(""));
    // Each brings the sum to the limit, and is then undone.
    for (change, undo) in [
        ("echo 4 > inside", "printf 1 > inside"),
        ("echo 4 > ../outside", "echo 1 > ../outside"),
        ("echo 3 > ../absent", "rm ../absent"),
        ("cd ../folder && touch a b c", "rm ../folder/*"),
        ("sed -i s/5/2/ ../include/limit.h", "sed -i s/2/5/ ../include/limit.h"),
        ("sed -i s/=0/=3/ ../compile", "sed -i s/=3/=0/ ../compile"),
    ] {
        project.sh(change);
        assert!(regresses(""), "{change}");
        project.sh(undo);
        assert!(!regresses(""), "{undo}");
    }
    assert!(regresses("MORE=3") && regresses("FLAGS='-UEXTRA -DEXTRA=3'"));
}

#[test]
fn damaged_entries_are_made_again() {
    let project = shop();
    project.analyze("--cache ../cache");
    let expected = answer(&project, "whybroke-out");
    let entries = WalkDir::new(project.root.join("../cache/results"))
        .min_depth(2)
        .into_iter()
        .map(|it| it.unwrap().into_path());
    for (number, path) in entries.enumerate() {
        let mut bytes = std::fs::read(&path).unwrap();
        let middle = bytes.len() / 2;
        match number % 3 {
            0 => bytes.truncate(middle),
            1 => bytes[middle] ^= 0xff,
            _ => {}
        }
        std::fs::write(path, bytes).unwrap();
    }
    assert!(!is_only_retested(&project.analyze("--cache ../cache")));
    assert_eq!(answer(&project, "whybroke-out"), expected);
    assert!(is_only_retested(&project.analyze("--cache ../cache")));
}

#[test]
fn concurrent_runs_share_a_cache_and_agree_whatever_their_jobs() {
    let project = shop();
    project
        .sh("whybroke analyze -j1 --out ../one & whybroke analyze -j8 --out ../eight && wait $!");
    project.sh("whybroke analyze -j8 --no-cache --out ../fresh");
    assert_right(&project.json("../one/report.json"));
    assert_eq!(answer(&project, "../one"), answer(&project, "../eight"));
    assert_eq!(answer(&project, "../one"), answer(&project, "../fresh"));
}

#[test]
fn the_cache_keeps_to_its_size() {
    let project = shop();
    assert_right(&project.analyze("--cache ../cache --cache-size 20kB"));
    let files = WalkDir::new(project.root.join("../cache"))
        .into_iter()
        .map(|it| it.unwrap().metadata().unwrap());
    assert!(files.filter(|it| it.is_file()).map(|it| it.len()).sum::<u64>() <= 20_010);
    project.analyze("--cache ../cache");
    assert!(project.sh("whybroke cache --cache ../cache").contains("1 built project"));
    let cleared = project.sh("whybroke cache --cache ../cache --clear");
    assert!(cleared.contains("0 results") && cleared.contains("0 built projects"), "{cleared}");

    project.write("results/a/b", "the user's");
    project.sh("whybroke cache --cache . --clear && test -f results/a/b");
    project.refuses("whybroke analyze --cache .", 1, &["not whybroke's", "--cache"]);
}
