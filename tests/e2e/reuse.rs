//! A verdict is taken from the cache only if it cannot have differed.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::process::Command;

use serde_json::json;

use crate::project::Project;
use crate::shop::{assert_right, shop};
use crate::tiny::{assert_found, tiny, tiny_after};

#[test]
fn passes_are_reused_and_counted_and_failures_are_not() {
    let project = shop();
    assert_eq!(project.analyze("")["tests"]["cached"], 0);
    let said = project.sh("whybroke analyze");
    let report = project.json("whybroke-out/report.json");
    assert_right(&report);
    assert_eq!(report["tests"]["cached"], 11);
    assert!(said.contains("11 from the cache"), "{said}");
    assert_ne!(report["work"]["test_runs"], 0);
}

/// While `gate` succeeds, the test passes whatever the program does. `shut` makes it fail.
fn assert_noticed(project: &Project, gate: &str, shut: impl FnOnce()) {
    let options = format!("--commit-only --test './app || {gate}'");
    assert_eq!(project.analyze(&options)["tests"]["passing"], 1, "{gate}");
    shut();
    let regressed = project.analyze(&options)["tests"]["regressed"].take();
    assert_eq!(regressed.as_array().unwrap().len(), 1, "{gate}");
}

#[test]
fn each_link_and_folder_on_the_way_to_a_file_counts() {
    let files = [("../open/gate", "open"), ("../shut/gate", "shut"), ("../now/gate", "open")];
    let links = "ln -s open ../second && ln -s \"$(dirname $PWD)/second\" first";
    let project = tiny_after(links, &files);
    let sh = |script: &str| drop(project.sh(script));
    assert_noticed(&project, "grep -q open first/gate", || sh("ln -sfn shut ../second"));
    assert_noticed(&project, "grep -q open ../now/gate", || {
        sh("mv ../now ../then; mv ../shut ../now")
    });
}

#[test]
fn so_does_a_file_in_a_folder_that_the_test_renames() {
    let project = tiny(&[("data/gate", "open")]);
    let gate = "{ mv data moved && grep -q open moved/gate; }";
    assert_noticed(&project, gate, || project.write("data/gate", "shut"));
}

#[test]
fn a_limit_of_the_shell_counts() {
    let project = tiny(&[]);
    let test = "--test './app || test $(ulimit -f) != 9000000'";
    assert_eq!(project.analyze(test)["tests"]["passing"], 1);
    project.sh(&format!("ulimit -f 9000000 && whybroke analyze {test}"));
    assert_found(&project.json("whybroke-out/report.json"));
}

#[test]
fn shared_memory_is_watched_and_can_hold_the_cache() {
    let (project, memory) = (tiny(&[]), tempfile::tempdir_in("/dev/shm").unwrap());
    let gate = memory.path().join("gate");
    std::fs::write(&gate, "open").unwrap();
    let shut = || std::fs::write(&gate, "shut").unwrap();
    assert_noticed(&project, &format!("grep -q open {}", gate.display()), shut);
    assert_right(&shop().analyze(&format!("--cache {}/cache", memory.path().display())));
}

/// Starts a server that runs a script in each client's folder, and returns the command of a client.
/// That ends with the script's status.
fn daemon(project: &Project, script: String) -> String {
    let socket = project.root.with_file_name("socket");
    let listener = UnixListener::bind(&socket).unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let folder = BufReader::new(&client).lines().next().unwrap().unwrap();
            let status = Command::new("sh").args(["-c", &script]).current_dir(folder).status();
            let _ = client.write_all(&[u8::from(!status.unwrap().success())]);
        }
    });
    let client = r#"#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
int main(void) {
    char status = 2;
    int server = socket(AF_UNIX, SOCK_STREAM, 0);
    if (!connect(server, (void *)&(struct sockaddr_un){AF_UNIX, SOCKET}, sizeof(struct sockaddr_un)))
        dprintf(server, "%s\n", getcwd(0, 0)), read(server, &status, 1);
    return status;
}
"#;
    project.write("../client.c", client);
    project.sh(&format!("cc -DSOCKET='{socket:?}' ../client.c -o ../client"));
    project.root.with_file_name("client").display().to_string()
}

#[test]
fn what_a_service_answers_is_asked_again() {
    let project = tiny(&[("../up", "")]);
    let client = daemon(&project, format!("test -e {}/../up", project.root.display()));
    assert_noticed(&project, &client, || drop(project.sh("rm ../up")));
    let options = format!("--test '{client} && ./app'");
    project.sh(&format!("whybroke analyze {options}; touch ../up"));
    assert_found(&project.analyze(&options));
}

