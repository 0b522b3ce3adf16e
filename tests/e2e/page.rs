//! `report.html` in a real browser.

use serde_json::json;

use crate::browser::Browser;
use crate::example::example;
use crate::shop::shop;

#[test]
fn a_reader_clicks_and_keys_through_the_example() {
    let project = example();
    let report = project.analyze("--no-reduce");
    let steps = report["failures"][0]["chain"].as_array().unwrap();
    let mut page = Browser::open(&project, "whybroke-out/report.html");
    assert_eq!(page.texts("h1"), ["tests/former-worker.txt regressed"]);
    assert!(page.texts(".hunk .added")[0].contains("return -1;"));
    assert!(page.holds(
        "document.querySelectorAll('.choice')[2].getBoundingClientRect().bottom < innerHeight"
    ));
    assert_eq!(page.texts(".values td")[..3], ["return", "-1", "0"]);
    assert!(page.texts(".range")[0].contains("passing tests: 0 to "));
    assert!(page.texts(".stack")[0].contains("Payroll::getAverageSalary"));
    assert_eq!([".search svg", ".convergence svg"].map(|it| page.texts(it).len()), [1, 1]);

    for (index, step) in steps.iter().enumerate() {
        page.click(".choice", index);
        assert_eq!(page.texts(".here i"), [step["line"].to_string()]);
        assert!(!page.texts(".automaton .bad path").is_empty(), "{step}");
    }
    page.click(".choice", 0);
    for (key, step) in [("ArrowDown", 1), ("j", 2), ("k", 1), ("ArrowUp", 0), ("k", 0), ("j", 1)] {
        page.press(key);
        assert_eq!(page.texts("[aria-expanded=true] .number"), [(step + 1).to_string()]);
    }
    assert!(!page.texts(".automaton .faint path").is_empty(), "passing tests skip a salary of 0");

    let colour = "getComputedStyle(document.body).backgroundColor";
    let light = page.eval(colour);
    page.call(
        "Emulation.setEmulatedMedia",
        json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] }),
    );
    assert_ne!(page.eval(colour), light);
    page.click("#theme", 0);
    assert_eq!(page.eval(colour), light);

    page.resize(375, 700);
    assert!(page.holds("document.documentElement.scrollWidth <= innerWidth"));
    assert_eq!(page.eval("performance.getEntriesByType('resource').length"), 0);
}

#[test]
fn localize_colours_the_source_by_suspicion() {
    let project = shop();
    project.sh("whybroke localize");
    let suspects = project.json("whybroke-out/report.json")["suspects"].take();
    let mut page = Browser::open(&project, "whybroke-out/report.html");
    page.click(".choice", 1);
    assert_eq!(page.texts(".here.suspect i"), [suspects[1]["line"].to_string()]);
    let colours = "new Set([...document.querySelectorAll('.suspect')].map(it => getComputedStyle(it).backgroundColor)).size";
    assert!(page.eval(colours).as_u64() > Some(1));
    crate::reports::assert_valid_sarif(&project);
}
