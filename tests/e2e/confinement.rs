//! A shrunken input reaches only its own processes.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Command;

use crate::project::{Project, culprit};
use crate::tiny::forbidding;

/// Without its first line, the input has it reach for a process, two sockets and a file of the test.
const PROGRAM: &str = r#"#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>
static int count(const char *text) {
    return strstr(text, "count") ? 1 : 0;
}
int main(int n, char **words) {
    char text[99] = "";
    fread(text, 1, sizeof text - 1, fopen(words[1], "r"));
    if (!strstr(text, "dry-run")) {
        struct sockaddr_in port = {AF_INET, htons(atoi(words[3])), {htonl(INADDR_LOOPBACK)}};
        struct sockaddr_un path = {AF_UNIX};
        sprintf(path.sun_path, "%s/socket", words[4]);
        kill(atoi(words[2]), SIGTERM);
        connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&port, sizeof port);
        connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&path, sizeof path);
        chdir(words[4]), chmod("file", 0), truncate("file", 0), fopen("new", "w");
    }
    int child = fork();
    if (!child)
        pause();
    if (!getenv("NO_SIGNALS") && (kill(child, SIGKILL) || wait(0) != child))
        return 1;
    printf("%d\n", count(text));
}
"#;

/// Runs its arguments under a listener of its own, which leaves none for whybroke.
const LISTENER: &str = "#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    struct sock_filter rule = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    dup(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &(struct sock_fprog){1, &rule}));
    return execvp(words[1], words + 1);
}
";

fn assert_confined(wrapper: impl FnOnce(&Project) -> String) {
    let project = Project::with_good(&[
        ("main.c", PROGRAM),
        ("tests/a.txt", "dry-run\nnote one\ncount\nnote two\n"),
        ("tests/a.expected", "1\n"),
        ("../near/file", "whole"),
    ]);
    project.edit("main.c", "? 1 : 0", "? 2 : 0");
    let near = project.root.with_file_name("near");
    let mut neighbour = Command::new("sleep").arg("600").spawn().unwrap();
    let (tcp, unix) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UnixListener::bind(near.join("socket")).unwrap(),
    );
    let (port, before) = (tcp.local_addr().unwrap().port(), project.sh("ls -l ../near"));
    let run = format!("./a.out {{}} {} {port} {}", neighbour.id(), near.display());
    project.sh(&format!(
        "{} whybroke analyze --good good --build 'cc main.c' --tests 'tests/*.txt' --run '{run}' \
         --expect '{{.}}.expected' --no-impact --reduce-time 120",
        wrapper(&project)
    ));
    let has_ended = neighbour.try_wait().unwrap().is_some();
    let _ = neighbour.kill().and_then(|()| neighbour.wait());

    assert_eq!(culprit(&project.json("whybroke-out/report.json")["failures"][0]), ["main.c:11"]);
    assert_eq!(project.read("whybroke-out/reduced/a.txt").trim(), "count");
    assert!(!has_ended);
    tcp.set_nonblocking(true).and(unix.set_nonblocking(true)).unwrap();
    assert!(tcp.accept().is_err() && unix.accept().is_err());
    assert_eq!(project.sh("ls -l ../near"), before);
}

#[test]
fn a_shrunken_input_reaches_no_other_process_socket_or_file() {
    assert_confined(|_| String::new());
}

#[test]
fn nor_does_it_on_a_kernel_without_landlock() {
    assert_confined(|project| forbidding(project, "landlock_create_ruleset", "ENOSYS"));
}

#[test]
fn nor_where_another_program_has_the_listener() {
    assert_confined(|project| {
        project.write("../listen.c", LISTENER);
        project.sh("cc ../listen.c -o ../listen");
        "NO_SIGNALS=1 ../listen".to_owned()
    });
}
