//! What a chain says of pointers, and of the memory that they lead to.

use crate::chains::{OPTIONS, broken, failure};
use crate::project::{chain, from_change};

const POINTERS: &str = r#"#include <stdio.h>
struct item { int price; struct item *next; };
struct cart { int *top; };
static int peek(const int *at) {
    return *at * 2;
}
static int *slot(int *base, int n) {
    return base + n;
}
static struct item *second(struct item *list) {
    struct item *found = list->next;
    return found;
}
static void fill(struct cart *cart, int *base) {
    cart->top = base + 2;
}
int main(void) {
    int prices[6] = {3, 5, 8, 13, 21, 34};
    struct item c = {30, 0}, b = {20, &c}, a = {10, &b};
    struct cart cart;
    int x = peek(prices + 1);
    int *third = slot(prices, 3);
    struct item *item = second(&a);
    fill(&cart, prices);
    int y = peek(third);
    int z = item->price;
    int top = *cart.top;
    printf("%d %d %d %d\n", x, y, z, top);
}
"#;

#[test]
fn a_wrong_pointer_is_followed_back_to_the_changed_line() {
    for (edit, line, [bad, good]) in [
        (("prices + 1", "prices + 4"), 21, ["byte 16 of prices", "byte 4 of prices"]),
        (("base + n", "base + n + 1"), 8, ["byte 16 of prices", "byte 12 of prices"]),
        (("list->next", "list->next->next"), 11, ["&c", "&b"]),
        (("base + 2", "base + 5"), 15, ["byte 20 of prices", "byte 8 of prices"]),
    ] {
        let failure = failure(POINTERS, &[edit], "--same-output --no-rerun");
        let steps = from_change(&failure);
        let (failing, passing) = steps[0].split_once("; the passing run has ").unwrap();
        assert!(failing.contains(bad) && passing.starts_with(good), "{steps:?}");
        assert!(steps[0].contains(&format!(":{line} ")), "{steps:?}");
    }
}

#[test]
fn a_pointer_that_moves_as_it_is_read_is_followed_back_too() {
    for read in ["*at++", "*++at", "(at--, at--, at[1])"] {
        let source = format!(
            "#include <stdio.h>\nstatic int next(int *at) {{\n    int value = {read};\n    return value;\n}}\n\
             int main(void) {{\n    int prices[6] = {{3, 5, 8, 13, 21, 34}};\n    \
             int *at = prices + 1;\n    printf(\"%d\", next(at));\n}}\n"
        );
        let failure = failure(&source, &[("prices + 1", "prices + 4")], "--same-output --no-rerun");
        assert_eq!(failure["chain"][0]["line"], 8, "{:?}", chain(&failure));
    }
}

#[test]
fn a_null_is_followed_back_from_the_crash_through_a_rewrite() {
    let source = "#include <stddef.h>
static int table[3] = {1, 2, 3};
static int *lookup(int key) {
    if (key >= 2)
        return NULL;
    return &table[key];
}
static int first(int *slot) {
    return *slot;
}
int main(void) {
    int *own = table; while (*own != 3) own++; return *own - 3;
}
";
    let edit = (
        "int *own = table; while (*own != 3) own++; return *own - 3;",
        "int *found = lookup(2);\n    return first(found) - 3;",
    );
    let steps = chain(&failure(source, &[edit], ""));
    let [.., crash] = &steps[..] else { panic!("{steps:?}") };
    assert!(
        steps.iter().any(|it| it.starts_with("value lookup:5 lookup returns NULL")),
        "{steps:?}"
    );
    assert!(crash.starts_with("crash first:9"), "{crash}");
}

#[test]
fn a_variable_is_named_again_after_another_has_had_its_address() {
    let source = "\
static int read(int *cell) {
    return *cell;
}
static int small(void) {
    int padding[8] = {0}, own = 3;
    return read(&own) + padding[0];
}
static int large(void) {
    int table[64] = {0};
    return read(table);
}
int main(void) {
    return small() + large() + small() != 6;
}
";
    let project = broken(source, &[("own = 3", "own = 4")]);
    project.analyze("--good good --build 'cc main.c' --test ./a.out --no-reduce --no-impact");
    let said = project.sh("whybroke why main.c:2 --visit 3");
    assert!(said.contains("failing: &own"), "{said}");
}

