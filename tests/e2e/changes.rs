//! The `diff` stage on awkward sources.

use crate::project::Project;

/// The lines about functions that `whybroke show` prints for the working tree's changes.
fn functions(project: &Project) -> Vec<String> {
    let text = project.sh("whybroke-diff good -o ../changes && whybroke show ../changes");
    let mut lines: Vec<String> =
        text.lines().filter(|it| it.contains(" at ")).map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn macro_heavy_c() {
    let project = Project::with_good(&[
        (
            "a.c",
            "#define LIMIT 3
#define SCALE(x) scale(x)
API_EXPORT int CALLCONV (scale)(int x)
{
#ifdef FAST
  if (x > 0) {
#else
  if (x >= 0) {
#endif
    return x * 2; /* } */
  }
  return '}';
}
#if 0
it's not code {
#endif
static no_return die(void) {
  FOR_EACH(item, list) { drop(item); }
}
PRIVATE struct node *through_macro(int x) { return nodes + SCALE(x); }
int limited(void) { return LIMIT; }
int bystander(void) { return 1; /* scale() */ }
Truth PREFIXED(equals)(const Uri *a, int b) { return scale(b); }
",
        ),
        (
            "b.c",
            "static void die(void) {}\nvoid own(void) { die(); }\nint direct(void) { return scale(1); }\n",
        ),
    ]);
    project.edit("a.c", "x * 2", "x * 3");
    project.edit("a.c", "LIMIT 3", "LIMIT 4");
    project.edit("a.c", "die(void)", "quit(void)");
    project.edit("a.c", "/* scale() */", "/* only a comment */");
    assert_eq!(
        functions(&project),
        [
            "added: quit at a.c:17-19",
            "caller: direct at b.c:3-3",
            "caller: equals at a.c:23-23",
            "caller: through_macro at a.c:20-20",
            "changed: scale at a.c:3-13",
            "removed: die at a.c:17-19",
            "uses a changed name: limited at a.c:21-21",
        ]
    );
}

#[test]
fn cpp_scopes_overloads_and_operators() {
    let project = Project::with_good(&[(
        "a.h",
        "namespace geo { namespace {
class GEO_API Box : public Shape {
    int area() const NOEXCEPT { return 1; }
    int area(int scale) const { return 2; }
    operator bool() const { return 3; }
};
template <class T> bool Grid<T>::operator<(const Grid<T> &other) { return R\"(})\" && 4; }
} }
",
    )]);
    for number in ["2", "3", "4"] {
        project.edit("a.h", &format!(" {number};"), " 0;");
    }
    assert_eq!(
        functions(&project),
        [
            "changed: geo::Box::area at a.h:4-4",
            "changed: geo::Box::operator bool at a.h:5-5",
            "changed: geo::Grid::operator< at a.h:7-7",
        ]
    );
}

#[test]
fn a_quarter_of_a_million_lines_with_crlf_and_latin_1() {
    let source = |changed: usize| -> Vec<u8> {
        let function = |n: usize| {
            format!(
                "int f{}(int x)\r\n{{\r\n  /* ~ */\r\n  return f{n}(x) + {};\r\n}}\r\n",
                n + 1,
                usize::from(n == changed)
            )
        };
        (0..50_000)
            .flat_map(|n| function(n).into_bytes())
            .map(|byte| if byte == b'~' { 0xe9 } else { byte })
            .collect()
    };
    let project = Project::new();
    project.write("big.c", source(usize::MAX));
    project.tag_good(&[]);
    project.write("big.c", source(40_000));
    assert_eq!(
        functions(&project),
        ["caller: f40002 at big.c:200006-200010", "changed: f40001 at big.c:200001-200005"]
    );
}

#[test]
fn the_working_tree_has_untracked_files_but_not_ignored_ones() {
    let project = Project::with_good(&[
        ("lib/.gitignore", "*.o\n"),
        ("lib/old.txt", "1\n"),
        ("outside.txt", "1\n"),
    ]);
    project.sh(
        "echo 2 > outside.txt && cd lib && echo new > new.txt && echo junk > a.o && rm old.txt",
    );
    let text =
        project.sh("cd lib && whybroke-diff good -o ../../changes && whybroke show ../../changes");
    assert_eq!(
        Vec::from_iter(text.lines().map(str::trim_end)),
        ["2 hunks in 2 files", "new.txt:1 -0 +1", "old.txt:0 -1 +0"]
    );
}
