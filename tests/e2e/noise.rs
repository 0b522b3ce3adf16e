//! What differs between runs by itself is never the symptom, and a harness does not hide the real one.

use crate::chains::{broken, failure};
use crate::project::{Project, chain};

const EDIT: (&str, &str) = ("size = 4", "size = 5");

fn program(body: &str) -> String {
    let headers = ["stdio", "stdlib", "sys/random", "time", "unistd"]
        .map(|it| format!("#include <{it}.h>\n"));
    format!(
        "{}int main(int count, char **words) {{\n    int size = 4;\n{body}\n}}\n",
        headers.concat()
    )
}

#[test]
fn both_runs_get_the_same_calendar_and_randomness() {
    let body = "unsigned drawn;\ngetrandom(&drawn, sizeof drawn, 0);\nsrand(time(0) ^ drawn);\n\
                int base = rand() % 1000000;\nint sum = base + size;\nreturn sum - base != 4;";
    let steps = chain(&failure(&program(body), &[EDIT], ""));
    let sum = steps.iter().find(|it| it.contains("sum becomes")).unwrap();
    assert_eq!(sum.matches("base = ").count(), 1, "{steps:#?}");
}

#[test]
fn both_runs_find_the_same_bytes_in_a_freed_block() {
    let body = "unsigned long *block = malloc(16);\nfree(block);\nint base = block[1] % 1000000;\n\
                int sum = base + size;\nreturn sum - base != 4;";
    let steps = chain(&failure(&program(body), &[EDIT], ""));
    let sum = steps.iter().find(|it| it.contains("sum becomes")).unwrap();
    assert_eq!(sum.matches("base = ").count(), 1, "{steps:#?}");
}

#[test]
fn a_failure_that_needs_the_real_clock_keeps_it() {
    let found = failure(&program("return time(0) > 1750000000 && size != 4;"), &[EDIT], "");
    assert!(chain(&found)[0].contains("size becomes 5") && found["chain"][0]["confirmed"] == true);
}

#[test]
fn the_name_of_a_temporary_file_is_not_the_wrong_output() {
    let project = broken(&program(r#"printf("%s: read\n%d\n", words[1], size);"#), &[EDIT]);
    let test = "./a.out $(mktemp -u) | tail -n 1 | grep -qx 4";
    let found = project.explain(&format!("--good good --build 'cc main.c' --test '{test}'"));
    let last = chain(&found).pop().unwrap();
    assert!(last.contains(r#"writes "5\n""#), "{last}");
}

#[test]
fn the_symptom_behind_diff_is_the_programs_own_line_in_any_encoding() {
    let source = program(r#"printf("caf\xe9 %d\n", size);"#);
    let project = Project::new();
    project.write("expected", b"caf\xe9 4\n");
    project.tag_good(&[("main.c", &source)]);
    project.edit("main.c", EDIT.0, EDIT.1);
    let found =
        project.explain("--good good --build 'cc main.c' --test './a.out | diff -u expected -'");
    let symptom = found["symptom"].to_string();
    assert!(symptom.contains("caf") && !symptom.contains("---"), "{symptom}");
    assert!(chain(&found).pop().unwrap().contains(r#"writes "caf\xe9 5\n""#), "{found:#}");
}

#[test]
fn a_crash_by_another_signal_keeps_the_fixed_clock() {
    let body = "long now = time(0);\nif (size != 4 && now > 1750000000) *(volatile int *)0 = 1;\nif (size != 4) abort();";
    let project = broken(&program(body), &[EDIT]);
    project.explain("--good good --build 'cc main.c' --test ./a.out");
    let said = project.sh("whybroke why main.c:8 now");
    assert!(said.contains("failing: 1704067200"), "{said}");
}
