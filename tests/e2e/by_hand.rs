//! A verdict is what the user gets by hand.

use serde_json::json;

use crate::project::{Project, chain, culprit};
use crate::shop::{assert_right, shop};
use crate::tiny::{assert_found, tiny};

/// A test that can fail only where it sees the variables of [`SESSION`].
pub const NEEDS_SESSION: &str = "--test 'test \"$ENVIRONMENT $SSH_AUTH_SOCK $GITHUB_REF $SLURM_JOB_ID\" != \"a b c \" || ./app'";
pub const SESSION: &str = "ENVIRONMENT=a SSH_AUTH_SOCK=b GITHUB_REF=c";

#[test]
fn commands_see_the_users_environment() {
    let project = tiny(&[]);
    assert_eq!(project.analyze(NEEDS_SESSION)["tests"]["passing"], 1);
    project.sh(&format!("{SESSION} whybroke analyze {NEEDS_SESSION}"));
    assert_found(&project.json("whybroke-out/report.json"));
}

#[test]
fn a_copy_is_a_checkout_of_its_own_commit() {
    let project = tiny(&[("release", "v1\n")]);
    project.sh("git stash -q && git tag -am one v1 && echo v2 > release");
    project.commit("Release");
    project.sh("git tag -am two v2 && git stash pop -q");
    let first_bad = project.commit("Break");
    project.sh("echo v3 > release");
    project.commit("Release");
    project.sh("git tag -am three v3");
    let test = "git describe --abbrev=0 | cmp - release && git diff --cached --quiet && \
                git ls-files --error-unmatch release && ./app";
    let report = project.analyze(&format!("--test '{test}'"));
    assert_found(&report);
    assert_eq!(report["failures"][0]["culprit"]["commit"], first_bad);
}

#[test]
fn neighbours_are_where_a_copy_expects_them() {
    let makefile = "CPPFLAGS = -include ../dep/dep.h\napp: main.o value.o\n\t$(CC) -o $@ $^\n";
    let project = tiny(&[("Makefile", makefile), ("../dep/dep.h", "\n")]);
    assert_found(&project.analyze("--test ./app"));
    project.write("../dep/dep.h", "#error changed\n");
    project.refuses("whybroke analyze --test ./app", 1, &["changed"]);
}

#[test]
fn a_neighbour_in_the_same_repository_is_that_of_the_commit() {
    let project = Project::with_good(&[
        ("app/main.c", "#include \"../dep/dep.h\"\nint main(void) {\n    return OLD - 1;\n}\n"),
        ("dep/dep.h", "#define OLD 1\n"),
    ]);
    project.sh("sed -i 's/OLD - 1/NEW/; s/OLD/NEW/' app/main.c dep/dep.h");
    project.commit("Rename");
    project.sh(
        "cd app && whybroke analyze --good good --build 'cc main.c' --test ./a.out --commit-only",
    );
    assert_eq!(
        project.json("app/whybroke-out/report.json")["tests"]["regressed"],
        json!(["./a.out"])
    );
}

#[test]
fn a_timer_interrupts_no_call_that_it_would_not_by_hand() {
    let main = r#"#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
int value(void);
static void ignore(int signal) {}
int main(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, 0);
    for (int round = 0; round < 2000; round++) {
        FILE *file = fopen("main.c", "r");
        if (!file || fclose(file))
            return 2;
    }
    return value() != 1;
}
"#;
    assert_found(&tiny(&[("main.c", main)]).analyze("--test ./app"));
}

#[test]
fn a_test_that_feels_the_watch_runs_without_it() {
    let project = tiny(&[]);
    let by_hand = project.sh("grep ^Seccomp /proc/self/status | cksum");
    let test =
        format!("test \"$(grep ^Seccomp /proc/self/status | cksum)\" = \"{}\"", by_hand.trim());
    assert_found(&project.analyze(&format!("--test '{test} && ./app'")));
}

#[test]
fn one_stall_is_no_hang_and_no_flake() {
    let project = tiny(&[]);
    let once = project.root.with_file_name("once").display().to_string();
    let stall = format!("mkdir {once} 2>/dev/null && sleep 7");
    let report = project.analyze(&format!("--test './app || {{ {stall}; exit 1; }}'"));
    assert_found(&report);
    assert_eq!(report["failures"][0]["symptom"]["kind"], "status");
}

#[test]
fn a_project_that_builds_only_the_plain_way_is_not_blamed() {
    let project = tiny(&[]);
    let compiler = project.sh("command -v cc");
    let build = format!("test $(command -v cc) = {} && make", compiler.trim());
    let report = project.analyze(&format!("--build '{build}' --test ./app"));
    assert_found(&report);
    assert!(report["warnings"].to_string().contains("--plain"), "{report:#}");
    assert_found(&project.analyze(&format!("--history --build '{build}' --test ./app")));
}

#[test]
fn the_plain_way_gives_the_same_answer_and_takes_nothing_from_the_cache() {
    let project = shop();
    let (default, plain) = (project.analyze(""), project.analyze("--plain"));
    assert_right(&plain);
    assert_eq!(plain["tests"], default["tests"]);
    assert_eq!(plain["tests"]["cached"], 0);
    let [default, plain] = [default, plain].map(|it| it["failures"][0].clone());
    assert_eq!((culprit(&plain), chain(&plain)), (culprit(&default), chain(&default)));
}
