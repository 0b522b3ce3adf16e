//! A small project with a suite, of which a third reaches the function that breaks.

use serde_json::{Value, json};

use crate::project::{Project, culprit};

pub const SHOP: &str = r#"#include <stdio.h>
static int rebate(int count) {
    int percent = 0;
    if (count >= 10)
        percent = 20;
    return percent;
}
static int price(int count, int is_member) {
    int cents = count * 100;
    if (is_member)
        cents -= count * rebate(count);
    return cents;
}
int main(void) {
    int count = 0, is_member = 0;
    scanf("%d %d", &count, &is_member);
    printf("%d\n", price(count, is_member));
    return 0;
}
"#;
pub const CONFIGURATION: &str = "good = 'good'\nbuild = 'make'\ntests = 'tests/*.txt'\n\
                                 run = './shop < {}'\nexpect = '{.}.expected'\n";

pub fn add_test(project: &Project, count: u32, is_member: bool) {
    let cents = count * if is_member && count >= 10 { 80 } else { 100 };
    project.write(&format!("tests/{count}.txt"), format!("{count} {}\n", u8::from(is_member)));
    project.write(&format!("tests/{count}.expected"), format!("{cents}\n"));
}

/// Twelve tests. Those of 1, 4, 7 and 10 reach `rebate`, and the last fails.
pub fn shop() -> Project {
    let project = Project::new();
    (1..=12).for_each(|count| add_test(&project, count, count % 3 == 1));
    let makefile = "shop: shop.c\n\t$(CC) $(CFLAGS) shop.c -o shop\n";
    project.tag_good(&[("shop.c", SHOP), ("Makefile", makefile), ("whybroke.toml", CONFIGURATION)]);
    project.edit("shop.c", "count >= 10", "count > 10");
    project
}

pub fn assert_right(report: &Value) {
    assert_eq!(report["tests"]["regressed"], json!(["tests/10.txt"]), "{report:#}");
    assert_eq!(culprit(&report["failures"][0]), ["shop.c:4"]);
    assert_eq!(report["failures"][0]["chain"][0]["confirmed"], true, "{report:#}");
}

/// All that must not depend on how the work was dealt out.
pub fn answer(project: &Project, out: &str) -> Value {
    let mut report = project.json(&format!("{out}/report.json"));
    report["work"].take();
    report["tests"]["cached"].take();
    let shown = ["invariants", "automata", "findings"]
        .map(|it| project.show_json(&format!("{out}/artifacts/{it}")));
    json!([report, shown])
}
