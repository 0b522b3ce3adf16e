//! No secret reaches the terminal, the output folder or the cache's results.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use walkdir::WalkDir;

use crate::project::{Project, culprit};
use crate::tiny::{assert_found, tiny};

const TOKEN: &str = "madeUpT5r2Wq8Nc3Hy7";
const ADDRESS: &str = "db://someone:madeUpJ6v4Bd9@example.invalid";
const IN_PROJECT: &str = "madeUpF3k8Ls5Xa1";
const AT_HOME: &str = "madeUpG9z2Pe6Rm4";
const PIECES: [&str; 5] = ["T5r2Wq8N", "Wq8Nc3Hy7", "J6v4Bd9", "F3k8Ls5X", "G9z2Pe6R"];

/// It reads, copies, walks, compares and prints each secret, on the way that the fault takes.
const PROGRAM: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "built.h"
extern char **environ;
static char password[64], key[64], header[128];
static int send(const char *token, const char *word, int size) {
    if (size > 10 || !strcmp(token, word) || !strcmp(BUILT_WITH, key))
        return 0;
    return sprintf(header, "Bearer %s", token) > 0;
}
int main(int count, char **words) {
    int size, sent = 0, letters = 0;
    fscanf(fopen(".env", "r"), "PASSWORD=%63s", password);
    fscanf(fopen(getenv("LOGIN_FILE"), "r"), "%63s", key);
    for (char **variable = environ; *variable; variable++)
        letters += !strncmp(*variable, "DATABASE", 8);
    for (const char *rest = getenv("API_TOKEN"); *rest; rest++)
        letters++;
    for (FILE *input = fopen(words[1], "r"); fscanf(input, "%d", &size) == 1;)
        sent += send(getenv("API_TOKEN"), password, size);
    fprintf(stderr, "%s %s %s %s %d\n", header, password, key, getenv("DATABASE"), letters);
    printf("%d%s\n", sent, sent < 2 ? getenv("API_TOKEN") : "");
}
"#;
const MAKEFILE: &str = "app: main.c\n\techo '#define BUILT_WITH \"$(API_TOKEN)\"' > built.h\n\
                        \t$(CC) -DPLACE='\"$(DATABASE)\"' -c main.c\n\t$(CC) main.o -o app\n";

fn planted() -> Project {
    let project = Project::with_good(&[
        ("main.c", PROGRAM),
        ("Makefile", MAKEFILE),
        (".gitignore", "built.h\n*.o\napp\n"),
        ("tests/edge.txt", "3 10 50\n"),
        ("tests/edge.expected", "2\n"),
        ("tests/small.txt", "1 2\n"),
        ("tests/small.expected", "2\n"),
        ("tests/broken.txt", "1\n"),
        ("tests/broken.expected", "2\n"),
        (
            "whybroke.toml",
            "build = 'make'\ntests = 'tests/*.txt'\nrun = './app {}'\nexpect = '{.}.expected'\n",
        ),
    ]);
    project.edit("main.c", "size > 10", "size >= 10");
    project.commit("Be strict");
    project.write(".env", format!("PASSWORD={IN_PROJECT}\n"));
    project.write("../home/login", format!("{AT_HOME}\n"));
    project.sh("chmod 600 .env ../home/login");
    project
}

/// The bytes, and what each zstd frame among them holds.
fn unpacked(bytes: &[u8]) -> Vec<u8> {
    let starts = (0..bytes.len()).filter(|&it| bytes[it..].starts_with(&[0x28, 0xb5, 0x2f, 0xfd]));
    let mut all = bytes.to_vec();
    for start in starts {
        let mut frame = zstd::Decoder::new(&bytes[start..]).unwrap().single_frame();
        // The four bytes may be there by chance.
        let _ = std::io::copy(&mut frame, &mut all);
    }
    all
}

fn assert_clean(bytes: &[u8], place: &str) {
    let text = String::from_utf8_lossy(bytes);
    assert_eq!(PIECES.iter().find(|it| text.contains(**it)), None, "in {place}");
}

/// Returns all that the folder holds.
fn assert_folder_clean(folder: &Path, after: &str) -> String {
    let mut all = String::new();
    let entries = WalkDir::new(folder).into_iter().filter_map(Result::ok);
    for entry in entries.filter(|it| it.file_type().is_file()) {
        let content = unpacked(&fs::read(entry.path()).unwrap());
        assert_clean(&content, &format!("{}, after {after}", entry.path().display()));
        all += &String::from_utf8_lossy(&content);
    }
    all
}

/// Returns what the command has said.
fn run_clean(project: &Project, command: &str, status: i32) -> String {
    let mut shell = project.shell(command);
    shell.env("API_TOKEN", TOKEN).env("DATABASE", ADDRESS);
    let output = shell.env("LOGIN_FILE", project.root.join("../home/login")).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{command}\n{said}");
    assert_clean(said.as_bytes(), &format!("what {command} says:\n{said}"));
    assert_folder_clean(&project.root.join("whybroke-out"), command);
    assert_folder_clean(&project.root.join("../cache/whybroke/results"), command);
    said
}

