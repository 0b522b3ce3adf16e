//! The ways that a value can take from the fault to the symptom, and the ways that it does not take.

use serde_json::{Value, json};

use crate::chains::{failure, field};
use crate::project::{Project, REPOSITORY, chain};

const HEADERS: &str = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <sys/wait.h>\n#include <unistd.h>\n";

/// The body of `main` passes on a value that is 4, and then 5. It starts on line 10.
fn carrying(body: &str, options: &str) -> Value {
    let source = format!(
        "{HEADERS}static int size(void) {{\n    return 4;\n}}\nint main(int argc, char **argv) {{\n{body}\n}}\n"
    );
    let found = failure(
        &source,
        &[("return 4", "return 5")],
        &format!("--same-output --no-rerun {options}"),
    );
    let steps = chain(&found);
    assert!(
        steps[0].starts_with("value size:7 size returns 5")
            && found["comparison"]["weakness"].is_null(),
        "{steps:#?}"
    );
    found
}

fn has_link(failure: &Value, link: &str) -> bool {
    field(failure, "link").as_array().unwrap().contains(&json!(link))
}

#[test]
fn a_value_is_followed_through_memory_that_has_no_name() {
    let body = r#"    static __thread int own;
    struct { long others[64]; int size; } first = {{0}, size()}, second;
    second = first;
    own = second.size;
    char text[8], copy[8];
    snprintf(text, sizeof text, "<%d>", own);
    memcpy(copy, text, sizeof text);
    puts(copy);"#;
    for tracer in ["native", "breakpoints"] {
        let found = carrying(body, &format!("--tracer {tracer}"));
        let links = field(&found, "link");
        assert!(links.as_array().unwrap()[1..].iter().all(|it| it == "data"), "{found:#}");
        assert!(chain(&found).last().unwrap().starts_with(r#"value main:17 puts writes "<5>\n""#));
    }
}

#[test]
fn a_value_crosses_a_pipe_a_file_the_environment_and_a_command() {
    for body in [
        r#"int ends[2], sent, got; pipe(ends);
        if (!fork()) { sent = size(); write(ends[1], &sent, sizeof sent); _exit(0); }
        read(ends[0], &got, sizeof got);
        printf("%d\n", got);"#,
        r#"if (!fork()) { FILE *file = fopen("note", "w"); fprintf(file, "%d\n", size()); return fclose(file); }
        wait(0); char line[8];
        puts(fgets(line, sizeof line, fopen("note", "r")));"#,
        r#"if (argc > 1) return printf("%s\n", getenv("SIZE")) < 0;
        char text[8]; sprintf(text, "%d", size()); setenv("SIZE", text, 1);
        return system("./program again");"#,
        r#"char text[8]; sprintf(text, "%d", size());
        execlp("echo", "echo", text, NULL);"#,
    ] {
        let found = carrying(body, "");
        assert!(has_link(&found, "process"), "{:#?}", chain(&found));
        assert!(chain(&found).last().unwrap().contains(r#"writes "5\n""#), "{:#?}", chain(&found));
    }
}

#[test]
fn a_call_without_a_summary_says_so() {
    let found = carrying(r#"div_t parts = div(size(), 2); printf("%d\n", parts.rem);"#, "");
    assert!(has_link(&found, "library"), "{found:#}");
}

#[test]
fn a_value_crosses_the_stack_of_a_library_call_and_the_working_folder() {
    for body in [
        r#"printf("%d %d %d %d %d %d %d\n", 1, 2, 3, 4, 5, 6, size());"#,
        r#"chdir(size() == 4 ? "/" : "/proc"); printf("%d\n", access("self", F_OK));"#,
    ] {
        assert!(chain(&carrying(body, "")).last().unwrap().contains("printf writes"));
    }
}

#[test]
fn a_threads_result_comes_through_its_join() {
    for exit in ["return (void *)own", "pthread_exit((void *)own)"] {
        let source = format!(
            "#include <pthread.h>\nstatic void *work(void *unused) {{\n    long own = 42;\n    {exit};\n}}\n\
             int main(void) {{\n    pthread_t thread;\n    void *result;\n    pthread_create(&thread, 0, work, 0);\n    \
             pthread_join(thread, &result);\n    return (long)result != 42;\n}}\n"
        );
        let found = failure(&source, &[("own = 42", "own = 41")], "");
        assert!(
            chain(&found)[0].starts_with("value work:3")
                && found["comparison"]["weakness"].is_null()
        );
    }
}

#[test]
fn a_fault_is_the_symptom_when_its_handler_exits() {
    let source = "#include <signal.h>
#include <unistd.h>
static int rate = 3;
static void report(int signal) {
    _exit(70);
}
static int fee(int *own) {
    return *own - 3;
}
int main(void) {
    signal(SIGSEGV, report);
    int *own = &rate;
    return fee(own);
}
";
    let steps = chain(&failure(source, &[("own = &rate", "own = 0")], ""));
    assert!(steps[0].contains("own becomes NULL"), "{steps:#?}");
    let last = steps.last().unwrap();
    assert!(
        last.starts_with("crash fee:8") && last.contains("its handler exits with status 70"),
        "{last}"
    );
}

#[test]
fn a_constructor_that_runs_too_early_is_told_by_what_it_reads() {
    let project = Project::with_good(&[
        ("rate.cc", "int base() { return 3; }\nint rate = base();\n"),
        (
            "main.cc",
            "extern int rate;\nint price = rate * 4;\nint main() {\n    return price != 12;\n}\n",
        ),
        ("build", "c++ rate.cc main.cc\n"),
    ]);
    project.edit("build", "rate.cc main.cc", "main.cc rate.cc");
    let steps = chain(&project.explain("--good good --build 'sh build' --test ./a.out"));
    assert!(steps[0].contains("price becomes 0, from rate = 0"), "{steps:#?}");
}

#[test]
fn accesses_that_something_orders_are_no_race() {
    let threads =
        |own: &str, main: &str| format!("std::thread other([] {{ {own} }}); {main} other.join();");
    for (flags, body) in [
        ("", threads("shared = size(); __atomic_store_n(&is_ready, 1, __ATOMIC_RELEASE);", "while (!__atomic_load_n(&is_ready, __ATOMIC_ACQUIRE)); seen = shared;")),
        ("", threads("once();", "std::this_thread::sleep_for(std::chrono::milliseconds(200)); seen = once();")),
        ("-fopenmp", "\n#pragma omp parallel num_threads(2)\n{\nif (omp_get_thread_num()) shared = size();\n#pragma omp barrier\nif (!omp_get_thread_num()) seen = shared;\n}".to_owned()),
    ] {
        let source = format!(
            "#include <thread>\nextern \"C\" int omp_get_thread_num();\nint shared, is_ready, seen;\nint size() {{\n    return 4;\n}}\n\
             int once() {{\n    static int own = size();\n    return own;\n}}\nint main() {{\n{body}\nreturn seen != 4;\n}}\n"
        );
        let project = Project::with_good(&[("main.cc", &source)]);
        project.edit("main.cc", "return 4", "return 5");
        let found = project.analyze(&format!("--good good --build 'g++ main.cc -pthread {flags}' --test ./a.out --no-rerun"));
        let steps = chain(&found["failures"][0]).join("\n");
        assert!(steps.contains("size returns 5") && !steps.contains("race"), "{steps}");
    }
}

#[test]
fn a_debug_log_never_ends_a_chain() {
    let body = r#"int own = size();
    fprintf(stderr, "debug: %d\n", own);
    printf("%d\n", own * 2);"#;
    assert!(
        chain(&carrying(body, ""))
            .last()
            .unwrap()
            .starts_with(r#"value main:12 printf writes "10\n""#)
    );

    let project = Project::with_good(&[(
        "main.c",
        &format!(
            "{HEADERS}int size = 0;\nint main(void) {{\nsize = 4;\n{}\n}}",
            body.replace("size()", "size")
        ),
    )]);
    project.edit("main.c", "size = 4", "size = 5");
    let found = project.explain(
        "--good good --build 'cc main.c' --test './a.out > out; grep -qx 8 out' --no-rerun",
    );
    assert!(chain(&found).last().unwrap().contains(r#"printf writes "10\n""#), "{found:#}");
}

#[test]
fn memory_that_was_never_written_is_not_shown() {
    let body = r#"char *used = malloc(32); strcpy(used, "0123456789abcdefgarbage"); free(used);
    char *text = malloc(32);
    for (int i = 0; i < size() + 13; i++) text[i] = 'x';
    fwrite(text, 1, size() + 13, stdout);"#;
    // The listing has the whole string, in the source and in `used`. Only its tail is left in `text`.
    let shown = carrying(body, "").to_string().replace("0123456789abcdefgarbage", "");
    assert!(!shown.contains("bage"), "{shown}");
}

#[test]
fn two_faults_give_two_strands() {
    let source = format!(
        "{HEADERS}int next(int x) {{\n    return x + 1;\n}}\nint twice(int x) {{\n    return x * 2;\n}}\n\
        int main(void) {{\n    int a = next(1), b = twice(2);\n    printf(\"%d %d\\n\", a, b);\n}}\n"
    );
    let found = failure(&source, &[("x + 1", "x + 2"), ("x * 2", "x * 3")], "--same-output");
    let starts = found["chain"].as_array().unwrap().iter().filter(|it| it["link"].is_null());
    assert_eq!(
        Value::from_iter(starts.map(|it| it["function"].clone())),
        json!(["next", "twice"]),
        "{:#?}",
        chain(&found)
    );
}

#[test]
fn the_good_version_stands_in_for_a_twin_that_reads_what_it_has_not_written() {
    let source = "static int zero(void) {
    int *cell = __builtin_malloc(4096);
    cell[9] = 0;
    int unused = 0;
    unused++;
    return cell[9];
}
int main(void) {
    return zero();
}
";
    let found = failure(
        source,
        &[("    cell[9] = 0;\n", ""), ("    return cell", "    cell[9] = 1;\n    return cell")],
        "--no-rerun",
    );
    assert_eq!(found["comparison"]["with"], "good", "{found:#}");
    assert!(chain(&found)[0].contains("cell[9] becomes 1"), "{found:#}");
}

#[test]
fn the_links_of_generated_programs_are_true() {
    Project::new()
        .sh(&format!("python3 '{REPOSITORY}/tests/bench/links.py' \"$(command -v whybroke)\" 6"));
}

#[test]
fn the_failure_is_found_in_the_last_of_many_processes() {
    let source = "#include <stdlib.h>\nint is_small(int n) {\n    return n <= 300;\n}\n\
                  int main(int count, char **words) {\n    return !is_small(atoi(words[1]));\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "<=", "<");
    let test = "for n in $(seq 300); do ./a.out $n || exit; done";
    let steps = chain(
        &project.explain(&format!("--good good --build 'cc main.c' --test '{test}' --no-rerun")),
    );
    assert!(steps[0].contains("is_small:3") && steps[0].contains("n = 300"), "{steps:#?}");
}

#[test]
fn the_chain_of_a_library_that_an_interpreter_loads_ends_at_its_last_difference() {
    let source = "int width(int count) {\n    int indent = 4;\n    return indent * count;\n}\n";
    let script = "import ctypes\nprint(ctypes.CDLL('./main.so').width(2))\n";
    let project = Project::with_good(&[("main.c", source), ("test.py", script)]);
    project.edit("main.c", "= 4", "= 1");
    let found = project.explain(
        "--good good --build 'cc -shared -fPIC main.c -o main.so' --test '/usr/bin/python3 test.py' \
         --same-output --no-reduce",
    );
    let steps = chain(&found);
    assert!(steps[0].contains("indent becomes 1"), "{steps:#?}");
    assert!(steps.last().unwrap().contains("width returns 2"), "{steps:#?}");
    assert!(found["comparison"]["weakness"].is_string(), "{found:#}");
}
