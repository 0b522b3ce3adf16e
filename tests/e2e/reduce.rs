//! The reducer from end to end, with shell scripts as its tests.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use tempfile::TempDir;

fn reducer() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_whybroke"));
    command.arg("reduce");
    command
}

/// A folder with an input and the script `test`. Scripts know the folder as `$CASE`.
struct Case {
    folder: TempDir,
    file: &'static str,
}

impl Case {
    fn new(file: &'static str, input: impl AsRef<[u8]>, script: &str) -> Case {
        let case = Case { folder: TempDir::new().unwrap(), file };
        fs::create_dir(case.path("tmp")).unwrap();
        case.write(file, input);
        case.write_script("test", script);
        case
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Another process writes it: a file that is open here while another test forks is too busy
    /// to be run.
    fn write_script(&self, name: &str, script: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"printf %s "$1" >"$0" && chmod +x "$0""#]);
        assert!(shell.arg(self.path(name)).arg(script).status().unwrap().success());
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn result(&self) -> Vec<u8> {
        self.read(&format!("{}.reduced", self.file))
    }

    fn command(&self, options: &[&str]) -> Command {
        let mut command = reducer();
        command.args(["./test", self.file]).args(options).current_dir(&self.folder);
        command.env("CASE", self.folder.path()).env("TMPDIR", self.path("tmp")).env("LC_ALL", "C");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Returns all that was printed.
    fn run(&self, options: &[&str], status: i32) -> String {
        let input = self.read(self.file);
        let printed = self.check(self.command(options).output().unwrap(), status);
        assert!(self.read(self.file) == input, "the input changed");
        printed
    }

    fn check(&self, output: Output, status: i32) -> String {
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{printed}");
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 0, "scratch is left");
        printed
    }

    /// Of the processes that scripts listed in the file `pids`.
    fn assert_no_survivor(&self) {
        let pids = String::from_utf8(self.read("pids")).unwrap();
        assert!(!pids.is_empty());
        for pid in pids.lines() {
            assert!(!Path::new("/proc").join(pid).exists(), "{pid} is alive");
        }
    }
}

fn play(hero: &str) -> String {
    let speech =
        |number| format!("  <speech n=\"{number}\">\n    <line>Ay me</line>\n  </speech>\n");
    let speeches: String = (0..800).map(speech).collect();
    format!(
        "<play>\n{speeches}  <title>The Tragedy of {hero} and Juliet</title>\n{speeches}</play>\n"
    )
}

#[test]
fn finds_the_one_word_in_a_large_xml_file() {
    let case = Case::new("sample.xml", play("Romeo"), "grep -q Romeo sample.xml");
    let summary = case.run(&[], 0);
    assert!(summary.starts_with("sample.xml.reduced: 5 bytes") && summary.contains("; minimal"));
    assert_eq!(case.result(), b"Romeo");
}

#[test]
fn runs_no_candidate_twice_and_agrees_for_any_number_of_jobs() {
    let script = r#"md5sum <"$1" >>"$CASE/seen"; grep -q '<title>.*Romeo.*</title>' "$1""#;
    for jobs in ["-j1", "-j3"] {
        let case = Case::new("it's $x.xml", play("Romeo"), script);
        case.run(&[jobs, "--output", "new/best"], 0);
        assert_eq!(case.read("new/best"), b"<title>Romeo</title>");
        let seen = String::from_utf8(case.read("seen")).unwrap();
        let distinct: std::collections::HashSet<_> = seen.lines().collect();
        assert_eq!(distinct.len() + 8, seen.lines().count(), "only the result is tried again");
    }
}

#[test]
fn repairs_a_length_prefix() {
    let script = r#"[ "$(head -c 4 "$1")" -eq $(($(wc -c <"$1") - 4)) ] && grep -q Romeo "$1""#;
    let repair = r#"tail -c +5 "$1" >body; { printf %04d "$(wc -c <body)"; cat body; } >"$1""#;
    for command in ["./repair", "sh \"$CASE/repair\"", repair] {
        let case = Case::new("record", "0021O Romeo, wherefore so", script);
        case.write_script("repair", repair);
        case.run(&["--repair", command], 0);
        assert_eq!(case.result(), b"0005Romeo");
    }
}

#[test]
fn isolates_the_smallest_difference() {
    let case = Case::new("bad.xml", play("Romeo"), "grep -q Romeo \"$1\"");
    case.write("good.xml", play("Rodeo").replace("7\"", "seven\""));
    let printed = case.run(&["--isolate", "good.xml"], 0);
    assert!(printed.contains("-  <title>The Tragedy of Rodeo and Juliet</title>\n+  <title>The"));
    assert!(printed.contains("differ in 1 character;"), "{printed}");
    let passing = String::from_utf8(case.read("bad.xml.reduced.passing")).unwrap();
    assert!(passing.replace("Rodeo", "Romeo").as_bytes() == case.result());
}

#[test]
fn takes_any_bytes() {
    let binary: Vec<u8> = (0..=255).cycle().take(3000).collect();
    for (file, input, pattern, result) in [
        ("crlf.c", &b"int a;\r\nint b;\r\n"[..], " 3b 0d 0a", &b";\r\n"[..]),
        ("latin1.xml", b"<a>caf\xe9 au lait</a>", " 66 e9", b"f\xe9"),
        ("bom.json", b"\xef\xbb\xbf{\"a\": 1}", " ef bb bf", b"\xef\xbb\xbf"),
        ("binary", &binary, " ff 00", b"\xff\0"),
        ("empty", b"", "", b""),
    ] {
        let script =
            format!("{{ od -An -v -tx1 \"$1\" | tr -d '\\n'; echo; }} | grep -q '{pattern}'");
        let case = Case::new(file, input, &script);
        case.run(&[], 0);
        assert_eq!(case.result(), result, "{file}");
    }
}

/// Hangs from the first gain on.
const STUBBORN: &str = r#"
    trap '' TERM INT
    if [ "$(wc -c <"$CASE/input.reduced")" -lt 20 ]; then
        sleep 600 & echo $! >>"$CASE/pids"; touch "$CASE/hanging"; wait
    fi
    grep -q key "$1""#;

#[test]
fn an_interrupt_keeps_the_best_result() {
    for signal in ["INT", "TERM"] {
        let case = Case::new("input", "one\ntwo\nthree\nkey\nfour\n", STUBBORN);
        let mut child = case.command(&["--timeout", "600"]).spawn().unwrap();
        while !case.path("hanging").exists() {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(10));
        }
        let kill = format!("kill -{signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let printed = case.check(child.wait_with_output().unwrap(), 1);
        assert!(printed.contains("interrupted, so it may not be minimal"), "{printed}");
        let best = String::from_utf8(case.result()).unwrap();
        assert!(best.len() < 20 && best.contains("key"));
        case.assert_no_survivor();
    }
}

#[test]
fn the_time_budget_ends_a_run_and_is_marked() {
    let case = Case::new("input", "one\ntwo\nthree\nkey\nfour\n", STUBBORN);
    let printed = case.run(&["--timeout", "600", "--max-time", "3"], 0);
    assert!(printed.contains("stopped by --max-time, so it may not be minimal"), "{printed}");
}

#[test]
fn neither_a_hang_nor_a_daemon_stalls_or_outlives_the_search() {
    let script = r#"
        trap '' TERM
        setsid sleep 600 & echo $! >>"$CASE/pids"
        [ -s "$1" ] || { echo $$ >>"$CASE/pids"; sleep 600; }
        grep -q k "$1""#;
    let case = Case::new("input", "a k b\n", script);
    case.run(&[], 0);
    assert_eq!(case.result(), b"k");
    case.assert_no_survivor();
}

#[test]
fn each_run_starts_with_no_litter() {
    let script = r#"
        find "$CASE/tmp" -type f ! -name input >>"$CASE/litter"
        grep -q key "$1"; status=$?
        mkdir locked; touch core locked/file "$TMPDIR/file"; chmod 0 locked; echo spoilt >"$1"
        exit $status"#;
    let case = Case::new("input", "one\nkey\ntwo\n", script);
    case.run(&["-j1"], 0);
    assert_eq!((case.result(), case.read("litter")), (b"key".to_vec(), Vec::new()));
}

#[test]
fn says_why_the_input_is_not_interesting() {
    let case = Case::new("input", "text", "echo no such flag >&2; exit 3");
    let printed = case.run(&[], 1);
    for part in ["input is not interesting", "`./test` exited with status 3", "no such flag"] {
        assert!(printed.contains(part), "{printed}");
    }
    assert!(!case.path("input.reduced").exists());
}

#[test]
fn bad_calls_get_clear_errors() {
    let case = Case::new("input", "text", "true");
    symlink("input", case.path("link")).unwrap();
    fs::File::create(case.path("huge")).unwrap().set_len(33 << 20).unwrap();
    for (options, status, message) in [
        (["--output", "input"], 2, "is one of the inputs"),
        (["--output", "link"], 2, "is one of the inputs"),
        (["--output", "missing/../input"], 2, "is one of the inputs"),
        (["--output", "test"], 2, "is one of the inputs"),
        (["--output", "tmp"], 2, "is not a regular file"),
        (["--timeout", "0"], 2, "not a number of seconds"),
        (["--isolate", "absent"], 1, "cannot read absent"),
        (["--isolate", "huge"], 1, "larger than the limit of 32 MiB"),
        (["--isolate", "input"], 1, "input does not pass"),
        (["--repair", "false"], 1, "the repair failed: `false` exited with status 1"),
        (["--repair", "./absent"], 1, "cannot find the program ./absent"),
        (["--repair", "./input"], 1, "./input is not executable"),
    ] {
        let printed = case.run(&options, status);
        assert!(printed.contains(message), "{options:?}: {printed}");
    }
}

#[test]
fn a_lucky_result_is_noticed_and_the_search_goes_by_rates() {
    let lines = String::from_iter(
        (0..60).map(|it| if it == 30 { "Romeo\n".to_owned() } else { format!("{it}\n") }),
    );
    let lucky =
        r#"echo >>"$CASE/runs"; grep -q Romeo "$1" || [ $(($(wc -l <"$CASE/runs") % 5)) = 2 ]"#;
    let unsure =
        r#"echo >>"$CASE/runs"; grep -q Romeo "$1" && [ $(($(wc -l <"$CASE/runs") % 2)) = 0 ]"#;
    for (script, rates) in
        [(lucky, "input in 30 and the result in 30"), (unsure, "input in 15 and the result in 15")]
    {
        let case = Case::new("in.txt", &lines, script);
        let said = case.run(&["-j1"], 0);
        assert!(
            said.contains("flaky") && said.contains(rates) && !said.contains("minimal"),
            "{said}"
        );
        assert_eq!(case.result(), b"Romeo");
    }
}

#[test]
fn a_folder_or_several_files_shrink_together() {
    let project = crate::project::Project::new();
    project.write("case/a.txt", "one\nRomeo\ntwo\n");
    project.write("case/inner/b.txt", "Juliet\nthree\n");
    project.write("case/c.txt", "four\n");
    let reduce = "whybroke reduce 'grep -q Romeo case/a.txt && grep -rq Juliet \"$@\"'";
    project.sh(&format!("{reduce} case/ && {reduce} case/a.txt case/inner/b.txt --output two"));
    assert_eq!(
        project.sh("grep -r . case.reduced two | LC_ALL=C sort"),
        "case.reduced/a.txt:Romeo\ncase.reduced/inner/b.txt:Juliet\ntwo/case/a.txt:Romeo\ntwo/case/inner/b.txt:Juliet\n"
    );
    assert_eq!(project.sh("ls case.reduced; cat case/c.txt"), "a.txt\ninner\nfour\n");
    project.refuses(&format!("{reduce} case"), 2, &["case.reduced exists"]);
    project.refuses(&format!("{reduce} case --output new --repair true"), 2, &["take one FILE"]);
    project.refuses(
        &format!("truncate -s 40M case/large && {reduce} case --output new"),
        1,
        &["limit of 32 MiB"],
    );
}

#[test]
fn unused_declarations_go_in_a_few_runs() {
    let script =
        r#"echo >>"$CASE/runs"; cc -Wall -fsyntax-only "$1" 2>said && grep -q Wformat said"#;
    let source = "#include <stdio.h>\n#include <stdlib.h>\nvoid show(size_t size) { printf(\"%d\", size); }\n";
    let case = Case::new("in.c", source, script);
    case.write(
        "in.c",
        Command::new("cc").args(["-E", "-P"]).arg(case.path("in.c")).output().unwrap().stdout,
    );
    case.run(&["-j1"], 0);
    assert!(
        case.result().len() < 40 && case.read("runs").len() < 400,
        "{}",
        case.read("runs").len()
    );
}
