//! Nothing of the user's is lost or changed.

use crate::tiny::{assert_found, forbidding, tiny, tiny_after};

#[test]
fn files_of_others_in_the_output_folder_stay() {
    let project = tiny(&[]);
    let strangers =
        ["notes.txt", "logs/job.log", "artifacts/release.tar", "reduced/x", "jobs/a.sh"];
    let write = || strangers.map(|it| project.write(&format!("../out/{it}"), "theirs"));
    project.sh("whybroke analyze --test ./app --out ../out");
    write();
    project.sh("git stash -q && whybroke analyze --test ./app --out ../out");
    assert_eq!(strangers.map(|it| project.read(&format!("../out/{it}"))), ["theirs"; 5]);
    assert!(!project.root.join("../out/culprit-1.patch").exists(), "our own files go");

    project.write("../other/report.json", "theirs");
    project.refuses("whybroke analyze --test ./app --out ../other", 1, &["other"]);
    assert_eq!(project.read("../other/report.json"), "theirs");
}

#[test]
fn a_build_folder_that_is_a_link_keeps_the_users_own_program() {
    let makefile = "build/app: build/main.o build/value.o\n\t$(CC) -o $@ $^\n\
                    build/%.o: %.c\n\t$(CC) -c $< -o $@\n";
    let link = "mkdir ../scratch && ln -s \"$(realpath ../scratch)\" build";
    let project = tiny_after(link, &[("Makefile", makefile)]);
    project.sh("make");
    let before = project.sh("cksum ../scratch/*");
    for _ in 0..2 {
        assert_found(&project.analyze("--test build/app"));
        assert_eq!(project.sh("cksum ../scratch/*"), before);
    }
    assert_found(&project.analyze("--test build/app --plain"));
    project.sh("make && ! build/app");
}

#[test]
fn versions_that_install_to_one_place_run_in_turn() {
    let project = tiny(&[("../prefix/app", "the user's own")]);
    let place = project.root.with_file_name("prefix/app").display().to_string();
    let options = format!("--build 'make && install app {place}' --test {place} -j2");
    for _ in 0..2 {
        let report = project.analyze(&options);
        assert_found(&report);
        assert!(report["warnings"].to_string().contains("ran in turn"), "{report:#}");
        assert_eq!(project.read("../prefix/app"), "the user's own");
    }
    assert_found(&project.analyze(&format!("{options} --plain")));
    project.sh(&format!("{place}; test $? = 1"));
}

#[test]
fn so_do_those_that_write_their_program_in_place_or_into_a_cache() {
    let project = tiny(&[]);
    let place = project.root.with_file_name("app").display().to_string();
    for place in [&place[..], "$XDG_CACHE_HOME/app"] {
        let build = format!("make && dd if=app of={place} conv=notrunc && chmod +x {place}");
        // The good version is then built last.
        let slowed = format!("grep -q 2 value.c || sleep 1; {build}");
        assert_found(&project.analyze(&format!("--build '{slowed}' --test '{place}' -j2")));
    }
}

#[test]
fn what_a_failed_build_leaves_outside_is_removed_and_makes_no_turns() {
    let project = tiny(&[]);
    project.write("unbuildable", "");
    project.commit("Break");
    project.sh("rm unbuildable");
    project.commit("Build again");
    let litter = project.root.with_file_name("litter");
    let build =
        format!("if test -e unbuildable; then echo > {}; false; else make; fi", litter.display());
    let report = project.analyze(&format!("--build '{build}' --test ./app"));
    assert_found(&report);
    assert!(!litter.exists() && !report["warnings"].to_string().contains("in turn"), "{report:#}");
}

/// GCC's link-time optimiser opens a new file without truncating it, as one would a database.
#[test]
fn a_temporary_file_that_a_build_has_removed_does_not_come_back() {
    let project = tiny(&[]);
    let report = project.sh("mkdir ../temporary && TMPDIR=$PWD/../temporary \
         whybroke analyze --build 'gcc -O2 -flto main.c value.c -o app' --test ./app");
    assert_found(&project.json("whybroke-out/report.json"));
    assert!(!report.contains("in turn"), "{report}");
    assert_eq!(project.sh("ls -A ../temporary"), "");
}

#[test]
fn git_commands_of_a_build_leave_the_users_repository_alone() {
    let project = tiny(&[]);
    // Git renews the time of an object that it is asked to write again.
    let contents = || Vec::from_iter(project.snapshot().into_iter().map(|it| (it.0, it.1.0)));
    let before = contents();
    let build = "git tag -f built && git config user.name other && git add -A && git branch -f side && make";
    assert_found(&project.analyze(&format!("--build '{build}' --test ./app")));
    assert!(contents() == before);
}

#[test]
fn what_a_test_leaves_in_its_copy_is_undone_with_no_watch_too() {
    let project = tiny(&[]);
    let unwatched = forbidding(&project, "seccomp", "EBUSY");
    project.sh(&format!("{unwatched} whybroke analyze --test 'mkdir scratch && ./app'"));
    assert_found(&project.json("whybroke-out/report.json"));
}