#[test]
fn a_program_that_a_daemon_runs_is_run_for_each_version() {
    let project = tiny(&[]);
    let client = daemon(&project, "./app".to_owned());
    assert_found(&project.analyze(&format!("--test 'sleep 0.2; {client}'")));
}

#[test]
fn a_run_of_another_architecture_is_made_again() {
    let source = r#"static int call(int number, const void *a, const void *b, int c) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
    return number;
}
void _start(void) {
    enum { EXIT = 1, READ = 3, OPEN = 5 };
    char first = 0;
    call(READ, (void *)call(OPEN, "../gate", 0, 0), &first, 1);
    call(EXIT, (void *)(first != 'o'), 0, 0);
}
"#;
    let project = tiny(&[("../gate", "open"), ("../read.c", source)]);
    project.sh("cc -m32 -nostdlib -static -fno-pie -fno-stack-protector ../read.c -o ../read");
    assert_noticed(&project, "../read", || project.write("../gate", "shut"));
}

#[test]
fn a_fixture_that_has_expired_is_noticed() {
    let main = "#include <stdlib.h>\n#include <time.h>\nint value(void);\n\
                int main(int count, char **words) { return value() && time(0) > atol(words[1]); }\n";
    let project = tiny(&[("main.c", main)]);
    let now = || project.sh("date +%s").trim().parse::<u64>().unwrap();
    // On a busy machine, the first analysis may itself come too late.
    let in_time = (2..).map(|it| now() + (1 << it)).find_map(|end| {
        let options = format!("--test './app {end}'");
        project.sh(&format!("whybroke analyze {options}; true"));
        (now() < end).then_some((end, options))
    });
    let (end, options) = in_time.unwrap();
    assert_eq!(project.json("whybroke-out/report.json")["tests"]["passing"], 1);
    // The pass stands for a hundred times as long as it took.
    let time =
        &project.show_json("whybroke-out/artifacts/bad-1.outcomes")["outcomes"][0]["run"]["time"];
    let life = 100 * time["secs"].as_u64().unwrap() + time["nanos"].as_u64().unwrap() / 10_000_000;
    let end_of_life = end.max(now() + life + 1);
    project.sh(&format!("while test $(date +%s) -le {end_of_life}; do sleep 0.2; done"));
    assert_eq!(project.analyze(&options)["tests"]["broken"], json!([format!("./app {end}")]));
}

#[test]
fn a_jobs_variables_count_for_a_build_or_a_trace_only_where_they_are_named() {
    let project = tiny(&[(".github/ci.yml", "run: echo $GITHUB_SHA")]);
    let work = |sha: u8, build: &str| {
        project.sh(&format!("GITHUB_SHA={sha} whybroke analyze --build '{build}' --test ./app"));
        project.json("whybroke-out/report.json")["work"].take()
    };
    assert_ne!(work(1, "make")["traces"], 0);
    let again = work(2, "make");
    assert_eq!((&again["builds"], &again["traces"]), (&json!(0), &json!(0)));
    for build in ["make; echo $GITHUB_SHA", "make; env >variables"] {
        work(1, build);
        assert_ne!(work(2, build)["builds"], 0, "{build}");
    }
}

/// Submits one request with the operation in its argument, as libuv does.
const RING: &str = "#include <linux/io_uring.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    struct io_uring_params ring = {0};
    int fd = syscall(SYS_io_uring_setup, 4, &ring), both = PROT_READ | PROT_WRITE;
    if (fd < 0)
        return 1;
    char *queue = mmap(0, 4096, both, MAP_SHARED, fd, IORING_OFF_SQ_RING);
    struct io_uring_sqe *requests = mmap(0, 4096, both, MAP_SHARED, fd, IORING_OFF_SQES);
    requests->opcode = *words[1] == 'o' ? IORING_OP_OPENAT : IORING_OP_EPOLL_CTL;
    ++*(unsigned *)(queue + ring.sq_off.tail);
    return syscall(SYS_io_uring_enter, fd, 1, 0, 0, 0, 0) != 1;
}
";

#[test]
fn a_ring_that_may_open_a_file_leaves_a_gap_and_one_that_waits_does_not() {
    let project = tiny_after("cc ../ring.c -o ../ring", &[("../ring.c", RING)]);
    for (operation, cached) in [("epoll", 1), ("open", 0)] {
        let options = format!("--test './app; ../ring {operation}'");
        assert_eq!(project.analyze(&options)["tests"]["passing"], 1);
        assert_eq!(project.analyze(&options)["tests"]["cached"], cached, "{operation}");
    }
}
