//! The least project that can regress, for tests of what surrounds it.

use serde_json::Value;

use crate::project::{Project, culprit};

const MAIN: &str = "int value(void);\nint main(void) {\n    return value() != 1;\n}\n";
const VALUE: &str = "int value(void) {\n    return 1;\n}\n";
const MAKEFILE: &str = "app: main.o value.o\n\t$(CC) -o $@ $^\n";
const CONFIGURATION: &str =
    "good = 'good'\nbuild = 'make'\nno-impact = true\nno-reduce = true\nno-rerun = true\n";

/// `files` come beside or in place of its own. The fault is in no commit, and no test is named.
pub fn tiny(files: &[(&str, &str)]) -> Project {
    tiny_after("true", files)
}

/// The same, where `script` runs before the good version is committed.
pub fn tiny_after(script: &str, files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    let own = [
        ("main.c", MAIN),
        ("value.c", VALUE),
        ("Makefile", MAKEFILE),
        ("whybroke.toml", CONFIGURATION),
        (".gitignore", "*.o\napp\n"),
    ];
    own.iter().chain(files).for_each(|(path, text)| project.write(path, text));
    project.sh(script);
    project.tag_good(&[]);
    project.edit("value.c", "return 1;", "return 2;");
    project
}

/// Checks that one test has regressed, steadily, and by the fault.
pub fn assert_found(report: &Value) {
    assert_eq!(report["tests"]["regressed"].as_array().unwrap().len(), 1, "{report:#}");
    assert_eq!(culprit(&report["failures"][0]), ["value.c:2"], "{report:#}");
    assert!(report["failures"][0]["rates"].is_null(), "{report:#}");
}

/// Returns the path of a program that runs its arguments where this system call fails with `error`.
pub fn forbidding(project: &Project, call: &str, error: &str) -> String {
    let source = "#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ERROR),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
    return execvp(words[1], words + 1);
}
";
    project.write("../forbid.c", source);
    project.sh(&format!("cc -DCALL=SYS_{call} -DERROR={error} ../forbid.c -o ../no-{call}"));
    project.root.with_file_name(format!("no-{call}")).display().to_string()
}