#[test]
fn no_command_lets_a_planted_secret_out() {
    let project = planted();
    let run = |command: &str, status| run_clean(&project, command, status);
    assert!(run("whybroke analyze --good good --stacks", 0).contains("$API_TOKEN"));
    assert_eq!(culprit(&project.json("whybroke-out/report.json")["failures"][0]), ["main.c:8"]);
    let stored = assert_folder_clean(&project.root.join("whybroke-out/artifacts"), "analyze");
    for label in ["$API_TOKEN", "$DATABASE", "$(cat .env)", "$(cat login)"] {
        assert!(stored.contains(label), "the search looks where {label} is");
    }
    assert!(run("whybroke why main.c:21", 0).contains("$(cat .env)"));
    run("for line in 8 10 17 19 22 23; do whybroke why --json main.c:$line || exit; done", 0);
    run("for it in whybroke-out/artifacts/*; do whybroke show --json $it; done; true", 0);
    run("whybroke verify", 3);
    run("whybroke verify whybroke-out/culprit-1.patch", 0);
    run("whybroke impact . --report whybroke-out/report.json", 0);
    run("whybroke localize", 0);
    run("whybroke analyze --good good --tracer gdb", 0);
    run("whybroke analyze --good good --plain", 0);
    run("whybroke analyze --good good --print-jobs", 0);
    run("whybroke analyze --good good --commit-only --run \"./app {} $API_TOKEN\"", 0);
    run("whybroke analyze --good good --build 'cat .env; env; false'", 1);
    run("whybroke analyze --history --good good", 0);
    run("whybroke cache", 0);

    project.write("../check", "#!/bin/sh\nenv\nenv >&2\ngrep -q 10 edge.txt\n");
    run("chmod +x ../check && cp tests/edge.txt . && whybroke reduce ../check edge.txt", 0);
    run("echo 3 > edge.txt && whybroke reduce ../check edge.txt", 1);
    project.write("Makefile", "all:\n\tenv; false\ntest:\n");
    run("rm whybroke.toml; whybroke init; true", 0);
}

#[test]
fn a_watch_and_a_language_server_let_none_out() {
    let project = planted();
    let until = |phrase: &str| format!("until grep -q '{phrase}' ../said; do sleep 0.1; done");
    let watch = format!(
        "whybroke watch --good good > ../said 2>&1 & {}; kill $!; wait; cat ../said",
        until("Watching for")
    );
    assert!(run_clean(&project, &watch, 0).contains("$API_TOKEN"));
    let messages = [
        r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"capabilities":{}}}"#,
        r#"{"jsonrpc":"2.0","method":"initialized","params":{}}"#,
    ];
    project.write(
        "../requests",
        messages.map(|it| format!("Content-Length: {}\r\n\r\n{it}", it.len())).concat(),
    );
    let lsp = format!(
        ": > ../said; {{ cat ../requests; {}; }} | whybroke lsp --good good > ../said 2>&1; cat ../said",
        until("\"severity\"")
    );
    assert!(run_clean(&project, &lsp, 0).contains("main.c"));
}

#[test]
fn harmless_values_and_those_of_the_two_sides_stay_readable() {
    let project = tiny(&[]);
    project
        .sh("LANG=en_GB.UTF-8 FEATURES=level-two whybroke analyze --good-env FEATURES=level-one \
         --bad-env FEATURES=level-two --test 'echo $LANG $FEATURES $PATH >&2; ./app'");
    let shown = project.sh("whybroke show --json whybroke-out/artifacts/bad-1.outcomes");
    let stored = assert_folder_clean(&project.root.join("whybroke-out/artifacts"), "analyze");
    assert!(stored.contains("en_GB.UTF-8 level-two /"), "{shown}");
}

#[test]
fn copies_keep_their_modes_and_only_a_groups_cache_is_open_to_others() {
    let project = tiny(&[("../old/.keep", "")]);
    project.write(".env", IN_PROJECT);
    project.sh("chmod 600 .env && git archive good | tar -xC ../old && cp -p .env ../old");
    let mode = |path: &str| project.root.join(path).metadata().unwrap().permissions().mode() & 0o77;
    let test = "--test 'test $(stat -c %a .env) = 600 && ./app'";
    assert_found(&project.analyze(&format!("--good ../old {test} --cache ../own")));
    assert_folder_clean(&project.root.join("whybroke-out"), "analyze");
    assert_eq!(mode("../own"), 0);

    project.sh("mkdir -m 2770 ../group");
    assert_found(&project.analyze(&format!("{test} --cache ../group")));
    assert_eq!(project.sh("find ../group/results ! -perm -g+r -o -type d ! -perm -g+wx"), "");
    let open = "find ../group -type d ! -perm -g+x -prune -o -name .env -print";
    assert_eq!(project.sh(open), "");
}