#[test]
fn a_double_free_names_the_first_free() {
    let source = "#include <stdio.h>
#include <stdlib.h>
static void release(void *memory) {
    free(memory);
}
static void make(int **out) {
    int *number = malloc(sizeof *number);
    *out = number;
}
int main(void) {
    int *own;
    release(malloc(sizeof *own));
    make(&own);
    release(own);
    puts(\"done\");
}
";
    let found = failure(source, &[("*out = number;", "*out = number;\n    release(number);")], "");
    assert_eq!(
        chain(&found),
        [
            "flow make:7 malloc allocates a block of 4 bytes",
            "flow make:9 make calls release",
            "flow release:4 free frees the block; at this point the passing run does not come here",
            "crash release:4 double free: free is given the freed block",
        ]
    );
}

#[test]
fn a_block_that_a_library_has_grown_is_neither_overrun_nor_unwritten() {
    let source = r#"#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static char TEXT[] = "abcdefghijklmnopqrst\n";
static int place(void) {
    return 2;
}
int main(void) {
    FILE *file = fmemopen(TEXT, strlen(TEXT), "r");
    size_t size = 4;
    char *line = malloc(size);
    getline(&line, &size, file);
    return line[place()] != 'c';
}
"#;
    for place in ["return 3", "return 12"] {
        let steps = chain(&failure(source, &[("return 2", place)], "")).join("\n");
        assert!(steps.contains("place returns"), "{steps}");
        assert!(!steps.contains("overrun") && !steps.contains("never written"), "{steps}");
    }
}

#[test]
fn a_pointer_into_a_block_shows_its_offset_and_the_bytes_there() {
    let source = r#"#include <stdio.h>
#include <string.h>
static const unsigned char *body(const unsigned char *packet) {
    const unsigned char *start = packet + 2;
    return start;
}
int main(void) {
    putchar(*body((unsigned char *)strdup("<>text")));
}
"#;
    let steps = chain(&failure(source, &[("+ 2", "+ 3")], "--same-output"));
    let [bad, good] = [(3, "ext"), (2, "text")]
        .map(|(byte, text)| format!("byte {byte} of block 1 from main.c:8 (at \"{text}"));
    assert!(steps[0].contains(&bad) && steps[0].contains(&good), "{steps:#?}");
}

#[test]
fn what_a_library_writes_through_any_of_its_arguments_is_shown() {
    let source = r#"#include <stdio.h>
int main(void) {
    const char *text = "1 2 3 4 5 6";
    int a, b, c, d, e, f;
    sscanf(text, "%d %d %d %d %d %d", &a, &b, &c, &d, &e, &f);
    return e != 5;
}
"#;
    let steps = chain(&failure(source, &[("4 5 6", "4 9 6")], "")).join("\n");
    assert!(steps.contains("sscanf leaves e = 9") && !steps.contains("never written"), "{steps}");
}

#[test]
fn a_library_that_overwrites_an_initialiser_is_the_origin_at_every_read() {
    let source = r#"#include <stdio.h>
struct options { long spare[32]; int width, indent; };
int main(void) {
    struct options own = {.width = 80};
    sscanf("4", "%d", &own.indent);
    int first = own.indent + own.width;
    return own.indent + first != 88;
}
"#;
    let project = broken(source, &[("\"4\"", "\"1\"")]);
    let steps = chain(&project.explain(OPTIONS)).join("\n");
    assert!(steps.contains("sscanf leaves own.indent = 1"), "{steps}");
    project.check_claims("main.c:6 main.c:7");
    let said = project.sh("whybroke why main.c:7");
    assert!(said.contains("1, as the call at main.c:5 has left it"), "{said}");
}

#[test]
fn a_library_that_returns_a_pointer_it_has_kept_is_the_latest_writer() {
    let source = r#"#include <string.h>
int main(void) {
    char text[] = "12,ab,34";
    strtok(text, ",");
    strtok(NULL, ",");
    return text[5] != 0;
}
"#;
    let project = broken(source, &[("!= 0", "== 0")]);
    project.analyze(OPTIONS);
    project.check_claims("main.c:6");
    let said = project.sh("whybroke why main.c:6");
    assert!(said.contains("as the call at main.c:5 has left it"), "{said}");
}

#[test]
fn a_pointer_to_the_variable_of_a_call_that_has_returned_does_not_have_its_name() {
    let source = "static int *kept;
static void keep(void) {
    int gone[64], *own = gone;
    kept = own;
}
int main(void) {
    keep();
    int *found = 0;
    return found != 0;
}
";
    let steps = chain(&failure(source, &[("found = 0", "found = kept")], ""));
    let step = steps.iter().find(|it| it.contains("found becomes")).unwrap();
    assert!(step.contains("found becomes non-NULL"), "{steps:#?}");
}
