//! The clauses and the names of values in a plan, under both compilers.

use std::collections::BTreeSet;

use whybroke_schemas::points::{Points, Role, Value, Variable};

use crate::project::Project;

const COMPILERS: [&str; 3] = ["gcc", "clang", "g++"];

fn planned(compiler: &str, files: &[(&str, &str)]) -> Points {
    let project = Project::new();
    files.iter().for_each(|(path, text)| project.write(&format!("new/{path}"), text));
    project.sh(&format!(
        "whybroke-build new --build '{compiler} main.c' -o build &&
         whybroke-script-gen build --all -o plan"
    ));
    serde_json::from_value(project.show_json("plan")["points"].take()).unwrap()
}

fn variables(points: &Points) -> impl Iterator<Item = (u32, u16, &Variable)> {
    let numbered = (0..).zip(&points.points);
    numbered.flat_map(|(at, point)| (0..).zip(&point.variables).map(move |it| (at, it.0, it.1)))
}

const CONDITIONS: &str = "#define ISDIGIT(c) ((unsigned) (c) - '0' <= 9)
#define BOTH(c) ((c) > 1 && (c) < 9)
int main(int a, char **s) {
    if (!(a < 3) || (**s >= '0' &&
                     a != 7))
        a++;
    for (; ISDIGIT (**s); a++)
        ++*s;
    if (BOTH(a) && !*s) return 1;
    switch (a) { case 1: return 2; case 50: return 3; }
    return a > 4 ? 0 : a + 2;
}
";

#[test]
fn a_test_has_its_clause_and_polarity_or_none() {
    // Each clause, with the names of a test that is true when it holds, and of one that is false.
    let expected: [(&str, &[&str], &[&str]); 6] = [
        ("4:9 !(a < 3)", &["a >= 3", "a > 2"], &["a < 3", "a <= 2"]),
        ("4:22 **s >= '0'", &["**s >= '0'"], &["**s < '0'"]),
        ("5:22 a != 7", &["a != 7"], &["a == 7"]),
        ("7:12 ISDIGIT (**s)", &["(unsigned)(**s - 48) <= 9"], &["(unsigned)(**s - 48) > 9"]),
        ("9:20 !*s", &["*s == NULL"], &["*s != NULL"]),
        ("11:12 a > 4", &["a > 4"], &["a <= 4"]),
    ];
    for compiler in COMPILERS {
        let points = planned(compiler, &[("main.c", CONDITIONS)]);
        let mut found = BTreeSet::new();
        for (point, index, test) in variables(&points).filter(|it| it.2.role == Role::Test) {
            let Some(clause) = points.clause(point, index) else { continue };
            let quote = format!("{}:{} {}", clause.line, clause.column, clause.text);
            let (_, same, opposite) = expected.iter().find(|it| it.0 == quote).expect(&quote);
            let names = if clause.is_negated { opposite } else { same };
            assert!(names.contains(&&test.name[..]), "{compiler}: {} as {clause:?}", test.name);
            let guard = clause.guard.clone().unwrap();
            match clause.line {
                4 | 5 => assert_eq!((guard.condition, guard.body), (4..=5, 6..=6)),
                line => assert_eq!(guard.is_loop, line == 7),
            }
            found.insert(quote);
        }
        assert_eq!(found.len(), expected.len(), "{compiler}: {found:?}");
    }
}

const NAMES: &str = "#define NEOF ((int *) &sentinel)\n#define LIMIT 10\n#define RED 10\n";
const VALUES: &str = "#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include \"names.h\"
int sentinel;
struct paint { int kind; } paint;
struct brush { long kind; } brush;
int is_lost(FTSENT *entry) { paint.kind = RED; return entry->fts_info == FTS_NS; }
int *parse(FTSENT *other, char first) { return other->fts_info + brush.kind + first ? NEOF : 0; }
int main(int count, char **words) {
    int c = getchar(), flags = O_RDONLY | O_NOFOLLOW;
    if (c == EOF || c == 'q' || count < LIMIT)
        flags |= O_CREAT;
    return open(*words, flags, 0);
}
";

#[test]
fn a_value_has_the_name_that_the_source_gives_it() {
    let number = Value::Integer;
    for compiler in COMPILERS {
        let points = planned(compiler, &[("main.c", VALUES), ("names.h", NAMES)]);
        let literals = |name: &str, value| {
            let own = variables(&points).filter(|it| it.2.name == name);
            Vec::from_iter(own.map(|it| points.literal(it.0, it.1, &value)))
        };
        for (name, value, expected) in [
            ("first", number(120), Some("'x'")),
            ("c", number(120), Some("'x'")),
            ("c", number(-1), Some("EOF")),
            ("other->fts_info", number(10), Some("FTS_NS")),
            ("flags", number(0o400000), Some("O_RDONLY | O_NOFOLLOW")),
            ("flags", number(0o400100), Some("O_CREAT | O_NOFOLLOW")),
            ("paint.kind", number(10), Some("RED")),
            ("brush.kind", number(10), None),
            ("count", number(10), None),
        ] {
            let found = literals(name, value);
            let is_right = !found.is_empty() && found.iter().all(|it| it.as_deref() == expected);
            assert!(is_right, "{compiler}: {name} as {found:?}");
        }
        let results = literals("return", Value::Symbol("sentinel".into()));
        assert_eq!(Vec::from_iter(results.into_iter().flatten()), ["NEOF"], "{compiler}");
    }
}

#[test]
fn line_breaks_escapes_and_direction_marks_reach_no_terminal_and_no_log() {
    let project = crate::tiny::tiny(&[("tests/a\nerror: b", ""), ("tests/c\x1b[31m\u{202e}", "")]);
    project.commit("Tidy \x1b[31mup \u{202e}this");
    project.write("notes", "");
    project.commit("Note");
    let said = project.sh(
        "whybroke analyze --tests 'tests/*' --run './app {}' 2>&1 && whybroke why value.c:2 && \
         whybroke verify whybroke-out/culprit-1.patch 2>&1 && cat whybroke-out/logs/*",
    );
    assert!(said.contains("Tidy") && said.contains("error: b"), "{said}");
    assert!(!["\nerror: b", "\x1b", "\u{202e}"].iter().any(|it| said.contains(it)), "{said}");
}
