//! The programs of `tests/subjects` under all three methods, and the limits of tracing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::project::{Project, REPOSITORY, compilers_for, culprit};

const METHODS: [&str; 3] = ["native", "breakpoints", "gdb"];

/// Builds `source`, and plans every line. With no function in the good version, all are targets.
fn planned(source: &str, text: &str, build: &str, flags: &str, test: &str) -> Project {
    let project = Project::new();
    project.write(&format!("new/{source}"), text);
    let script = format!(
        "mkdir old && whybroke-diff old new -o changes &&
         whybroke-build new --build \"$BUILD\" {flags} -o build &&
         whybroke-run-tests build --test \"$TEST\" -o outcomes &&
         whybroke-script-gen changes build --all -o plan"
    );
    let output = project.shell(&script).env("BUILD", build).env("TEST", test).output().unwrap();
    assert!(output.status.success(), "{build}\n{}", String::from_utf8_lossy(&output.stderr));
    project
}

/// The text of a trace, and how its run ended.
fn trace(project: &Project, options: &str) -> (String, serde_json::Value) {
    let text = project.sh(&format!(
        "whybroke-trace-collect plan build outcomes {options} -o traces && whybroke show traces"
    ));
    (text, project.show_json("traces")["runs"][0]["end"].take())
}

fn matches(line: &str, pattern: &str) -> bool {
    pattern.split(" ... ").all(|part| line.contains(part))
}

fn check_subject(source: &str) {
    let text = fs::read_to_string(format!("{REPOSITORY}/tests/subjects/{source}")).unwrap();
    let comments = Vec::from_iter(text.lines().map_while(|line| line.strip_prefix("// ")));
    let given = |key| Vec::from_iter(comments.iter().filter_map(|it| it.strip_prefix(key)));
    let or = |key, default| Some(given(key)).filter(|it| !it.is_empty()).unwrap_or(vec![default]);
    let compilers = if source.ends_with(".c") { ["gcc", "clang"] } else { ["g++", "clang++"] };
    let compilers = compilers_for(source, compilers.into());
    let flags = if comments.contains(&"optimised") { "--keep-optimisation" } else { "" };
    let builds = or("build: ", "$CC $SOURCE -o subject");
    let builds =
        compilers.iter().flat_map(|it| builds.iter().map(|build| build.replace("$CC", it)));
    for build in BTreeSet::from_iter(builds) {
        let build = build.replace("$SOURCE", source);
        let project = planned(source, &text, &build, flags, or("run: ", "./subject")[0]);
        let end = trace(&project, "--dependences").1;
        assert!(end["end"] == end["untraced_end"] && end["same_output"] == true, "{build}: {end}");
        let streams = METHODS.map(|method| {
            let (trace, end) = trace(&project, &format!("--all --tracer {method}"));
            let context = format!("with {method} after {build}\n{trace:.20000}\n{end}");
            assert!(end["end"] == end["untraced_end"] && end["same_output"] == true, "{context}");
            if method == "native" && !comments.contains(&"traps") {
                assert!(
                    100 * end["traps"].as_u64().unwrap() <= end["events"].as_u64().unwrap(),
                    "{context}"
                );
            }
            let count = |pattern| trace.lines().filter(|line| matches(line, pattern)).count();
            for pattern in given("has: ") {
                assert_ne!(count(pattern), 0, "no {pattern} {context}");
            }
            for (number, pattern) in given("count: ").iter().filter_map(|it| it.split_once(' ')) {
                assert_eq!(count(pattern).to_string(), number, "{pattern} {context}");
            }
            let mut streams: BTreeMap<String, Vec<String>> = BTreeMap::new();
            for line in
                trace.lines().filter(|line| !given("ignore: ").iter().any(|it| line.contains(it)))
            {
                let stream = line.split_once(']').map_or("", |it| it.0);
                streams.entry(stream.to_owned()).or_default().push(line.to_owned());
            }
            Vec::from_iter(streams.into_values().flatten())
        });
        for (method, other) in
            METHODS.iter().zip(&streams).filter(|_| !comments.contains(&"varies"))
        {
            for (ours, theirs) in streams[0].iter().zip(other) {
                assert_eq!(ours, theirs, "with {method} after {build}");
            }
            assert_eq!(streams[0].len(), other.len());
        }
    }
}

macro_rules! subjects {
    ($($name:ident.$extension:ident)*) => {
        $(#[test]
        fn $name() {
            check_subject(concat!(stringify!($name), ".", stringify!($extension)));
        })*

        #[test]
        fn every_subject_is_listed() {
            let files = fs::read_dir(format!("{REPOSITORY}/tests/subjects")).unwrap();
            assert_eq!(files.count(), ["README", $(stringify!($name)),*].len());
        }
    };
}

subjects! {
    backtrace.c classes.cpp containers.cpp crash.c debug_file.c exceptions.cpp fault_handler.c
    fork_exec.c ignored_signal.c included.c lambdas.cpp leak_sanitizer.c libcxx.cpp libraries.c libtool.c longjmp.c
    macros.c optimised.c python_wrapper.c signal_handler.c stack_overflow.c switches.c system_call.c
    thread_locals.c threads.c timer.c values.c wild_pointers.c
}

const BUSY: &str = "static long step(long total) { return total + 1; }
int main(void) {
    long total = 0;
    while (total < 30000)
        total = step(total);
}
";

#[test]
fn a_budget_ends_the_trace_with_its_stack() {
    let project = planned("busy.c", BUSY, "cc busy.c -o subject", "", "./subject");
    for method in METHODS {
        let (text, end) = trace(&project, &format!("--max-events 100 --tracer {method}"));
        assert!(text.ends_with("after 100 events, at the limit\n"), "{text}");
        assert!(text.contains("in [0.1] busy.c:") && end["truncated"] == true, "{text}");
    }
}

#[test]
fn full_buffers_lose_nothing_and_a_memory_limit_leaves_breakpoints() {
    let [jumps, limited] = ["./subject", "ulimit -v 100000 && ./subject"].map(|test| {
        let (text, end) = trace(&planned("busy.c", BUSY, "cc busy.c -o subject", "", test), "");
        (text.split_once('\n').unwrap().1.to_owned(), end["traps"].as_u64().unwrap())
    });
    assert_eq!(jumps.0.matches("step exit").count(), 30000);
    assert!(jumps.0 == limited.0 && jumps.1 == 0 && limited.1 > 30000);
}

#[test]
fn a_stopped_child_stays_stopped() {
    let source = "#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
    int status, child = fork();
    if (child == 0)
        return raise(SIGSTOP) + puts(\"second\");
    waitpid(child, &status, WUNTRACED);
    usleep(50000);
    dprintf(1, \"first %d\\n\", WIFSTOPPED(status));
    kill(child, SIGCONT);
    return wait(0) != child;
}
";
    let (text, end) =
        trace(&planned("stop.c", source, "cc stop.c -o subject", "", "./subject"), "");
    assert!(end["same_output"] == true && end["end"] == end["untraced_end"], "{text}");
}

#[test]
fn where_ptrace_is_forbidden_the_culprit_is_still_found() {
    let project = Project::with_good(&[("main.c", "int main(void) {\n    return 0;\n}\n")]);
    project.edit("main.c", "return 0", "return 1");
    let forbid = crate::tiny::forbidding(&project, "ptrace", "EPERM");
    project
        .sh(&format!("{forbid} whybroke analyze --good good --build 'cc main.c' --test ./a.out"));
    let report = project.json("whybroke-out/report.json");
    assert_eq!(culprit(&report["failures"][0]), ["main.c:2"]);
    assert!(report["warnings"][0].as_str().unwrap().contains("SYS_PTRACE"), "{report}");

    let script = format!("{forbid} whybroke-trace-collect plan build outcomes -o traces");
    planned("busy.c", BUSY, "cc busy.c -o subject", "", "./subject").refuses(
        &script,
        1,
        &["ptrace is forbidden", "SYS_PTRACE"],
    );
}

#[test]
fn a_program_for_another_cpu_is_named() {
    let build = "cc busy.c -o subject && printf '\\267' | dd of=subject bs=1 seek=18 conv=notrunc";
    let plan = planned("busy.c", BUSY, build, "", "true").show_json("plan");
    assert!(plan["warnings"][0].as_str().unwrap().starts_with("subject is not for x86-64"));
}

#[test]
fn a_program_with_several_names_is_planned_once_and_traced_by_each() {
    let source = "int twice(int n) { return 2 * n; }\nint main(int count, char **words) { return twice(count) != 2; }\n";
    let build = "cc main.c -o first && ln first linked && cp first second";
    let project = planned("main.c", source, build, "", "./linked && ./second");
    assert_eq!(project.show_json("plan")["modules"].as_array().unwrap().len(), 1);
    for method in METHODS {
        let (text, _) = trace(&project, &format!("--tracer {method}"));
        assert_eq!(text.lines().filter(|it| matches(it, "twice ... exit")).count(), 2, "{text}");
    }
}
